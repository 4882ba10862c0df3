"""Joint draws of the ideal points after EM, where independent normals would mislead."""

import numpy as np

from sqlirt.data import Draws
from sqlirt.engine.arrays import Array, even_normals, nearest_rotation, with_one
from sqlirt.engine.identify.conventions import Frame
from sqlirt.engine.methods.em.solution import Solution
from sqlirt.engine.uncertainty.shared_errors import SharedErrors
from sqlirt.limits import MAX_EM_DRAWN

_SMALL_BODY = 200  # past it, standardising ties two ideal points by a correlation under 0.01
# Values in all, and draws.
_BUDGET, _FEWEST, _MOST = 600_000, 200, 2000


def needs_draws(solution: Solution, frame: Frame) -> bool:
    """Standardising ties a few ideal points to each other. A gauge or a warp moves any number
    together, and that error does not average out in a group's mean."""
    theta, blocs = solution.marginals.theta, solution.marginals.blocs
    has_gauge = solution.side.timeline.n_eras > 1 or not frame.conventions.standard
    is_body = len(theta) <= _SMALL_BODY or bool(blocs)
    return is_body or (has_gauge and theta.size <= MAX_EM_DRAWN)


def joint_draws(
    solution: Solution, frame: Frame, shared: SharedErrors | None, warps: Array
) -> Draws:
    side, marginals = solution.side, solution.marginals
    mean = marginals.theta
    count = min(max(_BUDGET // mean.size, _FEWEST), _MOST)
    rng = np.random.default_rng(0)
    noise = even_normals(count, *mean.shape, rng=rng, dtype=np.float32)
    _tie_careers(noise, marginals.variances, side.problem.subjects.careers.follows)
    roots = np.linalg.cholesky(marginals.covariance).astype(np.float32)
    theta = np.einsum("rab,srb->sra", roots, noise)
    theta += mean
    if len(warps):
        theta[..., 0] += even_normals(count, len(warps), rng=rng) @ _steadied(warps)
    if shared:
        maps, x = shared.draws(count, rng), with_one(mean)
        for term in range(side.timeline.n_terms):
            rows = np.flatnonzero(side.problem.terms == term)
            theta[:, rows] += (maps[:, term] @ x[rows].T).swapaxes(1, 2) * shared.followed[rows]
    return Draws(frame.align(theta).rows(theta)[None])


def _steadied(warps: Array) -> Array:
    """Any rotation of the warps gives the same errors. This one turns little when a few votes
    change, so that a refresh's draws stay close to the last, and the store can share them."""
    fixed = np.random.default_rng(1).standard_normal(warps.shape)
    return nearest_rotation(fixed @ warps.T) @ warps


def _tie_careers(noise: Array, variances: tuple[Array, Array], follows: Array) -> None:
    """Give each row's noise its correlation with that of the row before."""
    variance, lag = variances
    tie = np.clip(lag / np.sqrt(variance * np.roll(variance, 1, axis=0)), -1, 1)
    rows, follows = np.flatnonzero(~follows), np.append(follows, False)
    while len(rows := rows[follows[rows + 1]] + 1):
        fresh = np.sqrt(1 - tie[rows] ** 2) * noise[:, rows]
        noise[:, rows] = tie[rows] * noise[:, rows - 1] + fresh
