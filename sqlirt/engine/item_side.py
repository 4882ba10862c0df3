"""The items of a problem once its votes are counted, and the eras that they fall into."""

from dataclasses import dataclass, replace

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import gauge, items, passes
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard, slot_totals
from sqlirt.engine.problem import Problem


@dataclass(frozen=True)
class ItemSide:
    problem: Problem
    kernel: items.Items
    counts: Array  # [items, levels]: votes, whatever their weight
    weighted_counts: Array
    anchors: Array  # by item: the threshold nearest its median response
    eras: Array  # by item
    row_eras: Array
    n_eras: int
    n_rows: int  # of the dataset, however many are merged

    def only(self, kept: Array) -> "ItemSide":
        n_levels, signs = self.problem.n_levels[kept], self.problem.signs[kept]
        problem = replace(self.problem, n_levels=n_levels, signs=signs)
        anchors, weighted = self.anchors[kept], self.weighted_counts[kept]
        kernel = items.Items(n_levels, anchors, signs, weighted, problem.dims, problem.shared_slope)
        return replace(
            self, problem=problem, kernel=kernel, counts=self.counts[kept],
            weighted_counts=weighted, anchors=anchors, eras=self.eras[kept],
        )  # fmt: skip

    def moments(self, mean: Array, covariance: Array | None = None) -> Array:
        """By era, the sums on which the items' prior depends."""
        problem = self.problem
        moments = gauge.item_moments(
            mean, covariance, problem.n_levels, self.eras, self.n_eras, problem.dims
        )
        if problem.shared_slope:  # one parameter, met once in every item
            moments[:, 0] /= problem.n_items
        return moments

    def covariance(self, sums: Array, values: Array, forms: Array) -> Array:
        """Each item's covariance, with that of a shared slope where the sweeps hold it still."""
        problem, covariance = self.problem, self.kernel.newton(sums, values, forms, kept=0)[1]
        if not problem.shared_slope:
            return covariance
        unsigned = np.zeros_like(problem.signs)
        free_slopes = items.Items(
            problem.n_levels, self.anchors, unsigned, self.weighted_counts, 1, False
        )
        with_slope = free_slopes.newton(sums, values, forms, kept=0)[1][:, 0]
        prior = forms[0, 0, 0]
        precision = prior + np.maximum(1 / with_slope[:, 0] - prior, 0).sum()
        following = with_slope / with_slope[:, :1]
        return covariance + following[:, :, None] * following[:, None, :] / precision


def count_votes(problem: Problem, executor: Executor) -> ItemSide:
    """Count each slot's votes, and tell the shards their eras."""
    totals, n_rows = executor.total(_count)
    weighted, counts = totals.T.copy().reshape(2, problem.n_items, problem.levels)
    era_of_term, eras = np.zeros(1, np.int32), np.zeros(problem.n_items, np.int32)
    if problem.terms.any():
        spans = np.max(executor.each(_spans), axis=0)
        first, last = -spans[:, 0], spans[:, 1]
        era_of_term = _eras(problem, first, last)
        eras = era_of_term[last]
        executor.each(_set_eras, era_of_term)
    below = np.cumsum(counts, axis=1)
    anchors = np.abs(below[:, :-1] - below[:, -1:] / 2).argmin(1)
    anchors = np.minimum(anchors, problem.n_levels - 2).astype(np.int32)
    kernel = items.Items(
        problem.n_levels, anchors, problem.signs, weighted, problem.dims, problem.shared_slope
    )
    row_eras, n_eras = era_of_term[problem.terms], int(era_of_term[-1]) + 1
    return ItemSide(
        problem, kernel, counts.round(), weighted, anchors, eras, row_eras, n_eras, int(n_rows)
    )


def _count(shard: Shard) -> tuple[Shard, tuple[Array, Array]]:
    columns = np.column_stack([shard.prior.careers.weights, shard.copies])
    return shard, (slot_totals(shard.block(), columns), np.array(shard.copies.sum()))


def _spans(shard: Shard) -> tuple[Shard, Array]:
    return shard, passes.item_spans(shard.block(), shard.eras)


def _set_eras(shard: Shard, era_of_term: Array) -> tuple[Shard, None]:
    return replace(shard, eras=era_of_term[shard.eras]), None


def _eras(problem: Problem, first: Array, last: Array) -> Array:
    """Terms are one era where an item recurs across them, or a career steps over one of them."""
    terms, follows = problem.terms, np.flatnonzero(problem.subjects.careers.follows)
    first = np.concatenate([first, terms[follows - 1] + 1])
    last = np.concatenate([last, terms[follows]])
    count = int(terms.max()) + 1
    open_spans = np.cumsum(np.bincount(first, minlength=count) - np.bincount(last, minlength=count))
    return np.concatenate([[0], np.cumsum(open_spans[:-1] == 0)]).astype(np.int32)
