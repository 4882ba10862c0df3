"""Starts for items that bend.

Their votes have two linear dimensions, theta and theta^2, on which the subjects lie in a horseshoe
(Guttman 1950). The leading one may be either, or a mixture, and sweeps do not leave a folded scale.
"""

from dataclasses import replace

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import passes
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.methods.em.loadings import by_slot, find_loadings, level_scores, subject_means
from sqlirt.engine.methods.em.quadrature import Quadrature
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard, row_totals
from sqlirt.engine.tables import Nodes, Table

_ANGLES = np.arange(4) * np.pi / 4


def axes_to_try(side: ItemSide, executor: Executor) -> list[Array]:
    """Ideal points along the leading axis, and along others in the plane of the first two.

    None where terms have items of their own, since each would have its own plane.
    """
    problem, scores = side.problem, level_scores(side)
    if problem.n_items < 3 or (side.timeline.n_terms > 1 and not len(side.timeline.recurring)):
        return []
    loadings = find_loadings(replace(side, problem=replace(problem, dims=2)), executor, scores)
    plane = np.concatenate(executor.each(_row_scores, by_slot(scores, loadings)))
    plane /= plane.std(0) + 1e-12
    axes = [plane @ [[np.cos(angle)], [np.sin(angle)]] for angle in _ANGLES]
    return [axis for axis in axes if axis.std() > 1e-6]


def log_evidence(side: ItemSide, executor: Executor, marginals: Marginals) -> float:
    """Laplace's approximation, less a constant, with all rows from one normal and all items from
    another. Without the items' part, bends that fit the noise of a few subjects would win."""
    extras, theta = marginals.extras.mean, marginals.theta
    centre, variance = theta.mean(), theta.var() + marginals.covariance.mean()
    nodes = Nodes.covering(side, marginals.subject_hypers, passes.NODES_AT_ONCE)
    nodes = nodes.fine_enough(side, marginals.items, extras)
    quadrature = Quadrature(Table(side, nodes, marginals.items, extras).log_p, nodes)
    parts = np.array([0, 1, -1])  # the slope, a threshold and the bend
    means = np.c_[marginals.items, extras][:, parts]
    joint = marginals.extras.joint(marginals.item_covariance)[:, parts[:, None], parts]
    prior = means.T @ means / len(means) + joint.mean(0)
    volumes = np.linalg.slogdet(joint)[1] - np.linalg.slogdet(prior)[1]
    return sum(executor.each(_log_evidence, quadrature, centre, variance)) + volumes.sum() / 2


def _row_scores(shard: Shard, table: Array) -> tuple[Shard, Array]:
    return shard, subject_means(shard, row_totals(shard.block(), table))


def _log_evidence(
    shard: Shard, quadrature: Quadrature, centre: float, variance: float
) -> tuple[Shard, float]:
    weights = shard.prior.careers.weights
    prior = np.full((len(weights), 1), centre), np.full(len(weights), 1 / variance)
    counts = np.zeros(quadrature.log_p.shape)
    sums = quadrature.integrate(shard.block(), prior, weights, counts)[2]
    return shard, float(weights @ (sums + np.log(quadrature.nodes.spacing / variance**0.5)))
