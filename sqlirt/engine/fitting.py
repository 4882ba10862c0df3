"""The engine's one door: pose the problem, have a method answer it, and gather the posterior."""

import time

from sqlirt.data import Dataset, Posterior, Previous, Progress
from sqlirt.engine.evidence import measure_evidence
from sqlirt.engine.identify.conventions import Conventions
from sqlirt.engine.methods.em.warm import stored_states
from sqlirt.engine.methods.runs import Request, run
from sqlirt.engine.problem import pose
from sqlirt.engine.summary import columns_of
from sqlirt.spec import Method, Model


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
    # These are imported here, so that a short command pays only for its own model.
    if model.is_mixture:
        from sqlirt.engine.mixtures import fit_mixture

        return fit_mixture(dataset, model, method, previous, progress)
    if model.loadings:
        from sqlirt.engine.traits import fit_traits

        return fit_traits(dataset, model, method, previous, progress, em_draws)
    if model.occurrence:
        from sqlirt.engine.occurrences.fitting import fit_occurrences

        return fit_occurrences(dataset, model, method, previous, progress)
    problem, conventions = pose(dataset, model), Conventions.of(dataset, model, previous)
    request = Request(problem, conventions, previous, method.resources, progress, em_draws)
    with run(request, method) as (summary, frame, solution):
        evidence = measure_evidence(solution, frame, summary)
        row_fit, item_fit = solution.fit_counts(summary.theta.mean, summary.items.mean)
    marginals, mask, scale = solution.marginals, problem.parameter_mask, frame.scale
    blocks = problem.likelihood.blocks(problem.dims, problem.levels)
    population = solution.side.problem.subjects.population(marginals.subject_hypers)
    row_state, item_state = stored_states(problem, marginals)
    return Posterior(
        theta=summary.theta,
        items={name: columns_of(summary.items, part, mask) for name, part in blocks.items()},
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
        row_state=row_state,
        item_state=item_state,
        scale_map=frame.scale_map,
        method=summary.method,
        evidence=evidence,
        engine_seconds=time.perf_counter() - started,
    )
