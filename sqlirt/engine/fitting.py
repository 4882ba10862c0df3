"""The engine's one door: pose the problem, solve it, fix its scale, and summarise."""

import time

import numpy as np

from sqlirt.data import Dataset, Posterior, Previous, Progress
from sqlirt.engine.evidence import measure_evidence
from sqlirt.engine.identify.conventions import Conventions, identify
from sqlirt.engine.methods.em.report import report
from sqlirt.engine.methods.em.solution import solved
from sqlirt.engine.methods.em.warm import stored_row_state
from sqlirt.engine.methods.mcmc.sampling import check_memory, sample
from sqlirt.engine.problem import pose
from sqlirt.engine.summary import columns_of
from sqlirt.spec import EM, Gibbs, Method, Model

_SWEEPS_BEFORE_CHAINS = 200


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
    if not isinstance(method, Gibbs):
        first = method
    else:  # chains start around EM's answer, and take their axes from it
        check_memory(problem, method)
        first = EM(threads=method.threads, max_sweeps=_SWEEPS_BEFORE_CHAINS)
    with solved(problem, first, previous, progress, merge=first is method) as solution:
        marginals = solution.marginals
        frame = identify(conventions, marginals, previous)
        if not isinstance(method, Gibbs):
            summary = report(solution, frame, method, em_draws)
        else:
            summary = sample(solution, frame, method, progress)
        evidence = measure_evidence(solution, frame, summary)
        row_fit, item_fit = solution.fit_counts(summary.theta.mean, summary.items.mean)
    dims, mask, scale = problem.dims, problem.item_mask, frame.scale
    population = problem.subjects.population(marginals.subject_hypers)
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
