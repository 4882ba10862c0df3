"""The priors of the two sides. Each learns its own hyperparameters.

Hyperparameters are one unconstrained vector a prior. `update` maximises, or samples where it is
given a generator, so neither method needs to know what the vector holds.
"""

from sqlirt.engine.arrays import Array
from sqlirt.engine.priors.items import Density, Hyperprior, ItemPrior
from sqlirt.engine.priors.learned import LearnedItems
from sqlirt.engine.priors.lines import Line
from sqlirt.engine.priors.pooled import PooledItems
from sqlirt.engine.priors.subjects import SubjectPrior, subject_prior
from sqlirt.spec import Model

__all__ = [
    "Density",
    "Hyperprior",
    "ItemPrior",
    "Line",
    "SubjectPrior",
    "item_prior",
    "subject_prior",
]

# In SDs of a vote's noise: between a survey's items, near 1, and a polarised chamber's, near 3.
_USUAL_ITEM_SD = 1.5


def item_prior(model: Model, noise_sd: float, terms: Array, n_terms: int) -> ItemPrior:
    """`terms` has the term in which each item was first asked."""
    sd, kind = model.item_sd, ItemPrior
    if not isinstance(sd, float):
        sd, kind = _USUAL_ITEM_SD * noise_sd, PooledItems if sd else LearnedItems
    return kind(model.dims, sd, model.parameters == 1, terms, n_terms)
