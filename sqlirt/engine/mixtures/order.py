"""Which class is which. The likelihood cannot tell, so a fit and each draw take a fixed order."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from sqlirt.data.mixture import EarlierClasses
from sqlirt.engine.arrays import Array
from sqlirt.engine.mixtures.components import Components


def in_order(components: Components, x: Array, earlier: EarlierClasses | None) -> Array:
    """One vector with its largest class first, or with each where its like stood before."""
    latent, vectors = components.n_latent, x[None]
    by_share = np.argsort(-components.log_shares(vectors)[:, :latent], kind="stable")
    vectors = components.permuted(vectors, by_share)
    if earlier and not np.isnan(earlier.rates).all():
        vectors = _matched(components, vectors, earlier.rates[:latent])
    return vectors[0]


def aligned(components: Components, draws: Array, mode: Array) -> Array:
    """Draws with the mode's order of classes, and its sign."""
    draws = _matched(components, draws, np.exp(components.log_rates(mode[None])[0]))
    if components.spatial:
        slopes = slice(components.n_logs, None, 2)
        draws[:, slopes] *= np.where(draws[:, slopes] @ mode[slopes] < 0, -1, 1)[:, None]
    return draws


def _matched(components: Components, x: Array, rates: Array) -> Array:
    """The order that makes the Hellinger distance to these rates least, over the answers that have
    one. A class counts by its share, so a nearly empty one displaces no other."""
    if components.n_latent < 2:
        return x
    shares = np.exp(components.log_shares(x)[:, None, : components.n_latent])
    likeness = np.sqrt(np.nan_to_num(rates)) @ np.exp(components.log_rates(x) / 2).swapaxes(1, 2)
    orders = [linear_sum_assignment(each, maximize=True)[1] for each in likeness * shares]
    return components.permuted(x, np.array(orders))
