"""The faster layouts of the votes, and the work by item in parts, against the plain ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from support.kernels import Toy

import sqlirt
from sqlirt import EM, Model
from sqlirt.engine import kernels
from sqlirt.engine.arrays import as_state
from sqlirt.engine.parallel import executor, shards


@pytest.fixture(params=kernels.SUPPORTED)
def passes(request):
    return kernels.load_passes(request.param)


@pytest.mark.parametrize("link", ["probit", "logit"])
@pytest.mark.parametrize("final", [False, True])
def test_runs_give_what_gathered_votes_give(passes, link, final):
    """Spreading the same items over sixteen times as many leaves no run worth having."""
    toy = Toy(passes, link, items=61, fewest=0.85)
    offsets, items, values, careers, count, _ = toy.block_arguments
    records, rows = toy.kernel.records(as_state(toy.values, 0.3)), len(toy.theta)
    width = toy.kernel.final_sums_size if final else toy.kernel.sums_size

    def swept(apart):
        block = passes.Block(offsets, items * apart, values, careers, count * apart, 2)
        spread = records.reshape(count, 2, -1).repeat(apart, axis=0).reshape(block.n_slots, -1)
        mean, matrices = np.empty((rows, 1)), np.empty((4, rows, 1, 1))
        sums = np.zeros((block.n_slots, width))
        passes.propagate(
            block, toy.link, spread, as_state(toy.theta, 0.2).astype("f4"), toy.prior_mean,
            toy.prior_precision, toy.weights, final, 1e-6, mean, matrices, sums,
        )  # fmt: skip
        no, yes = sums.reshape(-1, 2, width)[::apart].swapaxes(0, 1)
        return no.any(), mean, matrices, yes + no * np.where(np.arange(width) < 2, -1, 1)

    (has_noes, *gathered), (has_own_noes, *in_runs) = swept(16), swept(1)
    assert has_noes and not has_own_noes
    for found, expected in zip(in_runs, gathered, strict=True):
        assert_allclose(found, expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(("levels", "items"), [(2, 3), (2, 22), (3, 7), (5, 5)])
def test_a_long_survey_is_integrated_and_scored_as_in_numpy(passes, levels, items):
    toy, nodes = Toy(passes, levels=levels, rows=700, items=items, fewest=0.3), np.r_[-4:4:64j]
    table = (toy.rng.normal(size=(toy.block.n_slots, 1)) * np.tanh(nodes) / 3).astype("f4")
    chosen = np.zeros((700, len(table)))
    chosen[toy.row, toy.slot] = 1
    prior = -toy.prior_precision[:, None] * (nodes - toy.prior_mean) ** 2 / 2
    expected = softmax(chosen @ table + prior, axis=1)
    counts, shares = np.zeros(table.shape), np.empty(expected.shape, "f4")
    of_rows = toy.prior_mean, toy.prior_precision, toy.weights
    mean, *_ = passes.integrate(toy.block, table, -4, 8 / 63, *of_rows, counts, shares)
    assert_allclose(mean, expected @ nodes, atol=1e-4)
    assert_allclose(counts, chosen.T * toy.weights @ expected, atol=1e-3)

    by_slot, by_row = (toy.rng.random((count, 4), "f4") for count in chosen.shape[::-1])
    assert_allclose(passes.sum_by_row(toy.block, by_slot), chosen @ by_slot, rtol=1e-5)
    assert_allclose(passes.sum_by_slot(toy.block, by_row), chosen.T @ by_row, rtol=1e-5)

    later = np.empty((600, 64), "f4")
    part, of_part = toy.block.part(100, 700), (x[100:] for x in of_rows)
    passes.integrate(part, table, -4, 8 / 63, *of_part, counts, later)
    assert_array_equal(later, shares[100:])

    scores = toy.rng.normal(size=(len(table), 4, 64)).astype("f4")
    by_part = np.einsum("vn,vpn->pv", shares[toy.row], scores[toy.slot])
    # With room for the threshold that an outer level lacks, which is then dropped.
    wanted = np.zeros((700, items, levels + 3))
    for at, values in zip((0, toy.response + 1, toy.response + 2, -1), by_part, strict=True):
        wanted[toy.row, toy.item, at] = values
    wanted = np.delete(wanted, [1, levels + 1], axis=2)
    assert_allclose(passes.row_scores(toy.block, shares, scores), wanted, atol=1e-4)


@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_the_sums_over_past_sweeps(kind):
    rng = np.random.default_rng(2_000_000)
    past, weights = rng.normal(size=(5, 1111, 3)).astype(kind), rng.dirichlet(np.ones(5))
    products = kernels.history.products_with_last(tuple(past))
    assert_allclose(products, np.tensordot(past, past[-1], 2), atol=1e-2)
    found = kernels.history.weighted_sum(tuple(past), weights)
    assert found.dtype == kind
    assert_allclose(found, np.tensordot(weights, past, 1), atol=1e-5)


@pytest.mark.parametrize("model", [Model(), Model(parameters=1), Model(dims=2)], ids=repr)
def test_items_in_parts_give_one_fit_on_any_threads(monkeypatch, model):
    votes = sqlirt.simulate(
        "survey", subjects=600, items=150, dims=model.dims, seed=2_000_000
    ).votes
    monkeypatch.setattr(shards, "_SHARD_VOTES", 5000)

    def fitted(threads):
        fit = sqlirt.estimate(votes, model, EM(threads=threads, tolerance=1e-4)).posterior
        return fit.theta.mean, fit.theta.sd, fit.items["beta"].mean, fit.items["tau"].sd

    whole = fitted(1)
    monkeypatch.setattr(executor, "_PART_ITEMS", 20)
    for one, several, expected in zip(fitted(1), fitted(3), whole, strict=True):
        assert_array_equal(one, several)
        assert_allclose(one, expected, atol=1e-3)


@pytest.mark.parametrize("count", [1, 2, 5, 8, 11])
def test_a_sum_of_shards_is_the_same_in_any_order_of_arrival(count):
    rng = np.random.default_rng(2_000_000)
    results, found = rng.lognormal(0, 5, (count, 50)), []
    for _ in range(10):
        tree = executor._SumTree(count)
        *early, last = (tree.add(k, (results[k].copy(),)) for k in rng.permutation(count).tolist())
        assert not any(early)
        found.append(last[0])
    assert_array_equal(found, [found[0]] * 10)
    assert_allclose(found[0], results.sum(0))
