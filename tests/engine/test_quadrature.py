"""The passes over a table, against sums over a grid that is a hundred times as fine."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from sqlirt.engine import kernels
from sqlirt.engine.methods.em.quadrature import Quadrature
from sqlirt.engine.tables import Nodes

FINE = np.linspace(-6, 6, 6001)


class Votes:
    """Every row answers every item, under the probit."""

    def __init__(self, passes, theta, items, careers=None, nodes=128):
        rng = np.random.default_rng(0)
        self.beta, self.tau = rng.uniform(-3, 3, items), rng.normal(size=items)
        self.yes = rng.random((len(theta), items)) < np.exp(self.log_p(theta)[1::2].T)
        self.chosen = np.stack([~self.yes, self.yes], -1).reshape(len(theta), -1)
        rows = np.arange(len(theta) + 1)
        votes = np.tile(np.arange(items, dtype="i4"), len(theta)), self.yes.ravel().astype("u1")
        self.block = passes.Block(
            rows * items, *votes, rows if careers is None else careers, items, 2
        )
        self.nodes = Nodes(-6.0, 12 / (nodes - 1), nodes)
        self.table = self.log_p(self.nodes.points).astype("f4")

    def log_p(self, points):
        """[slots, points]"""
        heights = np.outer(self.beta, points) - self.tau[:, None]
        return special.log_ndtr(np.stack([-heights, heights], 1)).reshape(-1, len(points))


@pytest.fixture(params=kernels.SUPPORTED)
def passes(request):
    return kernels.load_passes(request.param)


@pytest.mark.parametrize("items", [3, 60, 1000])
def test_short_and_long_records(passes, items):
    votes, ones = Votes(passes, np.linspace(-2.5, 2.5, 7), items), np.ones(7)
    counts, fine = np.zeros(votes.table.shape), votes.log_p(FINE[::2])
    mean, variance, _ = passes.integrate(
        votes.block,
        votes.table,
        *votes.nodes[:2],
        0.3 * ones[:, None],
        2 * ones,
        0.5 * ones,
        counts,
    )
    shares = special.softmax(votes.chosen @ fine - (FINE[::2] - 0.3) ** 2, axis=1)
    exact = shares @ FINE[::2]
    sd = np.sqrt(shares @ FINE[::2] ** 2 - exact**2)
    assert_allclose((mean - exact) / sd, 0, atol=0.005)
    assert_allclose(variance**0.5, sd, rtol=0.005)
    expected = 0.5 * votes.chosen.T @ shares @ np.sin(FINE[::2])
    assert_allclose(counts @ np.sin(votes.nodes.points), expected, atol=1e-3)


def test_a_table_is_read_between_its_nodes(passes):
    """The steepest predictor moves by 0.45 from one node to the next."""
    theta = np.linspace(-2, 2, 41)
    votes = Votes(passes, theta, 20, nodes=64)
    votes.beta *= 0.45 / votes.nodes.spacing / np.abs(votes.beta).max()
    table, counts = votes.log_p(votes.nodes.points), np.zeros(votes.table.shape)
    passes.count_nodes(
        votes.block, votes.table, *votes.nodes[:2], theta[:, None], np.ones(41), counts
    )
    error = (counts * table).sum(1) - (votes.chosen.T * votes.log_p(theta)).sum(1)
    assert np.abs(error / np.maximum(votes.chosen.sum(0), 1)).max() < 2e-4


def test_quadrature_follows_a_career():
    """Against the forward and backward recursions, on two votes a term."""
    votes = Votes(kernels.passes, np.linspace(-1, 1, 8), 2, careers=np.array([0, 8]))
    prior = np.zeros((8, 1)), np.r_[1, np.full(7, 1 / 0.1)]
    mean, matrices, _ = Quadrature(votes.table, votes.nodes)(votes.block, None, prior, np.ones(8))

    grid = FINE[::20]
    likelihood, step = (
        np.exp(votes.chosen @ votes.log_p(grid)),
        np.exp(-(np.subtract.outer(grid, grid) ** 2) / 0.2),
    )
    before, after = [np.exp(-(grid**2) / 2)], [np.ones(len(grid))]
    for term in range(7):
        before.append(step @ (before[-1] * likelihood[term]))
        after.insert(0, step @ (after[0] * likelihood[7 - term]))
    shares = likelihood * before * after
    shares /= shares.sum(1, keepdims=True)
    exact = shares @ grid
    sd = np.sqrt(shares @ grid**2 - exact**2)
    assert_allclose((mean[:, 0] - exact) / sd, 0, atol=0.02)
    assert_allclose(matrices[kernels.passes.COVARIANCE_AT].ravel() ** 0.5, sd, rtol=0.02)
