"""As much of a posterior as it takes to predict votes, from a fit or from a stored version."""

from dataclasses import dataclass

import numpy as np

from sqlirt.data.posterior import Floats, Posterior
from sqlirt.likelihoods import Likelihood

_MOST_DRAWS = 400


@dataclass(frozen=True)
class PosteriorSummary:
    """An item's parameters are its slopes, its thresholds padded with infinity, then its extras."""

    likelihood: Likelihood
    theta: Floats  # [rows, dims]
    theta_sd: Floats
    items: Floats  # [items, parameters]
    item_covariance: Floats  # [items, parameters, parameters]; 0 in the padding

    # Joint draws, [draws, ...], after Gibbs. Without them, rows and items are independent normals.
    theta_draws: Floats | None = None
    item_draws: Floats | None = None

    # Of the population, where its dimensions are correlated. Then so are a row's errors.
    covariance: Floats | None = None

    @property
    def dims(self) -> int:
        return self.theta.shape[1]

    @classmethod
    def of(cls, posterior: Posterior, likelihood: Likelihood) -> "PosteriorSummary":
        theta_draws = item_draws = None
        if (draws := posterior.draws) and draws.items is not None:
            chains, length = draws.theta.shape[:2]
            count = min(chains * length, _MOST_DRAWS)
            kept = np.divmod(np.arange(count) * (chains * length) // count, length)
            theta_draws, item_draws = draws.theta[kept], _padded(draws.items[kept])
        means = np.concatenate([block.mean for block in posterior.items.values()], axis=1)
        return cls(
            likelihood,
            posterior.theta.mean,
            posterior.theta.sd,
            _padded(means),
            posterior.item_covariance,
            theta_draws,
            item_draws,
            posterior.population_covariance if posterior.dimensions else None,
        )


def _padded(items: Floats) -> Floats:
    return np.where(np.isnan(items), np.inf, items)
