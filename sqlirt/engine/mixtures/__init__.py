"""Latent classes, and types of respondent: finite mixtures over the nodes of a table."""

from sqlirt.engine.mixtures.fitting import fit_mixture

__all__ = ["fit_mixture"]
