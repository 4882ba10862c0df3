"""The log likelihood of all votes and its gradients, which is all that a chain knows of them."""

from typing import NamedTuple, Protocol

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.bends import on_parabola, wide_kernel, widened
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import passes
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.parallel.shards import whole_block
from sqlirt.engine.tables import Nodes, Table


class Proposal(NamedTuple):
    """What `passes.sample_rows` takes, in its order."""

    curvature: Array
    prior_mean: Array
    prior_precision: Array
    weights: Array
    step_sizes: Array
    normals: Array
    exponentials: Array
    accepted: Array


class VoteDensity(Protocol):
    """*Sums* are what the kernels over items take. Chains share one, so it keeps no state."""

    block: passes.Block

    def sample_rows(self, theta: Array, items: Array, extras: Array, proposal: Proposal) -> Array:
        """Move `theta` in place, and return the sums there."""

    def weigh(self, theta: Array, items: Array, extras: Array) -> Array:
        """The sums."""

    def log_likelihood(self, sums: Array) -> float: ...


def vote_density(side: ItemSide, start: Marginals) -> VoteDensity:
    block = whole_block(side.problem)
    if side.problem.likelihood.is_compiled:
        return _Compiled(side, block)
    nodes = Nodes.covering(side, start.subject_hypers, passes.NODES_AT_ONCE)
    return _Tabulated(side, block, nodes.fine_enough(side, start.items, start.extras.mean))


class _Compiled:
    def __init__(self, side: ItemSide, block: passes.Block) -> None:
        self.block, self._link, self._bends = (
            block,
            side.problem.link,
            side.problem.likelihood.bends,
        )
        self._kernel = wide_kernel(side) if self._bends else side.kernel
        self._weights = side.problem.subjects.careers.weights
        self._shape = block.n_slots, self._kernel.exact_sums_size

    def _records(self, items: Array, extras: Array) -> Array:
        return self._kernel.records(widened(np.hstack([items, extras])) if self._bends else items)

    def sample_rows(self, theta: Array, items: Array, extras: Array, proposal: Proposal) -> Array:
        sums, records = np.zeros(self._shape), self._records(items, extras)
        passes.sample_rows(
            self.block, self._link, records, theta, *proposal, sums, bent=self._bends
        )
        return sums

    def weigh(self, theta: Array, items: Array, extras: Array) -> Array:
        sums, records = np.zeros(self._shape), self._records(items, extras)
        x = on_parabola(theta) if self._bends else theta
        passes.weigh_items(self.block, self._link, records, x, self._weights, sums)
        return sums

    def log_likelihood(self, sums: Array) -> float:
        return float(sums[:, self._kernel.log_p_at].sum())


class _Tabulated:
    def __init__(self, side: ItemSide, block: passes.Block, nodes: Nodes) -> None:
        self.block, self._side, self._nodes = block, side, nodes

    def sample_rows(self, theta: Array, items: Array, extras: Array, proposal: Proposal) -> Array:
        table, (first, spacing, _) = Table(self._side, self._nodes, items, extras), self._nodes
        counts, link = np.zeros(table.log_p.shape), self._side.problem.link
        passes.sample_rows(
            self.block, link, table.log_p, theta, *proposal, counts, first=first, spacing=spacing
        )
        return table.exact_sums(counts)

    def weigh(self, theta: Array, items: Array, extras: Array) -> Array:
        table, (first, spacing, _) = Table(self._side, self._nodes, items, extras), self._nodes
        counts, weights = np.zeros(table.log_p.shape), self._side.problem.subjects.careers.weights
        passes.count_nodes(self.block, table.log_p, first, spacing, theta, weights, counts)
        return table.exact_sums(counts)

    def log_likelihood(self, sums: Array) -> float:
        return float(sums[:, -1].sum())
