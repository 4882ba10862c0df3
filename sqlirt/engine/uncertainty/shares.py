"""The posterior of a parameter that is a share, from a normal approximation of its log odds x.

Votes have probabilities that are linear in the share c, so their likelihood is near to a normal in
c, and has a long flat side in x. That normal is the one with the same mean gradient and information
over the approximation. Times the prior, it gives the skewed posterior.
"""

import numpy as np

from sqlirt.data import Estimates
from sqlirt.engine.arrays import Array

_NODES = np.linspace(-6, 6, 241)  # in SDs


def share_estimates(mean: Array, sd: Array, prior_mean: float, prior_sd: float) -> Estimates:
    weights = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
    share = _expit(mean[:, None] + sd[:, None] * _NODES)
    rate = share * (1 - share)
    prior_variance = np.maximum(prior_sd, sd) ** 2
    information = (sd**-2 - 1 / prior_variance) / (rate**2 @ weights)
    force = (mean - prior_mean) / prior_variance + information * (rate * share @ weights)
    force /= rate @ weights

    x = mean[:, None] + np.sqrt(sd * prior_variance**0.5)[:, None] * _NODES
    share = _expit(x)
    log_p = share * (force[:, None] - information[:, None] * share / 2)
    log_p -= (x - prior_mean) ** 2 / (2 * prior_variance[:, None])
    mass = np.exp(log_p - log_p.max(1, keepdims=True))
    mass /= mass.sum(1, keepdims=True)
    centre = (mass * share).sum(1)
    below = mass.cumsum(1) - mass / 2
    bounds = [np.interp([0.025, 0.975], *item) for item in zip(below, share, strict=True)]
    spread = np.sqrt((mass * (share - centre[:, None]) ** 2).sum(1))
    return Estimates(centre, spread, *np.transpose(bounds))


def _expit(x: Array) -> Array:
    return (1 + np.tanh(x / 2)) / 2
