"""What each row's own votes say of it, with its prior divided out."""

from dataclasses import replace

import numpy as np

from sqlirt.data.evidence import Evidence
from sqlirt.data.pages import mean_of, row_slices, stacked
from sqlirt.engine.arrays import Array, diagonal, with_one
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.identify.conventions import Frame
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.methods.em.solution import Solution
from sqlirt.engine.problem import Problem
from sqlirt.engine.summary import Summary

# Votes are taken to explain at least this share of the variance, which keeps the noise finite.
_LEAST_RELIABILITY = 0.01


def measure_evidence(solution: Solution, frame: Frame, summary: Summary) -> Evidence:
    """From EM's Gaussians, also after sampling: dividing out a walk magnifies a chain's error."""
    marginals, problem, scale = solution.marginals, solution.side.problem, frame.scale
    prior, folder = problem.subjects, problem.folder
    population = scale.matrix.T @ prior.population(marginals.subject_hypers) @ scale.matrix
    unit = np.sqrt(np.diag(population))
    # In units of the population, whose prior is then N(0, I).
    to_units = Affine.linear(scale.matrix / unit)
    dual = Affine.linear(to_units.slope_matrix)

    def under_one_prior(rows: slice) -> tuple[Array, Array]:
        own = marginals.of_rows(rows)
        gradient, information = _likelihood(own, replace(problem, subjects=prior.take(rows)))
        theta = to_units.rows(own.theta)
        return _scores(theta, dual.rows(gradient), dual.row_covariance(information))

    slices = row_slices(len(marginals.theta), prior.careers.follows)
    score, covariance = stacked(folder, map(under_one_prior, slices))
    leak = _leak(covariance)

    def measured(rows: slice) -> tuple[Array, Array]:
        location, noise = _measurements(score[rows], covariance[rows], leak)
        return (location * unit + scale.shift).astype(np.float32), (noise * unit**2).astype(
            np.float32
        )

    location, noise = stacked(folder, map(measured, row_slices(len(score))))
    own_sd = summary.theta.sd
    if summary.term_errors is not None:
        least = np.minimum(diagonal(scale.row_covariance(marginals.covariance)), own_sd**2)
        shared = _shared_variance(summary, problem.terms)
        own_sd = np.sqrt(np.maximum(own_sd**2 - shared, least))
    has_one_prior = prior.is_exchangeable and not marginals.blocs
    return Evidence(
        location=location,
        noise=noise,
        own_sd=own_sd,
        is_in_scores=has_one_prior and len(unit) == 1 and summary.term_errors is None,
        term_errors=summary.term_errors,
    )


def _likelihood(marginals: Marginals, problem: Problem) -> tuple[Array, Array]:
    """The votes' gradient [rows, dims] and information [rows, dims, dims], at the posterior mean.

    There the gradient balances the prior's. A career's precision P is the prior's plus the
    information on its diagonal, and P x covariance = I gives, with q the precision of a step,

        P[r, r] = (I + q[r] Cov[r - 1, r] + q[r + 1] Cov[r + 1, r]) / Cov[r, r]
    """
    prior = problem.subjects
    prior_mean, prior_precision = marginals.row_prior(problem)
    follows, identity = prior.careers.follows, np.eye(prior_mean.shape[1])
    gradient = prior_precision[:, None] * prior.careers.steps(marginals.theta - prior_mean)
    carried, held = identity, prior_precision
    if follows.any():
        gradient -= np.roll(gradient * follows[:, None], -1, axis=0)
        ties = (prior_precision * follows)[:, None, None] * marginals.lag_covariance
        carried = identity + ties.swapaxes(1, 2) + np.roll(ties, -1, axis=0)
        held = prior_precision + np.roll(prior_precision * follows, -1)
    precision = np.einsum("...ab,...bc->...ac", carried, _inverse(marginals.covariance))
    return gradient, precision - held[:, None, None] * identity


def _scores(theta: Array, gradient: Array, information: Array) -> tuple[Array, Array]:
    """The score t and the covariance V that a row would have under N(0, I)."""
    covariance = _inverse(information + np.eye(theta.shape[1]))
    pulled = gradient + np.einsum("rab,rb->ra", information, theta)
    return np.einsum("rab,rb->ra", covariance, pulled), covariance


def _measurements(score: Array, covariance: Array, leak: Array | None) -> tuple[Array, Array]:
    """A location and a noise for each dimension alone.

    E t = (I - V) theta, so dimension k has the location t[k] / (1 - V[k, k]), less what leaks in
    from the others.
    """
    reliability = np.maximum(1 - diagonal(covariance), _LEAST_RELIABILITY)
    location, noise = score / reliability, np.maximum(1 / reliability - 1, 1e-12)
    return (location, noise) if leak is None else (location + score @ leak, noise + np.diag(leak))


def _leak(covariance: Array) -> Array | None:
    """What takes the other dimensions out of a location, going by the mean of V."""
    if len(identity := np.eye(covariance.shape[1])) == 1:
        return None
    values, vectors = np.linalg.eigh(identity - mean_of(covariance))
    usual = vectors * np.maximum(values, _LEAST_RELIABILITY) @ vectors.T
    return np.linalg.inv(usual) - identity / np.diag(usual)


def _shared_variance(summary: Summary, terms: Array) -> Array:
    errors, x = summary.term_errors, with_one(summary.theta.mean)
    assert errors is not None
    squares = np.einsum("stka,stkb->tkab", errors, errors) / len(errors)
    return np.einsum("ra,rkab,rb->rk", x, squares[terms], x)


def _inverse(matrices: Array) -> Array:
    return 1 / matrices if matrices.shape[-1] == 1 else np.linalg.inv(matrices)
