"""Finds stretches of a long series that face the wrong way. No sweep can turn one round.

At a *joint*, two stretches share only some subjects or some items. Each side's own votes place
those, and where the two sides disagree on balance, everything past the joint is mirrored.
"""

from collections.abc import Iterator

import numpy as np

from sqlirt.engine.arrays import Array, with_one
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.methods.em.loadings import by_slot, level_scores
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard, row_totals, slot_totals

# These only choose which mirror images are fitted, and the posterior then decides. They were set by
# trial on rolling panels and the General Assembly, which tests/calibration/test_modes.py runs.
_WEAK, _MOST_WEAK = 0.5, 2  # as a share of the usual joint's agreement; how many are tried
_FEWEST_LEVELS, _MOST_LEVELS = 6, 2000
_DENSE_SHARE = 0.25  # where nine in ten items have this share of the rows, there are no stretches


def find_reflections(
    side: ItemSide, executor: Executor, theta: Array, beta: Array
) -> Iterator[Array]:
    """Signs for the ideal points that are worth a fit, the likeliest first."""
    if side.problem.subjects.careers.follows.any():
        agreement, places = _between_terms(side, executor, beta), side.problem.terms
    elif side.turnout > _DENSE_SHARE:
        return
    else:
        agreement, places = _between_levels(side, executor, theta, beta)
    if (agreement < 0).any():
        yield np.cumprod(np.where(agreement < 0, -1, 1), axis=0)[places]
    # Rows that are torn between two sides can make a wrong joint agree, but only weakly.
    weakest = np.argsort(np.where(agreement > 0, agreement, np.inf), axis=None)[:_MOST_WEAK]
    for joint, dim in zip(*np.unravel_index(weakest, agreement.shape), strict=True):
        is_past = places >= joint
        if 0 < agreement[joint, dim] < _WEAK and 0 < is_past.mean() < 1:
            yield np.where(is_past[:, None] & (np.arange(theta.shape[1]) == dim), -1, 1)


def _between_terms(side: ItemSide, executor: Executor, beta: Array) -> Array:
    """The joints are the subjects who stay from one term to the next."""
    terms, later = side.problem.terms, np.flatnonzero(side.problem.subjects.careers.follows)
    scores = _row_scores(side, executor, beta)
    # Over a gap, a row has no score of its own, and the one before it stands in.
    has_votes = scores.any(1) | ~side.problem.subjects.careers.follows
    scores = scores[np.maximum.accumulate(np.where(has_votes, np.arange(len(terms)), 0))]
    now, before = scores[later], scores[later - 1]
    products, first, second = (
        _summed(terms[later], x, side.timeline.n_terms) for x in (now * before, now**2, before**2)
    )
    return _relative(products / np.sqrt(first * second + 1e-300))


def _between_levels(
    side: ItemSide, executor: Executor, theta: Array, beta: Array
) -> tuple[Array, Array]:
    """With no careers to follow, a breadth-first search from one end lays the votes out in
    levels. The items of a level join its rows to those of the level before, and the rows join its
    items to those of the next. Returns the joints' agreement, and each row's place among them."""
    far_end = _item_levels(side, executor, 0).argmax()
    item_levels = _item_levels(side, executor, int(far_end))
    count, dims = int(item_levels.max()) + 1, theta.shape[1]
    if count < 3:
        return np.ones((1, dims)), np.zeros(len(theta), np.int32)
    table = np.repeat(np.c_[item_levels, np.ones(len(item_levels))], side.problem.levels, axis=0)
    (row_levels,) = executor.stacked(_row_levels, table)
    is_odd, scores = (item_levels % 2)[:, None], level_scores(side)
    table = by_slot(scores, np.tanh(np.c_[beta * (1 - is_odd), beta * is_odd]))
    through_rows, sums = executor.total(_joint_sums, table, count, by_row=[row_levels, theta])
    sums = sums.reshape(*scores.shape, 2, dims + 1)
    totals, products = sums.sum(1), np.einsum("jk,jkha->jha", scores, sums)
    means = totals[..., :-1] / np.maximum(totals[..., -1:], 1)
    covariances = products[..., :-1] - means * products[..., -1:]
    through_items = _summed(item_levels, covariances.prod(1), count)

    joints = np.stack([_relative(through_items), _relative(through_rows)], axis=1)
    if count < _FEWEST_LEVELS:  # sparse votes with no order, whose last level is always weak
        joints[joints > 0] = 1
    return joints.reshape(-1, dims), 2 * row_levels


def _relative(agreement: Array) -> Array:
    return agreement / (np.median(np.abs(agreement[1:]), axis=0) + 1e-300)


def _summed(groups: Array, values: Array, count: int) -> Array:
    return np.column_stack([np.bincount(groups, column, count) for column in values.T])


def _row_scores(side: ItemSide, executor: Executor, beta: Array) -> Array:
    """Each row's centred votes, summed in the direction of their items."""
    table = by_slot(level_scores(side), np.tanh(beta))
    return np.concatenate(executor.each(_by_row, table))


def _item_levels(side: ItemSide, executor: Executor, first_item: int) -> Array:
    item_levels = np.full(side.problem.n_items, -1)
    item_levels[first_item] = 0
    for level in range(_MOST_LEVELS):
        front = np.repeat(item_levels == level, side.problem.levels)[:, None]
        (reached,) = executor.total(_reach, front)
        is_new = reached.reshape(len(item_levels), -1).any(1) & (item_levels < 0)
        item_levels[is_new] = level + 1
        if not is_new.any() or item_levels.min() >= 0:
            break
    item_levels[item_levels < 0] = item_levels.max()
    return item_levels


def _row_levels(shard: Shard, table: Array) -> tuple[Shard, tuple[Array]]:
    """A row has the level of its nearest item. Its items lie in two neighbouring levels at most, so
    their mean rounds down to that."""
    total, count = row_totals(shard.block(), table).T
    return shard, ((total // np.maximum(count, 1)).astype(np.int32),)


def _reach(shard: Shard, front: Array) -> tuple[Shard, tuple[Array]]:
    block = shard.block()
    return shard, (slot_totals(block, row_totals(block, front) > 0),)


def _by_row(shard: Shard, table: Array) -> tuple[Shard, Array]:
    return shard, row_totals(shard.block(), table)


def _joint_sums(
    shard: Shard, levels: Array, theta: Array, table: Array, count: int
) -> tuple[Shard, tuple[Array, Array]]:
    """By level, the products of the rows' scores on even and odd items. By slot, the sums of
    (theta, 1) over even and odd rows."""
    block, is_odd, x = shard.block(), (levels % 2)[:, None], with_one(theta)
    even, odd = np.split(row_totals(block, table), 2, 1)
    columns = np.c_[x * (1 - is_odd), x * is_odd] * shard.copies[:, None]
    return shard, (_summed(levels, even * odd, count), slot_totals(block, columns))


def row_divergence(side: ItemSide, marginals: Marginals) -> float:
    """KL(posterior, prior) of the rows, by dimension and less a constant. The log likelihood less
    this compares two modes: the items' prior cannot tell a stretch from its mirror image."""
    subjects = side.problem.subjects
    prior_mean, prior_precision = subjects.gaussian(marginals.subject_hypers)
    variance, lag = marginals.variances
    before = np.roll(variance, 1, axis=0)
    follows, prior_precision = subjects.careers.follows[:, None], prior_precision[:, None]
    squares = subjects.careers.steps(marginals.theta - prior_mean) ** 2
    squares += variance + follows * (before - 2 * lag)
    fresh = np.maximum(variance - follows * lag**2 / before, 1e-300)
    return float((prior_precision * squares - np.log(prior_precision * fresh)).sum() / 2)
