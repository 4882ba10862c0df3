"""Fits a refresh's new rows and items on their own votes first. That costs little, and the sweeps
over all votes then have only small changes left to make."""

from dataclasses import replace

import numpy as np

from sqlirt.data import SparseVotes, VoteSlice
from sqlirt.engine.arrays import Array, diagonal
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import gauge, passes
from sqlirt.engine.methods.em import rows
from sqlirt.engine.methods.em.propagation import Propagation
from sqlirt.engine.methods.em.start import items_from_rows
from sqlirt.engine.methods.em.stopping import LARGEST
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard, Whole
from sqlirt.engine.priors import SubjectPrior
from sqlirt.engine.priors.careers import Careers

# This is only a start, so it stops early, at a move of this many posterior SDs.
_MOST_SWEEPS, _TOLERANCE, _DAMPING = 12, 0.05, 0.9


def fit_newcomers(
    side: ItemSide,
    executor: Executor,
    state: Array,
    new_rows: Array,
    new_items: Array,
    hypers: list[Array],
) -> None:
    """Fill in the new items' lines of `state`, and the shards' new rows."""
    touched = new_items | new_rows.any()
    touched[np.argmin(new_items)] = True  # a known item, which tells a shared slope
    executor.each(_narrow, new_items, touched, hypers[0], by_row=[new_rows])
    state[touched] = _fitted(
        side.only(touched), executor, state[touched], new_items[touched], hypers[1]
    )
    executor.each(_widen)


def _fitted(
    side: ItemSide, executor: Executor, state: Array, new_items: Array, hypers: Array
) -> Array:
    problem, kernel = side.problem, side.kernel
    if new_items.any():
        fresh = items_from_rows(side, executor)
        if problem.shared_slope:
            known = np.argmin(new_items)
            fresh[:, 0] *= state[known, 0] / fresh[known, 0]
        state[new_items] = fresh[new_items]
    density, none = problem.items.density(hypers), np.zeros(0)
    unmoved = np.tile(np.eye(problem.dims + 1), (side.timeline.n_terms, 2, 1, 1))
    for _ in range(_MOST_SWEEPS):
        over_votes = Propagation.of(side, executor, state)
        inputs = rows.SweepInputs(over_votes, none, side.timeline.n_terms)
        sums, change = executor.total(rows.sweep, inputs)[0], none
        if new_items.any():
            mean, covariance, _ = (part[new_items] for part in kernel.newton(sums, state, *density))
            n_levels, terms = problem.n_levels[new_items], side.terms[new_items]
            state[new_items], change = gauge.advance_items(
                state[new_items], mean, covariance, n_levels, unmoved, terms
            )
        movements = executor.each(rows.end_sweep, unmoved, none, _DAMPING)
        if (
            max(np.abs(change).max(initial=0), *(m.largest / LARGEST for m in movements))
            < _TOLERANCE
        ):
            break
    return state


def _narrow(
    shard: Shard, new_rows: Array, new_items: Array, touched: Array, hypers: Array
) -> tuple[Shard, None]:
    """Keep only the votes that touch something new. What is known of a row becomes its prior."""
    offsets, items, values = passes.votes_among(shard.block(), new_rows, new_items)
    taken = np.union1d(np.flatnonzero(np.diff(offsets)), [0])
    offsets = np.append(offsets[taken], offsets[-1])
    items, n_items = (np.cumsum(touched, dtype=np.int32) - 1)[items], int(touched.sum())

    state, careers = shard.held(rows.Work).state[taken], shard.prior.careers.take(taken)
    prior_mean, prior_precision = (part[taken] for part in shard.prior.gaussian(hypers))
    dims, new = prior_mean.shape[1], new_rows[taken]
    starts_afresh = new & ~careers.follows
    variance = np.square(diagonal(state[:, dims:].reshape(-1, dims, dims))).mean(1)
    variance = np.where(starts_afresh, 0, variance) + np.where(new, 1 / prior_precision, 0)
    prior_mean = np.where(starts_afresh[:, None], prior_mean, state[:, :dims])
    nobody = np.zeros(len(taken), bool)
    prior = SubjectPrior(
        Careers(nobody, 1 / variance, prior_mean, careers.weights, nobody), False, None
    )
    part = replace(
        shard, votes=SparseVotes(offsets, items, values), n_items=n_items, prior=prior,
        copies=shard.copies[taken], terms=shard.terms[taken], work=rows.Work(state),
        whole=Whole(shard, taken),
    )  # fmt: skip
    if not isinstance(shard.votes, VoteSlice):  # a streamed shard is parked, and a block cannot be
        part = replace(part, votes=part.block())
    return part, None


def _widen(part: Shard) -> tuple[Shard, None]:
    assert part.whole
    shard, taken = part.whole
    state = shard.held(rows.Work).state.copy()
    state[taken] = part.held(rows.Work).state
    return shard.holding(rows.Work(state)), None
