"""Starts a fit where an earlier version ended."""

import numpy as np

from sqlirt.data import Previous
from sqlirt.data.pages import by_rows, row_slices, stacked
from sqlirt.engine.arrays import Array, as_state
from sqlirt.engine.extras import Extras
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.methods.em import rows
from sqlirt.engine.methods.em.newcomers import fit_newcomers
from sqlirt.engine.methods.em.sweeps import Learned
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.problem import Problem

_MOST_NEW = 0.5  # of the items: with more, the votes alone give the better start
_NEW_SD = 0.3  # of a new row, until its own votes are fitted


def stored_states(problem: Problem, marginals: Marginals) -> tuple[Array, Array]:
    """Each row's state with what is remembered of the prior, and each item's with its extras."""
    remembered = problem.subjects.remembered(marginals.subject_hypers).astype(np.float32)
    by_row = by_rows(
        problem.folder,
        lambda state: np.c_[state, np.broadcast_to(remembered, (len(state), len(remembered)))],
        marginals.row_state,
    )
    return by_row, np.c_[marginals.item_state, marginals.extras.by_item].astype(np.float32)


def warm_start(
    side: ItemSide, executor: Executor, previous: Previous, examples: Array | slice
) -> tuple[Array, Learned] | None:
    """Give the shards their state, and return the items' and all that is learned, if it can."""
    problem, dims = side.problem, side.problem.dims
    if previous.row_state is None or previous.item_state is None:
        return None
    size, row_size = problem.item_size, dims + dims * dims
    extras = Extras.start(problem)
    n_remembered = len(problem.subjects.remembered(problem.subjects.start()))
    state, items = previous.row_state[examples], previous.item_state.astype(float)
    new_rows, new_items = np.isnan(state[:, 0]), np.isnan(items[:, 0])
    if (
        state.shape[1] != row_size + n_remembered
        or items.shape[1] != size + size * size + extras.by_item.shape[1]
        or (n_remembered and new_rows.all())
    ):
        return None
    items, known = items[:, : size + size * size].copy(), items[:, size + size * size :]
    remembered = state[np.argmin(new_rows), row_size:]
    state, follows = state[:, :row_size], problem.subjects.careers.follows
    if new_rows.any():
        slices = row_slices(len(state), follows)
        parts = ([_filled(state[at], new_rows[at], follows[at], dims)] for at in slices)
        (state,) = stacked(problem.folder, parts)
    executor.each(rows.with_state, by_row=[state])
    gaps = np.diff(items[:, dims:size])  # the store keeps float32, in which a gap may vanish
    new_items |= ((gaps <= 0) & problem.item_mask[:, dims + 1 :]).any(1)
    if new_items.mean() > _MOST_NEW:
        return None
    hypers = [
        problem.subjects.resumed(remembered, state[:, :dims]),
        side.only(~new_items).fitted_hypers(items[~new_items], problem.items.start()),
    ]
    if new_items.any() or new_rows.any():
        fit_newcomers(side, executor, items, new_rows, new_items, hypers)
    if extras.count:
        extras = extras.resumed(np.where(new_items[:, None], extras.by_item, known))
        roots = items[:, size:].reshape(-1, size, size)
        extras = extras.relearned(roots @ roots.swapaxes(1, 2))
    return items, Learned(hypers[0], hypers[1], extras)


def _filled(state: Array, new: Array, follows: Array, dims: int) -> Array:
    """A new row starts as the row before it in the career, or at the centre."""
    state = state.copy()
    state[new & ~follows] = as_state(np.zeros((1, dims)), _NEW_SD)
    return state[np.maximum.accumulate(np.where(new & follows, 0, np.arange(len(new))))]
