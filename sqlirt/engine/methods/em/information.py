"""The items' covariance after quadrature, which must allow for the ideal points being unknown."""

import numpy as np

from sqlirt.engine.arrays import Array, as_state, diagonal
from sqlirt.engine.extras import Extras
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import passes
from sqlirt.engine.methods.em.quadrature import AveragedTable, Quadrature
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard
from sqlirt.engine.priors import Density
from sqlirt.engine.tables import outer_products

# The joint information is a sum over rows, and its inverse is too large by the share parameters /
# rows. Its cost grows with the square of the parameters.
_ROWS_A_PARAMETER, _MOST_PARAMETERS = 10, 600
_CELLS_AT_ONCE = 1 << 19
_MOST_MISSING = 0.9  # of an item's information; past it, a first-order estimate means nothing


def has_joint_information(side: ItemSide) -> bool:
    problem = side.problem
    parameters = int(problem.parameter_mask.sum())
    return (
        not problem.subjects.careers.follows.any()
        and parameters <= _MOST_PARAMETERS
        and side.weighted_counts.sum() / problem.n_items >= _ROWS_A_PARAMETER * parameters
    )


def apart(
    table: AveragedTable, counts: Array, extras: Extras, state: Array, density: Density
) -> tuple[Array, Extras]:
    """Of each item alone. Given `counts` by variance too, it takes off the missing information,
    which is the variance of a vote's score over its row's posterior (Louis 1982), to first
    order."""
    gradient, information = table.system(counts[0])
    if len(counts) > 1:
        changes = np.gradient(table.scores, table.nodes.spacing, axis=-1)
        missing = outer_products(counts[1], changes)
        shares = np.linalg.eigvals(np.linalg.pinv(information, hermitian=True) @ missing).real
        most = np.maximum(shares.max(1), _MOST_MISSING)[:, None, None]
        information = information - missing * _MOST_MISSING / most
    sums, stepped = extras.eliminated(gradient, information)
    covariance = table.side.covariance(sums, state, density)
    return extras.of_joint(stepped.joint(covariance))


def together(
    table: AveragedTable,
    executor: Executor,
    subject_hypers: Array,
    extras: Extras,
    items: Array,
    density: Density,
) -> Array:
    """Of all parameters of each item, from the outer products of the respondents' scores, for a
    scale that the sample fixes. That counts where few items must fix the scale."""
    side, problem = table.side, table.side.problem
    mask, size = problem.parameter_mask, problem.item_size
    count, width = mask.shape
    scores = np.concatenate(table.scores, dtype=np.float32)
    quadrature = Quadrature(table.log_p, table.nodes)
    (products,) = executor.total(_score_products, quadrature, scores, subject_hypers, width)
    no_votes = np.zeros((count, size * (size + 1)))
    prior = side.kernel.newton(no_votes, as_state(items, 0), *density, kept=0)[1]
    diagonal(prior)[diagonal(prior) == 0] = 1e6  # padding, and a shared slope
    information = products.reshape(count, width, count, width)
    information[range(count), :size, range(count), :size] += np.linalg.inv(prior)
    information[range(count), size:, range(count), size:] += extras.prior_precision
    free = np.eye(count * width)[:, mask.ravel()]
    if problem.shared_slope:
        shared = np.sign(items[:, 0]) @ np.eye(count * width)[::width]
        free = np.column_stack([shared, free[:, ~free[::width].any(0)]])
    joint = free @ np.linalg.inv(free.T @ information.reshape(len(free), -1) @ free) @ free.T
    covariance = joint.reshape(count, width, count, width)[range(count), :, range(count)]
    # Against n subjects, the population's mean has the variance 1 / n and its log SD 1 / (2 n).
    shared = items[:, 0] ** 2 / problem.subjects.careers.weights.sum()
    covariance[:, 0, 0] -= shared / 2
    covariance[:, 1:size, 1:size] -= shared[:, None, None]
    return covariance * mask[:, :, None] * mask[:, None, :]


def _score_products(
    shard: Shard, quadrature: Quadrature, scores: Array, hypers: Array, width: int
) -> tuple[Shard, tuple[Array]]:
    """`scores` is [slots, parts, nodes]."""
    block, weights, nodes = shard.block(), shard.prior.careers.weights, scores.shape[2]
    prior_mean, prior_precision = shard.prior.gaussian(hypers)
    products, no_counts = np.zeros((shard.n_items * width,) * 2), np.zeros(quadrature.log_p.shape)
    at_once = max(_CELLS_AT_ONCE // max(nodes, len(products)), 1)
    for first in range(0, block.n_rows, at_once):
        rows = slice(first, min(first + at_once, block.n_rows))
        part = block.part(rows.start, rows.stop)
        shares = np.empty((part.n_rows, nodes), np.float32)
        prior = prior_mean[rows], prior_precision[rows]
        quadrature.integrate(part, prior, np.zeros(part.n_rows), no_counts, shares)
        by_row = passes.row_scores(part, shares, scores).reshape(part.n_rows, -1)
        by_row *= np.sqrt(weights[rows, None], dtype=np.float32)
        products += by_row.T @ by_row
    return shard, (products,)
