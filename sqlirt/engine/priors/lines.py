"""What priors share: how a hyperparameter is named, and the draw from a Gaussian."""

from typing import NamedTuple

import numpy as np

from sqlirt.engine.arrays import Array


class Line(NamedTuple):
    """One reported hyperparameter, with its draws on the reported scale."""

    draws: Array
    name: str
    dim: int | None = None
    covariate: str | None = None
    level: str | None = None


def by_dimension(draws: Array, name: str, **labels: str | None) -> list[Line]:
    return [
        Line(draws[:, dim], name, dim + 1, labels.get("covariate"), labels.get("level"))
        for dim in range(draws.shape[1])
    ]


def gaussian_update(precision: Array, right: Array, rng: np.random.Generator | None) -> Array:
    """The mean of N(precision^-1 right, precision^-1), or a draw from it."""
    if rng is not None:
        right = right + np.linalg.cholesky(precision) @ rng.standard_normal(right.shape)
    return np.linalg.solve(precision, right)


def variance_update(degrees: float, squares: float, rng: np.random.Generator | None) -> float:
    """squares / degrees, or a draw from that scaled inverse chi-squared."""
    return squares / (degrees if rng is None else rng.chisquare(degrees))
