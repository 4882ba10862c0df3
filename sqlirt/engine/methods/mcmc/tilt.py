"""A constant force that keeps a trajectory from stretching or shifting the eras of a series.

The realised walk ties the eras, in the moves of the gauge, and the stated walk smooths the careers:
see `WalkTables.as_realised`. A trajectory knows only the stated one. It would run far along the
gauge before that is put back, and bend the scale on its way. So the difference of the two forces is
added, along mass x gauge direction, which is how the small steps of EM and of `Chain` feel it.
"""

import numpy as np

from sqlirt.engine.arrays import Array, with_one
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import gauge, passes
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.walk_tables import WalkTables, map_force


def find_tilt(side: ItemSide, start: Marginals) -> Array:
    """On each row, then on each item's slope and threshold, for binary items in one dimension."""
    if not side.has_free_scale:
        return np.zeros(start.theta.size + start.items.size)
    eras, n_eras = side.timeline.eras, side.timeline.n_eras
    # What a stretch and a shift do: [rows or items, their parameters, 2].
    of_rows = with_one(start.theta)[:, None]
    of_items = start.items[:, 0, None, None] * np.diag([-1.0, 1.0])
    parts = [
        (eras[side.problem.terms], of_rows, start.curvature @ of_rows),
        (eras[side.terms], of_items, np.linalg.solve(start.item_covariance, of_items)),
    ]
    masses, wanted = np.tile(1e-9 * np.eye(2), (n_eras, 1, 1)), np.zeros((n_eras, 2))
    for era, moves, forces in parts:
        np.add.at(masses, era, moves.swapaxes(1, 2) @ forces)
    np.add.at(wanted, eras, _missing_force(side, start))
    amounts = np.linalg.solve(masses, wanted[..., None])
    return np.concatenate([(forces @ amounts[era]).ravel() for era, _, forces in parts])


def _missing_force(side: ItemSide, start: Marginals) -> Array:
    """[terms, 2]: on a stretch and a shift, the realised walk's less the stated one's."""
    problem, careers = side.problem, side.problem.subjects.careers
    matrices = np.zeros((passes.N_ROW_MATRICES, *start.covariance.shape))
    matrices[passes.COVARIANCE_AT], matrices[passes.LAG_AT] = start.covariance, start.lag_covariance
    walk = WalkTables(*gauge.row_moments(
        start.theta, matrices, *start.row_prior(problem), careers.weights, careers.follows,
        problem.terms, side.timeline.n_terms,
    ))  # fmt: skip
    return map_force(walk.as_realised(start.excess_force) - walk.as_stated())[:, 0]
