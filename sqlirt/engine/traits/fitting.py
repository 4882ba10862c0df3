"""A model with `loadings`, from its dataset to its posterior."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sqlirt.data import (
    Dataset,
    Draws,
    Estimates,
    FitCounts,
    Posterior,
    Previous,
    Progress,
    ScaleMap,
)
from sqlirt.data.evidence import Evidence
from sqlirt.engine.arrays import Array
from sqlirt.engine.evidence import measure_evidence
from sqlirt.engine.identify.conventions import Frame, identify
from sqlirt.engine.methods.auto.choice import mended, needs_sampling, sampling_plan
from sqlirt.engine.methods.em.report import report
from sqlirt.engine.methods.mcmc.sampling import check_memory, converge, item_covariance, workers
from sqlirt.engine.priors import Line
from sqlirt.engine.summary import Z_95, Summary, columns_of, hyperparameter_table
from sqlirt.engine.traits.approximation import Approximation, approximated
from sqlirt.engine.traits.layout import Layout
from sqlirt.engine.traits.parts import Trait, traits_of
from sqlirt.engine.traits.sampling import TraitChains
from sqlirt.spec import EM, Auto, Gibbs, Method, Model, Resources


def fit_traits(
    dataset: Dataset,
    model: Model,
    method: Method,
    previous: Previous | None,
    progress: Progress,
    em_draws: bool,
) -> Posterior:
    started, resources = time.perf_counter(), method.resources
    traits = traits_of(dataset, model, previous)
    layout = Layout([trait.items for trait in traits], dataset.items["n_levels"].to_numpy())
    if isinstance(method, Gibbs):
        check_memory(len(dataset.rows) * len(traits) + layout.mask.size, method)
    first = EM() if isinstance(method, Gibbs) else method
    with approximated(traits, first, resources, progress) as found:
        plan, why = ([method], "") if isinstance(method, Gibbs) else ([], "")
        if isinstance(method, Auto) and needs_sampling(*found.solutions):
            plan, why = sampling_plan(method.seed, *found.solutions)
        shown = found.solutions
        if isinstance(method, Auto) and not plan:
            shown = [mended(each, method.seed, resources, progress) for each in shown]
        frames = [
            identify(trait.conventions, each.marginals, trait.previous)
            for trait, each in zip(traits, shown, strict=True)
        ]
        parts = [report(*pair, em_draws and not plan) for pair in zip(shown, frames, strict=True)]
        summary = _gathered(traits, found, frames, layout, parts)
        if plan:
            summary = _sampled(traits, found, frames, layout, plan, resources, progress)
            summary = replace(summary, convergence=summary.convergence + why)
        fits, evidence = [], []
        for dim, (trait, each) in enumerate(zip(traits, found.solutions, strict=True)):
            own = np.r_[dim, len(traits) : len(traits) + trait.problem.levels - 1]
            items = summary.items.mean[trait.items[:, None], own]
            fits.append(each.fit_counts(summary.theta.mean[:, [dim]], items))
            evidence.append(measure_evidence(each, frames[dim], parts[dim]))
    units = np.abs([frame.scale.matrix[0, 0] for frame in frames])
    correlation, pairs = np.eye(len(traits)), np.triu_indices(len(traits), 1)
    correlation[pairs] = correlation.T[pairs] = summary.hyperparameters["mean"]
    blocks = model.response_function.blocks(len(traits), int(layout.n_levels.max()))
    by_row, by_item = ([vars(fit[side]).values() for fit in fits] for side in (0, 1))
    return Posterior(
        theta=summary.theta,
        items={name: columns_of(summary.items, part, layout.mask) for name, part in blocks.items()},
        item_covariance=summary.item_covariance,
        hyperparameters=summary.hyperparameters,
        population_mean=np.concatenate([frame.scale.shift for frame in frames]),
        population_covariance=correlation * np.outer(units, units),
        row_fit=FitCounts(*(np.sum(part, 0) for part in zip(*by_row, strict=True))),
        item_fit=FitCounts(*map(layout.by_item, zip(*by_item, strict=True))),
        converged=summary.converged,
        convergence=summary.convergence,
        sweeps=summary.sweeps,
        draws=summary.draws,
        row_state=np.zeros((len(dataset.rows), 0), np.float32),
        item_state=np.zeros((len(dataset.items), 0), np.float32),
        scale_map=_scale_map(frames),
        method=summary.method,
        evidence=Evidence(
            np.hstack([each.location for each in evidence]),
            np.hstack([each.noise for each in evidence]),
            summary.theta.sd,
            is_in_scores=False,
        ),
        dimensions=tuple(trait.name for trait in traits),
        engine_seconds=time.perf_counter() - started,
    )


def _gathered(
    traits: list[Trait],
    found: Approximation,
    frames: list[Frame],
    layout: Layout,
    parts: list[Summary],
) -> Summary:
    """EM's answer. A correlation's interval is normal in Fisher's z."""
    first, second = np.triu_indices(len(traits), 1)
    signs = np.sign([frame.scale.matrix[0, 0] for frame in frames])
    rho = found.correlation[first, second] * signs[first] * signs[second]
    lengths = np.array([each.side.counts.sum() / each.side.n_rows for each in found.solutions])
    sd = np.sqrt(found.sites.variances(found.correlation, lengths))
    bounds = np.tanh(np.arctanh(rho) + np.outer([-Z_95, Z_95], sd / (1 - rho**2)))
    # The traits' draws have the same noise, so each takes them in an order of its own.
    draws = [np.roll(p.draws.theta, dim, axis=1) for dim, p in enumerate(parts) if p.draws]
    worst = min(parts, key=lambda part: (part.converged, -len(part.convergence)))
    names = "mean", "sd", "lower", "upper"
    return replace(
        worst,
        theta=Estimates(*(np.hstack([getattr(p.theta, name) for p in parts]) for name in names)),
        items=layout.estimates([part.items for part in parts]),
        item_covariance=layout.covariance([part.item_covariance for part in parts]),
        hyperparameters=hyperparameter_table(_lines(traits), Estimates(rho, sd, *bounds)),
        draws=Draws(np.concatenate(draws, -1)) if len(draws) == len(parts) else None,
    )


def _sampled(
    traits: list[Trait],
    found: Approximation,
    frames: list[Frame],
    layout: Layout,
    plan: Sequence[Gibbs],
    resources: Resources,
    progress: Progress,
) -> Summary:
    with workers(min(resources.n_threads, plan[0].chains)) as (run, stop):
        chains = TraitChains(found, frames, layout, plan[0], run, stop, progress)
        sampled = converge(chains, plan, found.sites.forces.size + layout.mask.size, layout.mask)
    chains.items[..., ~layout.mask] = np.nan
    return Summary(
        theta=sampled.theta,
        items=sampled.items,
        item_covariance=item_covariance(chains.items, sampled.items.mean),
        hyperparameters=hyperparameter_table(_lines(traits), sampled.hypers),
        draws=sampled.draws,
        converged=sampled.converged,
        convergence=sampled.convergence,
        sweeps=sampled.sweeps,
        method=Gibbs.name,
    )


def _lines(traits: list[Trait]) -> list[Line]:
    nothing: Array = np.zeros(0)
    return [
        Line(nothing, "correlation", level=f"{traits[a].name}/{traits[b].name}")
        for a, b in zip(*np.triu_indices(len(traits), 1), strict=True)
    ]


def _scale_map(frames: list[Frame]) -> ScaleMap | None:
    if not any(maps := [frame.scale_map for frame in frames]):
        return None
    same = ScaleMap(np.eye(1), np.zeros(1), 0, 0)
    each = [found or same for found in maps]
    return ScaleMap(
        np.diag([found.matrix[0, 0] for found in each]),
        np.concatenate([found.shift for found in each]),
        max(found.shared_rows for found in each),
        sum(found.shared_items for found in each),
    )
