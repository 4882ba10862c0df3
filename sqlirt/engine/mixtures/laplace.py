"""The normal at a mixture's posterior mode, from its observed information.

That is the information with every class known, less what is missing (Louis 1982). In units of the
first it is the identity less a matrix with eigenvalues from 0 to 1, most of them small. So where
the parameters are many, a Krylov subspace finds the directions that matter.
"""

from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.mixtures.surface import Surface

_MOST_DIRECTIONS, _BLOCK = 768, 64
_REST_DRAWS = 256  # for the directions outside the subspace
_NUDGE = 0.02  # of a log or an item: far above the tables' rounding, and good to 1e-4
_LEAST_INFORMATION = 1e-4  # which is as far as that difference resolves


@dataclass(frozen=True)
class Laplace:
    mode: Array
    deviations: Array  # [any, parameters], whose outer products sum to the covariance
    inflation: float  # the most by which unknown classes raise a variance
    is_whole: bool  # whether the deviations are an exact root

    @classmethod
    def at(cls, surface: Surface, mode: Array) -> "Laplace":
        components, size = surface.components, len(mode)
        logs = slice(components.n_logs)
        unit = components.updated(mode[None], surface.counts(mode[None]), 1.0)[1][0] ** -0.5
        roots = np.exp(mode[logs] / 2)

        def information(directions: Array) -> Array:
            steps = directions * unit
            sizes = _NUDGE / np.abs(steps).max(1, keepdims=True)
            ahead, behind = (
                surface.slope(components.normalised(mode + sign * sizes * steps))[1]
                for sign in (1, -1)
            )
            product = (behind - ahead) * unit / (2 * sizes)
            # Adding one number to all the logs of a simplex changes nothing, and has no curvature.
            product[:, logs] += roots * components.simplex_totals(roots * directions[:, logs])
            return product

        rng, is_whole = np.random.default_rng(0), size <= _MOST_DIRECTIONS
        block = np.eye(size) if is_whole else rng.standard_normal((_BLOCK, size))
        if not is_whole:
            block[: len(components.kinds)] = np.eye(len(components.kinds), size)
        basis, images = np.zeros((0, size)), np.zeros((0, size))
        while len(basis) < min(size, _MOST_DIRECTIONS):
            for _ in range(2):  # the first leaves only rounding where the subspace is closed
                block = np.linalg.qr((block - block @ basis.T @ basis).T)[0].T
            basis, block = np.vstack([basis, block]), information(block)
            images = np.vstack([images, block])
        square = basis @ images.T
        values, vectors = np.linalg.eigh((square + square.T) / 2)
        values = np.maximum(np.abs(values), _LEAST_INFORMATION)
        deviations = (vectors / np.sqrt(values)).T @ basis
        if not is_whole:
            rest = rng.choice([-1.0, 1.0], (_REST_DRAWS, size))
            rest -= rest @ basis.T @ basis
            usual = np.vdot(rest[:_BLOCK], information(rest[:_BLOCK])) / (rest[:_BLOCK] ** 2).sum()
            deviations = np.vstack([deviations, rest / np.sqrt(usual * _REST_DRAWS)])
        return cls(mode, deviations * unit, float(1 / values.min()), is_whole)
