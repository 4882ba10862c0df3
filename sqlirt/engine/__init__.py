"""Sparse responses in, a posterior out. Nothing here knows of a database."""

from sqlirt.engine.fitting import fit

__all__ = ["fit"]
