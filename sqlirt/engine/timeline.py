"""How the terms of a model are tied: by careers alone, or by items that recur as well."""

from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import passes
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard
from sqlirt.engine.problem import Problem

# The ties between terms are solved as one dense system. Past these sizes, neighbouring terms
# share one shift and stretch in it.
_MOST_BLOCKS, _MOST_SHARES = 200, 20_000_000


@dataclass(frozen=True)
class Timeline:
    """An *era* is a run of terms that shares no item with any other."""

    item_terms: Array  # the term in which each item was first asked
    edges: Array  # each era's first term, and the count of terms
    blocks: Array  # by term
    recurring: Array  # the items that were asked in several blocks
    shares: Array  # [recurring, blocks]: of each one's votes

    @property
    def n_terms(self) -> int:
        return len(self.blocks)

    @property
    def n_eras(self) -> int:
        return len(self.edges) - 1

    @property
    def eras(self) -> Array:
        """By term."""
        return np.repeat(np.arange(self.n_eras), np.diff(self.edges))

    @property
    def inner_starts(self) -> Array:
        """The first terms of those blocks that share an era with the term before."""
        starts = np.flatnonzero(np.diff(self.blocks)) + 1
        return np.setdiff1d(starts, self.edges) if len(self.recurring) else starts[:0]


def read_timeline(problem: Problem, executor: Executor) -> Timeline:
    count = int(problem.terms.max()) + 1
    first = last = np.zeros(problem.n_items, np.int32)
    if count > 1:
        spans = np.max(executor.each(_spans), axis=0)
        first, last = -spans[:, 0], spans[:, 1]
    most = min(_MOST_BLOCKS, max(_MOST_SHARES // max(int((first < last).sum()), 1), 2))
    blocks = (np.arange(count) * min(count, most) // count).astype(np.int32)
    recurs = blocks[first] < blocks[last]
    shares = np.zeros((0, blocks[-1] + 1))
    if recurs.any():
        (shares,) = executor.total(_votes_by_block, recurs, blocks)
        shares /= np.maximum(shares.sum(1, keepdims=True), 1e-300)
    edges = _era_edges(problem, first, last, count)
    return Timeline(np.ascontiguousarray(first), edges, blocks, np.flatnonzero(recurs), shares)


def _spans(shard: Shard) -> tuple[Shard, Array]:
    return shard, passes.item_spans(shard.block(), shard.terms)


def _votes_by_block(shard: Shard, recurs: Array, blocks: Array) -> tuple[Shard, tuple[Array]]:
    offsets, items, _ = passes.votes_among(shard.block(), np.zeros(len(shard.terms), bool), recurs)
    lengths, n_blocks = np.diff(offsets), int(blocks[-1]) + 1
    cells = (np.cumsum(recurs) - 1)[items] * n_blocks + blocks[shard.terms].repeat(lengths)
    weights = shard.prior.careers.weights.repeat(lengths)
    counts = np.bincount(cells, weights, recurs.sum() * n_blocks).astype(float)
    return shard, (counts.reshape(-1, n_blocks),)


def _era_edges(problem: Problem, first: Array, last: Array, count: int) -> Array:
    """Terms are one era where an item recurs across them, or a career steps over one of them."""
    terms, follows = problem.terms, np.flatnonzero(problem.subjects.careers.follows)
    first = np.concatenate([first, terms[follows - 1] + 1])
    last = np.concatenate([last, terms[follows]])
    open_spans = np.cumsum(np.bincount(first, minlength=count) - np.bincount(last, minlength=count))
    return np.r_[0, np.flatnonzero(open_spans[:-1] == 0) + 1, count]
