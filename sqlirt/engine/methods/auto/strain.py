"""How hard these votes strain EM's approximation.

EM takes each item's posterior for a Gaussian. That is exact where an item's uncertainty is small
beside the noise of a vote. It fails where slopes are wide and skewed, as on a vote that splits its
voters cleanly, and sooner where the slopes rest on so few voters that their signs are open:

    strain = mean Var(beta) / noise variance * (1 + 4 * mean Var(beta) / mean beta^2)

The form and the 4 were chosen on 55 fits, of chambers, courts, surveys and ratings, against long
chains. All that missed the accuracy bars had a strain over 1.4. `python -m benchmarks defaults`
tests the rule on others.

A tabulated likelihood's items come out too narrow where their extras rest much on the prior. Their
intervals covered 87% to 92% on simulated tests that left over a quarter of its variance.
"""

import numpy as np

from sqlirt.engine.arrays import Array, diagonal
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.marginals import Marginals

MOST_STRAIN = 1.0
_OPEN_SIGNS = 4.0
_MOST_PRIOR_LEFT = 0.25


def measure_strain(side: ItemSide, marginals: Marginals) -> Array:
    """By term, over the items first asked in it."""
    dims, n_terms = side.problem.dims, side.timeline.n_terms
    variance = diagonal(marginals.item_covariance)[:, :dims].sum(1)
    if side.problem.likelihood.bends:  # given the bend, as a straight item's is
        joint = marginals.extras.joint(marginals.item_covariance)
        variance = variance - joint[:, 0, -1] ** 2 / joint[:, -1, -1]
    size = np.square(marginals.items[:, :dims]).sum(1)
    count, variance, size = (np.bincount(side.terms, x, n_terms) for x in (None, variance, size))
    uncertainty = variance / (np.maximum(count, 1) * side.problem.link.variance)
    strain = uncertainty * (1 + _OPEN_SIGNS * np.minimum(variance / (size + 1e-12), 1))
    if side.problem.likelihood.is_compiled or not (extras := marginals.extras).count:
        return strain
    left = extras.variances(marginals.item_covariance) @ extras.prior_precision
    return np.maximum(strain, left.mean(0).max() / _MOST_PRIOR_LEFT)
