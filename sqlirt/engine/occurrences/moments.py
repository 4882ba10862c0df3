"""The posterior's means and covariances from either method, and what overdispersion adds."""

from dataclasses import dataclass, replace

import numpy as np

from sqlirt.engine.arrays import Array, even_normals
from sqlirt.engine.occurrences.cells import Cells, CellShard
from sqlirt.engine.occurrences.lattice import Lattice, of_rows
from sqlirt.engine.occurrences.normals import Local, Normals, concave
from sqlirt.engine.occurrences.priors import State
from sqlirt.engine.uncertainty.shared_errors import once_standardised

HYPERPARAMETERS = ("intercept_mean", "intercept_tilt", "intercept_bend", "intercept_sd", "slope_sd")

_DRAWS = 400
_LEAST_RELIABILITY = 0.01
_SPREAD_STEPS = 20


@dataclass(frozen=True)
class Moments:
    rows: Normals
    items: Normals
    hypers: Array  # [draws, HYPERPARAMETERS]

    def rescaled(self, stretch: float, shift: float) -> "Moments":
        """As `State.rescaled`."""
        back, (level, tilt, bend, spread, slope_sd) = -shift / stretch, self.hypers.T
        curve = level + back * (tilt + back * bend), (tilt + 2 * back * bend) / stretch
        return Moments(
            self.rows.mapped(stretch, shift, 0, 0),
            self.items.mapped(1 / stretch, 0, back, 0),
            np.column_stack([*curve, bend / stretch**2, spread, slope_sd / abs(stretch)]),
        )

    def moved(self, slope: float, level: float) -> "Moments":
        """As `State.moved`."""
        return Moments(
            self.rows.mapped(1, 0, slope, level),
            self.items.mapped(1, -slope, 0, -level),
            self.hypers + np.array([level, slope, 0, 0, 0]),
        )

    def widened(self, by_row: Array, by_item: Array) -> "Moments":
        """Multiply the noise of each row's measurement, and each item's covariance.

        More noise leaves less of the scores' spread to the ideal points, so their prior is fitted
        again, and they are shrunk toward it.
        """
        (theta, intercept), (variance, both, own) = self.rows.mean, self.rows.covariance
        reliability = np.maximum(1 - variance, _LEAST_RELIABILITY)
        location, information = theta / reliability, reliability / variance / by_row
        prior = before = np.square(theta).mean() + variance.mean()
        for _ in range(_SPREAD_STEPS):
            wide = 1 / (information + before / prior)
            new = location * information * wide
            prior = np.square(new).mean() + wide.mean()
        rate = both / variance
        rest = (own - rate * both) * by_row
        rows = [new, intercept + rate * (new - theta), wide, rate * wide, rest + rate**2 * wide]
        items = np.r_[self.items.mean, self.items.covariance * by_item]
        return replace(self, rows=Normals(np.array(rows)), items=Normals(items))

    def around(self, other: State) -> "Moments":
        """Another estimate, with the mean squared errors that it has under this posterior."""
        scale = np.sqrt(self.rows.mean[0].var() + self.rows.covariance[0].mean())
        other = other.rescaled(scale, 0)
        sides = []
        for ours, theirs in ((self.rows, other.rows.mean), (self.items, other.items.mean)):
            away = theirs - ours.mean
            sides.append(
                Normals(np.r_[theirs, ours.covariance + away[[0, 0, 1]] * away[[0, 1, 1]]])
            )
        return Moments(sides[0], sides[1], self.hypers)


def approximate_moments(cells: Cells, state: State, step: float) -> Moments:
    """Mean-field normals are too narrow. They count the other side's uncertain slopes as
    information, which the variance of the score takes back (Louis 1982)."""
    rows, items, bend = state.rows, state.items, state.of_rows.bend
    zeros = cells.zeros(rows, step, bend)
    table = zeros.row_table(items, cells.weights, is_net=True)
    parts = cells.executor.each(
        _curvature, zeros.lattice, table, by_row=[rows, cells.weighted_totals]
    )
    by_row = _covariance(np.concatenate(parts, axis=1), state.of_rows.local(rows))

    by_node, unsure = cells.executor.total(_spread, zeros.lattice, by_row=[rows])
    curvature = zeros.over_nodes(items, by_node)[1]
    curvature[0] -= zeros.over_nodes(items, unsure)[1, 2]
    by_item = _covariance(cells.weights * curvature, state.of_items.local(items))

    state = replace(state, rows=Normals(np.r_[rows.mean, by_row]))
    hypers, rows = _hyperparameters(state), state.straight_rows
    by_row = rows.covariance.copy()
    by_row[2] += 2 * np.square(bend * by_row[0])
    # Centring on the items' mean gives its error to every item and every intercept.
    shared = by_item.mean(1) / len(items)
    by_item = by_item * (1 - 2 / len(items)) + shared[:, None]
    theta = rows.mean[0]
    by_row[2] += theta * (theta * shared[0] + 2 * shared[1]) + shared[2]
    hypers[:, :2] += even_normals(_DRAWS, 2, rng=np.random.default_rng(1)) * np.sqrt(shared[[2, 0]])
    return Moments(Normals(np.r_[rows.mean, by_row]), Normals(np.r_[items.mean, by_item]), hypers)


def standardised_errors(moments: Moments) -> Moments:
    """Draws are standardised one by one. This does the same for an approximation."""
    theta, (variance, both, own) = moments.rows.mean[0], moments.rows.covariance
    left = once_standardised(variance[:, None], theta[:, None])[:, 0]
    rows = np.r_[moments.rows.mean, [left, both * np.sqrt(left / variance), own]]
    return replace(moments, rows=Normals(rows))


def _covariance(curvature: Array, prior: Local) -> Array:
    return Local(prior.gradient, concave(curvature) + prior.curvature).covariance


def _curvature(
    shard: CellShard, rows: Normals, totals: Array, lattice: Lattice, table: Array
) -> tuple[CellShard, Array]:
    return shard, of_rows(lattice, table, rows, np.array([0 * totals, totals])).curvature


def _spread(
    shard: CellShard, rows: Normals, lattice: Lattice
) -> tuple[CellShard, tuple[Array, Array]]:
    """The rows by node, and their variances."""
    return shard, (
        lattice.spread(rows, np.ones(len(rows))),
        lattice.spread(rows, rows.covariance[0]),
    )


def _hyperparameters(state: State) -> Array:
    """Draws from a normal in which each row and each item counts by its reliability."""
    prior, theta, (variance, both, own) = state.of_rows, state.rows.mean[0], state.rows.covariance
    rate, hyperprior = prior.curve[1] + 2 * prior.held_curve[2] * theta, prior.hyperprior
    by_row = np.maximum(1 - (own - rate * (2 * both - rate * variance)) / prior.spread, 0)
    by_item = np.maximum(1 - state.items.covariance[0] / state.of_items.slope_variance, 0)
    x = np.array([np.ones(len(theta)), theta, theta * theta + variance])
    precision = (x * by_row) @ x.T / prior.spread + np.diag(np.power(hyperprior.curve_sds, -2.0))
    degrees = np.array([by_row @ by_row, by_item @ by_item]) + hyperprior.degrees
    noise = even_normals(_DRAWS, 5)
    curves = prior.curve + noise[:, :3] @ np.linalg.cholesky(np.linalg.inv(precision)).T
    return np.c_[curves, state.reported[3:] * np.exp(noise[:, 3:] / np.sqrt(2 * degrees))]
