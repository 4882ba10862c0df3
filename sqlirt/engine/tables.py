"""Any likelihood in one dimension, tabulated over evenly spaced ideal points.

This is all that quadrature and the sampler need of a likelihood: see
cython/engine/passes/tables.pxi.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import passes

_REACH = 5.5  # prior SDs beyond the outermost prior mean: one subject in 26 million lies further
# How far a steep item's predictor may move between two nodes, in SDs of the noise. The cubic then
# misses a vote's log probability by about 1e-4, which `test_a_table_is_read_between_its_nodes`
# holds.
_WIDEST_STEP = 0.45
_STEEP = 0.95  # the quantile of the slopes that counts as such
_NUDGE = 1e-6  # of a forward difference, in double precision


class Nodes(NamedTuple):
    first: float
    spacing: float
    size: int

    @classmethod
    def covering(cls, side: ItemSide, subject_hypers: Array, size: int) -> "Nodes":
        subjects = side.problem.subjects
        mean, precision = subjects.gaussian(subject_hypers)
        variance = 1 / precision.min()
        if subjects.careers.follows.any():
            variance = np.add.reduceat(1 / precision, subjects.careers.starts[:-1]).max()
        reach = _REACH * np.sqrt(variance)
        return cls(mean.min() - reach, (np.ptp(mean) + 2 * reach) / (size - 1), size)

    def fine_enough(self, side: ItemSide, items: Array, extras: Array) -> "Nodes":
        """These, or more of them over the same span. A bend adds its slope one SD out."""
        slopes = np.abs(items[:, 0]) + 2 * np.abs(_bends(side, extras))
        steep = np.quantile(slopes, _STEEP) / side.problem.link.variance**0.5
        span, group = self.spacing * (self.size - 1), passes.NODES_AT_ONCE
        size = group * int(np.ceil(min(span * steep / _WIDEST_STEP, passes.MOST_NODES) / group))
        return self if size <= self.size else Nodes(self.first, span / (size - 1), size)

    @property
    def points(self) -> Array:
        return (self.first + self.spacing * np.arange(self.size)).astype(np.float32)


@dataclass(frozen=True)
class Table:
    """At these slopes and thresholds, and these extras on their free scale. `counts` are always
    weighted votes [slots, nodes], and a *parameter* is any of an item's, extras last."""

    side: ItemSide
    nodes: Nodes
    items: Array
    extras: Array

    @cached_property
    def _link(self) -> list[Array]:
        """log q, and its gradients in the predictor and in the upper threshold."""
        problem, records = self.side.problem, self.side.kernel.records(self.items)
        bends = _bends(self.side, self.extras)
        found = passes.tabulate(problem.link, records, problem.levels, self.nodes.points, bends)
        return [part.reshape(problem.n_items, problem.levels, -1) for part in found]

    def _log_probability(self, nudge: float, extras: Array) -> Array:
        likelihood, levels = self.side.problem.likelihood, self.side.problem.levels
        return likelihood.log_probability(
            np.add(self._link[0], nudge, dtype=float),
            np.arange(levels)[:, None],
            likelihood.reported(extras)[:, None, None],
        )

    @cached_property
    def _log_p(self) -> Array:
        return self._log_probability(0.0, self.extras)

    @cached_property
    def log_p(self) -> Array:
        """[slots, nodes], as the passes read it."""
        return self._log_p.reshape(-1, self.nodes.size).astype(np.float32)

    @cached_property
    def _link_scores(self) -> Array:
        _, by_predictor, by_upper = self._link
        share = (self._log_probability(_NUDGE, self.extras) - self._log_p) / _NUDGE
        scores = [by_predictor * self.nodes.points, -by_predictor - by_upper, by_upper]
        return np.stack(scores, axis=2) * share[:, :, None]

    @cached_property
    def scores(self) -> Array:
        """[items, levels, parts, nodes]: a vote's gradient in its slope, in the thresholds below
        and above its level, and in each extra."""
        if self.side.problem.likelihood.bends:
            by_bend = self._link[1] * (self.nodes.points**2 - 1)
            return np.concatenate([self._link_scores, by_bend[:, :, None]], axis=2)
        by_extra = [
            (self._log_probability(0.0, self.extras + nudge) - self._log_p)[:, :, None] / _NUDGE
            for nudge in _NUDGE * np.eye(self.extras.shape[1])
        ]
        return np.concatenate([self._link_scores, *by_extra], axis=2)

    def _by_level(self, counts: Array) -> Array:
        return counts.reshape(self._log_p.shape)

    def _gradient(self, counts: Array, scores: Array) -> Array:
        by_part = (scores @ self._by_level(counts)[..., None]).reshape(len(scores), -1)
        return by_part @ _placement(*scores.shape[1:3])

    def system(self, counts: Array) -> tuple[Array, Array]:
        """The votes' gradient in each item's parameters, and their expected information."""
        expected = self._by_level(counts).sum(1, keepdims=True) * np.exp(self._log_p)
        return self._gradient(counts, self.scores), outer_products(expected, self.scores)

    def exact_sums(self, counts: Array) -> Array:
        """By item, as the sampler's kernels take them."""
        log_p = np.einsum("jlk,jlk->j", self._by_level(counts), self._log_p)
        return np.column_stack([self._gradient(counts, self._link_scores), log_p])


def _bends(side: ItemSide, extras: Array) -> Array:
    return extras[:, 0].astype(float) if side.problem.likelihood.bends else np.zeros(len(extras))


def outer_products(counts: Array, scores: Array) -> Array:
    """[items, parameters, parameters]: the sum of score score' over the votes."""
    count, levels, parts, _ = scores.shape
    by_level = (scores * counts.reshape(count, levels, 1, -1)) @ scores.swapaxes(2, 3)
    placement = _placement(levels, parts)
    half = by_level @ placement.reshape(levels, parts, -1)
    return placement.T @ half.reshape(count, levels * parts, -1)


@cache
def _placement(levels: int, parts: int) -> Array:
    """[levels x parts, parameters]: which parameter each part of a level's score belongs to."""
    placement, level = np.zeros((levels, parts, levels + parts - 3)), np.arange(1, levels)
    placement[:, 0, 0] = placement[level, 1, level] = placement[level - 1, 2, level] = 1
    placement[:, 3:, levels:] = np.eye(parts - 3)
    return placement.reshape(levels * parts, -1)
