"""A model fitted again by marginal likelihood (Bock and Aitkin 1981), with a normal distribution of
theta for each group and term, and an intercept d for each item and group:

    predictor = beta[item] . theta + d[item, group]
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from sqlirt.data import SparseVotes
from sqlirt.data.posterior import Floats
from sqlirt.data.summary import PosteriorSummary
from sqlirt.errors import SqlirtError
from sqlirt.limits import MAX_DIF_CELLS

Indices = NDArray[np.int64]

PRIOR_SD = 2  # of an intercept and of a slope's change, in noise SDs: wide, but keeps both finite
_PSEUDO_SUBJECTS = 5  # of the whole population, in the distribution of each group and term
_STEP = 1e-3  # of the numerical derivative
_HELD = 1e12  # the precision of a slope that must not move
_ROWS_AT_ONCE = 1 << 12


@dataclass(frozen=True)
class Groups:
    """For each row: its `group` and `term` from 0, and its weight, which is 0 to leave it out."""

    group: Indices
    term: Indices
    weight: Floats


@dataclass(frozen=True)
class _Records:
    """One of the `rows` for each distinct record of a group and term: a short survey has few."""

    rows: Indices
    counts: Indices
    weights: Floats  # their sum, where the mean weight is 1
    squares: Floats

    @classmethod
    def of(cls, votes: SparseVotes, groups: Groups) -> "_Records":
        rng, kept = np.random.default_rng(0), np.flatnonzero(groups.weight > 0)
        lots = rng.integers(1 << 63, size=(votes.items.max() + 1, votes.values.max() + 1))
        totals = np.r_[0, lots[votes.items, votes.values].cumsum()]  # they wrap around
        keys = np.diff(totals[votes.offsets])
        for label in (groups.group, groups.term):
            keys += rng.integers(1 << 63, size=label.max() + 1)[label]
        _, first, record = np.unique(keys[kept], return_index=True, return_inverse=True)
        weights = groups.weight[kept] / groups.weight[kept].mean()
        sums, squares = (np.bincount(record, weights**power).astype(float) for power in (1, 2))
        return cls(kept[first], np.bincount(record), sums, squares)


class GroupRefit:
    """Tables are by pair of item and group, then level, then node."""

    def __init__(self, votes: SparseVotes, summary: PosteriorSummary, groups: Groups) -> None:
        records = _Records.of(votes, groups)
        kept = records.rows
        votes, group = votes.take(kept), groups.group[kept]
        self._summary, self.noise = summary, summary.likelihood.link.variance**0.5
        self._weights, self._squares = records.weights, records.squares
        shape = len(summary.items), int(group.max()) + 1
        self._cells = np.unique(groups.term[kept] * shape[1] + group, return_inverse=True)[1]
        self._nodes, self._log_density = _nodes(summary)
        self._levels = summary.likelihood.split(summary.items, summary.dims)[1].shape[1] + 1
        codes = votes.items.astype(np.int64) * shape[1] + group.repeat(np.diff(votes.offsets))
        pairs, pair = np.unique(codes, return_inverse=True)
        counts = np.bincount(pair, records.counts.repeat(np.diff(votes.offsets))).astype(np.int64)
        cells = len(pairs) * self._levels * len(self._nodes), shape[0] * shape[1] ** 2
        if max(cells) > MAX_DIF_CELLS:
            raise SqlirtError(
                f"{shape[0]:,} items by {shape[1]:,} groups are too many to check. Merge some of "
                "the groups, or fit fewer items."
            )
        self._item, self._group = np.divmod(pairs, shape[1])
        self._chosen = sparse.csr_array(
            (np.ones(len(pair)), pair * self._levels + votes.values, votes.offsets),
            (len(kept), len(pairs) * self._levels),
        )
        self.counts = self._by_item(counts, shape)
        self._changes = np.zeros((shape[0], summary.dims + shape[1]))  # slopes, then intercepts
        self._prior = np.eye(self._changes.shape[1]) / (PRIOR_SD * self.noise) ** 2
        squares = np.sum(((self._nodes - summary.theta.mean(0)) / _units(summary)) ** 2, axis=1)
        self._log_priors = np.tile(-squares / 2 - self._log_density, (self._cells.max() + 1, 1))

    @property
    def slopes(self) -> Floats:
        dims = self._summary.dims
        return self._summary.items[:, :dims] + self._changes[:, :dims]

    @property
    def intercepts(self) -> Floats:
        return self._changes[:, self._summary.dims :]

    def sweep(self) -> float:
        """One step of EM, with Fisher scoring for the items. Returns their largest move."""
        log_p, gradient = self._tables()
        expected = np.zeros((self._chosen.shape[1], len(self._nodes)))
        masses = np.zeros_like(self._log_priors)
        for rows, chosen, posterior in self._posteriors(log_p):
            posterior *= self._weights[rows, None]
            expected += chosen.T @ posterior
            places = np.arange(len(posterior))
            members = (np.ones(len(places)), (self._cells[rows], places))
            masses += sparse.csr_array(members, (len(masses), len(places))) @ posterior
        priors = _normal_log_priors(masses, self._nodes, self._summary)
        self._log_priors = priors - self._log_density
        expected = expected.reshape(log_p.shape)
        pull = (expected * gradient).sum(1)
        information = expected.sum(1) * (np.exp(log_p) * gradient**2).sum(1)
        x = np.column_stack([self._nodes, np.ones(len(self._nodes))])
        force = np.zeros_like(self._changes)
        np.add.at(force, (self._item[:, None], self._places()), pull @ x)
        squares = information @ (x[:, :, None] * x[:, None]).reshape(len(x), -1)
        force -= self._changes @ self._prior
        step = np.linalg.solve(self._matrices(squares), force[..., None])[..., 0]
        self._changes += np.clip(step, -self.noise / 2, self.noise / 2)
        return float(np.abs(step).max())

    def covariance(self) -> Floats:
        """[items, groups, groups], of the intercepts: a sandwich of the votes' marginal scores."""
        log_p, gradient = self._tables()
        gradient = gradient.reshape(-1, len(self._nodes))
        x = np.column_stack([self._nodes, np.ones(len(self._nodes))])
        sums = np.zeros((2, len(self._item), x.shape[1] ** 2))
        for rows, chosen, posterior in self._posteriors(log_p):
            row, answer = chosen.tocoo().coords
            for start in range(0, len(row), _ROWS_AT_ONCE):
                own, answers = row[start:][:_ROWS_AT_ONCE], answer[start:][:_ROWS_AT_ONCE]
                score = (posterior[own] * gradient[answers]) @ x
                squares = (score[:, :, None] * score[:, None]).reshape(len(own), -1)
                for total, weights in zip(sums, (self._weights, self._squares), strict=True):
                    np.add.at(total, answers // self._levels, weights[rows][own, None] * squares)
        bread, dims = np.linalg.inv(self._matrices(sums[0])), self._summary.dims
        return (bread @ self._matrices(sums[1]) @ bread)[:, dims:, dims:]

    def _tables(self) -> tuple[Floats, Floats]:
        """The log probabilities, and their derivatives in the intercept."""
        summary, count = self._summary, len(self._nodes)
        items = summary.items[self._item].astype(float)
        slopes, thresholds, _ = summary.likelihood.split(items, summary.dims)
        slopes[:] = self.slopes[self._item]
        thresholds -= self.intercepts[self._item, self._group, None] - _STEP
        theta, sides = np.tile(self._nodes, (len(items), 1)), []
        for _ in range(2):
            found = summary.likelihood.probabilities(theta, items.repeat(count, 0))
            sides.append(np.log(found + 1e-300).reshape(len(items), count, -1).swapaxes(1, 2))
            thresholds -= 2 * _STEP
        return (sides[0] + sides[1]) / 2, (sides[1] - sides[0]) / (2 * _STEP)

    def _posteriors(self, log_p: Floats) -> Iterator[tuple[slice, sparse.csr_array, Floats]]:
        table = log_p.reshape(-1, len(self._nodes))
        for start in range(0, len(self._cells), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            chosen = self._chosen[rows]
            logs = chosen @ table + self._log_priors[self._cells[rows]]
            yield rows, chosen, special.softmax(logs, axis=1)

    def _places(self) -> Indices:
        """[pairs, dims + 1]: where each pair's slopes and intercept stand among its item's."""
        dims = self._summary.dims
        return np.column_stack([np.tile(np.arange(dims), (len(self._item), 1)), dims + self._group])

    def _matrices(self, squares: Floats) -> Floats:
        """Each item's prior precision, plus its pairs' `squares`."""
        places, matrices = self._places(), np.tile(self._prior, (len(self._changes), 1, 1))
        where = self._item[:, None, None], places[:, :, None], places[:, None]
        np.add.at(matrices, where, squares.reshape(len(places), places.shape[1], -1))
        if self._summary.covariance is not None:  # an item keeps to its named dimension
            item, dim = np.nonzero(self._summary.items[:, : self._summary.dims] == 0)
            matrices[item, dim, dim] += _HELD
        return matrices

    def _by_item(self, values: Indices, shape: tuple[int, int]) -> Indices:
        return sparse.csr_array((values, (self._item, self._group)), shape).toarray()


def _units(summary: PosteriorSummary) -> Floats:
    return np.sqrt(summary.theta.var(0) + np.mean(summary.theta_sd**2, axis=0))


def _nodes(summary: PosteriorSummary) -> tuple[Floats, Floats]:
    """[nodes, dims], and the log of their density.

    One dimension has a grid about as fine as a score's SD. More have Sobol's points, from a normal
    that is a quarter wider than the population.
    """
    units = _units(summary)
    if summary.dims == 1:
        count = int(np.clip(10 * units[0] / np.median(summary.theta_sd), 31, 161))
        z, log_density = np.linspace(-5, 5, count)[:, None], np.zeros(count)
    else:
        from scipy.stats import qmc

        z = special.ndtri(qmc.Sobol(summary.dims, seed=0).random(512))
        z, log_density = 1.25 * z, -np.sum(z * z, axis=1) / 2
    return summary.theta.mean(0) + z * units, log_density


def _normal_log_priors(masses: Floats, nodes: Floats, summary: PosteriorSummary) -> Floats:
    """[cells, nodes]: the normals with the moments of these masses, up to a constant each."""
    whole = masses.sum(0) / masses.sum()
    masses = masses + _PSEUDO_SUBJECTS * whole
    masses /= masses.sum(1, keepdims=True)
    centred = nodes - (masses @ nodes)[:, None]
    precision = np.linalg.inv(centred.swapaxes(1, 2) @ (masses[..., None] * centred))
    if summary.dims > 1:
        centred = _on_held_scale(nodes, whole, summary) - (masses @ nodes)[:, None]
    return -np.sum((centred @ precision) * centred, axis=2) / 2


def _on_held_scale(nodes: Floats, masses: Floats, summary: PosteriorSummary) -> Floats:
    """Where to read the normals, so that the whole population keeps its mean and its spread.

    The answers fix neither. Sobol's points miss the moments slightly, and that would add up over
    the sweeps, until the population lay on a few nodes. Named dimensions may still correlate.
    """
    covariance, units = np.cov(nodes.T, aweights=masses, ddof=0), _units(summary)
    if summary.covariance is not None:
        covariance = np.diag(np.diag(covariance))
    values, axes = np.linalg.eigh(covariance / np.outer(units, units))
    root = (axes * np.sqrt(values)) @ axes.T
    return masses @ nodes + ((nodes - summary.theta.mean(0)) / units) @ root * units
