"""Where items that bend have even odds: the roots of beta theta + bend (theta^2 - 1) - tau."""

import numpy as np

from sqlirt.data.posterior import Floats, Posterior

_CLEAR = 1.96  # posterior SDs


def cutpoints(posterior: Posterior) -> tuple[Floats, Floats]:
    """The lower and the higher root, each [items, thresholds].

    There are two only where the bend is clear and both lie among the ideal points. Otherwise the
    first is the root nearer their centre, if the predictor clearly rises or falls there.
    """
    beta, bend, theta = posterior.beta.mean, posterior.items["bend"], posterior.theta.mean
    constant = -posterior.tau.mean - bend.mean
    with np.errstate(invalid="ignore", divide="ignore"):
        # This form keeps the nearer root exact as the bend goes to zero.
        half = -(beta + np.copysign(np.sqrt(beta**2 - 4 * bend.mean * constant), beta)) / 2
        low, high = np.sort([constant / half, half / bend.mean], axis=0)
    has_two = (np.abs(bend.mean) > _CLEAR * bend.sd) & (low > theta.min()) & (high < theta.max())
    near = np.where(np.abs(low - theta.mean()) < np.abs(high - theta.mean()), low, high)
    covariance = posterior.item_covariance[..., None]
    variance = covariance[:, 0, 0] + 4 * near * (
        covariance[:, 0, -1] + near * covariance[:, -1, -1]
    )
    is_clear = np.square(beta + 2 * bend.mean * near) > _CLEAR**2 * variance
    return np.where(has_two, low, np.where(is_clear, near, np.nan)), np.where(has_two, high, np.nan)
