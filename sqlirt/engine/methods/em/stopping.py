"""How far the sweeps still have to go, in posterior SDs."""

from itertools import pairwise

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.methods.em.rows import Movement
from sqlirt.engine.problem import Problem

# Set by trial, so that fits at the default tolerance match fits at a far smaller one: see
# tests/engine/test_warm.py.
LARGEST = 5  # one ideal point may move this many times the tolerance of their average
_LEAST_LEFT = 0.3  # of the last step, however fast the steps have shrunk


def distance(problem: Problem, movements: list[Movement], items: float, others: Array) -> float:
    """Of one sweep, given the items' squared change and the changes of all that is learned."""
    squared = sum(movement.squared for movement in movements)
    if regressions := [m.regression for m in movements if m.regression is not None]:
        # The map to an earlier version undoes any shift or stretch, so that part is no movement.
        products = np.sum(regressions, axis=0)
        fitted = np.linalg.pinv(products[:, :-1, :-1]) @ products[:, :-1, -1:]
        squared = max(squared - float((fitted * products[:, :-1, -1:]).sum()), 0)
    return max(
        np.sqrt(squared / (len(problem.terms) * problem.dims)),
        max(movement.largest for movement in movements) / LARGEST,
        np.sqrt(items / (problem.n_items * problem.item_size)),
        np.abs(others).max(initial=0) / LARGEST,
    )


def still_to_go(steps: list[float]) -> float:
    """The sum of the steps to come, step * r / (1 - r), with r the slower of the last two rates.
    Extrapolation keeps that sum within about one step even where they shrink slowly."""
    # The first steps shrink quickly even where a slow direction is left, so their rate says
    # nothing. Two that are both short show a start that was at the answer already.
    if len(steps) < 3:
        return max(steps) if len(steps) == 2 else np.inf
    rate = max(b / (a + 1e-300) for a, b in pairwise(steps[-3:]))
    return steps[-1] * max(rate / (1 - rate), _LEAST_LEFT) if rate < 0.5 else steps[-1]
