"""From a problem to its Gaussian marginals, wherever the votes are held."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sqlirt.data import FitCounts, Previous, Progress
from sqlirt.engine.arrays import Array
from sqlirt.engine.extras import Extras
from sqlirt.engine.fit_counts import count_fit
from sqlirt.engine.item_side import ItemSide, count_votes
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.methods.em.horseshoe import axes_to_try, log_evidence
from sqlirt.engine.methods.em.patterns import Patterns, merge_patterns
from sqlirt.engine.methods.em.reflections import find_reflections, row_divergence
from sqlirt.engine.methods.em.start import cold_start
from sqlirt.engine.methods.em.sweeps import Learned, Sweeps
from sqlirt.engine.methods.em.warm import warm_start
from sqlirt.engine.parallel.executor import Executor, local_executor
from sqlirt.engine.parallel.shards import Shard, cut
from sqlirt.engine.problem import Problem
from sqlirt.errors import SqlirtError
from sqlirt.spec import EM, Auto, Resources

_MOST_REFLECTIONS = 4  # rounds, each of which may turn any number of stretches
_PILOT_SWEEPS = 10
# In log likelihood a vote. A folded scale can gain 0.001 from a few erratic members, and on
# simulated surveys a wrong axis lost 0.02 and more.
_LEADING_AXIS_LEAD = 0.005
_LEAST_GAIN = 0.5  # in the log posterior; less is the same mode again


@dataclass(frozen=True)
class Solution:
    marginals: Marginals
    side: ItemSide  # of the whole problem
    converged: bool
    sweeps: int
    distance: float  # of the last sweep, in posterior SDs
    tolerance: float
    executor: Executor
    patterns: Patterns
    verdict: str = ""  # on the approximation, where it was measured
    misleads: bool = False

    def fit_counts(self, theta: Array, items: Array) -> tuple[FitCounts, FitCounts]:
        """By row and by item."""
        patterns = self.patterns
        return count_fit(self.side, self.executor, theta[patterns.examples], items, patterns.of_row)


@contextmanager
def solved(
    problem: Problem,
    method: Auto | EM,
    previous: Previous | None,
    resources: Resources,
    progress: Progress,
) -> Iterator[Solution]:
    """The votes stay within reach until the block ends."""
    patterns = merge_patterns(problem)
    with executor_for(cut(patterns.problem, patterns.copies), resources) as executor:
        progress("Starting", 0, None)
        side = count_votes(patterns.problem, executor)
        start = warm_start(side, executor, previous, patterns.examples) if previous else None
        try:
            axis = None if start else _best_axis(side, executor, progress)
            mode = _find_mode(side, executor, start, method, progress, axis)
            if not start:  # a refresh stays in the mode that was published
                mode = _best_reflection(side, executor, mode, method, progress)
        except np.linalg.LinAlgError as error:
            raise _out_of_range() from error
        marginals = mode.marginals.of_rows(patterns.of_row)
        whole = side
        if patterns.copies is not None:
            whole = replace(side, problem=replace(problem, items=side.problem.items))
        yield Solution(
            marginals,
            whole,
            mode.converged,
            mode.sweeps,
            mode.distance,
            method.tolerance,
            executor,
            patterns,
        )


class _Mode(NamedTuple):
    marginals: Marginals
    converged: bool
    sweeps: int
    distance: float


def _find_mode(
    side: ItemSide,
    executor: Executor,
    warm: tuple[Array, Learned] | None,
    method: Auto | EM,
    progress: Progress,
    theta: Array | None = None,
) -> _Mode:
    """Sweep from a warm start, or else from these ideal points or from the votes alone."""
    problem = side.problem
    extras = Extras.start(problem)
    learned = Learned(problem.subjects.start(), problem.items.start(), extras)
    state, learned = warm or (cold_start(side, executor, theta), learned)
    sweeps = Sweeps(side, executor, state, learned, progress)
    converged = sweeps.run(method.tolerance, method.max_sweeps, warm=bool(warm))
    marginals = sweeps.finish()
    if not (np.isfinite(marginals.theta).all() and np.isfinite(marginals.items).all()):
        raise _out_of_range()
    return _Mode(marginals, converged, sweeps.count, sweeps.distance)


def _best_axis(side: ItemSide, executor: Executor, progress: Progress) -> Array | None:
    """For items that bend, the ideal points from which a few sweeps climb highest."""

    def height(theta: Array) -> float:
        try:
            pilot = _find_mode(side, executor, None, EM(max_sweeps=_PILOT_SWEEPS), progress, theta)
        except (SqlirtError, np.linalg.LinAlgError):  # a folded scale can run out of range
            return -np.inf
        return log_evidence(side, executor, pilot.marginals)

    axes = axes_to_try(side, executor) if side.problem.likelihood.bends else []
    if not axes:
        return None
    heights = np.array([height(axis) for axis in axes])
    heights[0] += _LEADING_AXIS_LEAD * side.weighted_counts.sum()
    return axes[heights.argmax()]


def _best_reflection(
    side: ItemSide, executor: Executor, mode: _Mode, method: Auto | EM, progress: Progress
) -> _Mode:
    """Fit again with each stretch mirrored that disagrees with its neighbours, while that helps."""

    def height(marginals: Marginals) -> float:
        items = np.c_[marginals.items, side.problem.likelihood.reported(marginals.extras.mean)]
        fit = count_fit(side, executor, marginals.theta, items)[1]
        return float(fit.log_likelihood.sum()) - row_divergence(side, marginals)

    sweeps = mode.sweeps
    for _ in range(_MOST_REFLECTIONS if mode.converged else 0):
        theta, beta = mode.marginals.theta, mode.marginals.items[:, : side.problem.dims]
        for signs in find_reflections(side, executor, theta, beta):
            other = _find_mode(side, executor, None, method, progress, signs * theta)
            sweeps += other.sweeps
            if other.converged and height(other.marginals) > height(mode.marginals) + _LEAST_GAIN:
                mode = other
                break
        else:
            break
    return mode._replace(sweeps=sweeps)


def _out_of_range() -> SqlirtError:
    return SqlirtError(
        "The fit ran out of range. Look for extreme values in item_sd, walk_variance, "
        "subject_priors or the weights, and bring them nearer to 1."
    )


def executor_for(shards: list[Shard], resources: Resources) -> AbstractContextManager[Executor]:
    if resources.cluster is None:
        return local_executor(shards, resources.n_threads)
    from sqlirt.engine.parallel.cluster import cluster_executor

    return cluster_executor(shards, resources.cluster, keep_slices=resources.memory_bytes is None)
