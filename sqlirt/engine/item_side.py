"""The items of a problem once its votes are counted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import gauge, items
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard, slot_totals
from sqlirt.engine.priors import Density
from sqlirt.engine.priors.drift import Drift
from sqlirt.engine.priors.items import FIRST_SD
from sqlirt.engine.problem import Problem
from sqlirt.engine.timeline import Timeline, read_timeline

_HYPER_ROUNDS = 5  # for a start only
# Mean votes of a row and of an item. A learned prior collapsed at 3.5 and 14, and held at 23.
_SPARSE_ROW, _SPARSE_ITEM = 10, 50
# Pseudo-items for each item. Set by trial with FIRST_SD, and guarded by the same tests.
_STEADYING_SHARE = 0.25
_ALL = slice(None)


@dataclass(frozen=True)
class ItemSide:
    problem: Problem
    kernel: items.Items
    counts: Array  # [items, levels]: votes, whatever their weight
    weighted_counts: Array
    medians: Array  # by item: the threshold nearest its median response
    timeline: Timeline
    terms: Array  # by item: the term in which it was first asked
    n_rows: int  # of the dataset, however many are merged

    @cached_property
    def n_votes(self) -> Array:
        return np.einsum("jk->j", self.counts)

    @cached_property
    def turnout(self) -> float:
        """The share of the rows that nine in ten items reach."""
        return float(np.quantile(self.n_votes, 0.1) / self.n_rows)

    @cached_property
    def _parts(self) -> dict[int, "ItemSide"]:
        return {}

    def by_item(
        self, executor: Executor, work: Callable[["ItemSide", slice], Sequence[Array]]
    ) -> Sequence[Array]:
        """The arrays that `work` makes of some items and their place, shared among the threads."""

        def on_part(at: slice) -> Sequence[Array]:
            if at.stop - at.start == len(self.counts):
                return work(self, at)
            if at.start not in self._parts:
                self._parts[at.start] = self.only(at)
            return work(self._parts[at.start], at)

        return executor.by_item(on_part, len(self.counts))

    def slots(self, at: slice) -> slice:
        return slice(at.start * self.problem.levels, at.stop * self.problem.levels)

    def only(self, kept: Array | slice) -> "ItemSide":
        n_levels, signs = self.problem.n_levels[kept], self.problem.signs[kept]
        problem = replace(self.problem, n_levels=n_levels, signs=signs)
        medians, weighted = self.medians[kept], self.weighted_counts[kept]
        kernel = _kernel(problem, medians, self.terms[kept], weighted)
        return replace(
            self, problem=problem, kernel=kernel, counts=self.counts[kept],
            weighted_counts=weighted, medians=medians, terms=self.terms[kept],
        )  # fmt: skip

    def moments(
        self, mean: Array, turned: Array, covariance: Array | None = None, at: slice = _ALL
    ) -> Array:
        """By term, the sums on which the items' prior depends. `turned` is the mean of each item
        times its direction."""
        problem, own = self.problem, None if covariance is None else covariance[at]
        moments = gauge.item_moments(
            mean[at], turned[at], own, problem.n_levels[at], self.terms[at], self.timeline.n_terms,
            problem.dims,
        )  # fmt: skip
        if problem.shared_slope:  # one parameter, met once in every item
            moments[:, 0] /= problem.n_items
        return moments

    def both_moments(self, mean: Array, covariance: Array, hypers: Array) -> tuple[Array, Array]:
        """With the covariances and without them, where the means decide the directions."""
        turned = self.kernel.turn(mean, *self.problem.items.density(hypers))
        return self.moments(mean, turned, covariance), self.moments(mean, turned)

    @property
    def has_free_scale(self) -> bool:
        """Whether the terms' scales rest on the walk, and not on the items' prior."""
        return self.timeline.n_terms > 1 and not self.problem.items.sets_scale

    @property
    def is_sparse(self) -> bool:
        n_votes = self.counts.sum()
        return bool(n_votes < min(_SPARSE_ROW * self.n_rows, _SPARSE_ITEM * len(self.counts)))

    def steadying_moments(self) -> Array | float:
        """Pseudo-items from the starting prior, for EM to learn from on sparse votes.

        There it takes many sweeps to find the items' directions, and a Gaussian understates a slope
        whose sign is open. A prior learned from those alone concludes that all slopes are zero.
        """
        problem = self.problem
        if not self.is_sparse or problem.shared_slope:
            return 0.0
        moments = np.zeros((self.timeline.n_terms, 2, problem.dims + 2, problem.dims + 2))
        item = np.diag(np.r_[np.full(problem.dims + 1, (FIRST_SD * problem.items.sd) ** 2), 1])
        counts = np.bincount(self.terms, minlength=len(moments))
        moments[:, 0] = _STEADYING_SHARE * counts[:, None, None] * item
        return moments

    def fitted_hypers(self, state: Array, hypers: Array) -> Array:
        """The items' hyperparameters, from these on, for items that stay as they are."""
        prior, size = self.problem.items, self.problem.item_size
        mean, factors = state[:, :size].copy(), state[:, size:].reshape(-1, size, size)
        covariance, steadying = factors @ factors.swapaxes(1, 2), self.steadying_moments()
        for _ in range(_HYPER_ROUNDS if len(hypers) else 0):
            moments = self.both_moments(mean, covariance, hypers)
            directions = self.kernel.turn(mean, *prior.density(hypers))[:, -1]
            hypers = prior.with_directions(hypers, directions)
            for _ in range(_HYPER_ROUNDS if self.timeline.n_terms > 1 else 1):
                hypers = prior.update(hypers, moments[0] + steadying, prior.hyperprior(hypers))
                hypers = prior.pool(hypers, *moments)
        return hypers

    def covariance(self, sums: Array, values: Array, prior: Density) -> Array:
        """Each item's covariance, with that of a shared slope where the sweeps hold it still."""
        problem, covariance = self.problem, self.kernel.newton(sums, values, *prior, kept=0)[1]
        if not problem.shared_slope:
            return covariance
        unsigned = replace(problem, signs=np.zeros_like(problem.signs), shared_slope=False)
        free_slopes = _kernel(unsigned, self.medians, self.terms, self.weighted_counts)
        with_slope = free_slopes.newton(sums, values, *prior, kept=0)[1][:, 0]
        own = prior.precisions[0, 0, 0, 0]
        precision = own + np.maximum(1 / with_slope[:, 0] - own, 0).sum()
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
    medians = np.abs(below[:, :-1] - below[:, -1:] / 2).argmin(1)
    medians = np.minimum(medians, problem.n_levels - 2).astype(np.int32)
    kernel = _kernel(problem, medians, terms, weighted)
    return ItemSide(
        problem, kernel, counts.round(), weighted, medians, timeline, terms, int(n_rows)
    )


def _kernel(problem: Problem, medians: Array, terms: Array, counts: Array) -> items.Items:
    return items.Items(
        problem.n_levels, medians, problem.signs, terms, counts, problem.dims, problem.shared_slope
    )


def _count(shard: Shard) -> tuple[Shard, tuple[Array, Array]]:
    columns = np.column_stack([shard.prior.careers.weights, shard.copies])
    return shard, (slot_totals(shard.block(), columns), np.array(shard.copies.sum()))


def _with_drift(shard: Shard, drift: Drift) -> tuple[Shard, None]:
    return replace(shard, prior=replace(shard.prior, drift=replace(drift, terms=shard.terms))), None
