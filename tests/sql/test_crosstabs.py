"""Several labels, labels from a table, and differences, against the ideal points of the votes."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support.publics import cast, fit, panel, public, truth, waves

from sqlirt import SqlirtError


@pytest.fixture(scope="module")
def poll():
    """Two weighted waves. `urban` is in a table of its own, and the fit does not know of it."""
    rng = np.random.default_rng(20)
    rows = waves(rng, 2, 3000, shift=0.3).with_columns(urban=rng.random(6000) < 0.4)
    rows = rows.with_columns(pl.col("theta") - 0.6 * pl.col("urban"))
    rows = rows.with_columns(weight=(0.2 * pl.col("theta") + rng.normal(0, 0.3, 6000)).exp())
    store, version = fit(cast(rng, rows.drop("urban"), 8))
    with store.database.write() as session, session.registered(rows) as source:
        session.execute(f"CREATE TABLE people AS SELECT subject, urban FROM {source}")
    return store, version, rows


def errors(found, true):
    return (found["mean"] - true["mean"]) / (found["mean_upper"] - found["mean"]) * 1.96


def test_a_crosstab_is_the_summaries_of_its_cells(poll):
    _, version, rows = poll
    found = version.scores_by(["party", "term"])
    assert found["value"].to_list() == ["Left/0", "Left/1", "Right/0", "Right/1"]
    assert found["labels"][1] == {"party": "Left", "term": "1"}
    assert errors(found, truth(rows, "party", "term")).abs().max() < 3
    assert_allclose(found["mean"][1::2], version.scores_by_party(term="latest")["mean"])


def test_labels_come_from_a_table_a_frame_or_a_query(poll):
    store, version, rows = poll
    found = version.scores_by(["URBAN", "party"], labels="people")
    assert found["labels"][0] == {"urban": "false", "party": "Left"}
    true = truth(rows, "urban", "party")
    assert errors(found, true).abs().max() < 3
    assert (found["mean_score"] - true["mean"]).abs().max() > 0.1
    by_term = rows.select("subject", "term", "urban")
    some = version.scores_by(["urban", "term"], labels=by_term.filter(pl.col("subject") > 9))
    assert some.filter(value="/0")["n"].to_list() == [10]
    other_model = (
        "WITH halves AS (SELECT subject, theta > 0 AS party FROM irt.scores('m')) "
        "SELECT value FROM irt.scores_by('m', 'party', labels := 'halves')"
    )
    assert store.sql(other_model)["value"].to_list() == ["false", "true"]


@pytest.mark.parametrize(
    ("attribute", "labels", "message"),
    [
        ("age", {"subject": [1], "urban": [1]}, "no attribute 'age'.*party.*urban"),
        ("urban", {"id": [1], "urban": [1]}, "Add one named subject"),
        ("urban", {"subject": [1, 1], "urban": [1, 2]}, "gives the subject '1' both"),
        ("urban", {"subject": ["a"], "urban": [1]}, "none of the subjects"),
        (["party", "PARTY"], None, "Name each label once"),
        ([], None, "Name each label once"),
    ],
)
def test_labels_that_cannot_be_meant_are_refused(poll, attribute, labels, message):
    with pytest.raises(SqlirtError, match=message):
        poll[1].scores_by(attribute, labels=labels)


def test_a_difference_is_the_first_mean_less_the_second(poll):
    _, version, rows = poll
    [found] = version.difference("term", "latest", 0, party="right").to_dicts()
    true = truth(rows, "party", "term")["mean"].diff()[3]
    assert found["lower"] < found["posterior_lower"] < true < found["posterior_upper"]
    assert found["difference"] == pytest.approx(found["mean_a"] - found["mean_b"])
    [cells] = version.difference(["party", "term"], "Right/1", "right/0").to_dicts()
    assert (cells["difference"], cells["se"]) == pytest.approx((found["difference"], found["se"]))
    for b, message in {7: "No one group has the term '7'.*0, 1", "latest": "one group"}.items():
        with pytest.raises(SqlirtError, match=message):
            version.difference("term", 1, b)


def test_a_panel_that_answers_twice_is_not_taken_for_two_samples():
    """Everybody moves by 0.25 a wave, give or take 0.14, so sampling adds next to nothing."""
    rows, votes = panel(np.random.default_rng(21), 600)
    _, version = fit(votes, walk_variance=0.01)
    [found] = version.difference("term", 4, 0).to_dicts()
    assert found["lower"] < np.diff(truth(rows, "term")["mean"][::2]) < found["upper"]
    assert found["se"] < 0.7 * np.hypot(*version.scores_by_term()["se"][::2])


def test_a_subjects_move_is_known_better_than_its_two_places():
    """The steps are the prior's, so the errors of the moves should be standard normal."""
    rng = np.random.default_rng(22)
    first = public(rng, 500)
    steps = rng.normal(0, 0.2, (4, 500)).cumsum(0)
    rows = pl.concat(first.with_columns(pl.col("theta") + s, term=t) for t, s in enumerate(steps))
    store, version = fit(cast(rng, rows, 10), walk_variance=0.04)
    assert not version.record.draws_stored
    found = store.sql(
        "SELECT c.* FROM range(60) r(i), irt.compare('m', i, i, term := 3, term_b := 1) c "
        "ORDER BY i"
    )
    true = (steps[3] - steps[1])[:60] / rows["theta"].std()
    assert ((found["difference"] - true) / found["sd"]).std() == pytest.approx(1, abs=0.2)
    assert found["sd"].mean() < 0.75 * 2**0.5 * version.scores()["sd"].mean()


def test_a_static_model_cannot_say_who_moved(poll):
    with pytest.raises(SqlirtError, match=r"static.*walk_variance"):
        poll[1].compare(1, 1, term_b=0)


def test_reliability_is_the_squared_correlation_with_the_truth(poll):
    _, version, rows = poll
    both = rows.join(version.scores().select(pl.col("subject").cast(int), score="theta"), "subject")
    moments = np.cov(both["theta"], both["score"], aweights=both["weight"])
    expected = moments[0, 1] ** 2 / moments[0, 0] / moments[1, 1]
    assert version.reliability()["reliability"].item() == pytest.approx(expected, abs=0.02)
