"""A proposal that bends the scale along one warp, with the items following.

A chain's location and scale wander, so the bend is made in the approximation's frame:
theta = centre + scale * y, where those two come from the regression of theta on the approximation's
ideal points, which no bend changes.
"""

from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array, with_one
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.uncertainty.warps import Warps

_MOST_WARPS = 3
_LEAST_SOFTNESS = 1.5  # the sweeps alone mix a stiffer warp about as fast as this move would


@dataclass(frozen=True)
class Bending:
    regression: Array  # [2, rows]: gives the scale and the centre
    bends: Array  # [warps, rows]
    lines: Array
    stretches: Array  # [warps, items]: beyond the line's
    shifts: Array

    @classmethod
    def of(cls, side: ItemSide, marginals: Marginals) -> "Bending | None":
        problem = side.problem
        # Weights leave rows and items without one joint density.
        if (
            problem.dims > 1
            or problem.shared_slope
            or (problem.subjects.careers.weights != 1).any()
        ):
            return None
        warps = Warps.of(side, marginals, np.arange(problem.n_items))
        if warps is None or warps.softness[0] < _LEAST_SOFTNESS:
            return None
        kept = slice(min(_MOST_WARPS, int((warps.softness >= _LEAST_SOFTNESS).sum())))
        x, bends = with_one(marginals.theta), warps.at(marginals.theta[:, 0])[kept]
        regression = np.linalg.pinv(x)
        left = bends @ regression.T
        lines = warps.lines[kept] + left
        responses = (warps.responses[kept] - lines[:, None]).transpose(2, 0, 1).copy()
        bends -= left @ x.T
        return cls(regression, bends, lines, *responses)

    def __len__(self) -> int:
        return len(self.bends)

    def moved(
        self, theta: Array, items: Array, which: int, amount: float
    ) -> tuple[Array, Array, float]:
        """The rows, the items, and the log of the Jacobian. `-amount` leads back."""
        scale, centre = self.regression @ theta[:, 0]
        stretch, shift = amount * self.lines[which]
        growth = np.exp(stretch)
        bent = growth * (theta - centre + amount * scale * self.bends[which, :, None])
        # In the frame, d(slope) = -slope * stretch and d(threshold) = slope * shift.
        beta, own = items[:, 0], -amount * self.stretches[which] + 1e-300
        change = np.expm1(own)
        moved = items.copy()
        moved[:, 0] = beta * (1 + change) / growth
        offset = beta * (amount * scale * self.shifts[which] * change / own - centre)
        moved[:, 1:] += (offset + moved[:, 0] * (centre + shift))[:, None]
        return bent + centre + shift, moved, stretch * (len(theta) - 1 - len(items)) + own.sum()
