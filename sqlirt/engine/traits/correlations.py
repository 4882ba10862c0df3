"""The traits' correlation matrix R, which has the prior det R (Lewandowski and others 2009).

A row's votes on each trait stand as a normal *site*, with the precisions S and the forces h. With
Q = R^-1, its posterior has the covariance V = (Q + S)^-1 and the mean m = V h. The sites are
measurements with the precision P = Q - Q V Q, so that with a = Q m,

    d log likelihood / d R[i, j] = a[i] a[j] - P[i, j]
    information[ij, kl]          = P[i, k] P[j, l] + P[i, l] P[j, k]
"""

from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array, diagonal

_PRIOR_POWER = 1  # of det R: it keeps the estimate off the boundary, and counts as two subjects
_MOST_STEPS, _SMALL_STEP = 20, 0.02  # in SDs


@dataclass(frozen=True)
class Sites:
    """Arrays [rows, traits], and `weights` by row."""

    precisions: Array
    forces: Array
    weights: Array

    def posterior(self, correlation: Array) -> tuple[Array, Array]:
        precision = np.tile(np.linalg.inv(correlation), (len(self.forces), 1, 1))
        diagonal(precision)[:] += self.precisions
        covariance = np.linalg.inv(precision)
        return np.einsum("rab,rb->ra", covariance, self.forces), covariance

    def cavities(self, correlation: Array) -> tuple[Array, Array]:
        """The mean and the precision that each trait has from the votes on the others."""
        mean, covariance = self.posterior(correlation)
        precision = 1 / diagonal(covariance) - self.precisions
        return (mean / diagonal(covariance) - self.forces) / precision, precision

    def fitted(self, correlation: Array) -> Array:
        """By Fisher scoring from there. A step goes at most halfway to a singular matrix."""
        pairs = np.triu_indices(len(correlation), 1)
        for _ in range(_MOST_STEPS):
            gradient, information = self._system(correlation, pairs)
            step = np.zeros_like(correlation)
            step[pairs] = step.T[pairs] = np.linalg.solve(information, gradient)
            reach = -np.linalg.eigvals(np.linalg.solve(correlation, step)).real.min()
            correlation = correlation + step / max(2 * reach, 1)
            if gradient @ step[pairs] < _SMALL_STEP**2:
                break
        return correlation

    def variances(self, correlation: Array, n_items: Array) -> Array:
        """Of the entries above the diagonal. The traits' variances are unknown too, and so is the
        noise N of each, which has the variance 2 N^2 / (n (k - 1)) with k items (Feldt 1965)."""
        count = len(correlation)
        first, second = np.triu_indices(count, 1)
        entries = np.r_[first, :count], np.r_[second, :count]
        covariance = np.linalg.inv(self._system(correlation, entries)[1])
        # Where the two indices are equal, the system is that of half the variance.
        rho, units = correlation[first, second], np.eye(count)
        both = units[first] + units[second]
        rates = np.c_[np.eye(len(rho)), -rho[:, None] * both]
        reliability = np.average(1 - 1 / (1 + self.precisions), 0, self.weights)
        noise = 2 * (1 / reliability - 1) ** 2 / (self.weights.sum() * np.maximum(n_items - 1, 1))
        return np.einsum("pa,ab,pb->p", rates, covariance, rates) + rho**2 / 4 * (both @ noise)

    def _system(self, correlation: Array, entries: tuple[Array, ...]) -> tuple[Array, Array]:
        (mean, covariance), q = self.posterior(correlation), np.linalg.inv(correlation)
        count, (i, j) = len(q), entries
        # Q V Q, as one product of matrices.
        p = q.ravel() - covariance.reshape(len(mean), -1) @ np.kron(q, q)
        a = mean @ q
        gradient = a.T * self.weights @ a - (self.weights @ p).reshape(q.shape)
        products = p.T * self.weights @ p + 2 * _PRIOR_POWER * np.outer(q, q)
        products = products.reshape((count,) * 4)
        i_row, j_row = i[:, None], j[:, None]
        information = products[i_row, i, j_row, j] + products[i_row, j, j_row, i]
        return (gradient + 2 * _PRIOR_POWER * q)[i, j], information


def conditional(correlation: Array, theta: Array, dim: int) -> tuple[Array, float]:
    """The mean and precision of one trait, given the others."""
    q = np.linalg.inv(correlation)[dim]
    return theta[:, dim] - theta @ q / q[dim], float(q[dim])


def step_sizes(correlation: Array, count: float) -> Array:
    """Of a Metropolis step in each entry: 2.4 times its SD, given the others and the traits."""
    q = np.linalg.inv(correlation)
    return 2.4 / np.sqrt((count + 2) * (np.outer(np.diag(q), np.diag(q)) + q**2))


def drawn(
    correlation: Array, theta: Array, weights: Array, sizes: Array, rng: np.random.Generator
) -> Array:
    """After a Metropolis step in each entry."""
    squares, power = theta.T * weights @ theta, _PRIOR_POWER - weights.sum() / 2

    def log_density(matrix: Array) -> float:
        values, vectors = np.linalg.eigh(matrix)
        if values[0] <= 0:
            return -np.inf
        return power * np.log(values).sum() - np.vdot(vectors / values, squares @ vectors) / 2

    height = log_density(correlation)
    for i, j in zip(*np.triu_indices(len(correlation), 1), strict=True):
        moved = correlation.copy()
        moved[i, j] = moved[j, i] = moved[i, j] + sizes[i, j] * rng.standard_normal()
        if (reached := log_density(moved)) - height > -rng.standard_exponential():
            correlation, height = moved, reached
    return correlation
