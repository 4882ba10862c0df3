"""Regressions and plausible values, against the ideal points that cast the votes."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support.publics import cast, fit, panel, public, truth

from sqlirt import SqlirtError


@pytest.fixture(scope="module")
def poll():
    """Six items. The fit knows the parties, and not the ages, of which some are missing."""
    rng = np.random.default_rng(30)
    rows = public(rng, 6000).with_columns(age=rng.integers(20, 80, 6000))
    rows = rows.with_columns(pl.col("theta") + 0.03 * pl.col("age"))
    rows = rows.with_columns(weight=(0.2 * pl.col("theta") + rng.normal(0, 0.3, 6000)).exp())
    rows = rows.with_columns((pl.col("theta") - pl.mean("theta")) / pl.std("theta"))
    return fit(cast(rng, rows.drop("age"), 6))[1], rows


def least_squares(rows):
    x = rows.select(pl.lit(1), pl.col("party") == "Right", "age").to_numpy().astype(float)
    root = np.sqrt(rows["weight"].to_numpy())
    return np.linalg.lstsq(x * root[:, None], rows["theta"].to_numpy() * root)[0][1:]


def test_coefficients_are_not_shrunk_as_those_of_scores_are(poll):
    version, rows = poll
    found, true = version.regress(["party", "age"], labels=rows), least_squares(rows)
    assert found.select("covariate", "level").rows() == [
        ("(intercept)", None), ("party", "Left"), ("party", "Right"), ("age", None)
    ]  # fmt: skip
    assert_allclose(found["mean"][2:], true, rtol=0.05)
    assert (found["se"][2:] < 0.06 * true).all()
    scores = version.scores().select(pl.col("subject").cast(int), "theta")
    assert (least_squares(rows.drop("theta").join(scores, "subject")) < 0.85 * true).all()


def test_plausible_values_keep_the_slopes_and_the_spread(poll):
    version, rows = poll
    values = version.plausible_values(["party", "age"], draws=5, labels=rows)
    assert values.height == 5 * rows.height
    each = [least_squares(part) for part in values.partition_by("draw")]
    assert_allclose(np.mean(each, axis=0), least_squares(rows), rtol=0.06)
    assert_allclose(truth(values, "party")["sd"], truth(rows, "party")["sd"], atol=0.06)


def test_kinds_and_missing_values_are_as_a_models_covariates(poll):
    version, rows = poll
    labels = rows.select("subject", band=pl.col("age") // 40).filter(pl.col("subject") > 99)
    assert version.regress("band", labels=labels)["level"].to_list() == [None, None, "(missing)"]
    found = version.regress({"band": "categorical"}, labels=labels)
    assert found["level"].to_list() == [None, "0", "1", "(missing)"]
    with pytest.raises(SqlirtError, match="collinear"):
        version.regress(["party", "side"], labels=rows.select("subject", side="party"))
    with pytest.raises(SqlirtError, match="no attribute 'age'"):
        version.regress("age")


def test_a_panels_trend_is_paired():
    rows, votes = panel(np.random.default_rng(31), 600)
    version = fit(votes, walk_variance=0.01)[1]
    found = version.regress("term").row(-1, named=True)
    assert found["lower"] < np.diff(truth(rows, "term")["mean"][::2]) < found["upper"]
    assert found["se"] == pytest.approx(version.difference("term", 4, 0)["se"].item(), rel=0.25)
