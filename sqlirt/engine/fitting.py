"""The engine's one door: pose the problem, solve it, fix its scale, and summarise."""

import time

import numpy as np

from sqlirt.data import Dataset, Posterior, Previous, Progress
from sqlirt.engine.evidence import measure_evidence
from sqlirt.engine.identify.conventions import Conventions, identify
from sqlirt.engine.methods.auto.choice import mended, sample_instead
from sqlirt.engine.methods.em.report import report
from sqlirt.engine.methods.em.solution import solved
from sqlirt.engine.methods.em.warm import stored_row_state
from sqlirt.engine.methods.mcmc.sampling import check_memory, sample
from sqlirt.engine.problem import pose
from sqlirt.engine.summary import columns_of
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
        marginals, summary = solution.marginals, None
        reported = mended(solution, method, progress) if isinstance(method, Auto) else solution
        frame = identify(conventions, reported.marginals, previous)
        if isinstance(method, Gibbs):
            summary = sample(solution, frame, [method], progress)
        elif isinstance(method, Auto):
            summary = sample_instead(solution, frame, method, progress)
        summary = summary or report(reported, frame, first, em_draws)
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
