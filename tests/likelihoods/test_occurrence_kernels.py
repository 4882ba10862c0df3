"""The sums over all pairs, and the chain that rests on them, against dense arithmetic."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit

from benchmarks.calibration.occurrences import ranks
from sqlirt.engine.occurrences.lattice import Lattice, Zeros, of_rows
from sqlirt.engine.occurrences.normals import Normals
from sqlirt.likelihoods import OCCURRENCES

each_likelihood = pytest.mark.parametrize("name", OCCURRENCES)
MEANS = {"follows": expit, "counts": np.exp}
LOG_PROBABILITIES = {"follows": stats.bernoulli.logpmf, "counts": stats.poisson.logpmf}


@each_likelihood
def test_the_log_probability_is_that_of_the_family(name):
    rng = np.random.default_rng(2_000_000)
    eta = rng.uniform(-8, 8, 500)
    response = OCCURRENCES[name].simulate(eta.copy(), 1, rng)
    expected = LOG_PROBABILITIES[name](response, MEANS[name](eta))
    assert OCCURRENCES[name].log_probability(eta, response) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(("name", "bend"), [("follows", 0), ("follows", -0.7), ("counts", 0)])
def test_the_lattice_gives_the_sums_over_the_dense_matrix(name, bend):
    rng = np.random.default_rng(2_000_001)
    rows, items = (Normals(rng.normal([[0], [-1]], 0.8, (2, count))) for count in (300, 70))
    (theta, intercept), (beta, level), weights = rows.mean, items.mean, rng.uniform(0.3, 1, 70)
    eta = np.outer(theta, beta) + (intercept + bend * theta**2)[:, None] + level
    mean, cumulant = MEANS[name](eta), np.exp(eta) if name == "counts" else np.logaddexp(0, eta)
    lattice = Lattice.around(rows, OCCURRENCES[name], 0.25, bend)
    zeros = Zeros(OCCURRENCES[name], lattice)

    by_row = of_rows(lattice, zeros.row_table(items, weights), rows, np.zeros((2, 300)))
    along = mean * (beta + 2 * bend * theta[:, None])
    assert -by_row.height == pytest.approx(cumulant @ weights, rel=1e-3)
    assert -by_row.gradient == pytest.approx(np.array([along, mean]) @ weights, rel=2e-3, abs=5e-3)

    by_item = zeros.of_items(items, lattice.spread(rows, np.ones(300)), np.zeros((2, 70)), weights)
    assert -by_item.height == pytest.approx(weights * cumulant.sum(0), rel=1e-3)
    expected = weights * [theta @ mean, mean.sum(0)]
    assert -by_item.gradient == pytest.approx(expected, rel=2e-3, abs=5e-3)


@each_likelihood
def test_the_truth_has_a_uniform_rank_among_the_draws(name):
    """A short run of the simulation-based calibration in `benchmarks`."""
    found = pl.DataFrame([ranks(name, 2_000_000 + seed, draws=3, thin=10) for seed in range(40)])
    chances = {c.name: stats.chisquare(np.bincount(c, minlength=4)).pvalue for c in found}
    assert min(chances.values()) > 0.01 / len(chances), chances
