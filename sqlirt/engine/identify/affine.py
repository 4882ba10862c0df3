"""A change of scale, applied to subjects and items together so that no predictor changes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.likelihoods import Block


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
        matrix = self.matrix
        return 1 / matrix if matrix.shape[-1] == 1 else np.linalg.inv(matrix).swapaxes(-1, -2)

    @property
    def inverse(self) -> "Affine":
        back = np.linalg.inv(self.matrix)
        return Affine(back, -(self.shift[..., None, :] @ back)[..., 0, :])

    def then(self, other: "Affine") -> "Affine":
        shift = (self.shift[..., None, :] @ other.matrix)[..., 0, :] + other.shift
        return Affine(self.matrix @ other.matrix, shift)

    def rows(self, theta: Array) -> Array:
        return _times(theta, self.matrix) + self.shift[..., None, :].astype(theta.dtype)

    def items(self, values: Array, extras: Sequence[Block] = ()) -> Array:
        """Values are [..., items, slopes + thresholds + extras]. Of those, only a bend changes."""
        dims, end = self.matrix.shape[-1], values.shape[-1] - len(extras)
        beta, rest = _times(values[..., :dims], self.slope_matrix), values[..., end:]
        tau = values[..., dims:end] + _times(beta, self.shift[..., None])
        if extras and extras[0].kind == "bend":
            shift, bend = self.shift[..., None].astype(rest.dtype), _times(rest, self.matrix**-2)
            beta, tau, rest = beta - 2 * shift * bend, tau + rest - (1 + shift**2) * bend, bend
        return np.concatenate([beta, tau, rest], axis=-1)

    def row_covariance(self, matrices: Array) -> Array:
        return _times(_times(matrices, self.matrix).swapaxes(1, 2), self.matrix)

    def item_covariance(self, matrices: Array, extras: Sequence[Block] = ()) -> Array:
        """The map may have a first axis for the item."""
        shape = matrices.shape if self.matrix.ndim > 2 else (-1, matrices.shape[-1])
        half = self.items(matrices.reshape(shape), extras).reshape(matrices.shape).swapaxes(1, 2)
        return self.items(half.reshape(shape), extras).reshape(matrices.shape)


def _times(vectors: Array, matrix: Array) -> Array:
    matrix = matrix.astype(vectors.dtype)
    # With one dimension this is a plain product, and many times faster than a matrix product.
    return vectors * matrix if matrix.shape[-2:] == (1, 1) else vectors @ matrix
