"""How much more counts vary than Poisson's, by word and then by document.

Common words vary far more than rare ones. So each word's likelihood is raised to the power
1 / dispersion, which makes it a quasi-likelihood (Wedderburn 1974). Long documents also repeat
themselves more. What is left of that in a row's score, a sandwich measures:

    sum w^2 (y - mu)^2 d^2  /  sum w mu (1 - leverage) d^2,    d = beta - the row's mean of beta

Weights by row would not serve for both: common words would set them, and silence the rare ones.
"""

from typing import NamedTuple

import numpy as np

from sqlirt.data import SparseVotes
from sqlirt.data.occurrences import RowDispersion
from sqlirt.engine.arrays import Array
from sqlirt.engine.occurrences.cells import Cells, CellShard, row_sums
from sqlirt.engine.occurrences.normals import Normals
from sqlirt.engine.occurrences.priors import State

_BIN, _BANDWIDTH = 0.25, 0.5  # in the log of a word's total
_PRIOR_CELLS = 30  # a word's own ratio counts as much as that of its like, from this many cells
_RIDGE = 0.4  # on the power: a ratio errs by about 0.3, and a power is within about 0.5 of zero
_MOST_LEVERAGE = 0.8
_SCORING_STEPS = 12


class WordDispersion(NamedTuple):
    usual: Array  # of the words that are about as common
    own: Array  # with the word's own counts too


class _Means:
    """Sums of powers of mu, where each row is at its mean and expects its own weighted total."""

    def __init__(self, cells: Cells, state: State, step: float) -> None:
        self._cells, self._items, self._step = cells, state.items, step
        self.theta = state.rows.mean[0]
        self._points = Normals(np.array([self.theta, np.zeros(len(self.theta))]))
        self.size = np.ones(len(self.theta))
        self.size = cells.weighted_totals / self.by_row(1, cells.weights[None])[0]

    def by_row(self, power: int, columns: Array) -> Array:
        zeros = self._cells.zeros(self._points, self._step / power**0.5)
        table = zeros.over_items(Normals(power * self._items.values), columns)[0]
        return np.asarray(self.size**power * zeros.lattice.average(table, self._points))

    def by_item(self, power: int) -> Array:
        zeros = self._cells.zeros(self._points, self._step / power**0.5)
        by_node = zeros.lattice.spread(self._points, self.size**power)
        return np.maximum(zeros.over_nodes(Normals(power * self._items.values), by_node)[0, 2], 0)


def word_dispersion(cells: Cells, state: State, step: float) -> WordDispersion:
    """Squared residuals over those of a multinomial with the word's total."""
    means, totals = _Means(cells, state, step), cells.item_totals
    by_row = [means.theta, means.size]
    squares, products, n_cells = cells.executor.total(_item_squares, state.items, by_row=by_row)
    expected = means.by_item(1) + 1e-100
    crowding = means.by_item(2) / expected**2  # the sum of the rows' squared shares
    residuals = squares - 2 * products * totals / expected + crowding * totals**2
    reliability = 1 - state.items.covariance[0] / state.of_items.slope_variance
    left = np.maximum(1 - crowding * (1 + reliability), 1 - _MOST_LEVERAGE)
    ratios = np.where(totals > 0, residuals / (left * np.maximum(totals, 1)), 1)
    usual = np.maximum(_smoothed(np.log(np.maximum(totals, 1)), ratios), 1)
    own = (n_cells * ratios + _PRIOR_CELLS * usual) / (n_cells + _PRIOR_CELLS)
    return WordDispersion(usual, np.maximum(own, 1))


def row_dispersion(cells: Cells, state: State, step: float) -> tuple[RowDispersion, float]:
    """With the median row's whole dispersion: its noise over that of a Poisson fit."""
    means, items, weights = _Means(cells, state, step), state.items, cells.weights
    theta, powers = means.theta, np.vander(items.mean[0], 5, increasing=True).T
    plain, weighted = np.split(means.by_row(1, np.r_[powers[:3], weights * powers[:3]]), 2)
    centre = weighted[1] / np.maximum(weighted[0], 1e-100)
    by_covariance = (items.covariance[:, None] * powers[:3]).reshape(9, -1)
    squared = means.by_row(2, weights**2 * np.r_[powers, by_covariance])

    def spread(sums: Array) -> Array:
        """From sums of x, x beta and x beta^2, that of x d^2."""
        return np.asarray(sums[2] - centre * (2 * sums[1] - centre * sums[0]))

    variance, both, own = state.rows.covariance
    fitted = own * spread(squared) + 2 * both * spread(squared[1:]) + variance * spread(squared[2:])
    fitted += theta * (theta * spread(squared[5:]) + 2 * spread(squared[8:])) + spread(squared[11:])
    information = np.maximum(spread(weighted), 1e-100)
    left = information - np.clip(fitted, 0, _MOST_LEVERAGE * information)
    parts = cells.executor.each(_row_squares, items, weights, by_row=[theta, means.size, centre])
    residuals, expected = np.concatenate(parts, axis=1)
    ratios = (residuals + np.maximum(spread(squared) - expected, 0)) / left
    totals, is_seen = cells.row_totals, cells.row_totals > 0
    law = _power_law(ratios[is_seen], totals[is_seen], (left / (left + 1))[is_seen])
    return law, max(float(np.median((law.at(totals) * spread(plain) / information)[is_seen])), 1)


def _stored_means(cells: SparseVotes, theta: Array, size: Array, items: Normals) -> Array:
    lengths, item = np.diff(cells.offsets), cells.items.astype(np.intp)
    (level, slope, bend), at = items.log_rates, theta.repeat(lengths)
    log_rate = bend.take(item)
    for coefficient in (slope, level):  # in place, since fresh memory costs more than the sums
        log_rate *= at
        log_rate += coefficient.take(item)
    return np.asarray(np.exp(log_rate, out=log_rate) * size.repeat(lengths))


def _item_squares(
    shard: CellShard, theta: Array, size: Array, items: Normals
) -> tuple[CellShard, tuple[Array, ...]]:
    """Over each item's stored cells: y^2, y mu, and 1."""
    cells = shard.cells()
    item, counts = cells.items.astype(np.intp), cells.values.astype(float)
    terms = counts * counts, counts * _stored_means(cells, theta, size, items), None
    return shard, tuple(np.bincount(item, term, len(items)) for term in terms)


def _row_squares(
    shard: CellShard, theta: Array, size: Array, centre: Array, items: Normals, weights: Array
) -> tuple[CellShard, Array]:
    """Over each row's stored cells: (w (y - mu) d)^2, and (w mu d)^2."""
    cells = shard.cells()
    item, mean = cells.items.astype(np.intp), _stored_means(cells, theta, size, items)
    lever = weights[item] * (items.mean[0][item] - centre.repeat(np.diff(cells.offsets)))
    terms = (cells.values - mean) * lever, mean * lever
    return shard, np.array([row_sums(cells, term * term) for term in terms])


def _smoothed(x: Array, y: Array) -> Array:
    """A Gaussian kernel's mean of y around each x, which is not negative."""
    bins = np.rint(x / _BIN).astype(np.intp)
    counts, sums = np.bincount(bins), np.bincount(bins, y)
    is_used = counts > 0
    centres = np.bincount(bins, x)[is_used] / counts[is_used]
    kernel = np.exp(-0.5 * np.square((centres[:, None] - centres) / _BANDWIDTH))
    return np.asarray(np.interp(x, centres, kernel @ sums[is_used] / (kernel @ counts[is_used])))


def _power_law(ratios: Array, totals: Array, weights: Array) -> RowDispersion:
    """A gamma regression with the log link, by Fisher scoring."""
    weights = weights / weights.max()
    middle = float(np.average(np.log(totals), weights=weights))
    x = np.log(totals) - middle
    level = power = 0.0
    for _ in range(_SCORING_STEPS):
        level = float(np.log(weights @ (ratios * np.exp(-power * x)) / weights.sum() + 1e-100))
        score = (weights * x) @ (ratios * np.exp(-level - power * x) - 1) - _RIDGE * power
        power = float(np.clip(power + score / (weights @ np.square(x) + _RIDGE), 0, 1))
    return RowDispersion(level - power * middle, power, float(totals.min()), float(totals.max()))
