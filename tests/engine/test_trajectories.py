"""Hamiltonian trajectories: the kernel against dense NumPy, and the chain against the local one."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support.kernels import Toy

import sqlirt
from benchmarks.bodies import senate_votes
from benchmarks.calibration.designs import chamber
from sqlirt import EM, Gibbs, Model
from sqlirt.engine import kernels
from sqlirt.engine.methods.mcmc import kinds

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class Path:
    """A toy with a prior of two directions, a tilt, and either careers or pooled spreads."""

    def __init__(self, build, link, is_static):
        self.passes = passes = kernels.load_passes(build)
        toy = self.toy = Toy(passes, link)
        rng, (rows, count) = toy.rng, (len(toy.theta), len(toy.values))
        self.groups = self.pools = None
        if is_static:
            toy.block, toy.follows = toy.block.as_static(), np.zeros(rows, bool)
            self.groups, self.pools = rng.integers(3, size=rows, dtype="i1"), np.full((2, 2), 15.0)
        self.panels = passes.Panels(toy.block, rng.permutation(count).astype("i4"))
        roots = rng.normal(size=(3, 2, 3, 3)) / 2
        self.precisions = roots @ roots.swapaxes(2, 3)
        self.tilt, self.normals = rng.normal(size=(2, rows + 2 * count))

    def follow(self, steps):
        toy, count = self.toy, len(self.toy.values)
        theta, values = toy.theta.copy(), toy.values.copy()
        curvature = np.tile([[9.0, 3], [3, 9]], (count, 1, 1))
        log_ratio, log_likelihoods = self.passes.follow_path(
            self.panels, toy.link, theta, values, np.full((len(theta), 1, 1), 9.0), toy.prior_mean,
            toy.prior_precision, self.groups, self.pools, curvature, toy.terms, self.precisions,
            0.7, self.tilt, self.normals, np.array(steps, float), np.nan,
        )  # fmt: skip
        return theta, values, log_ratio, log_likelihoods

    def log_posterior(self, theta, values):
        toy, away = self.toy, (theta - self.toy.prior_mean)[:, 0]
        log_p = toy.log_p(theta, values).sum() + self.tilt @ np.r_[theta.ravel(), values.ravel()]
        precisions, ways = self.precisions.sum(1)[toy.terms], []
        for sign in (1, -1):
            z = np.c_[sign * values, np.ones(len(values))]
            ways.append((0.7 * sign - np.einsum("ja,jab,jb->j", z, precisions, z)) / 2)
        log_p += np.logaddexp(*ways).sum()
        if self.groups is None:
            return log_p - away @ toy.joint_precision() @ away / 2
        free, *pooled = np.bincount(self.groups, toy.prior_precision * away**2)
        return log_p - (free + self.pools[:, 0] @ np.log(self.pools[:, 1] + pooled)) / 2


@pytest.fixture(params=[(link, s) for link in ("probit", "logit") for s in (True, False)], ids=str)
def kind(request):
    return request.param


@pytest.mark.parametrize("build", kernels.SUPPORTED)
def test_with_no_kick_the_ratio_is_that_of_the_posterior(build, kind):
    path = Path(build, *kind)
    toy, (theta, values, log_ratio, log_likelihoods) = path.toy, path.follow([[0, 1]])
    assert np.abs(theta - toy.theta).mean() > 0.1 and np.abs(values - toy.values).mean() > 0.1
    assert_allclose(log_likelihoods, [toy.log_p().sum(), toy.log_p(theta, values).sum()], rtol=1e-5)
    expected = path.log_posterior(theta, values) - path.log_posterior(toy.theta, toy.values)
    assert log_ratio == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("build", kernels.SUPPORTED)
def test_short_steps_keep_the_energy(build, kind):
    path = Path(build, *kind)
    toy, step = path.toy, 0.004
    theta, values, log_ratio, _ = path.follow(
        [[step / 2, step], *[[step] * 2] * 200, [step / 2, 0]]
    )
    gain = path.log_posterior(theta, values) - path.log_posterior(toy.theta, toy.values)
    assert gain > 50 and abs(log_ratio) < 0.005 * gain


@pytest.mark.parametrize("build", kernels.SUPPORTED)
@pytest.mark.parametrize("link", ["probit", "logit"])
def test_the_exact_forces_are_the_gradient(build, link):
    path = Path(build, link, False)
    toy = path.toy
    on_rows, on_items = path.passes.exact_forces(
        path.panels, toy.link, toy.theta, toy.values, toy.terms, path.precisions, 0.7
    )
    on_rows -= toy.joint_precision() @ (toy.theta - toy.prior_mean)
    forces = np.r_[on_rows.ravel(), on_items.ravel()] + path.tilt
    for way in 1e-5 * toy.rng.normal(size=(5, len(forces))):
        rows, items = way[: len(toy.theta), None], way[len(toy.theta) :].reshape(-1, 2)
        ends = [path.log_posterior(toy.theta + s * rows, toy.values + s * items) for s in (1, -1)]
        assert 2 * forces @ way == pytest.approx(ends[0] - ends[1], rel=1e-3)


def sampled(votes, model, draws):
    method = Gibbs(2, draws, threads=1, min_ess=1, max_rhat=9)
    return sqlirt.estimate(votes, model, method).posterior.theta


def test_two_blocs_have_the_posterior_of_the_local_chain(monkeypatch):
    votes = chamber(np.random.default_rng(2_000_000), 40, 240).votes
    found = sampled(votes, Model(), 1000)
    monkeypatch.setattr(kinds, "panels_of", lambda side, block: None)
    local = sampled(votes, Model(), 3000)
    errors = (found.mean - local.mean) / local.sd
    assert np.mean(errors**2) < 3 * np.mean(1 / found.ess_bulk + 1 / local.ess_bulk) < 0.01
    assert np.median(found.sd / local.sd) == pytest.approx(1, abs=0.04)


def test_a_loose_stated_walk_does_not_bend_the_trend(public):
    """Senators move far less than this. With no tilt, the error is 0.13."""
    terms = [senate_votes(public, n).with_columns(term=n) for n in range(114, 119)]
    votes = pl.concat(terms).filter(pl.col("item") % 5 == 0)
    model = Model(walk_variance=0.1, positive={"party": "200"})
    found, approximate = sampled(votes, model, 800), sqlirt.estimate(votes, model, EM()).posterior
    assert np.sqrt(np.mean(((found.mean - approximate.theta.mean) / found.sd) ** 2)) < 0.085
