"""The steps that EM runs on each shard."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sqlirt.engine.arrays import Array, with_one
from sqlirt.engine.kernels import gauge, passes
from sqlirt.engine.links import Link
from sqlirt.engine.methods.em.grid import Table
from sqlirt.engine.methods.em.mixing import History, damped
from sqlirt.engine.parallel.shards import Shard
from sqlirt.engine.priors import blocs

SLACK = 2e-3  # in each vote's cavity; it moves an ideal point by about 0.001 posterior SD


@dataclass(frozen=True)
class Work:
    state: Array  # float32 [rows, dims + dims^2]: the mean, then a root of the covariance
    history: History = field(default_factory=History)
    mean: Array | None = None  # between a sweep's two steps
    squares: Array | None = None


class SweepInputs(NamedTuple):
    """What a shard needs for one sweep. Nothing here grows with the votes or the subjects."""

    link: Link
    records: Array
    sums_size: int
    hypers: Array
    n_terms: int
    slack: float = SLACK
    mixing: Array | None = None
    final: bool = False
    grid: Table | None = None  # with it, the sums are counts by slot and node
    divided: blocs.Blocs | None = None  # only a small body can be


class Movement(NamedTuple):
    products: Array
    squared: float  # of the distances from the last sweep's ideal points, in posterior SDs
    largest: float
    regression: Array | None  # by dimension, the products of (theta, 1, move) in posterior SDs
    statistics: Array


def with_state(shard: Shard, state: Array) -> tuple[Shard, None]:
    return shard.holding(Work(np.ascontiguousarray(state, np.float32))), None


def sweep(shard: Shard, inputs: SweepInputs) -> tuple[Shard, tuple[Array, ...]]:
    """Update the rows, and return the sums for the items and the moments for the gauge."""
    work, careers = shard.work, shard.prior.careers
    state = work.state if inputs.mixing is None else work.history.mixed(inputs.mixing)
    centre, pull = shard.prior.gaussian(inputs.hypers)
    bloc_sums = np.zeros(0)
    if inputs.divided:
        hypers, is_member = inputs.divided
        centre, pull, bloc_sums = blocs.approximate(hypers, is_member[shard.rows], state)
    count, dims = centre.shape
    block, mean, squares = shard.block(), np.empty((count, dims)), np.empty((4, count, dims, dims))
    if inputs.grid:
        sums, both = np.zeros(inputs.grid.log_p.shape), np.empty((count, 2))
        passes.integrate(block, *inputs.grid, centre, pull, careers.weights, both, sums)
        mean[:, 0], squares[0, :, 0, 0], squares[1:3] = both[:, 0], both[:, 1], 0
        squares[3, :, 0, 0] = np.maximum(1 / both[:, 1] - pull, 0)
    else:
        sums = np.zeros((len(inputs.records), inputs.sums_size))
        passes.propagate(
            block, inputs.link, inputs.records, state, centre, pull, careers.weights,
            inputs.final, inputs.slack, mean, squares, sums,
        )  # fmt: skip
    moments = gauge.row_moments(
        mean, squares, centre, pull, careers.weights, careers.follows, shard.terms, inputs.n_terms
    )
    return shard.holding(Work(state, work.history, mean, squares)), (sums, bloc_sums, *moments)


def settle(
    shard: Shard, maps: Array, hypers: Array, damping: float, linked: bool = False
) -> tuple[Shard, Movement]:
    """Carry the rows through the gauge maps, which ends the sweep."""
    work = shard.work
    dims = work.mean.shape[1]
    state, change = gauge.advance_rows(work.state, work.mean, work.squares[0], maps, shard.terms)
    state = damped(work.state, state, damping)
    theta = state[:, :dims]
    last = work.history.results[-1] if work.history.results else work.state
    moved = (theta - last[:, :dims]) / state[:, dims :: dims + 1]
    distance = np.maximum(np.abs(moved), np.abs(change[:, :dims]))
    history = work.history.with_sweep(state, change)
    movement = Movement(
        history.products(),
        float(np.einsum("ra,ra->", distance, distance)),
        float(distance.max()),
        _regression(theta, state[:, dims :: dims + 1], moved) if linked else None,
        shard.prior.statistics(hypers, theta, work.squares),
    )
    return shard.holding(Work(state, history)), movement


def _regression(theta: Array, sd: Array, moved: Array) -> Array:
    columns = np.concatenate([with_one(theta).T / sd.T[:, None], moved.T[:, None]], axis=1)
    return np.einsum("kar,kbr->kab", columns, columns)


def states(shard: Shard) -> tuple[Shard, Array]:
    return shard, shard.work.state


def collect(shard: Shard) -> tuple[Shard, tuple[Array, Array, Array]]:
    work = shard.work
    return shard.holding(None), (work.mean, work.squares[[0, 1, 3]].swapaxes(0, 1), work.state)
