"""The likelihood of a mixture, as passes over the shards."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sqlirt.data.mixture import NodeTable
from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import passes
from sqlirt.engine.mixtures.components import Components, Counts
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.parallel.shards import Shard

_NEVER = -1e30  # the log weight of a column that only fills a vector
_ROW_VECTORS = 3  # what a row of a single mixture costs besides its own, to sum across lanes
_MOST_CELLS = 1 << 23  # of the tables of one step


@dataclass(frozen=True)
class Surface:
    components: Components
    executor: Executor

    def counts(self, x: Array) -> Counts:
        """EM's E step, for each of these vectors."""
        nodes, lanes = len(self.components.node_classes), passes.MIXTURES_AT_ONCE
        size = lanes * max(_MOST_CELLS // (lanes * nodes * self.components.is_answer.size), 1)
        parts = [
            self.executor.total(_count, *self.components.tables(x[first : first + size]))
            for first in range(0, len(x), size)
        ]
        return Counts(*map(np.concatenate, zip(*parts, strict=True)))

    def drawn_counts(self, x: Array, draws: Array, rng: np.random.Generator) -> Counts:
        """The same with each row put on nodes at random, as many times as it has `draws`."""
        tables, seed = self.components.tables(x), int(rng.integers(2**63))
        return Counts(*self.executor.total(_draw, *tables, seed, by_row=[draws]))

    def slope(self, x: Array) -> tuple[Array, Array]:
        """The log posterior, and its gradient."""
        counts, components = self.counts(x), self.components
        return counts.log_likelihood + components.log_prior(x), components.gradient(x, counts)


def node_shares(shard: Shard, block: passes.Block, table: NodeTable) -> Array:
    """[rows, nodes]: each row's posterior."""
    nodes = len(table.classes)
    shares = np.empty((block.n_rows, _padded_width(nodes)), np.float32)
    _one(shard, block, table.log_p, table.log_weights, shares)
    return shares[:, :nodes]


def _count(shard: Shard, log_p: Array, log_weights: Array) -> tuple[Shard, tuple[Array, ...]]:
    return shard, _gathered(_cheapest(shard, shard.block(), log_p, log_weights))


def _cheapest(
    shard: Shard, block: passes.Block, log_p: Array, log_weights: Array
) -> Iterator[Counts]:
    lanes, nodes = passes.MIXTURES_AT_ONCE, log_p.shape[-1]
    alone = _padded_width(nodes) // lanes + _ROW_VECTORS * block.n_rows / (shard.n_votes.sum() + 1)
    for first in range(0, len(log_p), lanes):
        tables = log_p[first : first + lanes], log_weights[first : first + lanes]
        if nodes < len(tables[0]) * alone and nodes * lanes <= passes.MOST_COLUMNS:
            yield _side_by_side(shard, block, *tables)
        else:
            yield from (_one(shard, block, *each) for each in zip(*tables, strict=True))


def _draw(
    shard: Shard, draws: Array, log_p: Array, log_weights: Array, seed: int
) -> tuple[Shard, tuple[Array, ...]]:
    rng, block = np.random.default_rng([seed, shard.rows.start]), shard.block()
    edges = np.concatenate([[0], draws.cumsum()])
    return shard, _gathered(
        _one(shard, block, *each, None, edges, rng.random(edges[-1]))
        for each in zip(log_p, log_weights, strict=True)
    )


def _gathered(parts: Iterator[Counts]) -> tuple[Array, ...]:
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _padded_width(nodes: int) -> int:
    return -(-nodes // passes.MIXTURES_AT_ONCE) * passes.MIXTURES_AT_ONCE


def _one(
    shard: Shard,
    block: passes.Block,
    log_p: Array,
    log_weights: Array,
    shares: Array | None = None,
    draws: Array | None = None,
    uniforms: Array | None = None,
) -> Counts:
    nodes, weights = len(log_weights), shard.prior.careers.weights
    table = np.zeros((block.n_slots, _padded_width(nodes)), np.float32)
    prior, votes = np.full(table.shape[1], _NEVER, np.float32), np.zeros(table.shape)
    table[:, :nodes], prior[:nodes] = log_p.reshape(-1, nodes), log_weights
    height, rows = passes.classify(
        block, table, prior, nodes, weights, votes, shares, draws, uniforms
    )
    return Counts(height, rows[None, :nodes], votes[:, :nodes].reshape(1, *log_p.shape))


def _side_by_side(shard: Shard, block: passes.Block, log_p: Array, log_weights: Array) -> Counts:
    (count, nodes), lanes = log_weights.shape, passes.MIXTURES_AT_ONCE
    table, prior = (np.zeros((*t.shape[1:], lanes), np.float32) for t in (log_p, log_weights))
    table[..., :count], prior[:, :count] = log_p.transpose(1, 2, 3, 0), log_weights.T
    flat, weights = table.reshape(block.n_slots, -1), shard.prior.careers.weights
    votes = np.zeros(flat.shape)
    heights, rows = passes.classify(
        block, flat, prior.ravel(), nodes, weights, votes, side_by_side=True
    )
    by_vector = votes.reshape(table.shape).transpose(3, 0, 1, 2)
    return Counts(heights[:count], rows.reshape(nodes, lanes).T[:count], by_vector[:count])
