"""Warps: smooth distortions of a one-dimensional scale, which the items follow.

A sharp item tells only who is on which side of its cutpoint. So the gap between two blocs, or
between an outlier and the rest, can widen at little cost if each item shifts and stretches with
the scale near its cutpoint. Such directions are slow for a sampler that moves rows and items in
turn, and they magnify any error in EM's items.

With u a warp, X = (theta, 1), H an item's information by row and P its prior precision, the item
follows by g = (X'HX + P)^-1 X'Hu, which leaves the precision E[beta^2] (u'Hu - u'HX g).
"""

from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array, diagonal, with_one
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.marginals import Marginals

_NODES, _KNOTS = 48, 12  # groups of rows, and the points between which a warp is straight
_FEWEST_KNOTS = 3  # a line and one kink
# The information of a probit vote is close to (2 / pi) exp(-0.4 z^2).
_PEAK, _DECAY = 2 / np.pi, 0.4


@dataclass(frozen=True)
class Warps:
    """Softest first, each one posterior SD long. Arrays have a first axis for the warp."""

    knots: Array
    moves: Array  # [warps, knots]: each knot's move, with no shift or stretch in it
    lines: Array  # [warps, 2]: the stretch and shift of everything that goes with the warp
    items: Array  # those that were looked at
    responses: Array  # [warps, items, 2]: the stretch and shift that each item feels
    softness: Array  # the variance over what it would be if the items were known

    def at(self, theta: Array) -> Array:
        return np.array([np.interp(theta, self.knots, move) for move in self.moves])

    @classmethod
    def of(cls, side: ItemSide, marginals: Marginals, items: Array) -> "Warps | None":
        """From a sample of the `items`, and nodes that stand for the rows."""
        nodes, shares, variance = _nodes(marginals)
        knots = _knots(nodes)
        if len(knots) < _FEWEST_KNOTS:
            return None
        x = with_one(nodes)
        hats = np.array([np.interp(nodes, knots, row) for row in np.eye(len(knots))])
        # Coordinates: the stretch, the shift, then the moves that are orthogonal to them.
        moves = np.linalg.svd(x.T * shares @ hats.T)[2][2:]
        basis = np.vstack([x.T, moves @ hats])

        mean, covariance = marginals.items[items], marginals.item_covariance[items]
        information = _information(side, items, mean, covariance, nodes, variance) * shares
        cross = (information @ (x.T[:, None] * basis).reshape(-1, len(x)).T).reshape(
            len(items), 2, -1
        )
        precisions = side.problem.items.precisions(marginals.item_hypers)[
            side.terms[items], :, :2, :2
        ]
        prior = (precisions[:, 0] + precisions[:, 1]) * [[1, -1], [-1, 1]]
        responses = np.linalg.inv(cross[:, :, :2] + prior) @ cross
        weights = (mean[:, 0] ** 2 + covariance[:, 0, 0]) * side.problem.n_items / len(items)
        held = basis * (weights @ information) @ basis.T
        free = held - np.tensordot(cross * weights[:, None, None], responses, ((0, 1), (0, 1)))

        own = _row_precision(side, marginals, basis, nodes, shares)
        free, held = free + own, held + own
        lines = -np.linalg.solve(free[:2, :2], free[:2, 2:])
        root = np.linalg.inv(np.linalg.cholesky(held[2:, 2:]))
        stiffness, axes = np.linalg.eigh(root @ (free[2:, 2:] + free[2:, :2] @ lines) @ root.T)
        stiffness = np.maximum(stiffness, 1e-6)
        axes = root.T @ axes / np.sqrt(stiffness)
        whole = np.vstack([lines @ axes, axes])
        return cls(
            knots, axes.T @ moves, whole[:2].T, items, (responses @ whole).transpose(2, 0, 1),
            1 / stiffness,
        )  # fmt: skip


def _row_precision(
    side: ItemSide, marginals: Marginals, basis: Array, nodes: Array, shares: Array
) -> Array:
    """From the rows' prior. A bloc's spread is free, so only its centre holds it."""
    careers = side.problem.subjects.careers
    counts = shares * careers.weights[~careers.follows].sum()
    precision = basis * counts @ basis.T
    if marginals.blocs:
        for bloc, log_spread in zip(
            (nodes < 0, nodes >= 0), marginals.blocs.hypers[1:], strict=True
        ):
            totals = basis @ (counts * bloc)
            precision += np.outer(totals, totals) * np.exp(-2 * log_spread) / (counts @ bloc + 1)
    return precision


def _nodes(marginals: Marginals) -> tuple[Array, Array, Array]:
    """The mean, share and variance of groups of neighbouring rows. No group spans a wide gap."""
    step = max(len(marginals.theta) // 2000, 1)
    theta, variance = marginals.theta[::step, 0], marginals.covariance[::step, 0, 0]
    order = np.argsort(theta)
    theta, variance = theta[order], variance[order]
    place = (theta - theta[0]) / (np.ptp(theta) + 1e-12) + np.arange(len(theta)) / len(theta)
    starts = np.flatnonzero(np.diff((place * _NODES / 2).astype(int), prepend=-1))
    counts = np.diff(starts, append=len(theta))
    means, variances = (np.add.reduceat(values, starts) / counts for values in (theta, variance))
    return means, counts / len(theta), variances


def _knots(nodes: Array) -> Array:
    """Evenly many nodes apart, and on both sides of the widest gaps."""
    gaps = np.diff(nodes)
    widest = np.argsort(gaps)[-2:]
    even = np.linspace(0, len(nodes) - 1, _KNOTS - 4).round().astype(int)
    knots = nodes[np.unique(np.r_[even, widest, widest + 1])]
    return knots[np.diff(knots, prepend=-np.inf) > 1e-4]


def _information(
    side: ItemSide, items: Array, mean: Array, covariance: Array, nodes: Array, variance: Array
) -> Array:
    """[items, nodes]: of all an item's votes on its predictor, were all cast from one node."""
    beta, problem = mean[:, :1], side.problem
    noise = problem.link.variance
    uncertainty = beta**2 * variance + covariance[:, :1, 0] * nodes**2
    closeness = np.zeros_like(uncertainty)
    for level in range(1, mean.shape[1]):
        unknown = (
            uncertainty
            + diagonal(covariance)[:, level, None]
            - 2 * covariance[:, :1, level] * nodes
        )
        spread, height = noise + 2 * _DECAY * unknown, beta * nodes - mean[:, level, None]
        peak = problem.item_mask[items, level, None] * _PEAK / np.sqrt(noise * spread)
        closeness += peak * np.exp(-_DECAY * height**2 / spread)
    votes = side.weighted_counts[items].sum(1, keepdims=True)
    return np.minimum(closeness, 1 / problem.link.variance) * votes
