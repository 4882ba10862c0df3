"""Items whose predictor bends, as the kernels see them.

With x = (theta, theta^2 - 1), the predictor beta theta + bend (theta^2 - 1) is that of a straight
item in two dimensions, whose subjects all lie on a parabola. So the passes and the kernels over
items serve as they are. A *wide* item has its bend as a second slope, before its thresholds.
"""

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.extras import Extras
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import items as item_kernels
from sqlirt.engine.kernels import passes
from sqlirt.engine.priors import Density
from sqlirt.likelihoods import Link

_BEND_AT = 1


def on_parabola(theta: Array) -> Array:
    return np.column_stack([theta, np.square(theta) - 1])


def row_log_likelihoods(block: passes.Block, link: Link, records: Array, theta: Array) -> Array:
    """Given the exact records of wide items."""
    by_row, by_slot = np.zeros((len(theta), 2)), np.zeros((len(records), 4))
    passes.tally(block, link, records, on_parabola(theta), np.ones(len(theta)), by_row, by_slot)
    return by_row[:, passes.LOG_P_AT]


def widened(values: Array, axis: int = -1) -> Array:
    """From the order in which the bend stands last."""
    size = values.shape[axis]
    return values.take(np.insert(np.arange(size - 1), _BEND_AT, size - 1), axis)


def narrowed(wide: Array, axis: int = -1) -> Array:
    return wide.take(np.r_[np.delete(np.arange(wide.shape[axis]), _BEND_AT), _BEND_AT], axis)


def wide_state(state: Array, extras: Extras) -> Array:
    count, size = extras.regression.shape[::2]
    root = np.zeros((count, size + 1, size + 1))
    root[:, :-1, :-1] = state[:, size:].reshape(count, size, size)
    root[:, -1:, :-1] = extras.regression @ root[:, :-1, :-1]
    root[:, -1:, -1:] = np.sqrt(extras.residual)
    mean, root = widened(np.c_[state[:, :size], extras.mean]), widened(widened(root), 1)
    return np.c_[mean, root.reshape(count, -1)]


def wide_density(density: Density, bend_hypers: Array) -> Density:
    precisions = np.insert(np.insert(density.precisions, _BEND_AT, 0, axis=2), _BEND_AT, 0, axis=3)
    precisions[:, 0, _BEND_AT, _BEND_AT] = np.exp(-2 * bend_hypers[1, 0])
    return Density(np.ascontiguousarray(precisions), density.log_odds)


def wide_kernel(side: ItemSide) -> item_kernels.Items:
    problem = side.problem
    return item_kernels.Items(
        problem.n_levels, side.medians, problem.signs, side.terms, side.weighted_counts, 2, False
    )
