"""The macros that hand back what was written."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import special
from support.made_up import TERMS, made_up

from sqlirt import SqlirtError
from sqlirt.data.tables import (
    cutpoint_table,
    extra_table,
    item_table,
    score_table,
    threshold_table,
    with_extras,
    with_intercepts,
)
from sqlirt.database.schema import Schema


def test_the_macros_and_the_pure_tables_agree(each_kind):
    fit, version = each_kind
    given = fit.dataset, fit.posterior
    assert_frame_equal(version.scores(dim=None), with_intercepts(score_table(*given), given[1]))
    assert_frame_equal(
        version.items(dim=None),
        with_extras(item_table(*given), extra_table(*given), cutpoint_table(given[1])),
    )
    assert_frame_equal(version.thresholds().drop("cutpoint", "cutpoint_2"), threshold_table(*given))
    last = version.record.dims
    assert_allclose(version.scores(dim=last)["theta"], fit.theta[:, -1])
    assert_allclose(version.items(dim=last)["beta"], fit.posterior.beta.mean[:, -1])
    tau = fit.posterior.tau.mean
    assert_allclose(version.thresholds()["tau"], tau[~np.isnan(tau)])


def test_only_a_binary_item_with_a_clear_slope_has_a_cutpoint(shelf):
    fit, version = shelf["weighted"]
    items, beta = version.items(), fit.posterior.beta
    is_clear = (beta.lower * beta.upper > 0)[:, 0]
    has_one = is_clear & (items["n_levels"] == 2).to_numpy()
    assert 0 < is_clear.sum() < len(items)
    assert items["cutpoint"].is_not_null().to_list() == has_one.tolist()
    expected = fit.posterior.tau.mean[:, 0] / beta.mean[:, 0]
    assert_allclose(items["cutpoint"].drop_nulls(), expected[has_one])
    steps = version.thresholds().filter(threshold=1)
    assert_allclose(steps["cutpoint"].drop_nulls(), expected[is_clear])


@pytest.mark.parametrize("party", ["Right", 200, 200.0])
def test_a_filter_takes_a_text_or_its_code(shelf, party):
    fit, version = shelf["plain"]
    wanted = fit.dataset.rows.filter(party="Right", ideology="10")
    assert version.scores(party=party, ideology=10)["subject"].equals(wanted["subject"])


def test_a_static_score_has_the_latest_labels_and_each_term_its_own(shelf):
    fit, version = shelf["terms"]
    assert version.scores()["party"][0] == "New"
    assert version.scores(term=80)["party"][0] != "New"
    career = version.trajectory(1)
    assert career["term"].to_list() == TERMS
    assert (career["party"] == "New").to_list() == [False, False, True]
    assert career["theta"].to_list() == [fit.theta[0, 0]] * 3
    assert career["pooled"].all()


def test_a_career_is_found_by_name_and_keeps_its_gap(shelf):
    fit, version = shelf["everything"]
    career = version.trajectory("member 2", dim=2)
    assert_allclose(career["theta"], fit.theta[3:6, 1])
    assert career["n_votes"].to_list() == [10, 0, 10]
    with pytest.raises(SqlirtError, match="no subject 'nobody'"):
        version.trajectory("nobody")


def test_a_key_goes_before_a_name_and_a_shared_name_is_refused(database):
    fit = made_up(3)
    rows = fit.dataset.rows.with_columns(name=pl.Series(["Smith", "SMITH", "1"]))
    version = replace(fit, dataset=replace(fit.dataset, rows=rows)).write(database)
    assert version.trajectory(1)["name"].to_list() == ["Smith"]
    with pytest.raises(SqlirtError, match=r"Several subjects are named 'smith'.*1, 2"):
        version.trajectory("smith")


def test_predictions_are_the_models_probabilities(each_kind):
    fit, version = each_kind
    rows, items = fit.dataset.rows, fit.dataset.items
    expected = fit.probabilities(fit.theta)
    place = {key: row for row, key in enumerate(rows.select("subject", "term").rows())}
    predicted = version.predict()
    assert len(predicted) == rows["subject"].n_unique() * len(items)
    for line in predicted.iter_rows(named=True):
        row = place[line["subject"], line["term"] if version.record.dynamic else None]
        item = int(line["item"][1:])
        chances = expected[row, item, : items["n_levels"][item]]
        found = [*line["probabilities"], line["probability"], line["expected"]]
        wanted = [*chances, chances[-1], chances @ np.arange(len(chances))]
        assert np.abs(np.subtract(found, wanted)).max() < 1e-8
    assert len(version.predict(subject=3, item="q1")) == 1
    with pytest.raises(SqlirtError, match="no item 'q99'"):
        version.predict(item="q99")


def test_the_normal_cdf_is_accurate_far_into_the_tail(shelf):
    with shelf["plain"][1].database.read() as session:
        cdf = (db := Schema(session)).helper("_normal_cdf")
        found = db.frame(f"SELECT x, {cdf}(x) AS p FROM (SELECT range / 7 x FROM range(-700, 700))")
    assert_allclose(found["p"], special.ndtr(found["x"].to_numpy()), rtol=3e-9, atol=1e-300)


def test_the_votes_read_back_as_fitted(each_kind):
    fit, version = each_kind
    levels = fit.matrix()
    rows, items = np.nonzero(levels >= 0)
    expected = fit.dataset.rows[rows].select(
        "subject",
        item=fit.dataset.items["item"].gather(items),
        level=pl.Series(levels[rows, items], dtype=pl.Int32),
    )
    assert_frame_equal(version.votes().select(expected.columns), expected, check_row_order=False)


def test_fit_statistics(shelf):
    fit, version = shelf["plain"]
    counts, record = fit.posterior.row_fit, version.record
    overall = version.fit_statistics().row(0, named=True)
    expected = {
        "log_likelihood": counts.log_likelihood.sum(),
        "accuracy": 1 - counts.errors.sum() / 600,
        "apre": (counts.minority.sum() - counts.errors.sum()) / counts.minority.sum(),
        "gmp": np.exp(counts.log_likelihood.sum() / 600),
    }
    for name, value in expected.items():
        assert overall[name] == pytest.approx(value) == getattr(record, name)
    assert_allclose(version.subject_fit()["gmp"], np.exp(counts.log_likelihood / 20))
    assert_allclose(version.item_fit()["accuracy"], 1 - fit.posterior.item_fit.errors / 30)


def test_hyperparameters_coefficients_and_dropped_votes(shelf):
    _, version = shelf["plain"]
    assert version.hyperparameters()["name"].to_list() == ["walk_variance", "coefficient"]
    coefficients = version.coefficients().select("covariate", "level", "mean", "ess")
    assert coefficients.rows() == [("region", "south", 0.5, 500)]
    assert version.dropped().rows() == [(None, "all agree", None, "unanimous", 30)]


def test_awkward_text_stays_as_written(database):
    keys = ["10", "2", "007", "7", "NA", "O'Neil", "=1+1", "<b>", "{irt}", "irt.x", "?"]
    fit = made_up(len(keys))
    labels = pl.struct(**{"a 'b'.{irt}": pl.lit("?"), "party ": pl.lit(None, pl.String)})
    rows = fit.dataset.rows.with_columns(subject=pl.Series(keys), attributes=labels)
    version = replace(fit, dataset=replace(fit.dataset, rows=rows)).write(
        database, "<i>it's {irt}?"
    )
    assert_frame_equal(version.scores()["subject", "attributes"], rows["subject", "attributes"])
    for key in keys:
        assert version.trajectory(key)["subject"].to_list() == [key]
    assert version.scores_by("a 'b'.{irt}")["value"].to_list() == ["?"]
    assert "&lt;i&gt;" in version._repr_html_()
    assert "<i>" not in version._repr_html_()
    assert "11 subjects, 20 items, 220 votes" in repr(version)


def test_a_keyword_that_the_macro_lacks_is_refused(shelf):
    with pytest.raises(SqlirtError, match=r"no keyword 'parti'.*'party'"):
        shelf["plain"][1].scores(parti="Left")
