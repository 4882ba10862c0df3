"""The steps that EM runs on each shard."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sqlirt.engine.arrays import Array, diagonal, with_one
from sqlirt.engine.kernels import gauge, passes
from sqlirt.engine.methods.em.acceleration import History, damped
from sqlirt.engine.parallel.shards import Shard
from sqlirt.engine.priors.blocs import Blocs

# From a block of votes, its rows' state, their prior's mean and precision, and their weights, to
# the rows' new means, their matrices, and the sums for the items: `Propagation` or `Quadrature`.
Pass = Callable[[passes.Block, Array, tuple[Array, Array], Array], tuple[Array, Array, Array]]


@dataclass(frozen=True)
class Work:
    """What a shard keeps from one sweep to the next."""

    state: Array  # float32 [rows, dims + dims^2]: the mean, then a root of the covariance
    history: History = field(default_factory=History)


@dataclass(frozen=True, kw_only=True)
class Passed(Work):
    """The same between a sweep's two steps."""

    mean: Array
    matrices: Array


class SweepInputs(NamedTuple):
    """What a shard needs for one sweep. Nothing here grows with the votes, and only the blocs of a
    small body grow with the subjects."""

    over_votes: Pass
    hypers: Array
    n_terms: int
    extrapolation: Array | None = None
    blocs: Blocs | None = None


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
    work, careers = shard.held(Work), shard.prior.careers
    weights = inputs.extrapolation
    state = work.state if weights is None else work.history.extrapolated(weights)
    prior, bloc_sums = shard.prior.gaussian(inputs.hypers), np.zeros(0)
    if inputs.blocs:
        *normal, bloc_sums = inputs.blocs.take(shard.rows).approximate(state, prior)
        prior = normal[0], normal[1]
    mean, matrices, sums = inputs.over_votes(shard.block(), state, prior, careers.weights)
    moments = gauge.row_moments(
        mean, matrices, *prior, careers.weights, careers.follows, shard.terms, inputs.n_terms
    )
    passed = Passed(state, work.history, mean=mean, matrices=matrices)
    return shard.holding(passed), (sums, bloc_sums, *moments)


def end_sweep(
    shard: Shard, maps: Array, hypers: Array, damping: float, is_matched: bool = False
) -> tuple[Shard, Movement]:
    """Carry the rows through the gauge maps. `is_matched`: to an earlier version's scale."""
    work = shard.held(Passed)
    dims, covariance = work.mean.shape[1], work.matrices[passes.COVARIANCE_AT]
    state, change = gauge.advance_rows(work.state, work.mean, covariance, maps, shard.terms)
    state = damped(work.state, state, damping)
    theta = state[:, :dims]
    last = work.history.results[-1] if work.history.results else work.state
    moved = (theta - last[:, :dims]) / state[:, dims :: dims + 1]
    distance = np.maximum(np.abs(moved), np.abs(change[:, :dims]))
    history = work.history.with_sweep(state, change)
    variances = diagonal(covariance), diagonal(work.matrices[passes.LAG_AT])
    movement = Movement(
        history.products(),
        float(np.einsum("ra,ra->", distance, distance)),
        float(distance.max()),
        _regression(theta, state[:, dims :: dims + 1], moved) if is_matched else None,
        shard.prior.statistics(hypers, theta, variances),
    )
    return shard.holding(Work(state, history)), movement


def _regression(theta: Array, sd: Array, moved: Array) -> Array:
    columns = np.concatenate([with_one(theta).T / sd.T[:, None], moved.T[:, None]], axis=1)
    return np.einsum("kar,kbr->kab", columns, columns)


def states(shard: Shard) -> tuple[Shard, Array]:
    return shard, shard.held(Work).state


def collect(shard: Shard) -> tuple[Shard, tuple[Array, ...]]:
    """Each row's mean, covariance, lag covariance, curvature and state."""
    work = shard.held(Passed)
    kept = (work.matrices[at] for at in (passes.COVARIANCE_AT, passes.LAG_AT, passes.CURVATURE_AT))
    return shard.holding(None), (work.mean, *kept, work.state)
