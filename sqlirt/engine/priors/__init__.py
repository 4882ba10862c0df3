"""The priors of the two sides. Each learns its own hyperparameters.

Hyperparameters are one unconstrained vector a prior. `update` maximises, or samples where it is
given a generator, so neither method needs to know what the vector holds.
"""

from sqlirt.engine.priors.items import ItemPrior, item_prior
from sqlirt.engine.priors.lines import Line
from sqlirt.engine.priors.subjects import SubjectPrior, subject_prior

__all__ = ["ItemPrior", "Line", "SubjectPrior", "item_prior", "subject_prior"]
