"""Means, SDs and intervals on the reported scale, from the Gaussian marginals."""

import numpy as np
import polars as pl

from sqlirt.data import Estimates
from sqlirt.data.pages import by_rows, row_slices, stacked
from sqlirt.engine.arrays import Array, diagonal, even_normals
from sqlirt.engine.extras import Extras
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.identify.conventions import Frame
from sqlirt.engine.methods.em.draws import joint_draws, needs_draws
from sqlirt.engine.methods.em.solution import Solution
from sqlirt.engine.summary import Z_95, Summary, hyperparameter_table
from sqlirt.engine.uncertainty.shared_errors import (
    SharedErrors,
    once_standardised,
    term_errors,
    warp_errors,
)
from sqlirt.engine.uncertainty.shares import share_estimates
from sqlirt.spec import EM

_DRAWS = 2000


def report(solution: Solution, frame: Frame, em_draws: bool) -> Summary:
    marginals, scale = solution.marginals, frame.scale
    shared = SharedErrors.of(solution.side, marginals, not frame.conventions.standard)
    warps = warp_errors(solution.side, marginals)
    extras, size = marginals.extras, solution.side.problem.item_size
    item_covariance = extras.with_unknown_mean(extras.joint(marginals.item_covariance)).copy()
    if shared:
        item_covariance[:, :size, :size] += shared.of_items(marginals.items)
    item_covariance = scale.item_covariance(item_covariance, extras.blocks)
    items = _normal(marginals.items_on(scale), diagonal(item_covariance))
    _as_shares(items, item_covariance, extras)
    _keep_signs(items, solution.side.problem.signs != 0)
    has_draws = em_draws and needs_draws(solution, frame)
    return Summary(
        theta=_ideal_points(solution, frame, shared, warps),
        items=items,
        item_covariance=item_covariance,
        hyperparameters=_hyperparameters(solution, frame),
        draws=joint_draws(solution, frame, shared, warps) if has_draws else None,
        converged=solution.converged and not solution.misleads,
        convergence=_convergence(solution),
        sweeps=solution.sweeps,
        method=EM.name,
        term_errors=term_errors(shared, scale),
    )


def _ideal_points(
    solution: Solution, frame: Frame, shared: SharedErrors | None, warps: Array
) -> Estimates:
    marginals, scale, folder = solution.marginals, frame.scale, solution.side.problem.folder
    theta = by_rows(folder, scale.rows, marginals.theta)
    variance = by_rows(
        folder, lambda own: diagonal(scale.row_covariance(own)), marginals.covariance
    )
    if frame.conventions.standard:
        variance = once_standardised(variance, theta, folder)
    if len(warps):
        variance = variance + np.square(warps).sum(0)[:, None] * scale.matrix[0] ** 2
    if shared:
        variance = variance + shared.of_rows(marginals.theta) @ scale.matrix**2
    parts = (_normal(theta[rows], variance[rows]) for rows in row_slices(len(theta)))
    return Estimates(theta, *stacked(folder, ((p.sd, p.lower, p.upper) for p in parts)))


def _as_shares(items: Estimates, covariance: Array, extras: Extras) -> None:
    """Take the extras that are shares from their log odds, in place. Correlations are kept."""
    first = items.mean.shape[1] - extras.count
    for k in np.flatnonzero([block.kind == "share" for block in extras.blocks]):
        at, prior = first + k, (extras.hypers[0, k], np.exp(extras.hypers[1, k]))
        found = share_estimates(items.mean[:, at], items.sd[:, at], *prior)
        rate = (found.sd / items.sd[:, at])[:, None]
        covariance[:, at] *= rate
        covariance[:, :, at] *= rate
        for part in ("mean", "sd", "lower", "upper"):
            getattr(items, part)[:, at] = getattr(found, part)


def _normal(mean: Array, variance: Array) -> Estimates:
    sd = np.sqrt(np.maximum(variance, 0))
    return Estimates(mean, sd, mean - Z_95 * sd, mean + Z_95 * sd)


def _keep_signs(items: Estimates, is_signed: Array) -> None:
    """A slope of known sign gets a gamma's interval (Wilson and Hilferty 1931), which like its
    posterior runs from exponential at the bound to normal far from it."""
    mean = items.mean[is_signed, 0]
    ninth = np.minimum(np.square(items.sd[is_signed, 0] / mean), 1) / 9
    ends = mean * (1 - ninth + np.outer([-Z_95, Z_95], np.sqrt(ninth))) ** 3
    items.lower[is_signed, 0], items.upper[is_signed, 0] = np.sort(ends, axis=0)


def _hyperparameters(solution: Solution, frame: Frame) -> pl.DataFrame:
    marginals, side = solution.marginals, solution.side
    problem, scale, lines = side.problem, frame.scale, []
    if count := problem.subjects.n_reported:
        hypers = marginals.subject_hypers
        covariance = problem.subjects.covariance(hypers, marginals.theta, marginals.variances)
        lines += problem.subjects.report(_around(hypers[:count], covariance), scale)
    hypers = marginals.item_hypers
    moments = side.both_moments(marginals.items, marginals.item_covariance, hypers)
    if len(covariance := problem.items.covariance(hypers, *moments)):
        careers = problem.subjects.careers
        population = _population(frame, careers.weights[~careers.follows].sum())
        lines += problem.items.report(_around(hypers, covariance), scale, population)
    draws = np.reshape([line.draws for line in lines], (len(lines), _DRAWS))
    bounds = np.quantile(draws, [0.025, 0.975], axis=1) if lines else np.zeros((2, 0))
    return hyperparameter_table(lines, Estimates(draws.mean(1), draws.std(1), *bounds))


def _around(hypers: Array, covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return hypers + even_normals(_DRAWS, len(hypers)) * np.sqrt(np.maximum(values, 0)) @ vectors.T


def _population(frame: Frame, count: float) -> Affine:
    """Draws of where the prior lies on a scale that a sample of `count` subjects has fixed."""
    dims = len(frame.own.shift)
    noise = even_normals(_DRAWS, 2, dims) * frame.conventions.standard / np.sqrt(count)
    stretch = np.exp(noise[:, 0, :, None] / np.sqrt(2)) * np.eye(dims)
    return Affine(stretch, noise[:, 1]).then(frame.scale)


def _convergence(solution: Solution) -> str:
    if solution.misleads:
        return f"Not converged: EM ended after {solution.sweeps} sweeps. {solution.verdict}"
    end = how_sweeps_ended(
        solution.converged, solution.sweeps, solution.distance, solution.tolerance
    )
    return f"{end} {solution.verdict}".strip() if solution.converged else end


def how_sweeps_ended(converged: bool, sweeps: int, distance: float, tolerance: float) -> str:
    if converged:
        return f"Converged in {sweeps} sweeps."
    return (
        f"Not converged: after {sweeps} sweeps the estimates still moved by {distance:.2g} "
        f"posterior SDs a sweep, and the tolerance is {tolerance}. "
        "Raise max_sweeps, or fit a simpler model."
    )
