"""The items of a problem once its votes are counted."""

from dataclasses import dataclass, replace

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import gauge, items
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard, slot_totals
from sqlirt.engine.priors.drift import Drift
from sqlirt.engine.problem import Problem
from sqlirt.engine.timeline import Timeline, read_timeline


@dataclass(frozen=True)
class ItemSide:
    problem: Problem
    kernel: items.Items
    counts: Array  # [items, levels]: votes, whatever their weight
    weighted_counts: Array
    anchors: Array  # by item: the threshold nearest its median response
    timeline: Timeline
    terms: Array  # by item: the term in which it was first asked
    n_rows: int  # of the dataset, however many are merged

    def only(self, kept: Array) -> "ItemSide":
        n_levels, signs = self.problem.n_levels[kept], self.problem.signs[kept]
        problem = replace(self.problem, n_levels=n_levels, signs=signs)
        anchors, weighted = self.anchors[kept], self.weighted_counts[kept]
        kernel = _kernel(problem, anchors, self.terms[kept], weighted)
        return replace(
            self, problem=problem, kernel=kernel, counts=self.counts[kept],
            weighted_counts=weighted, anchors=anchors, terms=self.terms[kept],
        )  # fmt: skip

    def moments(self, mean: Array, covariance: Array | None = None) -> Array:
        """By term, the sums on which the items' prior depends."""
        problem = self.problem
        moments = gauge.item_moments(
            mean, covariance, problem.n_levels, self.terms, self.timeline.n_terms, problem.dims
        )
        if problem.shared_slope:  # one parameter, met once in every item
            moments[:, 0] /= problem.n_items
        return moments

    def covariance(self, sums: Array, values: Array, forms: Array) -> Array:
        """Each item's covariance, with that of a shared slope where the sweeps hold it still."""
        problem, covariance = self.problem, self.kernel.newton(sums, values, forms, kept=0)[1]
        if not problem.shared_slope:
            return covariance
        unsigned = replace(problem, signs=np.zeros_like(problem.signs), shared_slope=False)
        free_slopes = _kernel(unsigned, self.anchors, self.terms, self.weighted_counts)
        with_slope = free_slopes.newton(sums, values, forms, kept=0)[1][:, 0]
        prior = forms[0, 0, 0, 0]
        precision = prior + np.maximum(1 / with_slope[:, 0] - prior, 0).sum()
        following = with_slope / with_slope[:, :1]
        return covariance + following[:, :, None] * following[:, None, :] / precision


def count_votes(problem: Problem, executor: Executor) -> ItemSide:
    """Count each slot's votes, and complete the priors with what that shows of the terms."""
    totals, n_rows = executor.total(_count)
    weighted, counts = totals.T.copy().reshape(2, problem.n_items, problem.levels)
    timeline = read_timeline(problem, executor)
    terms, subjects = timeline.item_terms, problem.subjects
    if len(shifts := timeline.inner_starts) and not problem.items.sets_scale:
        drift = Drift.of(subjects.careers, problem.terms, shifts)
        executor.each(_with_drift, drift.take(slice(0)))
        subjects = replace(subjects, drift=drift)
    prior = replace(problem.items, terms=terms, n_terms=timeline.n_terms)
    problem = replace(problem, subjects=subjects, items=prior)
    below = np.cumsum(counts, axis=1)
    anchors = np.abs(below[:, :-1] - below[:, -1:] / 2).argmin(1)
    anchors = np.minimum(anchors, problem.n_levels - 2).astype(np.int32)
    kernel = _kernel(problem, anchors, terms, weighted)
    return ItemSide(
        problem, kernel, counts.round(), weighted, anchors, timeline, terms, int(n_rows)
    )


def _kernel(problem: Problem, anchors: Array, terms: Array, counts: Array) -> items.Items:
    return items.Items(
        problem.n_levels, anchors, problem.signs, terms, counts, problem.dims, problem.shared_slope
    )


def _count(shard: Shard) -> tuple[Shard, tuple[Array, Array]]:
    columns = np.column_stack([shard.prior.careers.weights, shard.copies])
    return shard, (slot_totals(shard.block(), columns), np.array(shard.copies.sum()))


def _with_drift(shard: Shard, drift: Drift) -> tuple[Shard, None]:
    return replace(shard, prior=replace(shard.prior, drift=replace(drift, terms=shard.terms))), None
