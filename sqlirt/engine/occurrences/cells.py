"""The stored cells in shards, on threads, on disk or on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from sqlirt.data import Dataset, SparseVotes, VoteSlice
from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import occurrences as kernel
from sqlirt.engine.methods.mcmc.sampling import workers
from sqlirt.engine.occurrences.lattice import Lattice, Map, Zeros
from sqlirt.engine.occurrences.normals import Normals
from sqlirt.engine.parallel.executor import Executor, local_executor
from sqlirt.engine.parallel.shards import shard_edges
from sqlirt.likelihoods import Occurrence
from sqlirt.spec import Resources


@dataclass(frozen=True)
class CellShard:
    votes: SparseVotes | VoteSlice  # of its own rows
    rows: slice
    n_items: int

    def cells(self) -> SparseVotes:
        return self.votes.load() if isinstance(self.votes, VoteSlice) else self.votes

    def by_row(self, by_item: Array, cells: SparseVotes | None = None) -> Array:
        """Each row's sum of response x `by_item`."""
        cells = cells or self.cells()
        sums = np.zeros(cells.n_rows)
        kernel.multiply(cells.offsets, cells.items, cells.values, by_item, sums, False)
        return sums

    def by_item(self, by_row: Array, cells: SparseVotes | None = None) -> Array:
        cells, sums = cells or self.cells(), np.zeros(self.n_items)
        kernel.multiply(cells.offsets, cells.items, cells.values, sums, by_row, True)
        return sums


@dataclass(frozen=True)
class Cells:
    likelihood: Occurrence
    executor: Executor
    run: Map  # over blocks of items
    row_totals: Array
    item_totals: Array
    weights: Array  # by item: the power to which its likelihood is raised
    weighted_totals: Array  # by row

    def weighted(self, weights: Array) -> "Cells":
        return replace(self, weights=weights, weighted_totals=self.by_row(weights))

    def by_row(self, by_item: Array) -> Array:
        return np.concatenate(self.executor.each(_by_row, by_item))

    def by_item(self, by_row: Array) -> Array:
        return np.asarray(self.executor.total(_by_item, by_row=[by_row])[0])

    def zeros(self, rows: Normals, step: float, bend: float = 0.0) -> Zeros:
        return Zeros(self.likelihood, Lattice.around(rows, self.likelihood, step, bend), self.run)


def row_sums(cells: SparseVotes, by_cell: Array) -> Array:
    sums, is_filled = np.zeros(cells.n_rows), np.diff(cells.offsets) > 0
    sums[is_filled] = np.add.reduceat(by_cell, cells.offsets[:-1][is_filled])
    return sums


@contextmanager
def opened(dataset: Dataset, likelihood: Occurrence, resources: Resources) -> Iterator[Cells]:
    shards = _cut(dataset)
    if resources.cluster is None:
        holding = local_executor(shards, resources.n_threads, _open)
    else:
        from sqlirt.engine.parallel.cluster import cluster_executor

        keeps = resources.memory_bytes is None
        holding = cluster_executor(shards, resources.cluster, keeps, _open)
    with holding as executor, workers(resources.n_threads) as (run, _):
        ones = np.ones(len(dataset.items))
        by_row = np.concatenate(executor.each(_by_row, ones))
        (by_item,) = executor.total(_by_item, by_row=[np.ones(len(by_row))])
        yield Cells(likelihood, executor, run, by_row, by_item, ones, by_row)


def in_memory(dataset: Dataset, cells: Cells) -> Cells:
    """The same with no threads of their own, for chains."""
    shards: list[Any] = [_open(shard, True)[0] for shard in _cut(dataset)]
    return replace(cells, executor=Executor(shards), run=map)


def _cut(dataset: Dataset) -> list[CellShard]:
    votes, n_items = dataset.votes, len(dataset.items)
    if not isinstance(votes, SparseVotes):
        return [CellShard(v, slice(v.first_row, v.first_row + v.n_rows), n_items) for v in votes]
    shards = []
    for first, stop in pairwise(shard_edges(votes, np.arange(votes.n_rows + 1), n_items)):
        offsets = votes.offsets[first : stop + 1]
        span = slice(offsets[0], offsets[-1])
        own = SparseVotes(offsets - offsets[0], votes.items[span], votes.values[span])
        shards.append(CellShard(own, slice(first, stop), n_items))
    return shards


def _open(shard: CellShard, keep_slices: bool) -> tuple[CellShard, None]:
    return replace(shard, votes=shard.cells()) if keep_slices else shard, None


def _by_row(shard: CellShard, by_item: Array) -> tuple[CellShard, Array]:
    return shard, shard.by_row(by_item)


def _by_item(shard: CellShard, by_row: Array) -> tuple[CellShard, tuple[Array]]:
    return shard, (shard.by_item(by_row),)
