"""One Markov chain. Given the items, the rows are independent, and so are the items given the rows.
Each takes a Metropolis step toward its own Newton point."""

import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.occurrences.cells import Cells
from sqlirt.engine.occurrences.lattice import STEEPEST, WIDEST_STEP, fine_enough, of_rows
from sqlirt.engine.occurrences.normals import Local, Normals
from sqlirt.engine.occurrences.priors import State

_SHORT_SHARE, _SHORT_CHANCE = 0.3, 0.2  # a short step frees a point that is far out in a tail
_MARGIN = 0.5  # of the lattice around the rows, so that most proposals need no second table
_SHORT_RECORD = 10
_MOST_ERROR = 0.1  # that interpolation makes in a row's log likelihood


def sampling_step(cells: Cells, state: State) -> float:
    """A chain compares log likelihoods, so it needs a finer lattice than the sweeps."""
    slopes = np.abs(state.items.mean[0]) + 3 * state.items.sd[0]
    share = _MOST_ERROR / max(np.quantile(cells.weighted_totals, 0.9), _SHORT_RECORD)
    return fine_enough(WIDEST_STEP, slopes, cells.weights * cells.item_totals, share)


class Chain:
    def __init__(self, cells: Cells, start: State, step: float, rng: np.random.Generator) -> None:
        self._cells, self._step, self._rng = cells, step, rng
        rows, items = (
            Normals(side.mean + _noise(side.covariance, rng)) for side in (start.rows, start.items)
        )
        self.start, self.state = start, replace(start, rows=rows, items=items)

    def warm_up(self, first: int, count: int, stop: threading.Event) -> None:
        self.advance(count, stop)  # it has nothing to tune

    def advance(self, count: int, stop: threading.Event) -> None:
        for _ in range(count):
            if not stop.is_set():
                self.sweep()

    def sweep(self) -> State:
        state, rng = self.state, self._rng
        state = replace(state, rows=self._next_rows(state))
        state = state.with_row_prior(state.of_rows.given_levels(state.rows, rng))
        items = self._next_items(state)
        of_items = state.of_items.given_slopes(items, rng).given_levels(items, rng)
        self.state = self._regauged(replace(state, items=items, of_items=of_items))
        return self.state

    def _next_rows(self, state: State) -> Normals:
        cells, rows, items, prior = self._cells, state.rows, state.items, state.of_rows
        observed = np.array([cells.by_row(cells.weights * items.mean[0]), cells.weighted_totals])
        ends = np.array([rows.mean.min(1) - _MARGIN, rows.mean.max(1) + _MARGIN]).T
        usual = cells.zeros(Normals(ends), self._step, prior.bend)
        table = usual.row_table(items, cells.weights)

        def local(points: Normals) -> Local:
            zeros, sums = cells.zeros(points, self._step, prior.bend), table
            if usual.lattice.covers(zeros.lattice):
                zeros = usual
            else:
                sums = zeros.row_table(items, cells.weights)
            return of_rows(zeros.lattice, sums, points, observed).plus(prior.local(points))

        return self._metropolis(rows, local)

    def _next_items(self, state: State) -> Normals:
        cells, rows = self._cells, state.rows
        zeros = cells.zeros(rows, self._step, state.of_rows.bend)
        by_node = zeros.lattice.spread(rows, np.ones(len(rows)))
        observed = np.array([cells.by_item(rows.mean[0]), cells.item_totals])

        def local(points: Normals) -> Local:
            of_votes = zeros.of_items(points, by_node, observed, cells.weights)
            return of_votes.plus(state.of_items.local(points))

        # The lattice cannot follow a steeper slope, and none that the posterior holds is so steep.
        return self._metropolis(state.items, local, 2 * STEEPEST / self._step)

    def _metropolis(
        self, points: Normals, local: Callable[[Normals], Local], steepest: float = np.inf
    ) -> Normals:
        """The proposal would leave a normal as it is (Cotter and others 2013)."""
        rng, old = self._rng, points.mean
        share = _SHORT_SHARE if rng.random() < _SHORT_CHANCE else 1.0
        variance = share * (2 - share)

        def log_move(at: Local, away: Array) -> Array:
            slope, both, level = at.curvature
            squares = away[0] * (slope * away[0] + 2 * both * away[1]) + level * away[1] ** 2
            return np.asarray(np.log(slope * level - both * both) - squares / variance) / 2

        here = local(points)
        covariance = here.covariance
        noise = _noise(variance * covariance, rng)
        new = old + share * here.step(covariance) + noise
        is_possible = np.abs(new[0]) < steepest
        new = np.where(is_possible, new, old)
        there = local(Normals(new))
        with np.errstate(invalid="ignore", divide="ignore"):  # far out, which NaN then rejects
            back = old - new - share * there.step(there.covariance)
            log_odds = there.height - here.height + log_move(there, back) - log_move(here, noise)
        return Normals(np.where(-rng.standard_exponential(len(points)) < log_odds, new, old))

    def _regauged(self, state: State) -> State:
        """Only the priors hold the four moves that change no predictor."""
        rng, n_rows, n_items = self._rng, len(state.rows), len(state.items)
        log_stretch, shift = rng.normal(0, 1.5 / np.sqrt(n_rows), 2)
        slope, level = rng.normal(0, [1.5, state.of_items.hyperprior.curve_sds[0] / 2])
        # A stretch also divides the slopes' variance by its square.
        moves: list[tuple[Callable[[State], State], float]] = [
            (lambda at: at.rescaled(np.exp(log_stretch), 0), (n_rows - n_items - 2) * log_stretch),
            (lambda at: at.rescaled(1, shift), 0),
            (lambda at: at.moved(slope * (at.of_items.slope_variance / n_items) ** 0.5, level), 0),
        ]
        height = state.log_prior()
        for move, log_jacobian in moves:
            proposed = move(state)
            reached = proposed.log_prior()
            if -rng.standard_exponential() < reached - height + log_jacobian:
                state, height = proposed, reached
        return state


def _noise(covariance: Array, rng: np.random.Generator) -> Array:
    slope, both, level = covariance
    first, second = rng.standard_normal((2, len(slope)))
    first *= np.sqrt(slope)
    rate = both / slope
    return np.array([first, rate * first + np.sqrt(np.maximum(level - rate * both, 0)) * second])
