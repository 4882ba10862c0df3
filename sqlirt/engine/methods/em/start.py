"""Starting values from the votes alone: ideal points from the loadings, then items from those."""

from statistics import NormalDist

import numpy as np

from sqlirt.engine.arrays import Array, as_state, inverse_root
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.methods.em.loadings import by_slot, find_loadings, level_scores, subject_means
from sqlirt.engine.methods.em.rows import Work
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard, row_totals, slot_totals

# The numbers in this file shape only the start. They were set by hand, and the references guard
# them.
_HIGHEST_CORRELATION = 0.92  # a probit slope of 2.3
_GRID = np.linspace(-4, 4, 161)
_GRID_SHARES = np.array([NormalDist().cdf(z) for z in _GRID])


def cold_start(side: ItemSide, executor: Executor, theta: Array | None = None) -> Array:
    """Give the shards their first state, from the votes or at `theta`, and return the items'."""
    if theta is not None:
        executor.each(_at_rows, by_row=[(theta - theta.mean(0)) / theta.std(0)])
        return items_from_rows(side, executor)
    problem, scores = side.problem, level_scores(side)
    loadings = find_loadings(side, executor, scores)
    if problem.signs.any() or problem.shared_slope:
        wanted = problem.signs if problem.signs.any() else np.ones(problem.n_items)
        loadings *= 1 if wanted @ loadings[:, 0] >= 0 else -1
    squares, count = executor.total(_score_rows, by_slot(scores, loadings))
    executor.each(_rescale_rows, inverse_root(squares / count + 1e-12 * np.eye(problem.dims)))
    return items_from_rows(side, executor)


def _score_rows(shard: Shard, table: Array) -> tuple[Shard, tuple[Array, Array]]:
    theta = subject_means(shard, row_totals(shard.block(), table))
    squares = np.einsum("r,ra,rb->ab", shard.copies, theta, theta)
    return shard.holding(theta), (squares, np.array(shard.copies.sum()))


def _rescale_rows(shard: Shard, matrix: Array) -> tuple[Shard, None]:
    return _at_rows(shard, shard.held(np.ndarray) @ matrix)


def _at_rows(shard: Shard, theta: Array) -> tuple[Shard, None]:
    state = as_state(np.clip(theta, -3, 3), first_sd(shard.n_votes))
    return shard.holding(Work(state.astype(np.float32))), None


def first_sd(n_votes: Array) -> Array:
    """On the small side: a variance that is too large for its mean has no cavity."""
    return 0.7 / np.sqrt(1 + 0.3 * n_votes)[:, None]


def items_from_rows(side: ItemSide, executor: Executor) -> Array:
    """Each item's state, as if its voters' ideal points were known and normal."""
    (sums,) = executor.total(_slot_moments, side.problem.dims)
    length = side.n_votes.sum() / side.n_rows
    if side.problem.shared_slope:  # which is the mean of all items' slopes
        return _regressed(side, sums, length)
    return side.by_item(
        executor, lambda part, at: [_regressed(part, sums[side.slots(at)], length)]
    )[0]


def _regressed(side: ItemSide, sums: Array, length: float) -> Array:
    """`length` is that of the mean record."""
    problem, dims, n_votes = side.problem, side.problem.dims, side.n_votes
    sums = sums.reshape(*side.counts.shape, -1)
    mean, second = np.split(sums.sum(1) / n_votes[:, None], 2, axis=1)
    spread = np.sqrt(np.maximum(second - mean**2, 0) + 0.05)
    below = np.cumsum(side.counts[:, :-1], axis=1) + 0.5 * np.arange(1, problem.levels)
    cuts = np.interp(below / (n_votes + 0.5 * problem.n_levels)[:, None], _GRID_SHARES, _GRID)
    cuts += 1e-3 * np.arange(problem.levels - 1)  # keeps them apart beyond the grid
    mask = problem.item_mask
    # The polyserial correlation: the covariance with the level, over the densities at the cuts.
    densities = (np.exp(-(cuts**2) / 2) * mask[:, dims:]).sum(1) / np.sqrt(2 * np.pi)
    by_level = level_scores(side) * (problem.n_levels - 1)[:, None]
    correlation = np.einsum("jk,jka->ja", by_level, sums[..., :dims]) / spread
    correlation /= ((n_votes + 2) * densities)[:, None]
    # In a short record an item's own vote is much of the score, and would make it look sharp.
    most = _HIGHEST_CORRELATION * length / (length + 2)
    correlation /= np.maximum(np.linalg.norm(correlation, axis=1, keepdims=True) / most, 1)
    stretch = np.sqrt(problem.link.variance / (1 - np.square(correlation).sum(1, keepdims=True)))
    beta = _constrained(side, correlation * stretch / spread)
    tau = cuts * stretch + (beta * mean).sum(1, keepdims=True)
    sd = first_sd(n_votes) * mask
    if problem.shared_slope:
        sd[:, 0] = 0
    return as_state(np.column_stack([beta, tau]) * mask, sd)


def _slot_moments(shard: Shard, dims: int) -> tuple[Shard, tuple[Array]]:
    theta = shard.held(Work).state[:, :dims]
    columns = np.column_stack([theta, theta**2]) * shard.copies[:, None]
    return shard, (slot_totals(shard.block(), columns),)


def _constrained(side: ItemSide, beta: Array) -> Array:
    signs = side.problem.signs[:, None]
    if side.problem.shared_slope:
        signs = np.where(signs == 0, np.where(beta < 0, -1, 1), signs)
        return signs * max(float(np.mean(signs * beta)), 0.2)
    return np.where(signs == 0, beta, signs * np.maximum(signs * beta, 0.1))
