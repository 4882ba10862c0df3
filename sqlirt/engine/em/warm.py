"""Starts a fit where an earlier version ended."""

import numpy as np

from sqlirt.data import Previous
from sqlirt.engine.arrays import Array, as_state
from sqlirt.engine.crew import Crew
from sqlirt.engine.em import rows
from sqlirt.engine.em.start import items_from_rows
from sqlirt.engine.em.sweeps import Marginals
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.problem import Problem

_LEAST_KNOWN = 0.5  # of the items: with fewer, the votes alone give the better start


def stored_row_state(problem: Problem, marginals: Marginals) -> Array:
    remembered = problem.subjects.remembered(marginals.subject_hypers).astype(np.float32)
    state = marginals.row_state
    return np.column_stack([state, np.broadcast_to(remembered, (len(state), len(remembered)))])


def warm_start(
    side: ItemSide, crew: Crew, previous: Previous, examples: Array | slice
) -> tuple[Array, Array] | None:
    """Give the shards their state, and return the items' and the hyperparameters, if it can."""
    problem, dims = side.problem, side.problem.dims
    if previous.row_state is None or previous.item_state is None:
        return None
    size, row_size = problem.item_size, dims + dims * dims
    n_remembered = len(problem.subjects.remembered(problem.subjects.start()))
    state, items = previous.row_state[examples], previous.item_state.astype(float)
    new_rows, new_items = np.isnan(state[:, 0]), np.isnan(items[:, 0])
    if (
        state.shape[1] != row_size + n_remembered
        or items.shape[1] != size + size * size
        or np.mean(~new_items) < _LEAST_KNOWN
        or (n_remembered and new_rows.all())
    ):
        return None
    remembered = state[np.argmin(new_rows), row_size:]
    state = _filled(state[:, :row_size], new_rows, problem)
    crew.each(rows.with_state, by_row=[state])
    gaps = np.diff(items[:, dims:size])  # the store keeps float32, in which a gap may vanish
    new_items |= ((gaps <= 0) & problem.item_mask[:, dims + 1 :]).any(1)
    if new_items.any():
        fresh = items_from_rows(side, crew)
        if problem.shared_slope:
            fresh[:, 0] = np.sign(fresh[:, 0]) * _shared_slope(items, fresh, new_items)
        items[new_items] = fresh[new_items]
    factors = items[:, size:].reshape(-1, size, size)
    item_hypers = problem.items.start()
    if len(item_hypers):
        moments = side.moments(items[:, :size].copy(), factors @ factors.swapaxes(1, 2)).sum(0)
        for _ in range(10):
            item_hypers = problem.items.update(item_hypers, moments, None)
    subject_hypers = problem.subjects.resumed(remembered, state[:, :dims])
    return items, np.concatenate([subject_hypers, item_hypers])


def _shared_slope(items: Array, fresh: Array, new_items: Array) -> float:
    known = np.argmin(new_items)
    return items[known, 0] * np.sign(fresh[known, 0])


def _filled(state: Array, new: Array, problem: Problem) -> Array:
    """A new row starts as the row before it in the career, or at the centre."""
    if not new.any():
        return state
    dims, follows = problem.dims, problem.subjects.careers.follows
    state = state.copy()
    state[new & ~follows] = as_state(np.zeros((1, dims)), np.full(dims, 0.3))
    return state[np.maximum.accumulate(np.where(new & follows, 0, np.arange(len(new))))]
