"""Rows in one dimension whose votes are integrated one row at a time."""

from collections.abc import Callable

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import passes

Normals = tuple[Array, Array]

# Enough for records of two votes a term, as `test_quadrature_follows_a_career` shows.
_ROUNDS = 3


def along_careers(
    block: passes.Block, prior: Normals, integrated: Callable[[Normals], Normals]
) -> tuple[Array, Array]:
    """The rows' means and their matrices. `integrated` takes each row's prior mean and precision
    to its posterior mean and variance.

    Along a career each row is integrated under its cavity, which the others give it, and its votes
    then stand as the normal that has the same effect there (Minka 2001).
    """
    matrices = np.zeros((passes.N_ROW_MATRICES, block.n_rows))
    if block.n_subjects == block.n_rows:
        mean, variance = integrated(prior)
        curvature = np.maximum(1 / variance - prior[1], 0)
    else:
        gradient, curvature = np.zeros(block.n_rows), np.zeros(block.n_rows)
        mean, variance, _ = passes.smooth_careers(block, *prior, gradient, curvature)
        for _ in range(_ROUNDS):
            precision, force = 1 / variance - curvature, mean / variance - gradient
            mean, variance = integrated(((force / precision)[:, None], precision))
            curvature = np.maximum(1 / variance - precision, 0)
            gradient = mean * (curvature + precision) - force
            smoothed = passes.smooth_careers(block, *prior, gradient, curvature)
            mean, variance, matrices[passes.LAG_AT] = smoothed
    matrices[passes.COVARIANCE_AT], matrices[passes.CURVATURE_AT] = variance, curvature
    return mean[:, None], matrices[..., None, None]
