"""Where the sweeps begin: at an earlier version, or at a correspondence analysis."""

from dataclasses import replace

import numpy as np

from sqlirt.data import Previous
from sqlirt.engine.arrays import Array
from sqlirt.engine.occurrences.cells import Cells, CellShard
from sqlirt.engine.occurrences.normals import Normals
from sqlirt.engine.occurrences.priors import OF_WORDS, Prior, State

_LANCZOS_STEPS = 16
_AMPLE = 100  # a row with this total places itself
_MOST_NEW = 0.5  # of the rows or the items: with more, the cells alone give the better start
_SLOPE_VARIANCE = 0.01  # any that is small: the first sweep replaces it
_WIDEST = 3.0  # of a first slope, in SDs. A few rare cells can put one far out


def cold_start(cells: Cells) -> State:
    """Correspondence analysis is the model's first-order expansion around independence (Lowe 2008).

    The mean total is added to each margin, or the leading direction would be that of a few rows
    that share rare items (Qin and Rohe 2013).
    """
    of_rows, of_items = cells.row_totals, cells.item_totals
    row_weights = 1 / (of_rows + min(of_rows.mean(), _AMPLE))
    scale = (of_items + of_items.mean()) ** -0.5
    if cells.likelihood.is_count:  # common words vary more, about as the root of their totals
        scale *= (1 + of_items / of_items.mean()) ** -0.25
    shares = of_items / of_items.sum()

    def applied(vector: Array) -> Array:
        beta = vector * scale
        beta -= shares @ beta
        (sums,) = cells.executor.total(_there_and_back, beta, by_row=[row_weights])
        return np.asarray((sums - shares * sums.sum()) * scale)

    basis, images = np.empty((2, min(_LANCZOS_STEPS, len(scale)), len(scale)))
    vector, count = np.random.default_rng(0).standard_normal(len(scale)), 0
    while count < len(basis) and (size := np.linalg.norm(vector)) > 1e-9:
        basis[count] = vector / size
        images[count] = image = applied(basis[count])
        spanned, count = basis[: count + 1], count + 1
        vector = image - spanned @ image @ spanned
    beta = np.linalg.eigh(spanned @ images[:count].T)[1][:, -1] @ spanned * scale
    theta = cells.by_row(beta - shares @ beta) / (of_rows + 1)
    theta = np.clip((theta - theta.mean()) / (theta.std() + 1e-100), -_WIDEST, _WIDEST)
    centre = np.average(theta, weights=of_rows)
    beta = cells.by_item(theta - centre) / (of_items + 1 / _SLOPE_VARIANCE**0.5)
    beta = np.clip(beta / max(np.average((theta - centre) ** 2, weights=of_rows), 0.1), -1, 1)
    rows = _guessed(theta, _logs(of_rows) - np.log(of_rows.sum()), of_rows)
    items = _guessed(beta, _logs(of_items) - beta * centre - beta**2 / 2, of_items)
    return _with_priors(cells, rows, items)


def warm_start(cells: Cells, previous: Previous) -> tuple[State, Array] | None:
    """With the items' weights. `stored_states` is the reverse."""
    row_state, item_state = previous.row_state, previous.item_state
    if row_state is None or item_state is None:
        return None
    if (row_state.shape[1], item_state.shape[1]) != (6, 7):  # it had another likelihood
        return None
    sides = []
    for state, totals in ((row_state, cells.row_totals), (item_state, cells.item_totals)):
        values, is_new = np.array(state.T[:5], float, order="C"), np.isnan(state[:, 0])
        if is_new.mean() > _MOST_NEW:
            return None
        # A level moves with its total, and a new one is as the others' for the same total.
        excess = values[1] - state[:, 5]
        values[:, is_new] = _guessed(np.zeros(len(totals)), totals, totals).values[:, is_new]
        values[1] = np.where(is_new, np.nanmean(excess), excess) + _logs(totals)
        sides.append(Normals(values))
    weights = item_state[:, 6].astype(float)
    return _with_priors(cells, *sides), np.nan_to_num(weights, nan=1)


def stored_states(cells: Cells, state: State) -> tuple[Array, Array]:
    by_row = np.column_stack([state.straight_rows.values.T, _logs(cells.row_totals)])
    by_item = np.column_stack([state.items.values.T, _logs(cells.item_totals), cells.weights])
    return by_row.astype(np.float32), by_item.astype(np.float32)


def _logs(totals: Array) -> Array:
    return np.asarray(np.log(totals + 0.5))


def _guessed(slopes: Array, levels: Array, totals: Array) -> Normals:
    ones = np.ones(len(slopes))
    return Normals(np.array([slopes, levels, _SLOPE_VARIANCE * ones, 0 * ones, 1 / (totals + 1)]))


def _with_priors(cells: Cells, rows: Normals, items: Normals) -> State:
    # A long text's posterior lies along its own total, and not along the prior's curve.
    is_count = cells.likelihood.is_count
    of_items = Prior(hyperprior=OF_WORDS) if is_count else Prior()
    state = State(rows, items, Prior(is_bent=not is_count), Prior()).centred()
    variance = np.square(state.items.mean[0]).mean() + items.covariance[0].mean()
    of_items = replace(of_items, slope_variance=variance).given_levels(state.items)
    return replace(state, of_items=of_items).with_row_prior(state.of_rows.given_levels(state.rows))


def _there_and_back(
    shard: CellShard, weights: Array, beta: Array
) -> tuple[CellShard, tuple[Array]]:
    cells = shard.cells()
    return shard, (shard.by_item(weights * shard.by_row(beta, cells), cells),)
