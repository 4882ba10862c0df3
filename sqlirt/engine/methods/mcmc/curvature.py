"""The shape of the chains' proposals: the approximation's curvature, less the priors'."""

from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array, diagonal, nearest_rotation
from sqlirt.engine.bends import wide_density, wide_state, widened
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.marginals import Marginals


@dataclass(frozen=True)
class Curvature:
    """With several dimensions a chain rotates freely, and the curvature must turn with it. Each
    side's turn is read from the other side, which stands still meanwhile, so the step stays exact.
    """

    rows: Array
    items: Array
    theta: Array
    beta: Array

    @classmethod
    def of(cls, side: ItemSide, marginals: Marginals) -> "Curvature":
        rows, beta = marginals.curvature.copy(), marginals.items[:, : side.problem.dims]
        return cls(rows, _item_curvature(side, marginals), marginals.theta, beta)

    def of_rows(self, items: Array) -> Array:
        dims = self.beta.shape[1]
        if dims == 1:
            return self.rows
        turn = nearest_rotation(self.beta.T @ items[:, :dims])
        return _turned(self.rows, turn)

    def of_items(self, theta: Array) -> Array:
        dims = theta.shape[1]
        if dims == 1:
            return self.items
        turn = np.eye(self.items.shape[1])
        turn[:dims, :dims] = nearest_rotation(self.theta.T @ theta)
        return _turned(self.items, turn)


def _turned(matrices: Array, turn: Array) -> Array:
    size = len(turn)
    half = (matrices.reshape(-1, size) @ turn).reshape(matrices.shape).swapaxes(1, 2)
    return (half.reshape(-1, size) @ turn).reshape(matrices.shape)


def _item_curvature(side: ItemSide, marginals: Marginals) -> Array:
    """In the coordinates that the kernel moves: slopes, the median threshold, and log gaps."""
    problem, extras, state = side.problem, marginals.extras, marginals.item_state
    dims, mask = problem.dims, problem.item_mask
    density = problem.items.density(marginals.item_hypers)
    if problem.likelihood.bends:
        dims, mask, state = 2, widened(problem.parameter_mask), wide_state(state, extras)
        density = wide_density(density, extras.hypers)
    size = mask.shape[1]
    factors = state[:, size:].reshape(-1, size, size).copy()
    diagonal(factors)[~mask] = 1
    if problem.shared_slope:
        factors[:, 0], factors[:, :, 0], factors[:, 0, 0] = 0, 0, 1
    # Row k of `moved` is how threshold k follows each coordinate.
    moved = np.tile(np.eye(size), (len(factors), 1, 1))
    place, median = np.arange(size - dims), side.medians[:, None, None]
    gaps = np.diff(state[:, dims:size], prepend=0, append=0)
    above = (place > median) & (place[:, None] >= place)
    below = (place < median) & (place[:, None] <= place)
    moved[:, dims:, dims:] = (
        (place == median) + above * gaps[:, None, :-1] - below * gaps[:, None, 1:]
    ) * mask[:, dims:, None]
    whitened = np.linalg.solve(factors, moved)
    curvature = whitened.swapaxes(1, 2) @ whitened
    if extras.count and not problem.likelihood.bends:  # which stand still meanwhile
        tied = extras.regression @ moved
        curvature += tied.swapaxes(1, 2) @ np.linalg.solve(extras.residual, tied)

    precisions = density.precisions[side.terms, :, :-1, :-1]
    of_slopes, of_thresholds = precisions.swapaxes(0, 1)
    prior = of_slopes + (problem.n_levels - 1)[:, None, None] * of_thresholds
    picked = np.zeros((len(factors), dims + 1, size))
    picked[:, :dims, :dims] = np.eye(dims)
    picked[np.arange(len(factors)), dims, dims + side.medians] = 1
    if not len(marginals.item_hypers) and not extras.count:
        return curvature - picked.swapaxes(1, 2) @ prior @ picked
    # A learned prior may loosen, so what is left must be positive by itself.
    values, vectors = np.linalg.eigh(curvature - picked.swapaxes(1, 2) @ prior @ picked)
    return vectors * np.abs(values)[:, None] @ vectors.swapaxes(1, 2)
