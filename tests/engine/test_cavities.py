"""Expectation propagation keeps no site here. The oracle is the textbook one, which keeps them all
and tilts by brute force. Its fixed point must be one of the pass as well."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.kernels import Toy

from sqlirt.engine import kernels
from sqlirt.engine.arrays import as_state
from sqlirt.engine.priors import ItemPrior

Z = np.linspace(-8, 8, 401)


def textbook(prior_precision, directions, likelihoods):
    """The mean and covariance of x ~ N(0, I / prior_precision), given each likelihood of its
    direction . x."""
    size, sites = directions.shape[1], np.zeros((len(directions), 2))

    def posterior():
        precision = prior_precision * np.eye(size) + directions.T * sites[:, 1] @ directions
        covariance = np.linalg.inv(precision)
        return covariance @ directions.T @ sites[:, 0], covariance

    for _ in range(12):
        for site, direction, likelihood in zip(sites, directions, likelihoods, strict=True):
            mean, covariance = posterior()
            cavity = np.array([direction @ mean, 1]) / (direction @ covariance @ direction) - site
            points = cavity[0] / cavity[1] + Z / np.sqrt(cavity[1])
            mass = np.exp(-(Z**2) / 2) * likelihood(points)
            tilted = np.average(points, weights=mass)
            site[:] = [tilted, 1] / np.average((points - tilted) ** 2, weights=mass) - cavity
    return posterior()


def one_pass(toy, rows, items):
    count, dims = toy.theta.shape
    passes, ones = kernels.passes, np.ones(count)
    block = passes.Block(*toy.block_arguments[:3], np.arange(count + 1), *toy.block_arguments[4:])
    mean, matrices = np.empty((count, dims)), np.empty((passes.N_ROW_MATRICES, count, dims, dims))
    sums = np.zeros((block.n_slots, toy.kernel.sums_size))
    is_known = not rows[:, dims:].any()
    prior = (toy.theta, 1e12 * ones) if is_known else (0 * toy.theta, ones)
    passes.propagate(
        block, toy.link, toy.kernel.records(items), rows.astype("f4"), *prior, ones, False, 1e-7,
        mean, matrices, sums,
    )  # fmt: skip
    return mean, matrices[passes.COVARIANCE_AT], sums


def as_states(posteriors):
    return np.array([np.r_[mean, np.linalg.cholesky(cov).ravel()] for mean, cov in posteriors])


@pytest.mark.parametrize(
    ("link", "levels", "dims"), [("probit", 2, 1), ("logit", 2, 1), ("probit", 4, 2)]
)
def test_a_votes_cavity_gives_its_marginals_back(link, levels, dims):
    """Rows of up to eight votes, on items that are known."""
    toy = Toy(kernels.passes, link, levels, dims, rows=9, items=8)
    ends = np.pad(toy.values[:, dims:], [(0, 0), (1, 1)], constant_values=-np.inf)
    ends[np.arange(8), toy.n_levels] = np.inf

    def likelihood(vote):
        low, high = ends[toy.item[vote], toy.response[vote] + np.arange(2)]
        return lambda x: toy.noise.cdf(high - x) - toy.noise.cdf(low - x)

    votes = [np.flatnonzero(toy.row == row) for row in range(9)]
    exact = [textbook(1, toy.values[toy.item[v], :dims], [*map(likelihood, v)]) for v in votes]
    mean, covariance, _ = one_pass(toy, as_states(exact), as_state(toy.values, 0))
    close = 5e-3 if link == "logit" else 5e-4  # the pass's logistic is a mixture of normals
    assert_allclose(mean, [part[0] for part in exact], atol=close)
    assert_allclose(covariance, [part[1] for part in exact], atol=close)


def test_the_same_for_items_whose_voters_are_known():
    toy = Toy(kernels.passes, rows=24, items=4)
    signs = 2.0 * toy.response - 1
    directions = np.c_[toy.theta[toy.row], -np.ones(len(toy.row))] * signs[:, None]
    votes = [toy.item == item for item in range(4)]
    exact = [textbook(1 / 4, directions[v], [toy.noise.cdf] * v.sum()) for v in votes]
    state = as_states(exact)
    sums = one_pass(toy, as_state(toy.theta, 0), state)[2]
    prior = ItemPrior(1, 2.0, False, toy.terms, 3)
    mean, covariance, _ = toy.kernel.newton(sums, state, *prior.density(prior.start()), kept=0)
    assert_allclose(mean, [part[0] for part in exact], atol=5e-4)
    assert_allclose(covariance, [part[1] for part in exact], atol=5e-4)
