"""A proposal that moves the scale along one warp, with the items following.

A chain's location and scale wander, so the move is made in the approximation's frame:
theta = centre + scale * y, where those two come from the regression of theta on the approximation's
ideal points, which no warp changes.
"""

from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array, with_one
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.uncertainty.warps import Warps
from sqlirt.likelihoods import Likelihood

_MOST_WARPS = 3
_LEAST_SOFTNESS = 1.5  # the sweeps alone mix a stiffer warp about as fast as this move would


@dataclass(frozen=True)
class Warping:
    likelihood: Likelihood
    regression: Array  # [2, rows]: gives the scale and the centre
    moves: Array  # [warps, rows]
    lines: Array
    stretches: Array  # [warps, items]: beyond the line's
    shifts: Array

    @classmethod
    def of(cls, side: ItemSide, marginals: Marginals) -> "Warping | None":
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
        x, moves = with_one(marginals.theta), warps.at(marginals.theta[:, 0])[kept]
        regression = np.linalg.pinv(x)
        left = moves @ regression.T
        lines = warps.lines[kept] + left
        responses = (warps.responses[kept] - lines[:, None]).transpose(2, 0, 1).copy()
        moves -= left @ x.T
        return cls(problem.likelihood, regression, moves, lines, *responses)

    def __len__(self) -> int:
        return len(self.moves)

    def moved(
        self, theta: Array, items: Array, which: int, amount: float
    ) -> tuple[Array, Array, float]:
        """The rows, the items with their extras, and the log of the Jacobian. `-amount` leads
        back."""
        scale, centre = self.regression @ theta[:, 0]
        stretch, shift = amount * self.lines[which]
        growth = np.exp(stretch)
        warped = growth * (theta - centre + amount * scale * self.moves[which, :, None])
        # In the frame, d(slope) = -slope * stretch and d(threshold) = slope * shift.
        own = -amount * self.stretches[which] + 1e-300
        change = np.expm1(own)
        felt = growth / (1 + change)
        offset = felt * (amount * scale * self.shifts[which] * change / own - centre)
        each = Affine(felt[:, None, None], (offset + centre + shift)[:, None])
        power = 3 if self.likelihood.bends else 1  # a bend goes with the square of the scale
        log_jacobian = stretch * (len(theta) - 1) + power * (own - stretch).sum()
        moved = each.items(items[:, None], self.likelihood.extras)[:, 0]
        return warped + centre + shift, moved, log_jacobian
