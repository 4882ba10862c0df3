"""How well given estimates describe the votes."""

import numpy as np

from sqlirt.data import FitCounts
from sqlirt.engine.arrays import Array
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import passes
from sqlirt.engine.links import Link
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard, row_totals


def count_fit(
    side: ItemSide,
    executor: Executor,
    theta: Array,
    items: Array,
    of_row: Array | slice = slice(None),
) -> tuple[FitCounts, FitCounts]:
    """By row and by item. A vote is an error where the model's median response is another."""
    counts = side.counts
    is_minority = np.arange(counts.shape[1]) != counts.argmax(1)[:, None]
    records = side.kernel.records(np.ascontiguousarray(items, float))
    arguments = side.problem.link, records, is_minority.reshape(-1, 1)
    (by_slot,) = executor.total(_tally, *arguments, by_row=[theta])
    by_row = np.concatenate(executor.each(_tallied_rows))[of_row]
    by_item = by_slot.reshape(*counts.shape, -1).sum(1)
    by_item[:, 2] = (counts * is_minority).sum(1)
    return _counts(by_row), _counts(by_item)


def _tally(
    shard: Shard, theta: Array, link: Link, records: Array, is_minority: Array
) -> tuple[Shard, tuple[Array]]:
    block, theta = shard.block(), np.ascontiguousarray(theta, float)
    by_row, by_slot = np.empty((len(theta), 2)), np.zeros((len(records), 4))
    passes.tally(block, link, records, theta, shard.copies, by_row, by_slot)
    return shard.holding(np.column_stack([by_row, row_totals(block, is_minority)])), (by_slot,)


def _tallied_rows(shard: Shard) -> tuple[Shard, Array]:
    return shard.holding(None), shard.work


def _counts(table: Array) -> FitCounts:
    errors, minority = table[:, 1:3].T.round().astype(np.int64)
    return FitCounts(table[:, 0].copy(), errors, minority)
