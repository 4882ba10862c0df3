"""The methods behind one interface. This is the one place that knows which of them runs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sqlirt.data import Previous, Progress
from sqlirt.engine.identify.conventions import Conventions, Frame, UnclearSide, identify
from sqlirt.engine.methods.auto.choice import mended, needs_sampling, sample_instead
from sqlirt.engine.methods.em.report import report
from sqlirt.engine.methods.em.solution import Solution, solved
from sqlirt.engine.methods.mcmc.sampling import check_memory, sample, values_a_draw
from sqlirt.engine.problem import Problem
from sqlirt.engine.summary import Summary
from sqlirt.spec import EM, Auto, Gibbs, Method, Resources


@dataclass(frozen=True)
class Request:
    problem: Problem
    conventions: Conventions
    previous: Previous | None
    resources: Resources
    progress: Progress
    em_draws: bool


class Answer(NamedTuple):
    summary: Summary
    frame: Frame
    solution: Solution  # the approximation beneath it, with the votes still within reach


def run(request: Request, method: Method) -> AbstractContextManager[Answer]:
    return _RUNS[method.name](request, method)


@contextmanager
def _em(request: Request, method: EM) -> Iterator[Answer]:
    with _approximated(request, method) as solution:
        yield _reported(request, solution, solution)


@contextmanager
def _gibbs(request: Request, method: Gibbs) -> Iterator[Answer]:
    check_memory(values_a_draw(request.problem), method)
    with _approximated(request, EM()) as solution:

        def draw(frame: Frame) -> Summary:
            start = solution.side, solution.marginals, frame
            return sample(*start, [method], request.resources, request.progress, solution.converged)

        yield _sampled(request, solution, draw)


@contextmanager
def _auto(request: Request, method: Auto) -> Iterator[Answer]:
    sampling = method.seed, request.resources, request.progress
    with _approximated(request, method) as solution:
        if needs_sampling(solution):
            yield _sampled(
                request, solution, lambda frame: sample_instead(solution, frame, *sampling)
            )
        else:
            yield _reported(request, solution, mended(solution, *sampling))


_RUNS: dict[str, Callable[[Request, Any], AbstractContextManager[Answer]]] = {
    EM.name: _em,
    Gibbs.name: _gibbs,
    Auto.name: _auto,
}


def _approximated(request: Request, method: Auto | EM) -> AbstractContextManager[Solution]:
    return solved(request.problem, method, request.previous, request.resources, request.progress)


def _reported(request: Request, solution: Solution, shown: Solution) -> Answer:
    frame = identify(request.conventions, shown.marginals, request.previous)
    return Answer(report(shown, frame, request.em_draws), frame, solution)


def _sampled(request: Request, solution: Solution, draw: Callable[[Frame], Summary]) -> Answer:
    """Chains take their axes from the approximation. On very few divided votes, that may straddle
    the two mirror images and put everybody at the centre. Then a first run of the chains says where
    the named side lies."""
    conventions, marginals, previous = request.conventions, solution.marginals, request.previous
    try:
        frame = identify(conventions, marginals, previous)
    except UnclearSide:
        unsided = identify(replace(conventions, sides=[], anchored=False), marginals, previous)
        pilot, back, size = draw(unsided), unsided.scale.inverse, request.problem.item_size
        variances = np.square(pilot.theta.sd)[:, :, None] * np.eye(len(back.shift))
        drawn = replace(
            marginals,
            theta=back.rows(pilot.theta.mean),
            covariance=back.row_covariance(variances),
            items=back.items(np.nan_to_num(pilot.items.mean[:, :size])),
            item_covariance=back.item_covariance(pilot.item_covariance[:, :size, :size]),
        )
        frame = identify(conventions, drawn, previous)
    return Answer(draw(frame), frame, solution)
