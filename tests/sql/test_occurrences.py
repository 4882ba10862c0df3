"""Follows and counts in a store: versions, macros, new subjects, checks and pictures."""

from typing import NamedTuple

import duckdb
import numpy as np
import polars as pl
import pytest

import sqlirt
from sqlirt import SqlirtError
from sqlirt.api.simulate import Simulation

FITTED, NEW = 300, 600
SIZES = {"follows": {"items": 80}, "counts": {"items": 400, "length": 300, "dispersion": 3}}


class Case(NamedTuple):
    store: sqlirt.Store
    made: Simulation
    votes: pl.DataFrame  # of the second version
    likelihood: str

    @property
    def version(self):
        return self.store.version("m")


@pytest.fixture(scope="module", params=SIZES)
def case(request):
    """The first version lacks the 60 furthest right, a tenth of the items and some counts."""
    name = request.param
    made = sqlirt.simulate(likelihood=name, subjects=FITTED + NEW, seed=2_000_000, **SIZES[name])
    votes = made.votes.filter(pl.col("subject") <= FITTED).join(
        made.subjects["subject", "party"], "subject"
    )
    right = made.subjects[:FITTED].top_k(60, by="theta")
    first = votes.join(right, "subject", "anti").filter(pl.col("item") % 10 > 0)
    first = first.with_columns(pl.col("response").clip(upper_bound=30))
    store = sqlirt.connect(duckdb.connect())
    store.fit("m", first, likelihood=name, positive={"party": "Right"})
    store.refresh("m", votes=votes)
    store.check("m")
    return Case(store, made, votes, name)


def with_truth(case, scores):
    return scores.cast({"subject": int}).join(case.made.subjects["subject", "theta"], "subject")


def test_a_refresh_keeps_the_scale(case):
    old, new = case.store.version("m", 1), case.version
    assert new.number == 2
    for table, key, name in (
        ("scores", "subject", "theta"),
        ("items", "item", "beta"),
        ("items", "item", "tau"),
        ("scores", "subject", "intercept"),
    ):
        both = getattr(old, table)().join(getattr(new, table)(), key)
        assert abs((both[name] - both[f"{name}_right"]).median()) < 0.15, name
    both = old.scores().join(new.scores(), "subject")
    assert np.polyfit(both["theta"], both["theta_right"], 1)[0] == pytest.approx(1, abs=0.05)
    assert new.scores()["theta"].mean() > 0.25


def test_the_stored_votes_are_the_counts(case):
    stored = case.version.call("votes").select(pl.col("subject", "item", "response").cast(int))
    assert sorted(stored.rows()) == sorted(case.votes.drop("party").rows())


def test_changes_counts_what_changed(case):
    changes = case.version.changes().drop_nulls("change")
    kept = case.votes.filter(pl.col("subject").cast(str).is_in(changes["subject"].implode()))
    is_new = pl.col("item") % 10 == 0
    assert changes["n_added"].sum() == len(kept.filter(is_new))
    assert changes["n_corrected"].sum() == len(kept.filter(~is_new, pl.col("response") > 30))
    assert changes.select(pl.corr("change", "own_votes")).item() > 0.3


def test_new_subjects_are_scored_with_honest_intervals(case):
    fitted = with_truth(case, case.version.scores())
    unit, origin = np.polyfit(fitted["theta"], fitted["theta_right"], 1)
    new = case.made.votes.filter(pl.col("subject") > FITTED)
    scores = with_truth(
        case, case.version.score(new.drop("response") if case.likelihood == "follows" else new)
    )
    truth = (scores["theta_right"] - origin) / unit
    assert 0.92 <= truth.is_between(scores["lower"], scores["upper"]).mean() <= 0.97
    assert scores.select(pl.corr("theta", "theta_right")).item() > 0.85


def test_new_votes_may_be_wide_or_repeated_but_not_strange(case):
    some = case.made.votes.filter(pl.col("subject") == FITTED + 1)
    long, version = case.version.score(some), case.version
    wide = some.pivot("item", index="subject", values="response")
    assert version.score(wide)["theta"].item() == pytest.approx(long["theta"].item())
    twice = version.score(pl.concat([some, some, some[:1].with_columns(item=pl.lit(-1))]))
    assert (twice["sd"].item() < 0.9 * long["sd"].item()) == (case.likelihood == "counts")
    assert twice["n_unknown_items"].item() == long["n_unknown_items"].item() + 1
    with pytest.raises(SqlirtError, match="'-2'"):
        version.score(some.with_columns(response=-2))


def test_predictions_add_up_to_the_totals(case):
    expected = case.version.predict().group_by("subject").agg(pl.sum("expected"))
    totals = case.votes.group_by(pl.col("subject").cast(str)).agg(pl.sum("response"))
    both = expected.join(totals, "subject")
    assert both["expected"].sum() == pytest.approx(both["response"].sum(), rel=0.05)
    assert both.select(pl.corr("expected", "response")).item() > 0.98


def test_the_parties_gap_is_recovered(case):
    fitted = with_truth(case, case.version.scores())
    unit = np.polyfit(fitted["theta"], fitted["theta_right"], 1)[0]
    means = dict(fitted.group_by("party").agg(pl.mean("theta_right")).rows())
    gap = case.version.difference("party", "Right", "Left")["difference"].item()
    assert gap * unit == pytest.approx(means["Right"] - means["Left"], rel=0.05)


def test_the_scale_predicts_hidden_votes_better_than_popularity(case):
    plain, fit = case.version.call("dimension_gain").to_dicts()
    assert (plain["dims"], fit["dims"]) == (0, 1)
    assert fit["gain"] > 5 * fit["gain_se"]
    assert 1 / case.version.record.n_items < plain["gmp"] < fit["gmp"] < 0.2
    paired = case.version.call("compare_held_out", "m")
    assert paired["log_likelihood"].item() == pytest.approx(fit["log_likelihood"])


def test_what_is_not_built_is_refused(case):
    for macro in (
        "thresholds",
        "item_curves",
        "subject_misfit",
        "check_summary",
        "ends_against_middle",
    ):
        with pytest.raises(SqlirtError, match="is of follows or counts"):
            case.version.call(macro)
    for settings, named in (
        ({"pairs": True}, "item_pairs"),
        ({"dif": "party"}, "dif"),
        ({"dims": 2}, "dims=2"),
    ):
        with pytest.raises(SqlirtError, match=named):
            case.store.check("m", **settings)
    with pytest.raises(SqlirtError, match="curves is not built"):
        case.version.plot.curves()


def test_the_pictures_show_the_items(case):
    name = "position" if case.likelihood == "follows" else "beta"
    places = dict(case.version.items()["item", name].rows())
    for chart in (case.version.plot.positions(), case.version.plot.popularity()):
        lines = max(
            chart.to_dict(validate=False)["datasets"].values(),
            key=lambda d: len(d) * ("item" in d[0]),
        )
        assert [line["place"] for line in lines] == pytest.approx(
            [places[line["item"]] for line in lines], abs=1e-4
        )


@pytest.mark.parametrize("case", ["follows"], indirect=True)
def test_flat_files_have_intercepts_and_positions(case, tmp_path):
    case.store.configure("m", individuals=True)
    case.store.export(tmp_path, format="parquet")
    scores, items = (pl.read_parquet(tmp_path / f"{name}.parquet") for name in ("scores", "items"))
    assert scores["intercept"].equals(case.version.scores()["intercept"])
    assert items["position"].equals(case.version.items()["position"])


@pytest.mark.parametrize("case", ["follows"], indirect=True)
def test_the_report_is_in_the_words_of_the_source(case, tmp_path):
    page = case.version.report(tmp_path / "report.html", individuals=False).read_text()
    assert "That is more than luck would explain" in page
    assert "Where 300 users stand on one scale" in page
    assert "Positions of the accounts" in page


@pytest.mark.parametrize("case", ["counts"], indirect=True)
def test_an_export_scores_new_subjects_as_the_store_does(case, tmp_path):
    case.store.configure("m", individuals=True)
    case.store.export(tmp_path / "out.duckdb")
    some = case.made.votes.filter(pl.col("subject") == FITTED + 1)
    exported = sqlirt.connect(tmp_path / "out.duckdb").version("m")
    assert exported.score(some)["theta"].item() == pytest.approx(
        case.version.score(some)["theta"].item()
    )
    assert exported.call("items").equals(case.version.items())
