"""A fit of follows or counts, by any method."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from sqlirt.data import Dataset, Posterior, Previous, Progress
from sqlirt.data.occurrences import Occurrences, RowDispersion
from sqlirt.engine.identify.conventions import Conventions
from sqlirt.engine.methods.mcmc.sampling import Sampled, check_memory
from sqlirt.engine.occurrences import report
from sqlirt.engine.occurrences.cells import Cells, in_memory, opened
from sqlirt.engine.occurrences.choice import chains_instead
from sqlirt.engine.occurrences.dispersion import row_dispersion, word_dispersion
from sqlirt.engine.occurrences.moments import Moments, approximate_moments, standardised_errors
from sqlirt.engine.occurrences.priors import State
from sqlirt.engine.occurrences.sampling import sample
from sqlirt.engine.occurrences.scale import TO_THRESHOLDS, on_scale
from sqlirt.engine.occurrences.start import stored_states
from sqlirt.engine.occurrences.sweeps import Approximation, approximate, as_published
from sqlirt.errors import SqlirtError
from sqlirt.spec import EM, Auto, Gibbs, Method, Model

_FEWEST = 3  # two subjects or items leave nothing that the scale and the intercepts do not take


@dataclass(frozen=True)
class _Answer:
    """On the fit's own scale."""

    moments: Moments
    cells: Cells
    step: float
    converged: bool
    convergence: str
    sweeps: int
    sampled: Sampled | None = None
    row_dispersion: RowDispersion = field(default_factory=RowDispersion)
    dispersion: float | None = None


def fit_occurrences(
    dataset: Dataset, model: Model, method: Method, previous: Previous | None, progress: Progress
) -> Posterior:
    started, likelihood = time.perf_counter(), model.occurrence
    assert likelihood is not None
    _check(dataset, model, method)
    conventions = Conventions.of(dataset, model, previous)
    sweeping = EM() if isinstance(method, Gibbs) else method
    with opened(dataset, likelihood, method.resources) as cells:
        found = approximate(cells, sweeping, previous, progress)
        answer = _answered(dataset, found, EM() if model.item_sd else method, progress)
        if likelihood.is_count:
            answer = _overdispersed(answer, found)
        if isinstance(model.item_sd, float | int):
            answer = _published(answer, cells, found.state, model.item_sd, sweeping, progress)
        row_fit, item_fit = report.fit_counts(answer.cells, answer.moments, answer.step)
    moments, frame = on_scale(answer.moments, conventions, previous)
    sampled, turn, onward = answer.sampled, frame.scale.matrix.item(), frame.scale_map
    moments = moments if sampled else standardised_errors(moments)
    theta, intercept, items = report.estimates(moments, sampled, turn)
    items |= {block.name: report.positions(moments) for block in likelihood.extras}
    row_state, item_state = stored_states(found.cells, found.state)
    rates = (moments.items.points if model.item_sd else moments.items).log_rates
    return Posterior(
        theta=theta,
        items=items,
        item_covariance=moments.items.matrices * np.outer(TO_THRESHOLDS, TO_THRESHOLDS),
        hyperparameters=report.hyperparameters(moments.hypers, sampled, answer.dispersion),
        population_mean=onward.shift if onward else np.zeros(1),
        population_covariance=np.square(onward.matrix) if onward else np.eye(1),
        row_fit=row_fit,
        item_fit=item_fit,
        converged=answer.converged,
        convergence=answer.convergence,
        sweeps=answer.sweeps,
        draws=report.joint_draws(sampled, theta, moments.hypers, turn) if sampled else None,
        row_state=row_state,
        item_state=item_state,
        scale_map=onward,
        method=Gibbs.name if sampled else EM.name,
        occurrences=Occurrences(intercept, rates, answer.cells.weights, answer.row_dispersion),
        engine_seconds=time.perf_counter() - started,
    )


def _answered(
    dataset: Dataset, found: Approximation, method: Method, progress: Progress
) -> _Answer:
    cells, state, step = found.cells, found.state, found.step
    chains, why = method if isinstance(method, Gibbs) else None, ""
    if isinstance(method, Auto):
        chains, why = chains_instead(found, method.seed)
    if chains is None:
        moments, convergence = approximate_moments(cells, state, step), f"{found.ending} {why}"
        return _Answer(moments, cells, step, found.converged, convergence.strip(), found.sweeps)
    threads = method.resources.n_threads
    moments, drawn = sample(in_memory(dataset, cells), state, chains, threads, progress)
    convergence = f"{drawn.convergence} {why}".strip()
    return _Answer(moments, cells, step, drawn.converged, convergence, drawn.sweeps, drawn)


def _overdispersed(answer: _Answer, found: Approximation) -> _Answer:
    """Draws are widened as an approximation is (Shaby 2014)."""
    cells, state = answer.cells, found.state
    law, dispersion = row_dispersion(cells, state, answer.step)
    by_item = cells.weights * (found.words or word_dispersion(cells, state, answer.step)).own
    moments = answer.moments.widened(law.at(cells.row_totals), by_item)
    return replace(answer, moments=moments, row_dispersion=law, dispersion=dispersion)


def _published(
    usual: _Answer, cells: Cells, state: State, sd: float, method: Auto | EM, progress: Progress
) -> _Answer:
    """`cells` are unweighted."""
    mode = as_published(cells, state, sd, method, progress)
    return replace(
        usual,
        moments=usual.moments.around(mode.state),
        cells=cells,
        step=mode.step,
        converged=usual.converged and mode.converged,
        convergence=mode.ending if usual.converged else usual.convergence,
        sweeps=mode.sweeps,
        row_dispersion=row_dispersion(cells, state, usual.step)[0],
    )


def _check(dataset: Dataset, model: Model, method: Method) -> None:
    n_rows, n_items = len(dataset.rows), len(dataset.items)
    if min(n_rows, n_items) < _FEWEST:
        raise SqlirtError(
            f"The likelihood {model.likelihood!r} needs {_FEWEST} subjects and {_FEWEST} items, "
            f"and there are {n_rows:,} and {n_items:,}. Check the columns, or add to them."
        )
    if isinstance(method, Gibbs):
        if model.item_sd:
            raise SqlirtError(
                "With item_sd, each word is at its mode, as in published Wordfish, and Gibbs is "
                "not built for that. Leave out one of them."
            )
        check_memory(2 * (n_rows + n_items), method)
