"""As much of a posterior as it takes to predict votes, from a fit or from a stored version."""

from dataclasses import dataclass

import numpy as np

from sqlirt.data.posterior import Floats, Posterior

_MOST_DRAWS = 400


@dataclass(frozen=True)
class PosteriorSummary:
    """An item's parameters are its slopes, then its thresholds, padded with infinity."""

    link: str
    theta: Floats  # [rows, dims]
    theta_sd: Floats
    items: Floats  # [items, parameters]
    item_covariance: Floats  # [items, parameters, parameters]; 0 in the padding

    # Joint draws, [draws, ...], after Gibbs. Without them, rows and items are independent normals.
    theta_draws: Floats | None = None
    item_draws: Floats | None = None

    @property
    def dims(self) -> int:
        return self.theta.shape[1]

    @classmethod
    def of(cls, posterior: Posterior, link: str) -> "PosteriorSummary":
        theta_draws = item_draws = None
        if (draws := posterior.draws) and draws.beta is not None and draws.tau is not None:
            chains, length = draws.theta.shape[:2]
            count = min(chains * length, _MOST_DRAWS)
            kept = np.divmod(np.arange(count) * (chains * length) // count, length)
            theta_draws, item_draws = draws.theta[kept], _joined(draws.beta[kept], draws.tau[kept])
        return cls(
            link,
            posterior.theta.mean,
            posterior.theta.sd,
            _joined(posterior.beta.mean, posterior.tau.mean),
            posterior.item_covariance,
            theta_draws,
            item_draws,
        )


def _joined(beta: Floats, tau: Floats) -> Floats:
    return np.concatenate([beta, np.where(np.isnan(tau), np.inf, tau)], axis=-1)
