"""Expectation propagation over the traits (Minka 2001).

Each trait is fitted alone, under the prior that the votes on the others give each row. What its own
votes add to that prior is its site, and the correlations are fitted to the sites.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from sqlirt.data import Previous, Progress
from sqlirt.engine.arrays import Array
from sqlirt.engine.methods.em.solution import Solution, solved
from sqlirt.engine.methods.em.warm import stored_states
from sqlirt.engine.traits.correlations import Sites
from sqlirt.engine.traits.parts import Trait
from sqlirt.spec import EM, Auto, Resources

_MOST_ROUNDS = 100
# As shares of the tolerance of a sweep, whose own error each round has. The rounds' steps shrink by
# about a third each.
_LAST_STEP = 2.0


@dataclass(frozen=True)
class Approximation:
    solutions: list[Solution]
    sites: Sites
    correlation: Array
    is_free: Array  # by row: one with a prior of its own has independent traits


@contextmanager
def approximated(
    traits: list[Trait], method: Auto | EM, resources: Resources, progress: Progress
) -> Iterator[Approximation]:
    """The votes stay within reach until the block ends."""
    careers = [trait.problem.subjects.careers for trait in traits]
    is_free = ~np.any([each.has_own_prior for each in careers], axis=0)
    mean = np.column_stack([each.prior_mean for each in careers])
    precision = np.column_stack([each.prior_precision for each in careers])
    correlation, last, sweeps = np.eye(len(traits)), None, 0
    starts: list[Previous | None] = [None] * len(traits)
    for number in range(_MOST_ROUNDS):
        with ExitStack() as stack:
            solutions = [
                stack.enter_context(solved(t.given(m, p), method, start, resources, progress))
                for t, m, p, start in zip(traits, mean.T, precision.T, starts, strict=True)
            ]
            sweeps += max(solution.sweeps for solution in solutions)
            theta = np.column_stack([each.marginals.theta for each in solutions])
            variance = np.column_stack([each.marginals.covariance[:, 0] for each in solutions])
            own = np.maximum(1 / variance - precision, 0)
            forces = theta * (own + precision) - mean * precision
            sites = Sites(own, forces, careers[0].weights * is_free)
            correlation = sites.fitted(correlation)
            spread = np.sqrt(theta.var(0) + variance.mean(0))
            scores = (theta - theta.mean(0)) / spread
            moves = np.inf if last is None else np.square(scores - last) * spread**2 / variance
            step = float(np.sqrt(np.mean(moves)))
            is_done = step < _LAST_STEP * method.tolerance
            if is_done or number == _MOST_ROUNDS - 1 or sweeps >= method.max_sweeps:
                converged = is_done and all(solution.converged for solution in solutions)
                ended = [
                    replace(each, converged=converged, sweeps=sweeps, distance=step)
                    for each in solutions
                ]
                yield Approximation(ended, sites, correlation, is_free)
                return
        starts, last = [_as_start(solution) for solution in solutions], scores
        mean[is_free], precision[is_free] = (part[is_free] for part in sites.cavities(correlation))


def _as_start(solution: Solution) -> Previous:
    states, nothing = stored_states(solution.side.problem, solution.marginals), np.zeros((0, 1))
    return Previous(nothing, nothing, nothing, nothing, nothing, *states)
