"""Named, correlated dimensions, each measured by its own items. Here one is called a trait."""

from sqlirt.engine.traits.fitting import fit_traits

__all__ = ["fit_traits"]
