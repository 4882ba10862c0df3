"""Items that a group answers differently at the same ideal point."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.commands import run

import sqlirt
from sqlirt import SqlirtError


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Women lie half a unit higher, and q0 and q1 are one unit easier for them besides."""
    rng, count = np.random.default_rng(2_000_000), 3000
    is_woman = rng.random(count) < 0.5
    theta = rng.standard_normal(count) + 0.5 * is_woman
    utility = np.outer(theta, rng.lognormal(0, 0.3, 15)) + rng.normal(0, 0.6, 15)
    utility += rng.standard_normal(utility.shape) + np.outer(is_woman, np.arange(15) < 2)
    answers = pl.DataFrame((utility > 0).astype(int), [f"q{k}" for k in range(15)])
    answers = answers.with_row_index("subject").with_columns(
        gender=np.where(is_woman, "woman", "man"), coin=rng.integers(3, size=count)
    )
    path = tmp_path_factory.mktemp("dif") / "poll.duckdb"
    sqlirt.connect(path).fit("m", answers, wide="q*", attributes=["gender", "coin"])
    return path


def test_the_shifted_items_are_flagged_and_measured(path):
    version = sqlirt.connect(path).version("m")
    women = version.dif("gender").filter(value="woman")
    assert set(women.filter("flagged")["item"]) == {"q0", "q1"}
    errors = (women["shift"] - women["flagged"]) / women["se"]
    assert errors.abs().max() < 3.5
    assert not version.dif("coin")["flagged"].any()


def test_labels_may_come_from_a_frame(path):
    version = sqlirt.connect(path).version("m")
    labels = version.scores().select("subject", sex=pl.col("attributes").struct.field("gender"))
    assert_frame_equal(version.dif("sex", labels=labels), version.dif("gender"))
    for label, message in {"age": "age", "subject": "subject_misfit"}.items():
        with pytest.raises(SqlirtError, match=message):
            version.dif(label)


def test_the_command_stores_it_for_sql(path):
    store = sqlirt.connect(path)
    computed = store.version("m").dif("gender")
    with pytest.raises(SqlirtError, match="--dif gender"):
        store.sql("FROM irt.dif('m', 'gender')")
    arguments = "--dif", "Gender", "--no-pairs", "--no-held-out", "--json"
    printed = json.loads(run("check", path, "m", *arguments).stdout)
    assert {line["item"] for line in printed["dif"]} == {"q0", "q1"}
    assert_frame_equal(store.sql("FROM irt.dif('m', 'gender')"), computed, check_dtypes=False)


def test_the_scale_of_several_dimensions_holds_while_the_items_are_fitted_again():
    """Women lie a unit higher on the first of three traits, and a0 is 1.5 easier besides."""
    rng, count = np.random.default_rng(2_000_000), 400
    is_woman = rng.random(count) < 0.5
    theta = rng.normal(0, 0.7, (count, 3)) + rng.normal(0, 0.7, (count, 1))
    theta[:, 0] += is_woman - 0.5
    utility = 1.3 * theta.repeat(7, axis=1) + rng.standard_normal((count, 21))
    utility[:, 0] += 1.5 * (is_woman - 0.5)
    answers = pl.DataFrame((utility > 0).astype(int), [f"{t}{k}" for t in "abc" for k in range(7)])
    answers = answers.with_row_index("subject").with_columns(woman=is_woman.astype(int))
    version = sqlirt.connect(":memory:").fit(
        "m", answers, method=sqlirt.EM(), wide="??", attributes=["woman"],
        loadings={trait: f"{trait}*" for trait in "abc"},
    )  # fmt: skip
    women = version.dif("woman").filter(value="1")
    assert women.filter("flagged")["item"].to_list() == ["a0"]
    assert ((women["shift"] - 1.5 * women["flagged"]) / women["se"]).abs().max() < 3.5
