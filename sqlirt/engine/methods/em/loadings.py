"""A first direction for every item, from linear passes over the centred votes.

The leading singular vectors serve where all items meet the same subjects. Over a long series they
do not: each stretch of time would pick its own sign, and no later step could tell. There the
direction is found locally, and carried onward through the subjects who stay.
"""

import numpy as np

from sqlirt.engine.arrays import Array, diagonal, inverse_root, nearest_rotation
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard, row_totals, slot_totals

# The numbers in this file shape only the start. They were set by trial on long series, which
# tests/calibration/test_modes.py runs.
_MOST_POWER_PASSES = 15
_MOST_OUTWARD_PASSES = 1000
_ERA_PASSES, _POOLED_PASSES = 5, 2
_FEWEST_OWN = 5  # items and stayers of a term, for each dimension
_FAIR_SHARE = 0.3  # of the voters that the best-informed item has
_MEMORY = 0.7  # the weight of a subject's earlier eras against its last
_MOST_SHIFT = 0.3  # of the last value that is wanted. Under a half, no null direction can lead
_CLOSE_ENOUGH = 0.05  # a singular vector's residual, over its value


def level_scores(side: ItemSide) -> Array:
    """[items, levels]: each level's place from 0 to 1, less the item's mean."""
    counts = side.counts
    scores = np.arange(counts.shape[1]) / (side.problem.n_levels - 1)[:, None]
    return scores - np.einsum("jk,jk->j", scores, counts)[:, None] / side.n_votes[:, None]


def find_loadings(side: ItemSide, executor: Executor, scores: Array) -> Array:
    """[items, dims]. `scores` [items, levels] holds the centred value of each response."""
    if side.timeline.n_eras > 1 or _has_own_items(side):
        return _era_by_era(side, executor, scores)
    near = _neighbourhood(side, executor, scores)
    loadings = _leading_vectors(side, executor, scores, near)
    for _ in range(_MOST_OUTWARD_PASSES):
        if near.all():
            break
        loadings, informed = _correlated(side, executor, scores, loadings, pooled=True)
        # An item waits until a fair share of its voters can speak for it.
        near |= informed >= _FAIR_SHARE * informed[~near].max()
        loadings[~near] = 0
    return loadings


def _has_own_items(side: ItemSide) -> bool:
    """Whether every term has enough items of its own, and careers, to find its axes alone."""
    timeline, problem = side.timeline, side.problem
    if timeline.n_terms == 1:
        return False
    own = np.bincount(np.delete(side.terms, timeline.recurring), minlength=timeline.n_terms)
    stayers = np.bincount(problem.terms, problem.subjects.careers.follows)[1:]
    enough = _FEWEST_OWN * problem.dims
    return own.min() >= enough and stayers.min() >= enough


def _era_by_era(side: ItemSide, executor: Executor, scores: Array) -> Array:
    """All eras find their own axes at once, or all terms where they can. Each is then turned to
    agree with those before."""
    dims, careers = side.problem.dims, side.problem.subjects.careers
    loadings = np.random.default_rng(0).standard_normal((len(scores), dims))
    eras, is_left_out = side.timeline.eras, np.zeros(len(scores), bool)
    if _has_own_items(side):
        eras, is_left_out[side.timeline.recurring] = np.arange(len(eras)), True
    for _ in range(_ERA_PASSES):
        loadings[is_left_out] = 0
        loadings = _correlated(side, executor, scores, loadings, pooled=False)[0]
    loadings[is_left_out] = 0
    theta = np.concatenate(executor.each(_row_correlations, _table(scores, loadings), dims))
    subjects = np.cumsum(~careers.follows) - 1
    so_far, turns = np.zeros((subjects[-1] + 1, dims)), np.empty((eras[-1] + 1, dims, dims))
    row_eras = eras[side.problem.terms]
    by_era = np.argsort(row_eras, kind="stable")
    for era, rows in enumerate(np.split(by_era, np.cumsum(np.bincount(row_eras))[:-1])):
        known = so_far[subjects[rows]]
        turns[era] = nearest_rotation(theta[rows].T @ known + 1e-9 * np.eye(dims))
        so_far[subjects[rows]] = _MEMORY * known + theta[rows] @ turns[era]
    loadings = np.einsum("ja,jab->jb", loadings, turns[eras[side.terms]])
    for _ in range(_POOLED_PASSES):
        loadings = _correlated(side, executor, scores, loadings, pooled=True)[0]
    return loadings


def by_slot(scores: Array, loadings: Array) -> Array:
    return (scores[:, :, None] * loadings[:, None, :]).reshape(scores.size, -1)


def _by_item(scores: Array, sums: Array) -> Array:
    return np.einsum("jk,jkc->jc", scores, sums.reshape(*scores.shape, -1))


def _row_means(shard: Shard, totals: Array) -> Array:
    return totals / np.maximum(shard.n_votes, 1)[:, None]


def subject_means(shard: Shard, totals: Array) -> Array:
    """Each row gets the mean over all its subject's votes."""
    starts = shard.prior.careers.starts
    if len(starts) > len(totals):
        return _row_means(shard, totals)
    n_votes = np.maximum(np.add.reduceat(shard.n_votes, starts[:-1]), 1)
    means = np.add.reduceat(totals, starts[:-1]) / n_votes[:, None]
    return np.repeat(means, np.diff(starts), axis=0)


def _neighbourhood(side: ItemSide, executor: Executor, scores: Array) -> Array:
    """The items that share many voters with the most divisive one; all, if nearly all share any."""
    everything = np.ones(len(scores), bool)
    if not side.problem.terms.any() and side.turnout > 0.5:
        return everything
    seed = np.zeros((*scores.shape, 1))
    seed[np.einsum("jk,jk->j", side.counts, scores**2).argmax()] = 1
    (sums,) = executor.total(_overlaps, seed.reshape(-1, 1))
    overlaps = sums.reshape(scores.shape).sum(1)
    if np.mean(overlaps > 0) > 0.9 and not np.mean(overlaps > overlaps.max() / 2) > 0.05:
        return everything  # sparse, but with no order in time
    near = overlaps >= min(overlaps.max() / 2, np.median(overlaps[overlaps > 0]))
    return near if side.problem.dims <= near.sum() < 0.9 * len(near) else everything


def _overlaps(shard: Shard, seed: Array) -> tuple[Shard, tuple[Array]]:
    block = shard.block()
    voted = subject_means(shard, row_totals(block, seed)) > 0
    return shard, (slot_totals(block, voted * shard.copies[:, None]),)


def _leading_vectors(side: ItemSide, executor: Executor, scores: Array, near: Array) -> Array:
    """Subspace iteration on these items, each side scaled by the root of its vote counts."""
    dims, count = side.problem.dims, int(near.sum())
    kept = slice(None) if near.all() else near
    scale = side.n_votes[kept, None] ** -0.5
    onward = np.random.default_rng(0).standard_normal((count, min((dims + 5) // 4 * 4, count)))
    loadings = np.zeros((len(scores), onward.shape[1]))
    for _ in range(_MOST_POWER_PASSES):
        basis = np.linalg.qr(onward)[0]
        loadings[kept] = basis * scale
        image = _powered(side, executor, scores, loadings)[kept] * scale
        values, turn = np.linalg.eigh(basis.T @ image)
        # Less the level of the noise, the leading directions stand out sooner.
        onward = image - min(values[0], _MOST_SHIFT * values[-dims]) * basis
        values, turn = values[: -dims - 1 : -1], turn[:, : -dims - 1 : -1]
        leading = image @ turn
        misfit = np.linalg.norm(leading - basis @ turn * values, axis=0)
        if (misfit <= _CLOSE_ENOUGH * values).all():
            break
    loadings[kept, :dims] = leading * scale
    return loadings[:, :dims]


def _powered(side: ItemSide, executor: Executor, scores: Array, loadings: Array) -> Array:
    (table,) = executor.by_item(lambda at: [by_slot(scores[at], loadings[at])], len(scores))
    (sums,) = executor.total(_power_pass, table)
    return executor.by_item(lambda at: [_by_item(scores[at], sums[side.slots(at)])], len(scores))[0]


def _power_pass(shard: Shard, table: Array) -> tuple[Shard, tuple[Array]]:
    block = shard.block()
    means = subject_means(shard, row_totals(block, table))
    return shard, (slot_totals(block, means * shard.copies[:, None]),)


def _correlated(
    side: ItemSide, executor: Executor, scores: Array, loadings: Array, pooled: bool
) -> tuple[Array, Array]:
    """Each side becomes its correlation with the other, so no part outgrows the rest, and whatever
    rests on few votes so far counts for little. Also gives how much each item rests on."""
    dims, ones = side.problem.dims, np.ones_like(scores)
    (sums,) = executor.total(_correlation_pass, _table(scores, loadings), dims, pooled)
    means = np.column_stack([_by_item(scores, sums[:, :dims]), _by_item(ones, sums[:, dims:])])
    means /= side.counts.sum(1)[:, None]
    return _correlations(means, dims), means[:, dims :: dims + 1].sum(1)


def _table(scores: Array, loadings: Array) -> Array:
    squares = np.repeat(_squares(loadings), scores.shape[1], axis=0)
    return np.column_stack([by_slot(scores, loadings), squares])


def _correlation_pass(
    shard: Shard, table: Array, dims: int, pooled: bool
) -> tuple[Shard, tuple[Array]]:
    block = shard.block()
    means = (subject_means if pooled else _row_means)(shard, row_totals(block, table))
    theta = _correlations(means, dims)
    columns = np.column_stack([theta, _squares(theta)]) * shard.copies[:, None]
    return shard, (slot_totals(block, columns),)


def _row_correlations(shard: Shard, table: Array, dims: int) -> tuple[Shard, Array]:
    return shard, _correlations(_row_means(shard, row_totals(shard.block(), table)), dims)


def _squares(vectors: Array) -> Array:
    return (vectors[:, :, None] * vectors[:, None, :]).reshape(len(vectors), -1)


def _correlations(means: Array, dims: int) -> Array:
    squares = means[:, dims:].reshape(-1, dims, dims).copy()
    diagonal(squares)[:] += 1e-3 * diagonal(squares).sum(1, keepdims=True) + 1e-30
    return np.einsum("nab,nb->na", inverse_root(squares), means[:, :dims])
