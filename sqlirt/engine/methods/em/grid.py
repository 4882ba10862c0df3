"""Short surveys, where each ideal point is integrated exactly over a grid.

With few items and many respondents, the small error of a Gaussian ideal point adds up over all of
them, and can carry a steep item's slope far off. A grid has no such error, and is quicker there.
It also gives the items' joint information, which counts when so few items must fix the scale.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sqlirt.engine.arrays import Array, as_state, diagonal
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import passes
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard
from sqlirt.engine.priors import Density

NODES = 64
_REACH = 5.5  # prior SDs beyond the outermost prior mean
_LEAST_SD = 0.6  # of an ideal point, in steps of the grid
_MOST_PARAMETERS, _ROWS_A_PARAMETER = 128, 20
_ROWS_AT_ONCE = 8192


class Table(NamedTuple):
    nodes: Array
    log_p: Array  # [slots, nodes]


def suits_grid(side: ItemSide) -> bool:
    problem = side.problem
    parameters = int(problem.item_mask.sum())
    return (
        problem.dims == 1
        and not problem.subjects.careers.follows.any()
        and parameters <= _MOST_PARAMETERS
        and side.weighted_counts.sum(1).min() >= _ROWS_A_PARAMETER * problem.item_size
        and side.weighted_counts.sum() / problem.n_items >= _ROWS_A_PARAMETER * parameters
    )


class Grid:
    """The passes work out every node's likelihood as that of a row with a vote in every slot of
    its own copy of the items, so this file knows no link."""

    def __init__(self, side: ItemSide) -> None:
        self.side, problem = side, side.problem
        item, level = np.nonzero(np.arange(problem.levels) < problem.n_levels[:, None])
        items = (np.arange(NODES)[:, None] * problem.n_items + item).astype(np.int32).ravel()
        self._block = passes.Block(
            np.arange(NODES + 1) * len(item), items, np.tile(level, NODES).astype(np.uint8),
            np.arange(NODES + 1), NODES * problem.n_items, problem.levels,
        )  # fmt: skip

    def at(self, state: Array, subject_hypers: Array) -> "Nodes | None":
        """None where the items have grown too sharp for the grid."""
        problem, kernel = self.side.problem, self.side.kernel
        centre, pull = problem.subjects.gaussian(subject_hypers)
        reach = _REACH / np.sqrt(pull.min())
        nodes = np.linspace(centre.min() - reach, centre.max() + reach, NODES, dtype=np.float32)
        most_information = state[:, 0] ** 2 @ np.where(problem.n_levels > 2, 1, 0.75)
        most_information = most_information / problem.link.spread + pull.max()
        if not most_information * (_LEAST_SD * (nodes[1] - nodes[0])) ** 2 < 1:
            return None
        values = state[:, : kernel.size].copy()
        theta, ones = nodes[:, None].astype(float), np.ones(NODES)
        exact = np.zeros((self._block.n_slots, kernel.exact_sums_size))
        records = np.tile(kernel.records(values), (NODES, 1))
        passes.weigh_items(self._block, problem.link, records, theta, ones, exact)
        # Only the blurred pass gives curvatures. With no variance and a rigid prior it is plain.
        sums = np.zeros((self._block.n_slots, kernel.sums_size))
        passes.propagate(
            self._block, problem.link, np.tile(kernel.records(as_state(values, 0)), (NODES, 1)),
            as_state(theta, 0).astype(np.float32), theta, 1e30 * ones, ones, False, 1.0,
            np.empty((NODES, 1)), np.empty((4, NODES, 1, 1)), sums,
        )  # fmt: skip
        sums[:, :2] = exact[:, :2]
        if problem.levels > 2:
            sums[:, 5] = exact[:, 3]  # `upper`; see cython/engine/layout.pxi
        log_p = exact[:, 2].reshape(NODES, -1).T.astype(np.float32, order="C")
        return Nodes(self.side, values, Table(nodes, log_p), sums.reshape(NODES, len(log_p), -1))


@dataclass(frozen=True)
class Nodes:
    side: ItemSide
    values: Array
    table: Table
    sums: Array  # [nodes, slots, sums]: those of one vote

    def item_sums(self, counts: Array) -> Array:
        return np.einsum("sk,ksf->sf", counts, self.sums)

    def item_covariance(
        self, executor: Executor, hypers: Array, density: Density, least: Array
    ) -> Array:
        """From the outer products of the respondents' scores, for a scale fixed by the sample.
        `least` is the covariance that known ideal points would leave."""
        side, problem = self.side, self.side.problem
        count, size, mask = problem.n_items, problem.item_size, problem.item_mask.ravel()
        (products,) = executor.total(_score_products, self.table, self._scores(), hypers)
        prior = side.kernel.newton(0 * self.sums[0], as_state(self.values, 0), *density, kept=0)[1]
        diagonal(prior)[diagonal(prior) == 0] = 1e6  # padding, and a shared slope
        information = products.reshape(count, size, count, size)
        information[range(count), :, range(count)] += np.linalg.inv(prior)
        free = np.eye(count * size)[:, mask]
        if problem.shared_slope:
            shared = np.sign(self.values[:, 0]) @ np.eye(count * size)[::size]
            free = np.column_stack([shared, free[:, ~free[::size].any(0)]])
        joint = free @ np.linalg.inv(free.T @ information.reshape(len(free), -1) @ free) @ free.T
        covariance = joint.reshape(count, size, count, size)[range(count), :, range(count)]
        # Take out the population's freedom to shift and stretch against the sample.
        shared = self.values[:, 0] ** 2 / problem.subjects.careers.weights.sum()
        covariance[:, 0, 0] -= shared / 2
        covariance[:, 1:, 1:] -= shared[:, None, None]
        covariance *= problem.item_mask[:, :, None] * problem.item_mask[:, None, :]
        too_sure = (diagonal(covariance) < 0.8 * diagonal(least)).any(1)
        covariance[too_sure] = least[too_sure]
        return covariance

    def _scores(self) -> Array:
        """[nodes, items, levels, 3]: a vote's gradient in its slope, lower and upper threshold."""
        problem = self.side.problem
        sums = self.sums.reshape(NODES, problem.n_items, problem.levels, -1)
        level = np.arange(problem.levels)
        sign = np.where(level == 0, -1, 1)
        is_inner = (level > 0) & (level < problem.n_levels[:, None] - 1)
        upper = np.zeros(sums.shape[:3])
        if problem.levels > 2:
            gaps = np.diff(self.values[:, 1:], prepend=0, append=0)
            narrow = 1 / np.where(is_inner, gaps, 1) - sums[..., 1] / 2
            upper = np.where(gaps < 0.02, narrow, sums[..., 5]) * is_inner
        scores = [sign * sums[..., 0], -sign * sums[..., 1] - upper, upper]
        return np.stack(scores[: 2 + (problem.levels > 2)], axis=-1).astype(np.float32)


def _score_products(
    shard: Shard, table: Table, scores: Array, hypers: Array
) -> tuple[Shard, tuple[Array]]:
    block, weights, levels = shard.block(), shard.prior.careers.weights, shard.levels
    centre, pull = shard.prior.gaussian(hypers)
    products = np.zeros((shard.n_items * levels,) * 2)
    by_node, parts = scores.reshape(NODES, -1), scores.shape[-1]
    for first in range(0, block.n_rows, _ROWS_AT_ONCE):
        rows = slice(first, min(first + _ROWS_AT_ONCE, block.n_rows))
        chosen = np.zeros(block.n_rows, bool)
        chosen[rows] = True
        offsets, items, values = passes.votes_among(block, chosen, np.zeros(shard.n_items, bool))
        offsets = offsets[rows.start : rows.stop + 1]
        count = len(offsets) - 1
        part = passes.Block(offsets, items, values, np.arange(count + 1), shard.n_items, levels)
        shares = np.empty((count, NODES), np.float32)
        passes.integrate(
            part, *table, centre[rows], pull[rows], weights[rows], np.empty((count, 2)),
            np.zeros(table.log_p.shape), shares,
        )  # fmt: skip
        shares *= np.sqrt(weights[rows, None], dtype=np.float32)
        # An item's parameters take as many places in a row as its levels do.
        start = np.repeat(np.arange(count) * (shard.n_items * levels), np.diff(offsets))
        start += items * levels
        averaged = (shares @ by_node).reshape(-1, parts).take(start + values, axis=0)
        spread = np.zeros(count * len(products) + 1, np.float32)
        low = start + np.maximum(values, 1)
        if parts > 2:  # zero for the outer levels, where it lands on a place written below
            spread[low + 1] = averaged[:, 2]
        spread[start], spread[low] = averaged[:, 0], averaged[:, 1]
        by_row = spread[:-1].reshape(count, -1)
        products += by_row.T @ by_row
    return shard, (products,)
