"""An argument finds what the fit stored, or is refused. It never just finds nothing."""

import polars as pl
import pytest

import sqlirt
from sqlirt import EM, Model, SqlirtError

VOTES = sqlirt.simulate(subjects=12, items=12, terms=2, turnover=0).votes


@pytest.fixture(scope="module")
def store():
    store = sqlirt.connect(":memory:")
    store.fit("bare", VOTES.drop("term"))
    return store


@pytest.mark.parametrize(("zone", "kind"), [(None, "TIMESTAMP"), ("Asia/Tokyo", "TIMESTAMPTZ")])
def test_times_are_spelt_as_the_fit_spelt_them(store, zone, kind):
    votes = VOTES.with_columns(
        term=pl.datetime(2020, pl.col("term"), 1, time_zone=zone),
        item=pl.datetime(2021, 1, pl.col("item"), time_zone=zone),
    )
    version = store.fit(kind, votes, Model(walk_variance=0.1))
    last = votes["term"].max()
    assert len(version.scores(term=last)) == 12
    assert len(store.sql(f"FROM irt.scores('{kind}', term := {kind} '{last}')")) == 12
    later = f"FROM irt.scores('{kind}') WHERE term_date > DATE '2020-01-15'"
    assert len(store.sql(later)) == 12
    assert len(version.score(votes).join(version.scores(), ["subject", "term"])) == 24


@pytest.mark.parametrize("label", ["term", "party", "ideology"])
def test_a_filter_needs_its_label_and_one_value(store, label):
    with pytest.raises(SqlirtError, match=f"no attribute '{label}' to filter on"):
        store.sql(f"FROM irt.scores('bare', {label} := 1)")
    with pytest.raises(SqlirtError, match="Give one value"):
        store.sql(f"FROM irt.scores('bare', {label} := [1, 2])")
    with pytest.raises(SqlirtError, match="Give one value"):
        store.version("bare").scores(**{label: [1, 2]})


def test_new_votes_may_be_any_frame_that_a_fit_takes(store):
    version, votes = store.version("bare"), VOTES.filter(subject=1)
    expected = pytest.approx(version.score(votes)["theta"].to_list())
    for given in (votes.to_dict(as_series=False), votes.to_pandas().set_index("subject")):
        assert version.score(given)["theta"].to_list() == expected


@pytest.fixture(scope="module")
def waves(store):
    """Waves 9, 10 and 11 of new respondents. Item 0 is in all, 1 in two, and the rest in one."""
    asked = {9: [0, 1, 2, 3], 10: [0, 1, 4, 5], 11: [0, 6, 7]}
    lines = [
        (40 * term + i, term, item, int((i + 7 * item) % 40 < 15 + item), ("Dem", "Rep")[i // 20])
        for term, items in asked.items()
        for item in items
        for i in range(40)
    ]
    votes = pl.DataFrame(lines, ["subject", "term", "item", "response", "party"], orient="row")
    store.fit("panel", votes.with_columns(pl.col("subject") % 40), Model(walk_variance=0.1), EM())
    store.fit("waves", votes, method=EM())
    return asked


@pytest.mark.parametrize("model", ["waves", "panel"])
def test_a_term_has_the_items_that_were_asked_in_it(store, waves, model):
    version = store.version(model)
    for term, items in waves.items():
        assert sorted(map(int, version.items(term=term)["item"])) == items
    own = version.item_information().filter(pl.col("item").is_in(["0", "6", "7"]))
    expected = own.group_by("theta").agg(pl.sum("information")).sort("theta")["information"]
    found = version.test_information(term="latest")["information"]
    assert found.to_list() == pytest.approx(expected.to_list())


@pytest.mark.parametrize("macro", ["scores", "ranks", "items", "predict"])
def test_a_term_is_found_as_the_latest_or_by_a_subquery_and_else_is_an_error(store, waves, macro):
    def asked(term):
        found = store.sql(f"FROM irt.{macro}('panel', term := {term})")
        return sorted(found.with_columns(pl.col(pl.Float64).round(9)).rows(), key=str)

    subquery = "(SELECT max(term_number) FROM irt.trajectory('panel', 1))"
    assert asked(11) == asked("'latest'") == asked(subquery) != asked(9)
    with pytest.raises(SqlirtError, match=r"no term '12'. Give one of 10, 11, 9"):
        asked(12)


def test_a_label_is_found_in_any_case_and_else_is_an_error(store, waves):
    version = store.version("waves")
    assert version.scores(party="dEM")["party"].to_list() == ["Dem"] * 60
    assert version.polarization(left="dem", right="REP")["left"].to_list() == ["Dem"] * 3
    for call in (version.scores, version.ranks, version.scores_by_term):
        with pytest.raises(SqlirtError, match=r"no party 'Green'. Give one of Dem, Rep"):
            call(party="Green")


@pytest.mark.parametrize(
    "call",
    ["scores('panel')", "ranks('panel')", "trajectory('panel', 1)", "compare('panel', 1, 2)",
     "scores_by_term('waves')", "polarization('waves')", "scores_by('waves', ['party', 'term'])",
     "current_scores"],
)  # fmt: skip
def test_numbered_terms_sort_and_compare_as_numbers(store, waves, call):
    query = f"SELECT DISTINCT term_number FROM irt.{call} WHERE term_number > 8 ORDER BY 1"
    assert store.sql(query)["term_number"].to_list() == [9, 10, 11]
