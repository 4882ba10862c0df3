"""What a fitted mixture says of each subject: its memberships, its ideal point and its fit."""

from typing import NamedTuple

import numpy as np

from sqlirt.data import FitCounts
from sqlirt.data.mixture import NodeTable
from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import passes
from sqlirt.engine.mixtures.components import Components
from sqlirt.engine.mixtures.surface import Surface, node_shares
from sqlirt.engine.parallel.shards import Shard, slot_totals


class Subjects(NamedTuple):
    memberships: Array  # [rows, classes]
    theta: Array  # [rows, 2]: the mean and the variance, given that the subject is spatial
    row_fit: FitCounts
    item_fit: FitCounts


def answer_counts(shard: Shard) -> tuple[Shard, tuple[Array, Array]]:
    """Votes by slot, with and without their weights, and their count before and after merging."""
    columns = np.column_stack([shard.prior.careers.weights, shard.copies])
    return shard, (
        slot_totals(shard.block(), columns),
        np.array([shard.copies @ shard.n_votes, shard.n_votes.sum()]),
    )


def subjects_of(
    surface: Surface, centre: Array, vectors: Array, counts: Array, of_row: Array | slice
) -> Subjects:
    """`counts` are the votes [items, levels], without weights."""
    is_minority = np.arange(counts.shape[1]) != counts.argmax(1)[:, None]
    parts = surface.executor.each(_describe, surface.components, centre, vectors, is_minority)
    memberships, theta, by_row = (np.concatenate([p[k] for p in parts])[of_row] for k in range(3))
    return Subjects(memberships, theta, _counts(by_row), _counts(np.sum([p[3] for p in parts], 0)))


def _describe(
    shard: Shard, components: Components, centre: Array, vectors: Array, is_minority: Array
) -> tuple[Shard, tuple[Array, ...]]:
    block, table = shard.block(), components.node_table(centre)
    memberships, moments = np.zeros((block.n_rows, len(components.kinds))), np.zeros((1, 2))
    for each in map(components.node_table, vectors):
        memberships += each.by_class(node_shares(shard, block, each)) / len(vectors)
        if components.spatial:
            # On its own, since a coin flipper's share of these nodes is lost in rounding.
            own = components.spatial_nodes
            alone = NodeTable(each.classes[own], each.log_weights[own], each.log_p[..., own])
            powers = components.spatial.theta[:, None] ** (1, 2)
            moments = moments + node_shares(shard, block, alone) @ powers / len(vectors)
    theta = np.full((block.n_rows, 2), np.nan)
    if components.spatial:
        theta = np.column_stack([moments[:, 0], np.maximum(moments[:, 1] - moments[:, 0] ** 2, 0)])

    everyone, no_items = np.ones(block.n_rows, bool), np.zeros(shard.n_items, bool)
    offsets, items, levels = passes.votes_among(block, everyone, no_items)
    rows = np.arange(block.n_rows).repeat(np.diff(offsets))
    chances = table.predicted(node_shares(shard, block, table), rows, items)
    log_p = np.log(np.maximum(chances[np.arange(len(rows)), levels], 1e-30))
    columns = log_p, chances.argmax(1) != levels, is_minority[items, levels]
    by_row = [np.bincount(rows, column, block.n_rows) for column in columns]
    by_item = [np.bincount(items, column * shard.copies[rows], shard.n_items) for column in columns]
    return shard, (memberships.astype(np.float32), theta, np.array(by_row).T, np.array(by_item).T)


def _counts(table: Array) -> FitCounts:
    return FitCounts(table[:, 0].copy(), *np.round(table[:, 1:].T).astype(np.int64))
