"""Blocks of subjects: the unit of work on threads, on slices from disk and on a cluster.

A *step* is a function `(shard, *arguments) -> (shard, result)`. It never changes the shard that
it is given, so a step that was lost with its worker can simply be run again.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from sqlirt.data import SparseVotes, VoteSlice
from sqlirt.data.pages import ones
from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import passes
from sqlirt.engine.priors import SubjectPrior
from sqlirt.engine.problem import Problem

# Shards are cut by the data alone, so that sums, and so results, are the same on any threads.
_SHARD_VOTES = 300_000
_VOTES_A_SLOT = 24  # each shard returns a table by slot, which must stay small beside its votes
_MOST_SHARDS = 128
_ROW_COST = 16  # in votes


Held = TypeVar("Held")


class Whole(NamedTuple):
    shard: "Shard"
    taken: Array  # its rows that are in the part


@dataclass(frozen=True)
class Shard:
    votes: "passes.Block | SparseVotes | VoteSlice"  # once it is opened, only its own
    n_items: int
    levels: int
    rows: slice  # its place among all rows
    prior: SubjectPrior
    copies: Array  # how many rows of the dataset each row stands for
    n_votes: Array  # by row, once the votes have been counted
    terms: Array  # by row
    work: object = None  # whatever a method keeps between steps: see `held`
    whole: Whole | None = None  # where this is a part of another shard

    def block(self) -> passes.Block:
        votes = self.votes.load(is_brief=True) if isinstance(self.votes, VoteSlice) else self.votes
        if isinstance(votes, SparseVotes):
            return _block(votes, slice(0, votes.n_rows), self)
        return votes

    def holding(self, work: object) -> "Shard":
        return replace(self, work=work)

    def held(self, kind: type[Held]) -> Held:
        """What the step before left, which must be of this kind."""
        assert isinstance(self.work, kind)
        return self.work

    def __sizeof__(self) -> int:
        """Tells a scheduler that a shard is costly to move."""
        return 5 * int(self.n_votes.sum()) + 200 * len(self.terms)


def cut(problem: Problem, copies: Array | None = None, most: int = _MOST_SHARDS) -> list[Shard]:
    votes, count = problem.votes, len(problem.terms)
    copies = ones(problem.folder, count) if copies is None else copies
    unknown = np.zeros(count, np.int32)

    def shard(first: int, stop: int, held: SparseVotes | VoteSlice) -> Shard:
        rows = slice(first, stop)
        prior = problem.subjects.take(rows)
        return Shard(
            held, problem.n_items, problem.levels, rows, prior, copies[rows], unknown[rows],
            problem.terms[rows],
        )  # fmt: skip

    if not isinstance(votes, SparseVotes):
        return [shard(part.first_row, part.first_row + part.n_rows, part) for part in votes]
    n_slots = problem.n_items * problem.levels
    edges = shard_edges(votes, problem.subjects.careers.starts, n_slots, most)
    return [shard(first, stop, votes) for first, stop in pairwise(edges)]


def shard_edges(
    votes: SparseVotes, starts: Array, n_slots: int, most: int = _MOST_SHARDS
) -> list[int]:
    """Those of the subjects' first rows at which a shard begins, and the end."""
    costs = votes.offsets[starts] + _ROW_COST * starts
    size = max(_SHARD_VOTES, _VOTES_A_SLOT * n_slots)
    n_shards = min(most, 2 ** int(np.log2(max(costs[-1] / size, 1))))
    edges = np.unique(starts[np.searchsorted(costs, np.linspace(0, costs[-1], n_shards + 1))])
    return list(edges.tolist())


def open_votes(shard: Shard, keep_slices: bool) -> tuple[Shard, None]:
    """Check the votes and count them by row. A slice that is not kept is read at every step."""
    votes = shard.votes
    streamed = isinstance(votes, VoteSlice)
    rows = slice(0, votes.n_rows) if streamed else shard.rows
    loaded = votes.load(not keep_slices) if isinstance(votes, VoteSlice) else votes
    assert isinstance(loaded, SparseVotes)
    n_votes = np.diff(loaded.offsets[rows.start : rows.stop + 1]).astype(np.int32)
    held = votes if streamed and not keep_slices else _block(loaded, rows, shard)
    return replace(shard, votes=held, n_votes=n_votes), None


def _block(votes: SparseVotes, rows: slice, shard: Shard) -> passes.Block:
    offsets = votes.offsets[rows.start : rows.stop + 1]
    starts = shard.prior.careers.starts
    return passes.Block(offsets, votes.items, votes.values, starts, shard.n_items, shard.levels)


def whole_block(problem: Problem) -> passes.Block:
    """All the votes at once, also where they were left in slices."""
    if not isinstance(votes := problem.votes, SparseVotes):
        problem = replace(problem, votes=joined([part.load() for part in votes]))
    return open_votes(cut(problem, most=1)[0], keep_slices=True)[0].block()


def joined(parts: list[SparseVotes]) -> SparseVotes:
    lengths = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
    items, values = ([getattr(part, name) for part in parts] for name in ("items", "values"))
    return SparseVotes(np.cumsum(lengths), np.concatenate(items), np.concatenate(values))


def slot_totals(block: passes.Block, columns: Array) -> Array:
    """[slots, columns]: the sums of these columns by row over each slot's votes."""
    return _in_fours(passes.sum_by_slot, block, columns)


def row_totals(block: passes.Block, columns: Array) -> Array:
    """[rows, columns]: the sums of these columns by slot over each row's votes."""
    return _in_fours(passes.sum_by_row, block, columns)


def _in_fours(
    kernel: Callable[[passes.Block, Array], Array], block: passes.Block, columns: Array
) -> Array:
    parts = []
    for first in range(0, columns.shape[1], 4):
        part = columns[:, first : first + 4]
        four = np.zeros((len(part), 4), np.float32)
        four[:, : part.shape[1]] = part
        parts.append(kernel(block, four)[:, : part.shape[1]])
    return np.concatenate(parts, axis=1, dtype=np.float64)
