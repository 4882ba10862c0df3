"""How well given estimates describe the votes."""

import numpy as np

from sqlirt.data import FitCounts
from sqlirt.engine.arrays import Array
from sqlirt.engine.bends import on_parabola, wide_kernel, widened
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import passes
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard, row_totals
from sqlirt.likelihoods import Likelihood

_VOTES_AT_ONCE = 1 << 16


def count_fit(
    side: ItemSide,
    executor: Executor,
    theta: Array,
    items: Array,
    of_row: Array | slice = slice(None),
) -> tuple[FitCounts, FitCounts]:
    """By row and by item. A vote is an error where the model's median response is another.

    `items` has all their parameters, with any extras as they are reported.
    """
    counts, problem = side.counts, side.problem
    is_minority = np.arange(counts.shape[1]) != counts.argmax(1)[:, None]
    if problem.likelihood.bends:
        theta, items = on_parabola(theta), wide_kernel(side).records(widened(items))
    elif problem.likelihood.is_compiled:
        items = side.kernel.records(np.ascontiguousarray(items, float))
    else:
        items = np.where(problem.parameter_mask, items, np.inf)
    arguments = problem.likelihood, items, is_minority.reshape(-1, 1)
    (by_slot,) = executor.total(_tally, *arguments, by_row=[theta])
    by_row = FitCounts(*(column[of_row] for column in executor.stacked(_tallied_rows)))
    by_item = np.einsum("jkc->jc", by_slot.reshape(*counts.shape, -1))
    return by_row, FitCounts(*_counts(by_item, np.einsum("jk,jk->j", counts, is_minority)))


def _tally(
    shard: Shard, theta: Array, likelihood: Likelihood, items: Array, is_minority: Array
) -> tuple[Shard, tuple[Array]]:
    block, theta = shard.block(), np.ascontiguousarray(theta, float)
    by_row, by_slot = np.zeros((len(theta), 2)), passes.cleared((block.n_slots, 4))
    if likelihood.is_compiled:
        passes.tally(block, likelihood.link, items, theta, shard.copies, by_row, by_slot)
    else:
        _tally_any(block, likelihood, items, theta, shard.copies, by_row, by_slot)
    return shard.holding(np.column_stack([by_row, row_totals(block, is_minority)])), (by_slot,)


def _tally_any(
    block: passes.Block,
    likelihood: Likelihood,
    items: Array,
    theta: Array,
    copies: Array,
    by_row: Array,
    by_slot: Array,
) -> None:
    """What `passes.tally` does, in NumPy."""
    everyone, no_items = np.ones(block.n_rows, bool), np.zeros(len(items), bool)
    offsets, all_items, all_levels = passes.votes_among(block, everyone, no_items)
    all_rows = np.arange(block.n_rows, dtype=np.int32).repeat(np.diff(offsets))
    for first in range(0, len(all_rows), _VOTES_AT_ONCE):
        row, item, level = (
            x[first : first + _VOTES_AT_ONCE] for x in (all_rows, all_items, all_levels)
        )
        table, vote = likelihood.probabilities(theta[row], items[item]), np.arange(len(row))
        chosen, up_to = table[vote, level], table.cumsum(1)[vote, level]
        columns = {
            passes.LOG_P_AT: np.log(np.maximum(chosen, 1e-300)),
            passes.ERRORS_AT: (up_to <= 0.5) | (up_to - chosen >= 0.5),
        }
        for at, values in columns.items():
            np.add.at(by_row[:, at], row, values.astype(float))
            np.add.at(by_slot[:, at], item * block.levels + level, values * copies[row])


def _tallied_rows(shard: Shard) -> tuple[Shard, tuple[Array, Array, Array]]:
    table = shard.held(np.ndarray)
    return shard.holding(None), _counts(table, table[:, -1])


def _counts(table: Array, minority: Array) -> tuple[Array, Array, Array]:
    errors, minority = np.round([table[:, passes.ERRORS_AT], minority]).astype(np.int64)
    return table[:, passes.LOG_P_AT].copy(), errors, minority
