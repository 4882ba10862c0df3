"""Respondents who gave the same answers have the same posterior, so a short survey needs only
one row for each pattern of answers."""

from dataclasses import dataclass, field, replace

import numpy as np

from sqlirt.data import SparseVotes
from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import passes
from sqlirt.engine.problem import Problem

# With fewer rows or more patterns, merging takes longer than it saves.
_FEWEST_ROWS, _MOST_DISTINCT = 2000, 0.7
_LARGEST_CODE = 2**24  # float32 holds whole numbers exactly up to here


@dataclass(frozen=True)
class Patterns:
    problem: Problem  # with one row a pattern
    copies: Array | None = None
    examples: Array | slice = field(default_factory=lambda: slice(None))  # a row for each pattern
    of_row: Array | slice = field(default_factory=lambda: slice(None))


def merge_patterns(problem: Problem, always: bool = False) -> Patterns:
    """With `always`, also where that saves no time: the rows then have an order of their own."""
    votes, base = problem.votes, problem.levels + 1
    digits = int(np.log(_LARGEST_CODE - 1) / np.log(base))
    if not (
        isinstance(votes, SparseVotes)
        and (always or votes.n_rows >= _FEWEST_ROWS)
        and problem.n_items <= 2 * digits
        and problem.subjects.is_exchangeable
        and not problem.terms.any()
    ):
        return Patterns(problem)
    # A pattern is a number in base levels + 1, summed in two halves by the kernel.
    item = np.arange(problem.n_items)
    table = np.zeros((problem.n_items, problem.levels, 4), np.float32)
    table[item, :, item // digits] = np.outer(base ** (item % digits), np.arange(1, base))
    careers = problem.subjects.careers
    block = passes.Block(
        votes.offsets, votes.items, votes.values, careers.starts, problem.n_items, problem.levels
    )
    halves = passes.sum_by_row(block, table.reshape(-1, 4), is_once=True)
    codes = halves[:, 1].astype(np.int64) * _LARGEST_CODE + halves[:, 0].astype(np.int64)
    order = np.argsort(codes)
    is_first = np.diff(codes[order], prepend=-1) != 0
    if not always and is_first.sum() > _MOST_DISTINCT * votes.n_rows:
        return Patterns(problem)
    of_row, examples = np.empty_like(order), order[is_first]
    of_row[order] = np.cumsum(is_first) - 1
    merged = replace(careers.take(examples), weights=np.bincount(of_row, careers.weights))
    problem = replace(
        problem,
        votes=votes.take(examples),
        subjects=replace(problem.subjects, careers=merged),
        terms=problem.terms[examples],
    )
    return Patterns(problem, np.bincount(of_row).astype(float), examples, of_row)
