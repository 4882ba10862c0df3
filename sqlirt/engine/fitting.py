"""The engine's one door: pose the problem, solve it, fix its scale, and summarise."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from sqlirt.data import Dataset, Posterior, Previous, Progress
from sqlirt.engine.evidence import measure_evidence
from sqlirt.engine.identify.conventions import Conventions, Frame, UnclearSide, identify
from sqlirt.engine.methods.auto.choice import mended, needs_sampling, sample_instead
from sqlirt.engine.methods.em.report import report
from sqlirt.engine.methods.em.solution import Solution, solved
from sqlirt.engine.methods.em.sweeps import Marginals
from sqlirt.engine.methods.em.warm import stored_row_state
from sqlirt.engine.methods.mcmc.sampling import check_memory, sample
from sqlirt.engine.problem import pose
from sqlirt.engine.summary import Summary, columns_of
from sqlirt.spec import EM, Auto, Gibbs, Method, Model


def fit(
    dataset: Dataset,
    model: Model,
    method: Method,
    *,
    previous: Previous | None = None,
    progress: Progress | None = None,
    em_draws: bool = False,
) -> Posterior:
    """Given `previous`, start from it and report on its scale."""
    started = time.perf_counter()
    progress = progress or (lambda stage, done, total: None)
    problem, conventions = pose(dataset, model), Conventions.of(dataset, model, previous)
    if isinstance(method, Gibbs):
        check_memory(problem, method)
    # Chains start around EM's answer, and take their axes from it.
    first = EM(threads=method.threads) if isinstance(method, Gibbs) else method
    with solved(problem, first, previous, progress) as solution:
        marginals = solution.marginals
        if isinstance(method, Gibbs) or (isinstance(method, Auto) and needs_sampling(solution)):
            draw = partial(_sampled, solution, method, progress)
            frame = _frame_for_chains(conventions, marginals, previous, draw)
            summary = draw(frame)
        else:
            reported = mended(solution, method, progress) if isinstance(method, Auto) else solution
            frame = identify(conventions, reported.marginals, previous)
            summary = report(reported, frame, first, em_draws)
        evidence = measure_evidence(solution, frame, summary)
        row_fit, item_fit = solution.fit_counts(summary.theta.mean, summary.items.mean)
    dims, mask, scale = problem.dims, problem.item_mask, frame.scale
    population = solution.side.problem.subjects.population(marginals.subject_hypers)
    return Posterior(
        theta=summary.theta,
        beta=columns_of(summary.items, slice(dims), mask),
        tau=columns_of(summary.items, slice(dims, None), mask),
        item_covariance=summary.item_covariance,
        hyperparameters=summary.hyperparameters,
        population_mean=scale.shift,
        population_covariance=scale.matrix.T @ population @ scale.matrix,
        row_fit=row_fit,
        item_fit=item_fit,
        converged=summary.converged,
        convergence=summary.convergence,
        sweeps=summary.sweeps,
        draws=summary.draws,
        row_state=stored_row_state(problem, marginals),
        item_state=marginals.item_state.astype(np.float32),
        link=frame.link,
        method=summary.method,
        evidence=evidence,
        engine_seconds=time.perf_counter() - started,
    )


def _sampled(solution: Solution, method: Auto | Gibbs, progress: Progress, frame: Frame) -> Summary:
    if isinstance(method, Gibbs):
        return sample(solution, frame, [method], progress)
    return sample_instead(solution, frame, method, progress)


def _frame_for_chains(
    conventions: Conventions,
    marginals: Marginals,
    previous: Previous | None,
    draw: Callable[[Frame], Summary],
) -> Frame:
    """On very few divided votes, EM may straddle the two mirror images and put everybody at the
    centre. Then a first run of the chains says where the named side lies."""
    try:
        return identify(conventions, marginals, previous)
    except UnclearSide:
        unsided = identify(replace(conventions, sides=[], anchored=False), marginals, previous)
    pilot, back = draw(unsided), unsided.scale.inverse
    variances = np.square(pilot.theta.sd)[:, :, None] * np.eye(len(back.shift))
    drawn = replace(
        marginals,
        theta=back.rows(pilot.theta.mean),
        squares=back.row_covariance(variances)[None],
        items=back.items(np.nan_to_num(pilot.items.mean)),
        item_covariance=back.item_covariance(pilot.item_covariance),
    )
    return identify(conventions, drawn, previous)
