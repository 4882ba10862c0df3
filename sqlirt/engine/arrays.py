"""The array type of the engine, and a few operations that NumPy has no name for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def nearest_rotation(cross: Array) -> Array:
    """The orthogonal R that brings `x @ R` closest to y, given `cross` = x'y (Procrustes)."""
    if cross.shape[-1] == 1:
        return np.where(cross < 0, -1.0, 1.0)
    left, _, right = np.linalg.svd(cross)
    return left @ right


def inverse_root(matrix: Array) -> Array:
    """The symmetric inverse square root."""
    if matrix.shape[-1] == 1:
        return np.maximum(matrix, 1e-300) ** -0.5
    values, vectors = np.linalg.eigh(matrix)
    scaled = vectors / np.sqrt(np.maximum(values, 1e-300))[..., None, :]
    return scaled @ vectors.swapaxes(-1, -2)


def diagonal(matrices: Array) -> Array:
    """A view of the diagonals of a stack of matrices, which can be written to."""
    return np.einsum("...ii->...i", matrices)


def as_state(mean: Array, sd: Array | float) -> Array:
    """Independent normals as the kernels' state: the mean, then a root of the covariance."""
    count, size = mean.shape
    state = np.zeros((count, size + size * size))
    state[:, :size] = mean
    state[:, size :: size + 1] = sd
    return state


def with_one(theta: Array) -> Array:
    return np.column_stack([theta, np.ones(len(theta))])


def even_normals(*shape: int, rng: np.random.Generator | None = None, dtype: type = float) -> Array:
    """Seeded normals in opposite pairs, with mean 0 and SD 1 exactly along the first axis."""
    half = (rng or np.random.default_rng(0)).standard_normal((shape[0] // 2, *shape[1:]))
    half /= np.sqrt(np.square(half).mean(0))
    return np.stack([half, -half], axis=1, dtype=dtype).reshape(-1, *shape[1:])
