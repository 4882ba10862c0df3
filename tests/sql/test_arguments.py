"""An argument finds what the fit stored, or is refused. It never just finds nothing."""

import polars as pl
import pytest

import sqlirt
from sqlirt import Model, SqlirtError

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
