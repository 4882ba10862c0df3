"""Covariates move the prior mean of the ideal points."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg, sparse

from sqlirt.data import Dataset
from sqlirt.data.design import Column, Design
from sqlirt.data.pages import row_slices, stacked
from sqlirt.engine.arrays import Array
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.priors.careers import Careers
from sqlirt.engine.priors.covariates import design_of
from sqlirt.engine.priors.drift import parted_weights
from sqlirt.engine.priors.lines import Line, by_dimension, gaussian_update
from sqlirt.spec import Model

_COEFFICIENT_SD = 5.0  # in residual SDs; two parties in a polarised chamber are about 6 apart


@dataclass(frozen=True)
class Regression:
    """The prior mean is `design @ centring @ coefficients`.

    The design has a last column of ones, through which `centring` centres the others without
    making them dense. First rows and following rows are summed apart, because a learned walk
    variance scales only the latter.
    """

    design: Design
    centring: Array
    grams: Array  # [2, coefficients, coefficients]
    columns: list[Column]
    dims: int

    @classmethod
    def of(cls, dataset: Dataset, model: Model, careers: Careers) -> "Regression":
        given, names = design_of(dataset, model)

        def with_ones(rows: slice) -> tuple[Array, Array]:
            part, ends = given.take(rows), [(0, 0), (0, 1)]
            values = np.pad(part.values, ends, constant_values=1)
            places = np.pad(part.places, ends, constant_values=given.width)
            return places, values * ~careers.has_own_prior[rows, None]

        slices = partial(row_slices, len(careers.follows), careers.follows)
        places, values = stacked(dataset.folder, map(with_ones, slices()))
        design = Design(places, values, given.width + 1)
        totals, grams = np.zeros(design.width), np.zeros((2, design.width, design.width))
        for rows in slices():
            own, matrix = careers.take(rows), design.take(rows).matrix()
            totals += matrix.T @ own.weights
            steps = _differences(own) @ matrix
            for gram, weights in zip(grams, parted_weights(own), strict=True):
                gram += (steps.T @ sparse.diags_array(weights) @ steps).toarray()
        centring = np.vstack([np.eye(len(names)), -totals[:-1] / max(totals[-1], 1e-300)])
        return cls(design, centring, centring.T @ grams @ centring, names, model.dims)

    @property
    def size(self) -> int:
        return len(self.columns) * self.dims

    def take(self, rows: slice | Array) -> "Regression":
        return replace(self, design=self.design.take(rows))

    def mean(self, coefficients: Array) -> Array:
        return self.design.times(self.centring @ coefficients.reshape(-1, self.dims))

    def statistics(self, careers: Careers, theta: Array) -> Array:
        steps = careers.steps(theta - careers.prior_mean)
        sums = []
        for weights in parted_weights(careers):
            forces = steps * weights[:, None]
            forces[:-1] -= forces[1:] * careers.follows[1:, None]
            sums.append(self.centring.T @ self.design.transposed_times(forces))
        return np.ravel(sums)

    def update(self, statistics: Array, tightness: float, rng: np.random.Generator | None) -> Array:
        first, following = statistics.reshape(2, -1, self.dims)
        return gaussian_update(
            self._precision(tightness), first + tightness * following, rng
        ).ravel()

    def _precision(self, tightness: float) -> Array:
        prior = np.eye(len(self.columns)) / _COEFFICIENT_SD**2
        return self.grams[0] + tightness * self.grams[1] + prior

    def covariance(self, careers: Careers, tightness: float, variance: Array, lag: Array) -> Array:
        """With the ideal points integrated out: X'QX - X'Q C Q X, where C is their covariance."""
        through_rows = sum(
            self.take(rows)._through_rows(careers.take(rows), tightness, variance[rows], lag[rows])
            for rows in row_slices(len(variance), careers.follows)
        )
        square = np.zeros((len(self.columns), self.dims) * 2)
        for dim, lost in enumerate(np.asarray(through_rows)):
            lost = self.centring.T @ (lost + lost.T) @ self.centring / 2
            values, vectors = np.linalg.eigh(self._precision(tightness) - lost)
            square[:, dim, :, dim] = vectors / np.maximum(values, _COEFFICIENT_SD**-2) @ vectors.T
        return square.reshape(self.size, self.size)

    def _through_rows(
        self, careers: Careers, tightness: float, variance: Array, lag: Array
    ) -> Array:
        """X'Q C Q X for each dimension, before centring."""
        prior_precision = careers.prior_precision * np.where(careers.follows, tightness, 1)
        differences = _differences(careers)
        precision = differences.T @ sparse.diags_array(prior_precision) @ differences
        forces = (precision @ self.design.matrix()).tocsc()
        weighted = sparse.diags_array(careers.weights) @ forces

        def of_dimension(variance: Array, lag: Array) -> list[Array]:
            root = linalg.cholesky_banded(_markov_precision(variance, lag)), False
            columns = (forces[:, [k]].toarray()[:, 0] for k in range(forces.shape[1]))
            return [weighted.T @ linalg.cho_solve_banded(root, column) for column in columns]

        return np.array([of_dimension(*own) for own in zip(variance.T, lag.T, strict=True)])

    def report(self, draws: Array, scale: Affine) -> list[Line]:
        coefficients = draws.reshape(len(draws), -1, self.dims) @ scale.matrix
        return [
            line
            for k, column in enumerate(self.columns)
            for line in by_dimension(
                coefficients[:, k] / column.unit,
                "coefficient",
                covariate=column.covariate,
                level=column.level,
            )
        ]


def _differences(careers: Careers) -> sparse.csr_array:
    count = len(careers.follows)
    bands = [np.ones(count), -careers.follows[1:].astype(float)]
    return sparse.diags_array(bands, offsets=[0, -1], shape=(count, count), format="csr")


def _markov_precision(variance: Array, lag: Array) -> Array:
    """The bands of a Markov chain's precision, from its variances and covariances at lag one."""
    carried = lag / np.roll(variance, 1)
    fresh = 1 / np.maximum(variance - carried * lag, 1e-12 * variance)
    return np.array([-carried * fresh, fresh + np.roll(carried**2 * fresh, -1)])
