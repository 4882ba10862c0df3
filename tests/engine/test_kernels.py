"""The kernels against dense NumPy and mpmath, in every instruction set that can run here."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import block_diag
from support.kernels import Toy, gradient

from sqlirt.engine import kernels
from sqlirt.engine.arrays import as_state
from sqlirt.engine.kernels import gauge
from sqlirt.engine.priors import ItemPrior, LearnedItems
from sqlirt.likelihoods import LINKS

SHAPES = [(link, k, d) for link in LINKS for k, d in [(2, 1), (5, 1), (2, 2), (3, 2), (4, 3)]]
SHAPES += [("probit", 2, 8)]
every_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


@pytest.fixture(params=kernels.SUPPORTED)
def passes(request):
    return kernels.load_passes(request.param)


def weigh(passes, toy, values):
    sums = np.zeros((toy.block.n_slots, toy.kernel.exact_sums_size))
    passes.weigh_items(
        toy.block, toy.link, toy.kernel.records(values), toy.theta, toy.weights, sums
    )
    return sums


def propagate(passes, toy, sd):
    rows, dims = toy.theta.shape
    records = toy.kernel.records(as_state(toy.values, sd))
    mean, squares = np.empty((rows, dims)), np.empty((4, rows, dims, dims))
    sums = np.zeros((toy.block.n_slots, toy.kernel.sums_size))
    passes.propagate(
        toy.block, toy.link, records, as_state(toy.theta, sd).astype("f4"), toy.prior_mean,
        toy.prior_precision, toy.weights, False, 1e-7, mean, squares, sums,
    )  # fmt: skip
    return mean, squares, sums


@every_shape
def test_likelihoods_and_gradients_by_row_and_by_slot(passes, shape):
    toy = Toy(passes, *shape)
    weights, d = toy.weights[toy.row], toy.dims
    rows, tallied = np.empty((len(toy.theta), 2)), np.zeros((toy.block.n_slots, 4))
    records = toy.kernel.records(toy.values)
    passes.tally(toy.block, toy.link, records, toy.theta, toy.weights, rows, tallied)
    sums = weigh(passes, toy, toy.values)
    assert_allclose(rows[:, 0], toy.by_row(toy.log_p()), rtol=1e-5, atol=1e-5)
    for found in (tallied[:, 0], sums[:, d + 1]):
        assert_allclose(found, toy.by_slot(weights * toy.log_p()), rtol=1e-5, atol=1e-5)
    exact = gradient(lambda values: toy.by_slot(weights * toy.log_p(values=values)), toy.values)
    turned = np.where(np.arange(len(sums)) % toy.levels, 1, -1)[:, None]
    assert_allclose(turned * sums[:, :d], exact[:, :d], rtol=1e-4, atol=1e-3)
    assert_allclose(-turned[:, 0] * sums[:, d], exact[:, d:].sum(1), rtol=1e-4, atol=1e-3)


def test_products_with_the_vote_matrix(passes):
    toy = Toy(passes, levels=3)
    slots, rows = (toy.rng.random((n, 4), "f4") for n in (toy.block.n_slots, toy.block.n_rows))
    by_row, by_slot = passes.sum_by_row(toy.block, slots), passes.sum_by_slot(toy.block, rows)
    assert_allclose(by_row.T, [toy.by_row(column[toy.slot]) for column in slots.T], rtol=1e-5)
    assert_allclose(by_slot.T, [toy.by_slot(column[toy.row]) for column in rows.T], rtol=1e-5)


@every_shape
def test_without_uncertainty_a_sweep_is_a_dense_newton_step(passes, shape):
    toy = Toy(passes, *shape)
    rows, d = toy.theta.shape
    mean, squares, _ = propagate(passes, toy, sd=0)

    def force(theta):
        return gradient(lambda at: toy.by_row(toy.log_p(at)), theta, 1e-4)

    curvatures = [gradient(lambda at, k=k: -force(at)[:, k], toy.theta, 1e-3) for k in range(d)]
    prior = toy.joint_precision()
    covariance = np.linalg.inv(prior + block_diag(*np.stack(curvatures, axis=1)))
    step = covariance @ (force(toy.theta).ravel() - prior @ (toy.theta - toy.prior_mean).ravel())
    step = step.reshape(rows, d)
    longest = np.maximum.reduceat(np.abs(step).max(1), toy.careers[:-1])[toy.subject]
    step *= np.minimum(1.5 / longest, 1)[:, None]
    blocks, at = covariance.reshape(rows, d, rows, d), np.arange(rows)
    close = 0.03 if toy.link.name == "logit" else 5e-4  # EM's logistic is a mixture of normals
    assert_allclose(mean, toy.theta + step, atol=close)
    assert_allclose(squares[0], blocks[at, :, at], atol=close)
    assert_allclose(squares[1, 1:], blocks[at[1:], :, at[:-1]], atol=close)


@every_shape
def test_instruction_sets_agree_on_an_uncertain_sweep(shape):
    builds = map(kernels.load_passes, kernels.SUPPORTED)
    plain, *others = (propagate(passes, Toy(passes, *shape), sd=0.15) for passes in builds)
    for other in others:
        for found, expected in zip(other, plain, strict=True):
            assert_allclose(found, expected, rtol=2e-3, atol=2e-3)


@every_shape
def test_subjects_are_accepted_by_the_metropolis_ratio(passes, shape):
    toy = Toy(passes, *shape)
    (rows, d), count = toy.theta.shape, len(toy.careers) - 1
    step_sizes, normals = toy.rng.uniform(0.3, 1.6, count), toy.rng.normal(size=rows * d)
    curvature = np.eye(d) * (0.3 * np.diff(toy.offsets))[:, None, None]
    records = toy.kernel.records(toy.values)

    def move(start, normals, exponentials):
        theta, accepted = start.copy(), np.empty(count, np.uint8)
        passes.sample_rows(
            toy.block, toy.link, records, theta, curvature, toy.prior_mean, toy.prior_precision,
            toy.weights, step_sizes, normals, exponentials, accepted,
            np.zeros((toy.block.n_slots, toy.kernel.exact_sums_size)),
        )  # fmt: skip
        return theta, accepted

    def energy(x, precision):
        return np.bincount(toy.subject.repeat(d), x.ravel() * (precision @ x.ravel())) / 2

    def log_flow(start, end):
        """The log posterior at the start, plus the log density of proposing the end."""
        prior_mean = move(start, 0 * normals, always)[0]
        jump = energy(end - prior_mean, prior + block_diag(*curvature)) / (
            step_sizes * (2 - step_sizes)
        )
        likelihood = np.bincount(toy.subject, toy.by_row(toy.log_p(start)))
        return likelihood - energy(start - toy.prior_mean, prior) - jump

    always, prior = np.full(count, np.inf), toy.joint_precision()
    proposal = move(toy.theta, normals, always)[0]
    log_ratio = log_flow(proposal, toy.theta) - log_flow(toy.theta, proposal)
    assert move(toy.theta, normals, 0.005 - log_ratio)[1].all()
    assert np.array_equal(move(toy.theta, normals, -0.005 - log_ratio)[0], toy.theta)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("width", [None, 0.001, 0.05, 1.0, 12.0])
def test_far_tails(passes, link, width):
    heights = np.array([-300, -40, -12, -6, -2.5, -0.3, 0, 0.4, 3, 7, 15, 40, 300.0])
    count, levels = len(heights), 2 if width is None else 3
    rows, ones = np.arange(count + 1), np.ones(count, np.int32)
    block = passes.Block(rows, np.arange(count, dtype="i4"), ones.astype("u1"), rows, count, levels)
    kernel = kernels.items.Items(
        levels * ones, 0 * ones, np.zeros(count, "i1"), 0 * ones, np.ones((count, levels)), 1, False
    )
    records = kernel.records(np.tile([1.0, 0.0, width or 0][:levels], (count, 1)))
    sums = np.zeros((block.n_slots, kernel.exact_sums_size))
    passes.weigh_items(block, LINKS[link], records, heights[:, None].copy(), 1.0 * ones, sums)
    cdf = mpmath.ncdf if link == "probit" else mpmath.sigmoid

    def log_p(m):
        if width is None:
            return mpmath.log(cdf(m))
        m = min(m, width - m)
        return mpmath.log(cdf(m) - cdf(m - width))

    with mpmath.workdps(40):
        exact = np.array([[mpmath.diff(log_p, m, h=1e-9), log_p(m)] for m in heights], float)
    # An interval under 0.02 wide is weighed as that one, which tells only far in a probit tail.
    close = 2e-3 if width == 0.001 else 1e-4
    assert_allclose(sums[1::levels, 1:3], exact, rtol=close, atol=close)


@pytest.mark.parametrize(("levels", "dims"), [(2, 1), (4, 1), (3, 3)])
@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("kind", [ItemPrior, LearnedItems])
def test_gauge_maps_change_no_probability_and_keep_their_books(levels, dims, sampled, kind):
    toy = Toy(kernels.passes, "probit", levels, dims)
    rows, items, edges = toy.theta.copy(), toy.values.copy(), np.array([0, 3])
    row_terms = np.arange(len(rows), dtype="i4") % 3
    follows = toy.follows & (row_terms > 0)
    prior = kind(dims, 2.0, False, toy.terms, 3)
    precisions, hyperprior = prior.precisions(prior.start()), prior.hyperprior(prior.start())

    def tables():
        subjects = toy.prior_mean, toy.prior_precision, toy.weights, follows
        return (
            gauge.row_moments(rows, None, *subjects, row_terms, 3)[0].sum(0),
            gauge.item_moments(items, items, None, toy.n_levels, toy.terms, 3, dims),
        )

    kept, count = tables(), 3 * gauge.noise_needed(1, dims)
    energy = np.vdot(precisions, kept[1])
    noise = (toy.rng.normal(size=count), toy.rng.exponential(size=count)) if sampled else ()
    maps, _ = gauge.find_maps(*kept, precisions, hyperprior, edges, False, False, 3, *noise)
    gauge.map_rows(rows, maps, row_terms)
    gauge.map_items(items, toy.n_levels, maps, toy.terms)
    assert np.abs(rows - toy.theta).max() > 0.05
    assert_allclose(toy.log_p(rows, items), toy.log_p(), atol=1e-9)
    for found, expected in zip(kept, tables(), strict=True):
        assert_allclose(found, expected, atol=1e-8)
    # A learned prior follows its items, and a fixed one does not.
    assert np.isclose(np.vdot(precisions, kept[1]), energy) == (kind is LearnedItems)


@pytest.mark.parametrize("log_odds", [-1.0, 0.0, 2.0])
def test_an_item_without_votes_has_the_moments_of_both_directions(log_odds):
    mean, sd, tilt, threshold_sd = 1.2, 0.6, 0.5, 0.9
    roots = np.array([[1 / sd, 0, -mean / sd], [-tilt / threshold_sd, 1 / threshold_sd, 0]])
    precisions, one = np.einsum("wa,wb->wab", roots, roots)[None].copy(), np.zeros(1, "i4")
    kernel = kernels.items.Items(one + 2, one, np.zeros(1, "i1"), one, np.zeros((1, 2)), 1, False)
    sums, state = np.zeros((2, kernel.sums_size)), np.array([[0.3, 0.1, 1, 0, 0, 1.0]])
    found, covariance, turned = kernel.newton(sums, state, precisions, log_odds, kept=0)

    lead, line = 2 * stats.logistic.cdf(log_odds) - 1, np.array([1, tilt])
    spread = (sd**2 + mean**2 * (1 - lead**2)) * np.outer(line, line)
    assert_allclose(found[0], lead * mean * line, atol=1e-12)
    assert_allclose(covariance[0], spread + np.diag([0, threshold_sd**2]))
    assert_allclose(turned[0], [*(mean * line), lead], atol=1e-12)


def test_an_instruction_set_that_cannot_run_is_refused():
    with pytest.raises(kernels.SqlirtError, match="SQLIRT_INSTRUCTIONS is 'neon9'"):
        kernels.load_passes("neon9")
