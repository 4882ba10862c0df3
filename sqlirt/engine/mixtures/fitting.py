"""From a dataset to the posterior of a mixture: search, find the mode, then summarise or sample."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from sqlirt.data import Dataset, Estimates, Posterior, Previous, Progress, SparseVotes
from sqlirt.data.mixture import Criteria, Mixture
from sqlirt.engine.arrays import Array
from sqlirt.engine.identify.conventions import Conventions
from sqlirt.engine.methods.em.patterns import Patterns, merge_patterns
from sqlirt.engine.methods.em.solution import executor_for
from sqlirt.engine.mixtures.choice import plan_for
from sqlirt.engine.mixtures.climbing import climb
from sqlirt.engine.mixtures.components import Components
from sqlirt.engine.mixtures.laplace import Laplace
from sqlirt.engine.mixtures.order import in_order
from sqlirt.engine.mixtures.sampling import Chains
from sqlirt.engine.mixtures.scale import Scale
from sqlirt.engine.mixtures.search import Search, Searcher
from sqlirt.engine.mixtures.spatial import Spatial
from sqlirt.engine.mixtures.subjects import answer_counts, subjects_of
from sqlirt.engine.mixtures.summaries import approximated, part_of, sampled
from sqlirt.engine.mixtures.surface import Surface
from sqlirt.engine.parallel.executor import local_executor
from sqlirt.engine.parallel.shards import cut, joined
from sqlirt.engine.problem import Problem, pose
from sqlirt.engine.summary import hyperparameter_table
from sqlirt.errors import SqlirtError, listed
from sqlirt.limits import MAX_CLASS_RATES, MAX_TYPED_ITEMS
from sqlirt.spec import EM, Gibbs, Method, Model


def fit_mixture(
    dataset: Dataset, model: Model, method: Method, previous: Previous | None, progress: Progress
) -> Posterior:
    started = time.perf_counter()
    components, conventions = _components(dataset, model), Conventions.of(dataset, model, previous)
    problem = pose(dataset, Model())
    patterns, weights = merge_patterns(problem, always=True), problem.subjects.careers.weights
    sweeping, seed = EM() if isinstance(method, Gibbs) else method, getattr(method, "seed", 0)
    limits = sweeping.tolerance, sweeping.max_sweeps
    with executor_for(cut(patterns.problem, patterns.copies), method.resources) as executor:
        by_slot, (n_votes, merged_votes) = executor.total(answer_counts)
        weighted, counts = by_slot.T.reshape(2, *components.is_answer.shape)
        smoothed = (weighted + 0.5) / (weighted + 0.5 * components.is_answer).sum(1, keepdims=True)
        search = Searcher(
            Surface(components, executor),
            np.log(smoothed[components.is_answer]),
            n_votes.item() / len(weights),
            *limits,
            np.random.default_rng(seed),
        ).run(model.starts, previous, progress)
        surface, components = search.surface, search.surface.components
        progress("Measuring errors", 0, None)
        summit = climb(surface, search.start[None], 1.0, *limits)
        earlier = previous.classes if previous and previous.overlaps else None
        mode = in_order(components, summit.x, earlier)[0]
        laplace = Laplace.at(surface, mode)
        found = approximated(
            components, laplace, summit.converged[0], search.sweeps + summit.sweeps
        )
        plan = plan_for(method, surface, found, merged_votes.item())
        if plan.chains:
            with _chains(problem, patterns, components, laplace, plan.chains) as chains:
                found = sampled(
                    components, chains, mode, earlier, plan.chains, plan.last_bars, progress
                )
        subjects = subjects_of(surface, found.centre, found.vectors, counts, patterns.of_row)

    scale = Scale.absent(len(weights), components.n_levels)
    if components.spatial:
        scale = Scale.of(found, subjects.theta, conventions, previous)
    n_classes = len(components.kinds)
    shares = part_of(found.estimates, np.s_[:n_classes], n_classes)
    rates = np.s_[n_classes : n_classes * (1 + components.n_answers)]
    mixture = Mixture(
        components.kinds,
        shares,
        part_of(found.estimates, rates, n_classes, -1),
        subjects.memberships,
        components.node_table(found.centre),
        _criteria(components, search, counts, subjects.memberships, weights),
        _common_sd(shares, subjects.memberships, weights),
    )
    return Posterior(
        theta=scale.theta,
        items=scale.items,
        item_covariance=scale.item_covariance,
        hyperparameters=hyperparameter_table([], Estimates(*np.zeros((4, 0)))),
        population_mean=scale.centre,
        population_covariance=scale.variance,
        row_fit=subjects.row_fit,
        item_fit=subjects.item_fit,
        converged=bool(found.converged),
        convergence=" ".join(filter(None, [found.convergence, plan.reason, _about_starts(search)])),
        sweeps=found.sweeps,
        draws=None,
        row_state=np.zeros((len(weights), 0), np.float32),
        item_state=np.zeros((len(counts), 0), np.float32),
        scale_map=scale.scale_map,
        method=found.method,
        mixture=mixture,
        engine_seconds=time.perf_counter() - started,
    )


def _components(dataset: Dataset, model: Model) -> Components:
    n_levels, n_latent = dataset.items["n_levels"].to_numpy().astype(int), model.classes or 0
    if n_latent * n_levels.sum() > MAX_CLASS_RATES:
        raise SqlirtError(
            f"{n_latent} classes on {len(n_levels):,} items have {n_latent * n_levels.sum():,} "
            f"rates, and the limit is {MAX_CLASS_RATES:,}. Fit fewer classes or items."
        )
    if n_latent > len(dataset.rows):
        raise SqlirtError(
            f"{len(dataset.rows):,} subjects cannot fill {n_latent} classes. Lower classes."
        )
    if not model.dims:
        return Components(n_levels, n_latent, None, model.inattentive)
    if n_levels.max() > 2:
        raise SqlirtError(
            "Types with dims=1 are built for binary items, and "
            f"{listed(dataset.items['item'].filter(n_levels > 2), 3)} have more levels. Code the "
            "responses with yes and no, or fit classes alone, with dims=0."
        )
    if len(n_levels) > MAX_TYPED_ITEMS:
        raise SqlirtError(
            f"Types with dims=1 are built for up to {MAX_TYPED_ITEMS} items, and there are "
            f"{len(n_levels):,}. Fit classes and the scale as two models."
        )
    link = model.response_function.link
    sd = model.item_sd if isinstance(model.item_sd, float) else link.published_item_sd
    # An ordinary survey item has an information of about one at its cutpoint.
    nodes = Spatial.nodes_for(dataset.rows["n_votes"].to_numpy().max())
    return Components(n_levels, n_latent, Spatial(link, sd, nodes), model.inattentive)


@contextmanager
def _chains(
    problem: Problem, patterns: Patterns, components: Components, laplace: Laplace, method: Gibbs
) -> Iterator[Chains]:
    """Here, with all the votes at hand: a sweep is too short to send to a cluster."""
    merged, weights = patterns.problem, problem.subjects.careers.weights
    if not isinstance(merged.votes, SparseVotes):
        merged = replace(merged, votes=joined([part.load() for part in merged.votes]))
    # Kish's count of the subjects behind each row, so that drawn counts vary as theirs would.
    squares = np.bincount(np.arange(len(merged.terms))[patterns.of_row], weights**2)
    draws = np.maximum(np.round(merged.subjects.careers.weights**2 / (squares + 1e-300)), 1)
    with local_executor(cut(merged, patterns.copies), method.resources.n_threads) as executor:
        surface = Surface(components, executor)
        yield Chains(surface, laplace, draws.astype(np.int64), method.chains, method.seed)


def _criteria(
    components: Components, search: Search, counts: Array, memberships: Array, weights: Array
) -> Criteria:
    """A level that nobody chose is no parameter. Weights sum to the effective sample size."""
    n_classes, size = len(components.kinds), weights.sum()
    rates = components.n_latent * int(np.maximum((counts > 0).sum(1) - 1, 0).sum())
    parameters = n_classes - 1 + rates + (2 * len(counts) if components.spatial else 0)
    doubt = -weights @ (memberships * np.log(np.maximum(memberships, 1e-30))).sum(1) / size
    return Criteria(
        log_likelihood=search.log_likelihood,
        parameters=parameters,
        aic=2 * parameters - 2 * search.log_likelihood,
        bic=float(np.log(size) * parameters - 2 * search.log_likelihood),
        entropy=float(1 - doubt / np.log(n_classes)) if n_classes > 1 else None,
        starts=search.starts,
        starts_at_best=search.starts_at_best,
    )


def _common_sd(shares: Estimates, memberships: Array, weights: Array) -> Array:
    """With the rates known, the shares' information is the sum of squares of these ratios."""
    ratios = memberships / shares.mean
    information = (ratios.T * weights) @ ratios + np.diag(1 / shares.mean**2)
    inverse = np.linalg.inv(information)
    if_known = np.diag(inverse) - inverse.sum(1) ** 2 / inverse.sum()  # as they sum to one
    return np.sqrt(np.maximum(shares.sd**2 - if_known, 0))


def _about_starts(search: Search) -> str:
    said = f"The best likelihood was reached by {search.starts_at_best} of {search.starts} starts."
    if search.starts_at_best == 1 < search.starts:
        said += " There may be a higher one: raise starts, or fit fewer classes."
    if search.rival_gap:
        said += f" Another set of classes has a log likelihood only {search.rival_gap:.1f} lower."
    return said
