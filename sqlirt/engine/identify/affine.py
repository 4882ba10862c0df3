"""A change of scale, applied to subjects and items together so that no predictor changes."""

from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array


@dataclass(frozen=True)
class Affine:
    """theta -> theta @ matrix + shift. Leading axes, if any, run over draws."""

    matrix: Array
    shift: Array

    @classmethod
    def linear(cls, matrix: Array) -> "Affine":
        return cls(matrix, np.zeros(matrix.shape[:-1]))

    @property
    def slope_matrix(self) -> Array:
        return np.linalg.inv(self.matrix).swapaxes(-1, -2)

    @property
    def inverse(self) -> "Affine":
        back = np.linalg.inv(self.matrix)
        return Affine(back, -(self.shift[..., None, :] @ back)[..., 0, :])

    def then(self, other: "Affine") -> "Affine":
        shift = (self.shift[..., None, :] @ other.matrix)[..., 0, :] + other.shift
        return Affine(self.matrix @ other.matrix, shift)

    def rows(self, theta: Array) -> Array:
        return _times(theta, self.matrix) + self.shift[..., None, :].astype(theta.dtype)

    def items(self, values: Array, n_extras: int = 0) -> Array:
        """Values are [..., items, slopes + thresholds + extras]. Extras stay as they are."""
        dims, end = self.matrix.shape[-1], values.shape[-1] - n_extras
        beta = _times(values[..., :dims], self.slope_matrix)
        tau = values[..., dims:end] + _times(beta, self.shift[..., None])
        return np.concatenate([beta, tau, values[..., end:]], axis=-1)

    def row_covariance(self, matrices: Array) -> Array:
        return _times(_times(matrices, self.matrix).swapaxes(1, 2), self.matrix)

    def item_covariance(self, matrices: Array, n_extras: int = 0) -> Array:
        size = matrices.shape[-1]
        half = (
            self.items(matrices.reshape(-1, size), n_extras).reshape(matrices.shape).swapaxes(1, 2)
        )
        return self.items(half.reshape(-1, size), n_extras).reshape(matrices.shape)


def _times(vectors: Array, matrix: Array) -> Array:
    matrix = matrix.astype(vectors.dtype)
    # With one dimension this is a plain product, and many times faster than a matrix product.
    return vectors * matrix if matrix.shape[-2:] == (1, 1) else vectors @ matrix
