"""Expectation propagation for items that bend: see engine/bends.py.

A row's votes stand as a normal site in x = (theta, theta^2 - 1). Along the parabola that is a
quartic in theta, which can be skewed or have two modes, so it is integrated over nodes.
"""

from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import passes
from sqlirt.engine.methods.em.careers import Normals, along_careers
from sqlirt.engine.methods.em.propagation import Propagation

_NODES = np.linspace(-7, 7, 36, dtype=np.float32)  # in the row's present SDs
# Of the variance along the tangent. A row whose mode is past the last node would shrink to a point.
_LEAST_SHARE = 0.25
# In SDs. A member far out at one end sets the bends of a few items almost alone, and with longer
# steps they swing ever wider together. Set by trial on House 116, from jittered starts.
_LONGEST_STEP = 3.0
_HELD = 1e9  # a precision under which the pass leaves the rows where they are


@dataclass(frozen=True)
class AlongParabola:
    wide: Propagation

    def __call__(
        self, block: passes.Block, state: Array, prior: Normals, weights: Array
    ) -> tuple[Array, Array, Array]:
        """The rows' new means and their matrices, and the wide sums by slot at those."""
        centre, sd = state[:, 0], np.abs(state[:, 1])
        gradient, information, excess, _ = self._sites(block, centre, sd, weights)
        tangent = np.c_[np.ones(len(centre)), 2 * centre]
        along, extra = (
            np.einsum("ra,rab,rb->r", tangent, m, tangent) for m in (information, excess)
        )
        unit = np.maximum(sd, (along + prior[1]) ** -0.5)
        away = unit[:, None] * _NODES
        moves = away, away * (away + 2 * centre[:, None]) - np.square(sd)[:, None]
        log_p = sum(
            moves[a] * (gradient[:, a, None] - information[:, a, a, None] * moves[a] / 2)
            for a in range(2)
        )
        log_p -= information[:, 0, 1, None] * moves[0] * moves[1]

        def integrated(cavity: Normals) -> Normals:
            height = log_p - cavity[1][:, None] * (centre[:, None] - cavity[0] + away) ** 2 / 2
            mass = np.exp(height - height.max(1, keepdims=True))
            first, second = (mass @ np.c_[_NODES, _NODES**2]).T / mass.sum(1)
            least = _LEAST_SHARE / (along + cavity[1])
            return centre + unit * first, np.maximum(unit**2 * (second - first**2), least)

        mean, matrices = along_careers(block, prior, integrated)
        variance = matrices[passes.COVARIANCE_AT, :, 0, 0]
        reach = _LONGEST_STEP * np.maximum(sd, np.sqrt(variance))
        step = np.clip(mean[:, 0] - centre, -reach, reach)
        mean[:, 0] = centre + step / (1 + extra * variance)  # a Newton step
        matrices[passes.EXCESS_AT, :, 0, 0] = extra * variance
        matrices[passes.CURVATURE_AT, :, 0, 0] += extra
        if self.wide.final:
            return mean, matrices, self._sites(block, centre, sd, weights)[-1]
        return mean, matrices, self._sites(block, mean[:, 0], np.sqrt(variance), weights)[-1]

    def _sites(
        self, block: passes.Block, mean: Array, sd: Array, weights: Array
    ) -> tuple[Array, Array, Array, Array]:
        """In x: each row's gradient, its information, and how far its curvature exceeds that."""
        count, variance = len(mean), sd**2
        state = np.zeros((count, 6), np.float32)  # x of a normal theta: its mean, and a root
        state[:, 0], state[:, 1], state[:, 2] = mean, mean**2 + variance - 1, sd
        state[:, 4], state[:, 5] = 2 * mean * sd, np.sqrt(2) * variance
        x, held = state[:, :2].astype(float), np.full(count, _HELD)
        moved, matrices, sums = self.wide(block.as_static(), state, (x, held), weights)
        excess = matrices[passes.EXCESS_AT] * held[0]
        return (moved - x) * held[0], matrices[passes.CURVATURE_AT] - excess, excess, sums
