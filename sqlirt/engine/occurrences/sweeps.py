"""Variational EM, with a normal for each row and each item."""

from dataclasses import dataclass, replace

import numpy as np

from sqlirt.data import Previous, Progress
from sqlirt.engine.arrays import Array
from sqlirt.engine.methods.em.acceleration import Accelerator, History, damped
from sqlirt.engine.methods.em.report import how_sweeps_ended
from sqlirt.engine.methods.em.stopping import LARGEST, still_to_go
from sqlirt.engine.occurrences.cells import Cells, CellShard
from sqlirt.engine.occurrences.dispersion import WordDispersion, word_dispersion
from sqlirt.engine.occurrences.lattice import WIDEST_STEP, Lattice, fine_enough, of_rows
from sqlirt.engine.occurrences.normals import Normals, improved
from sqlirt.engine.occurrences.priors import Prior, State
from sqlirt.engine.occurrences.start import cold_start, warm_start
from sqlirt.errors import SqlirtError
from sqlirt.spec import EM, Auto

_MOST_ERROR = 0.002  # of the lattice
_NEAR = 0.25  # posterior SDs a sweep, from which on the dispersion is measured
_FIRST_MEASURED = 2  # it is also measured at this sweep, or bursts would lead the early ones astray
_STEADY = 0.05  # a change of the dispersion by this share moves an SD by half as much
_MOST_MEASUREMENTS = 5
_ONWARD = 0.5  # a sweep goes on from the last where their product is this share of its square
_LONGEST_LEAP = 1.0  # of an extrapolated slope or level
_FREE_SPREAD = 1e4
_HYPERS = 9
_SETTLING_STEPS = 3  # of the rows alone, in a warm start


@dataclass(frozen=True)
class Approximation:
    state: State
    cells: Cells  # with the items' weights
    step: float  # of the lattice, in theta
    converged: bool
    sweeps: int
    ending: str
    words: WordDispersion | None  # as last measured


def approximate(
    cells: Cells, method: Auto | EM, previous: Previous | None, progress: Progress
) -> Approximation:
    progress("Starting", 0, None)
    if not (warm := warm_start(cells, previous) if previous else None):
        return _converged(cells, cold_start(cells), method, None, progress)
    state, cells = warm[0], cells.weighted(warm[1]) if cells.likelihood.is_count else cells
    for _ in range(_SETTLING_STEPS):
        state = replace(state, rows=_next_rows(cells, state, _fine_enough(cells, state), None))
    return _converged(cells, state, method, None, progress)


def as_published(
    unweighted: Cells, start: State, slope_sd: float, method: Auto | EM, progress: Progress
) -> Approximation:
    """Wordfish with each word at its mode, under a fixed prior of the slopes."""
    return _converged(unweighted, start, method, slope_sd, progress)


def _converged(
    cells: Cells, state: State, method: Auto | EM, slope_sd: float | None, progress: Progress
) -> Approximation:
    step, words = WIDEST_STEP, None
    to_measure = _MOST_MEASUREMENTS * (cells.likelihood.is_count and slope_sd is None)
    accelerator, history, converged = Accelerator(), History(), False
    distances: list[float] = []
    for count in range(1, method.max_sweeps + 1):
        progress("Fitting", count, None)
        step = _fine_enough(cells, state, step)
        before, new = _free(state), _sweep(cells, state, step, slope_sd)
        state, after, units = new, _free(new), _units(new)
        change = ((after - before) / units).astype(np.float32)
        distances.append(distance := _distance(change, len(new.rows)))
        if to_measure and (distance < _NEAR or count == _FIRST_MEASURED):
            words = word_dispersion(cells, new, step)
            weights = 1 / words.usual
            moved = np.average(np.abs(np.log(weights / cells.weights)), weights=cells.item_totals)
            to_measure = 0 if moved < _STEADY and distance < _NEAR else to_measure - 1
            if moved >= _STEADY:
                cells = cells.weighted(weights)
                accelerator, history, distances = Accelerator(), History(), []
                continue
        if converged := not to_measure and still_to_go(distances) < method.tolerance:
            break
        history = history.with_sweep(damped(before, after, accelerator.damping), change)
        products = history.products()
        leap = history.extrapolated(accelerator.weights(products)) - after
        # Extrapolation is drawn to saddles, which sweeps leave by steps that grow.
        if products[-2:][0] > _ONWARD * products[-1] and np.vdot(leap / units + change, change) < 0:
            leap = -leap
        state = _with_free(new, after + np.clip(leap, -_LONGEST_LEAP, _LONGEST_LEAP))
    ending = how_sweeps_ended(converged, count, distance, method.tolerance)
    return Approximation(new, cells, step, converged, count, ending, words)


def _fine_enough(cells: Cells, state: State, step: float = WIDEST_STEP) -> float:
    return fine_enough(step, state.items.mean[0], cells.item_totals, _MOST_ERROR)


def _sweep(cells: Cells, state: State, step: float, slope_sd: float | None) -> State:
    """Each side in turn. The moves that change no predictor are made at once, where the sweeps
    would creep along them."""
    state = replace(state, rows=_next_rows(cells, state, step, slope_sd)).standardised()
    state = state.with_row_prior(state.of_rows.given_levels(state.rows))
    items, prior = state.items, state.of_items
    if slope_sd:
        items, prior = items.points, Prior(spread=_FREE_SPREAD, slope_variance=slope_sd**2)
    zeros = cells.zeros(state.rows, step, state.of_rows.bend)
    by_node, observed = cells.executor.total(_item_sums, zeros.lattice, by_row=[state.rows])
    of_votes = zeros.of_items(
        items, by_node, np.array([observed, cells.item_totals]), cells.weights
    )
    if not slope_sd:
        trial = improved(items.points, of_votes, prior.local(items))
        prior = prior.given_slopes(trial.mapped(1, -trial.mean[0].mean(), 0, 0)).given_levels(trial)
    return replace(
        state, items=improved(items, of_votes, prior.local(items)), of_items=prior
    ).centred()


def _next_rows(cells: Cells, state: State, step: float, slope_sd: float | None) -> Normals:
    zeros = cells.zeros(state.rows, step, state.of_rows.bend)
    items = state.items.points if slope_sd else state.items
    table, slopes = zeros.row_table(items, cells.weights), cells.weights * items.mean[0]
    by_row = [state.rows, cells.weighted_totals]
    parts = cells.executor.each(
        _row_step, zeros.lattice, table, slopes, state.of_rows, by_row=by_row
    )
    return Normals(np.concatenate(parts, axis=1))


def _row_step(
    shard: CellShard,
    rows: Normals,
    totals: Array,
    lattice: Lattice,
    table: Array,
    slopes: Array,
    prior: Prior,
) -> tuple[CellShard, Array]:
    of_votes = of_rows(lattice, table, rows, np.array([shard.by_row(slopes), totals]))
    return shard, improved(rows, of_votes, prior.local(rows)).values


def _item_sums(
    shard: CellShard, rows: Normals, lattice: Lattice
) -> tuple[CellShard, tuple[Array, Array]]:
    """The rows by node, and each item's sum of response x theta."""
    return shard, (lattice.spread(rows, np.ones(len(rows))), shard.by_item(rows.mean[0]))


def _free(state: State) -> Array:
    """What is extrapolated: the means, and the priors on a scale with no bounds."""
    of_rows, of_items = state.of_rows, state.of_items
    spreads = np.log([of_rows.spread, of_items.spread, of_items.slope_variance])
    means = state.rows.mean.ravel(), state.items.mean.ravel()
    return np.concatenate([*means, of_rows.curve, of_items.curve, spreads])


def _units(state: State) -> Array:
    """About the posterior SDs of `_free`."""
    of_rows, of_items = np.sqrt(2 / np.array([len(state.rows), len(state.items)]))
    curve = of_items * state.of_items.slope_variance ** -np.array([0, 0.5, 1])
    hypers = [of_rows, of_rows, of_rows, *curve, of_rows, of_items, of_items]
    return np.concatenate([state.rows.sd.ravel(), state.items.sd.ravel(), hypers])


def _with_free(state: State, free: Array) -> State:
    rows, items, hypers = np.split(free, [2 * len(state.rows), -_HYPERS])
    of_rows, of_items, slope_variance = np.exp(hypers[6:])
    return State(
        Normals(np.concatenate([rows.reshape(2, -1), state.rows.covariance])),
        Normals(np.concatenate([items.reshape(2, -1), state.items.covariance])),
        replace(state.of_rows, curve=hypers[:3], spread=of_rows),
        replace(state.of_items, curve=hypers[3:6], spread=of_items, slope_variance=slope_variance),
    )


def _distance(change: Array, n_rows: int) -> float:
    if not np.isfinite(change).all():
        raise SqlirtError("The fit ran out of range. Look for extreme values among the responses.")
    rows, items = change[: 2 * n_rows], change[2 * n_rows : -_HYPERS]
    typical = max(np.square(rows).mean(), np.square(items).mean()) ** 0.5
    return float(max(typical, np.abs(rows[:n_rows]).max() / LARGEST))
