"""NumPy, Cython and SQL against one oracle, for every likelihood and link of the registry.

The oracle works in 30 digits, and averages by brute force. It shares nothing with the product.
"""

from functools import cache
from itertools import product

import mpmath
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special
from support.made_up import made_up, with_every_line

from sqlirt import Model, SqlirtError, simulate
from sqlirt.database.connection import Database
from sqlirt.database.schema import Schema
from sqlirt.engine.item_side import count_votes
from sqlirt.engine.parallel.executor import local_executor
from sqlirt.engine.parallel.shards import cut
from sqlirt.engine.problem import pose
from sqlirt.engine.tables import Nodes, Table
from sqlirt.likelihoods import LIKELIHOODS, LINKS, likelihood_of

# From the probability q that predictor and noise fall in a level, to that of the response.
RESPONSES = {
    "cumulative": lambda q, level, extras: q,
    "unfolding": lambda q, level, extras: q,
    "guessing": lambda q, level, extras: level * extras[0] + (1 - extras[0]) * q,
}
LOG_CDFS = {"probit": special.log_ndtr, "logit": special.log_expit}
PREDICTORS = np.array([-30, -8, -2.5, -0.3, 0, 0.7, 3, 8, 30.0])
VARIANCES = [0, 0.3, 4, 20]
FREE_EXTRA = -1.2

each_kind = pytest.mark.parametrize(("name", "link"), list(product(LIKELIHOODS, LINKS)))


def item_of(name, link):
    """Its thresholds and its extras. A bend only moves the predictor: see test_unfolding.py."""
    likelihood = likelihood_of(name, link)
    values = {"share": special.expit(FREE_EXTRA), "bend": 0.0, "number": FREE_EXTRA}
    extras = [values[block.kind] for block in likelihood.extras]
    return [-0.4, 0.1, 2.0][: likelihood.most_levels - 1], extras


def log_average(link, x, variance):
    if not variance:
        return float(LOG_CDFS[link](x))
    z = np.linspace(-40, 40, 8001)
    weights = -(z**2) / 2 - special.logsumexp(-(z**2) / 2)
    return special.logsumexp(LOG_CDFS[link](x + variance**0.5 * z) + weights)


@cache
def exact(name, link, predictor, level, variance):
    thresholds, extras = item_of(name, link)
    low, high = ([-np.inf, *thresholds, np.inf][level + k] - predictor for k in (0, 1))
    low, high = (-high, -low) if low + high > 0 else (low, high)
    with mpmath.workdps(30):
        q = mpmath.exp(log_average(link, high, variance))
        q -= mpmath.exp(log_average(link, low, variance)) if low > -np.inf else 0
        return float(mpmath.log(RESPONSES[name](q, level, extras)))


def oracle(name, link, variance, predictors=PREDICTORS, step=0.01):
    """log p, its gradient and its negative curvature, each [predictors, levels]."""
    levels = range(len(item_of(name, link)[0]) + 1)
    down, at, up = (
        np.array([[exact(name, link, x + h, k, variance) for k in levels] for x in predictors])
        for h in (-step, 0, step)
    )
    return at, (up - down) / (2 * step), (2 * at - up - down) / step**2


def tolerance(link, variance):
    """The logit's average has no closed form."""
    return 0.01 if link == "logit" and variance else 1e-7


@each_kind
@pytest.mark.parametrize("variance", VARIANCES)
def test_numpy(name, link, variance):
    thresholds, extras = item_of(name, link)
    items = np.tile([1, *thresholds, *extras], (len(PREDICTORS), 1))
    variances = np.full(len(items), variance) if variance else None
    found = likelihood_of(name, link).probabilities(PREDICTORS[:, None], items, variances)
    assert_allclose(np.log(found), oracle(name, link, variance)[0], atol=tolerance(link, variance))


@pytest.fixture(scope="module")
def database():
    database = Database(":memory:")
    made_up().write(database)
    with database.write() as session:
        with_every_line(session)
    return database


@each_kind
@pytest.mark.parametrize("variance", VARIANCES)
def test_sql(database, name, link, variance):
    thresholds, extras = item_of(name, link)
    ends = [-1e4, *thresholds, 1e4]
    votes = pl.DataFrame(
        [(x, k, ends[k], ends[k + 1]) for x in PREDICTORS for k in range(len(ends) - 1)],
        ["eta", "level", "below", "above"],
        orient="row",
    ).with_columns(
        likelihood=pl.lit(name),
        link=pl.lit(link),
        variance=float(variance),
        thresholds=thresholds,
        extras=pl.lit(extras, pl.List(pl.Float64)),
    )
    with database.read() as session, session.registered(votes) as table:
        weighed, listed = map((db := Schema(session)).helper, ("_likelihood", "_probabilities"))
        found = db.frame(
            f"SELECT log_p, gradient, curvature, {listed}(likelihood, link, eta, variance, "
            f"thresholds, extras)[level + 1] AS p FROM {weighed}('{table}') ORDER BY eta, level"
        )
    log_p, gradient, curvature = (part.ravel() for part in oracle(name, link, variance))
    close = tolerance(link, variance)
    assert_allclose(found["log_p"], log_p, atol=close)
    assert_allclose(found["gradient"], gradient, atol=close + 1e-4)
    assert_allclose(found["curvature"], curvature, atol=close + 1e-3)
    assert_allclose(found["p"], np.exp(log_p), rtol=close, atol=1e-15)


@each_kind
def test_cython(name, link):
    """Through the table that quadrature and the sampler read. The compiled passes share its link,
    and tests/engine/test_kernels.py holds them to oracles of their own."""
    thresholds, extras = item_of(name, link)
    dataset = made_up(items=2, levels=len(thresholds) + 1).dataset
    problem = pose(dataset, Model(likelihood=name, link=link))
    with local_executor(cut(problem), 1) as executor:
        side = count_votes(problem, executor)
    nodes = Nodes(-32.0, 1.0, 64)
    items, free = np.tile([1, *thresholds], (2, 1)), np.full((2, len(extras)), FREE_EXTRA)
    table = Table(side, nodes, items, free * (not problem.likelihood.bends))
    log_p, gradient, _ = oracle(name, link, 0, nodes.points.astype(float))
    assert_allclose(table.log_p.reshape(2, -1, 64)[1].T, log_p, rtol=1e-5, atol=1e-5)
    assert_allclose(-table.scores[1, :, 1:3].sum(1).T, gradient, rtol=1e-3, atol=1e-3)


@each_kind
def test_simulated_responses_have_these_probabilities(name, link):
    thresholds, _ = item_of(name, link)
    levels = len(thresholds) + 1
    truth = simulate(
        "survey", subjects=20_000, items=2, observed=1, levels=levels, likelihood=name, link=link
    )
    likelihood = likelihood_of(name, link)
    items = truth.items.drop("item", "n_levels").to_numpy()
    rows, asked = (truth.votes[key].to_numpy() - 1 for key in ("subject", "item"))
    expected = likelihood.probabilities(
        truth.subjects["theta"].to_numpy()[rows, None], items[asked]
    )
    residuals = np.eye(levels)[truth.votes["response"]] - expected
    for part in (expected[:, 0] > 0.6, expected[:, 0] <= 0.6):
        sd = np.sqrt((expected * (1 - expected))[part].sum(0))
        assert (np.abs(residuals[part].sum(0)) <= 4 * sd).all()


def test_an_unknown_name_is_an_error_everywhere(database):
    with pytest.raises(SqlirtError, match=r"likelihood is 'nominal'.*cumulative"):
        Model(likelihood="nominal")
    with pytest.raises(SqlirtError, match="no likelihood 'cumulative' with the link 'cloglog'"):
        likelihood_of("cumulative", "cloglog")
    fit = made_up()
    for name, change in {"link": "link = 'cloglog'", "likelihood": "specification = ?"}.items():
        version = fit.write(database, name)
        with database.write() as session:
            Schema(session).execute(
                f"UPDATE {{irt}}.versions SET {change} WHERE model = '{name}'",
                ['{"model": {"likelihood": "nominal"}}'] if name == "likelihood" else None,
            )
        for macro in ("predict", "item_curves", "subject_misfit"):
            with pytest.raises(SqlirtError, match="which these macros do not know"):
                version.call(macro)
