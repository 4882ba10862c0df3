"""From a problem to its Gaussian marginals, wherever the votes are held."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sqlirt.data import FitCounts, Previous, Progress
from sqlirt.engine.arrays import Array
from sqlirt.engine.fit_counts import count_fit
from sqlirt.engine.item_side import ItemSide, count_votes
from sqlirt.engine.methods.em.patterns import Patterns, merge_patterns
from sqlirt.engine.methods.em.reflections import find_reflections, row_divergence
from sqlirt.engine.methods.em.start import cold_start
from sqlirt.engine.methods.em.sweeps import Marginals, Sweeps
from sqlirt.engine.methods.em.warm import warm_start
from sqlirt.engine.parallel.executor import Executor, local_executor
from sqlirt.engine.parallel.shards import Shard, cut
from sqlirt.engine.priors import blocs
from sqlirt.engine.problem import Problem
from sqlirt.errors import SqlirtError
from sqlirt.spec import EM, Auto
from sqlirt.threads import available_threads

_MOST_REFLECTIONS = 4
_LEAST_GAIN = 0.5  # in the log posterior; less is the same mode again


@dataclass(frozen=True)
class Solution:
    marginals: Marginals
    side: ItemSide  # of the whole problem
    converged: bool
    sweeps: int
    distance: float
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
    problem: Problem, method: Auto | EM, previous: Previous | None, progress: Progress
) -> Iterator[Solution]:
    """The votes stay within reach until the block ends."""
    patterns = merge_patterns(problem)
    with _executor(cut(patterns.problem, patterns.copies), method) as executor:
        progress("Starting", 0, None)
        side = count_votes(patterns.problem, executor)
        start = warm_start(side, executor, previous, patterns.examples) if previous else None
        try:
            mode = _settle(side, executor, start, method, progress)
            if not start:  # a refresh stays in the mode that was published
                mode = _best_reflection(side, executor, mode, method, progress)
        except np.linalg.LinAlgError as error:
            raise _out_of_range() from error
        marginals = _by_row(mode.marginals, patterns.of_row)
        whole = side
        if marginals.divided:
            whole = replace(side, problem=_with_blocs(side.problem, marginals))
        if patterns.copies is not None:
            whole = replace(side, problem=replace(problem, items=side.problem.items))
        yield Solution(
            marginals, whole, mode.converged, mode.sweeps, mode.distance, executor, patterns
        )


class _Mode(NamedTuple):
    marginals: Marginals
    converged: bool
    sweeps: int
    distance: float


def _settle(
    side: ItemSide,
    executor: Executor,
    warm: tuple[Array, Array] | None,
    method: Auto | EM,
    progress: Progress,
    theta: Array | None = None,
) -> _Mode:
    """Sweep from a warm start, or else from these ideal points or from the votes alone."""
    hypers = np.concatenate([side.problem.subjects.start(), side.problem.items.start()])
    state, hypers = warm or (cold_start(side, executor, theta), hypers)
    sweeps = Sweeps(side, executor, state, hypers, progress)
    converged = sweeps.run(method.tolerance, method.max_sweeps, warm=bool(warm))
    marginals = sweeps.finish()
    if not (np.isfinite(marginals.theta).all() and np.isfinite(marginals.items).all()):
        raise _out_of_range()
    return _Mode(marginals, converged, sweeps.count, sweeps.distance)


def _best_reflection(
    side: ItemSide, executor: Executor, mode: _Mode, method: Auto | EM, progress: Progress
) -> _Mode:
    """Fit again with each stretch mirrored that disagrees with its neighbours, while that helps."""

    def height(marginals: Marginals) -> float:
        fit = count_fit(side, executor, marginals.theta, marginals.items)[1]
        return float(fit.log_likelihood.sum()) - row_divergence(side, marginals)

    sweeps = mode.sweeps
    for _ in range(_MOST_REFLECTIONS if mode.converged else 0):
        theta, beta = mode.marginals.theta, mode.marginals.items[:, : side.problem.dims]
        for signs in find_reflections(side, executor, theta, beta):
            other = _settle(side, executor, None, method, progress, signs * theta)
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


def _executor(shards: list[Shard], method: Auto | EM) -> AbstractContextManager[Executor]:
    if method.cluster is None:
        return local_executor(shards, method.threads or available_threads())
    from sqlirt.engine.parallel.cluster import cluster_executor

    return cluster_executor(shards, method.cluster, keep_slices=method.memory_limit is None)


def _with_blocs(problem: Problem, marginals: Marginals) -> Problem:
    """With the normal that stood for the blocs' prior in each row."""
    assert marginals.divided
    centre, pull, _ = blocs.approximate(*marginals.divided, marginals.row_state)
    careers = replace(
        problem.subjects.careers,
        centre=centre,
        pull=pull,
        has_own_prior=marginals.divided.is_member,
    )
    return replace(problem, subjects=replace(problem.subjects, careers=careers))


def _by_row(marginals: Marginals, of_row: Array | slice) -> Marginals:
    return replace(
        marginals,
        theta=marginals.theta[of_row],
        squares=marginals.squares[:, of_row],
        row_state=marginals.row_state[of_row],
    )
