"""The failures that feeds have, and the sound nights that must pass."""

import duckdb
import numpy as np
import polars as pl
import pytest
from support.commands import run
from support.polls import POLL, STEADY, add_answers, wave
from support.stores import RIGHT, VOTES, add_items, make_congress, run_sql

import sqlirt
from sqlirt import SqlirtError, Votes

FLIPPED = (1 - pl.col("response")).alias("response")


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    """Six terms of 20 roll calls."""
    path = tmp_path_factory.mktemp("series") / "votes.duckdb"
    make_congress(path, first_items=100, items=20, terms=6)
    sqlirt.connect(path).fit("m", VOTES, RIGHT, "em", term="term")
    return path.read_bytes()


@pytest.mark.parametrize(
    ("damage", "reason", "loosened"),
    [
        ("DELETE FROM votes WHERE item > 81", "in term 5, votes fell by 9", "max_shrink"),
        ("DELETE FROM votes WHERE item > 90", "in term 5, votes fell by", "max_shrink"),
        (
            "UPDATE votes SET item = item + 500 WHERE term = 5",
            "published items are gone",
            "max_shrink",
        ),
        (
            "DELETE FROM members WHERE term = 5 AND subject > 8",
            "subjects in term 5 no longer have name",
            "max_unlabelled",
        ),
        (
            "DELETE FROM members WHERE term = 6; INSERT INTO votes FROM every_vote WHERE term = 6",
            "40 of 40 subjects in term 6 have no name",
            "max_unlabelled",
        ),
        (
            "UPDATE members SET party = if(party = 'Left', 'Right', 'Left') WHERE term = 5",
            "subjects in term 5 are now in another party",
            "max_unlabelled",
        ),
    ],
)
def test_harm_to_one_term_of_several_is_held(series, tmp_path, damage, reason, loosened):
    (path := tmp_path / "votes.duckdb").write_bytes(series)
    run_sql(path, damage)
    assert reason in run("refresh", path, code=3).stderr
    store = sqlirt.connect(path)
    store.configure("m", **{loosened: 1})
    assert store.refresh("m").published


def test_a_wave_in_place_of_all_the_earlier_ones_is_held(poll):
    poll.fit("poll", term=None)
    poll.sql("DELETE FROM answers")
    add_answers(poll.database.path, wave(3, 320))
    assert "300 of the 300 published subjects are gone" in poll.refresh("poll").held_reason


@pytest.mark.parametrize(
    ("garbled", "reason"),
    [
        (wave(3).with_columns(FLIPPED), "fit the items better with the codes reversed"),
        (
            wave(3).with_columns(pl.when(item="q1").then(FLIPPED).otherwise("response")),
            "answers to 'q1' fit better with the codes reversed",
        ),
        (
            wave(3).with_columns(pl.col("party").replace({"Left": "Right", "Right": "Left"})),
            "reverse the order of the groups by party",
        ),
        (wave(3).with_columns(pl.col("response").shuffle(0)), "do not fit"),
    ],
    ids=["all codes", "one item's codes", "the parties' codes", "shuffled"],
)
def test_a_garbled_wave_is_held(poll, garbled, reason):
    add_answers(poll.database.path, garbled)
    held = poll.refresh("poll").held_reason
    assert held.startswith("The new subjects of term 3") and reason in held
    poll.configure("poll", max_misfit=1)
    assert poll.refresh("poll").published


def test_swapped_codes_that_the_items_cannot_tell_are_told_by_the_parties(tmp_path):
    store = sqlirt.connect(add_answers(tmp_path / "poll.duckdb", wave(1, thresholds=0)))
    store.fit("poll", POLL, **STEADY)
    add_answers(store.database.path, wave(2, thresholds=0).with_columns(FLIPPED))
    assert "reverse the order" in store.refresh("poll", memory_limit="1GB").held_reason


def test_a_wave_may_move_and_lean_and_drop_questions(poll):
    waves = [
        wave(3, shift=1.0),
        wave(4, 400).filter(party="Left"),
        wave(5, shift=-0.5).filter(pl.col("item") < "q3"),
        wave(6, 25),
    ]
    add_answers(poll.database.path, *waves)
    version = poll.refresh("poll")
    assert version.published, version.held_reason


@pytest.mark.parametrize("factor", [1000, 3])
def test_the_unit_of_one_waves_weights_is_harmless(poll, factor):
    add_answers(poll.database.path, wave(3, shift=0.5))
    plain = poll.fit("poll")
    poll.sql(f"UPDATE answers SET weight = {factor} * weight WHERE wave = 3")
    scaled = poll.fit("poll")
    assert np.allclose(scaled.scores()["theta"], plain.scores()["theta"], atol=1e-4)
    if factor == 1000:
        means = [version.scores_by("region")["mean"] for version in (plain, scaled)]
        assert np.allclose(*means, atol=0.01)


def test_other_units_in_a_wave_without_a_term_are_held(poll):
    poll.fit("poll", term=None)
    add_answers(poll.database.path, wave(3).with_columns(pl.col("weight") * 1000))
    assert "their weights are" in poll.refresh("poll").held_reason


def test_a_young_scale_settles_and_then_stays(tmp_path):
    path = make_congress(tmp_path / "votes.duckdb", first_items=5, items=240)
    store = sqlirt.connect(path)
    store.fit("m", VOTES, RIGHT, "em")
    for count in (10, 45, 60, 120):
        add_items(path, count)
        version = store.refresh("m")
        assert version.published, version.held_reason
        is_linked = version.record.scale_link["shift"] != [0]
        assert is_linked == (count == 120)
    both = version.scores().join(store.fit("m").scores(), on="subject")
    assert (both["theta"] - both["theta_right"]).abs().max() < 0.15


GAP = "SELECT gap > 0.5 FROM irt.polarization($model) WHERE term = '{}'"


def test_an_assertion_sees_the_candidate_and_holds_it(poll):
    path, as_many = poll.database.path, (
        "SELECT (SELECT count(*) FROM irt.current_scores) "
        "< 1.5 * (SELECT count(*) FROM irt.scores($model, version := $previous))"
    )  # fmt: skip
    run("configure", path, "poll", "--assert", GAP.format(3), "--assert", as_many)
    add_answers(path, wave(3, 100))
    assert poll.refresh("poll").published
    add_answers(path, wave(4, 250))
    for _ in range(2):
        assert f"`{as_many}` is not true" in run("refresh", path, code=3).stderr
    assert poll.sql("SELECT version FROM irt.publications")["version"].to_list() == [1, 2]
    assert len(poll.sql("FROM irt.scores('poll')")) == 400
    run("configure", path, "poll", "--unset", "assertions")
    assert poll.refresh("poll").published


@pytest.mark.parametrize(
    ("assertion", "reason"),
    [
        (GAP.format(9), "is not true"),
        ("FROM irt.scores('typo')", "could not run"),
        ("SELECT count(*) FROM irt.scores($model, $version)", "true or false"),
    ],
)
def test_an_assertion_that_gives_no_true_holds_a_fit_too(poll, assertion, reason):
    assert reason in poll.fit("poll", assertions=assertion).held_reason
    assert poll.version("poll").number == 1


@pytest.mark.parametrize(
    "assertion", ["DELETE FROM answers", "SELECT 1; SELECT 2", "SELEC", "SELECT $x", 7]
)
def test_an_assertion_is_one_query(poll, assertion):
    with pytest.raises(SqlirtError):
        poll.configure("poll", assertions=assertion)
    assert poll.configure("poll")["poll"].assertions == ()


def test_senate_119_week_by_week_holds_nothing_and_a_cut_file_is_held(public, tmp_path):
    folder, store = public / "data" / "voteview", sqlirt.connect(duckdb.connect())
    store.load(*(folder / f"S119_{part}.csv" for part in ("votes", "members", "rollcalls")))
    store.sql("CREATE TABLE every_vote AS FROM voteview_votes")
    ends = store.sql(
        "SELECT max(rollnumber) AS last FROM voteview_rollcalls "
        "GROUP BY date_trunc('week', date::DATE) ORDER BY last"
    )["last"]
    for week, last in enumerate(ends[1:]):  # the first week's one roll call has no sides
        store.sql("DELETE FROM voteview_votes")
        store.sql(f"INSERT INTO voteview_votes FROM every_vote WHERE rollnumber <= {last}")
        version = store.refresh("senate") if week else store.fit("senate", method="em")
        assert version.published, (last, version.held_reason)
    both = version.scores().join(store.fit("senate", publish=False).scores(), on="subject")
    assert abs(both["theta"].std() / both["theta_right"].std() - 1) < 0.1

    members = (folder / "S119_members.csv").read_text(encoding="utf-8").splitlines()
    (cut := tmp_path / "S119_members.csv").write_text("\n".join(members[:22]), encoding="utf-8")
    store.load(cut)
    assert "no longer have name" in store.refresh("senate").held_reason


def test_the_cces_year_by_year_holds_nothing_but_swapped_codes(public):
    store = sqlirt.connect(duckdb.connect())
    file = public / "data" / "cces_2006_2014" / "answers.parquet"
    store.sql(f"CREATE TABLE every_year AS FROM '{file}' WHERE respondent % 10 = 0")
    store.sql("CREATE TABLE answers AS FROM every_year LIMIT 0")
    votes = Votes(
        "answers", subject=["year", "respondent"], wide="Q_*", term="year", weight="weight",
        party="pid3", attributes="state",
    )  # fmt: skip
    for year in range(2006, 2015):
        store.sql(f"INSERT INTO answers FROM every_year WHERE year = {year}")
        version = store.refresh("cces") if year > 2006 else store.fit("cces", votes, method="em")
        assert version.published, (year, version.held_reason)
    store.sql(
        "INSERT INTO answers BY NAME SELECT 2015 AS year, respondent, weight, pid3, state, "
        "1 - COLUMNS('^Q_') FROM every_year WHERE year = 2012"
    )
    assert "term 2015 do not fit" in store.refresh("cces").held_reason
