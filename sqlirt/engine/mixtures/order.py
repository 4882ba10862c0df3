"""Which class is which. The likelihood cannot tell, so a fit and each draw take a fixed order."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from sqlirt.data.mixture import EarlierClasses
from sqlirt.engine.arrays import Array
from sqlirt.engine.mixtures.components import Components


def in_order(components: Components, x: Array, earlier: EarlierClasses | None) -> Array:
    """Vectors of one order, with the largest class first or each where its like stood before."""
    latent = components.n_latent
    mean = x.mean(0, keepdims=True)
    mean[:, : components.n_logs] = np.log(np.exp(x[:, : components.n_logs]).mean(0))
    order = np.argsort(-components.log_shares(mean)[:, :latent], kind="stable")
    if earlier:
        order = _matches(components, mean, earlier.rates[:latent])
    return components.permuted(x, order.repeat(len(x), axis=0))


def aligned(components: Components, draws: Array, mode: Array) -> Array:
    """Draws with the mode's order of classes, and its sign."""
    rates = np.exp(components.log_rates(mode[None])[0])
    draws = components.permuted(draws, _matches(components, draws, rates))
    if components.spatial:
        slopes = slice(components.n_logs, None, 2)
        draws[:, slopes] *= np.where(draws[:, slopes] @ mode[slopes] < 0, -1, 1)[:, None]
    return draws


def _matches(components: Components, x: Array, rates: Array) -> Array:
    """Each vector's order of least Hellinger distance to these rates, over the answers that have
    one. A class counts by its share, so a nearly empty one displaces no other."""
    shares = np.exp(components.log_shares(x)[:, None, : components.n_latent])
    likeness = np.sqrt(np.nan_to_num(rates)) @ np.exp(components.log_rates(x) / 2).swapaxes(1, 2)
    return np.array([linear_sum_assignment(each, maximize=True)[1] for each in likeness * shares])
