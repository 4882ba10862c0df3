"""What leaves the store of a model whose individuals are off, and what `forget` erases."""

import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support.backups import CLIENTS, restored
from support.commands import run
from support.polls import POLL, STEADY, add_answers, people_in, text_of, wave
from support.stores import VOTES, check_versions_are_whole, held_open, run_sql

import sqlirt
from sqlirt import Gibbs, Model, SqlirtError
from sqlirt.database import cells
from sqlirt.errors import LockedError


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A store with a poll and a public model, its export, and what the command said."""
    folder = tmp_path_factory.mktemp("exported")
    path = add_answers(folder / "poll.duckdb", wave(1, 240, tiny=3), wave(2, 60))
    run_sql(path, "INSERT INTO answers (subject, item, wave) VALUES ('person-9', 'q1', 1)")
    store = sqlirt.connect(path)
    naming = {"where": "subject <> 'person-10100'", "subject_priors": {"person-10007": (0, 1)}}
    store.fit("poll", POLL, **STEADY, **naming, covariates=["party"], scale="prior")
    bench = sqlirt.simulate("court").votes.with_columns(party=pl.col("subject") % 2)
    store.fit("O'Court irt.", bench, method="em", individuals=True)
    said = run("export", path, folder / "out.duckdb").stdout
    return store, sqlirt.connect(folder / "out.duckdb"), said


def test_no_export_holds_a_respondent_or_a_small_group(exported, tmp_path):
    store, copy, said = exported
    assert "Left out: the individuals and the small groups of 'poll'" in said
    assert len(people_in(text_of(store.database.path))) > 290
    files = [copy.database.path, *store.export(tmp_path / "scores.parquet")]
    files += store.export(tmp_path / "out", format="csv")
    for file in files:
        assert not people_in(text := text_of(file)) and "Tiny" not in text, file
    assert not people_in(copy.database.path.read_bytes().decode("latin-1"))
    assert set(pl.read_csv(tmp_path / "out" / "scores.csv")["model"]) == {"O'Court irt."}
    groups = pl.read_csv(tmp_path / "out" / "groups.csv").filter(pl.col("filter").is_null())
    expected = store.version("poll").scores_by("region")["mean"]
    assert np.allclose(groups.filter(label="region")["mean"], expected)
    with pytest.raises(SqlirtError, match=r"scores alone.*--individuals"):
        store.export(tmp_path / "poll.csv", models="poll")
    with pytest.raises(SqlirtError, match="is an export"):
        copy.export(tmp_path / "again.duckdb")


@pytest.mark.parametrize(
    "call",
    [
        "items('poll')",
        "scores_by('poll', 'Region')",
        "scores_by('poll', 'region', term := 2)",
        "scores_by_term('poll')",
        "scores_by_party('poll', term := 2)",
        "polarization('poll', 'Right', 'Left') WHERE term = '2'",
        "scores_by_party('O''Court irt.')",
        "ranks('O''Court irt.')",
    ],
)
def test_an_export_answers_as_the_store_does(exported, call):
    store, copy, _ = exported
    assert_frame_equal(copy.sql(f"FROM irt.{call}"), store.sql(f"FROM irt.{call}"))


def test_a_small_group_does_not_follow_from_the_rest(exported):
    store, copy, _ = exported
    scores = store.version("poll").scores()
    shown = copy.sql("FROM irt.scores_by_party('poll')")
    exact = store.sql("FROM irt.scores_by_party('poll') WHERE party <> 'Tiny'")
    assert shown["party", "n"].equals(exact["party", "n"]) and len(scores) - shown["n"].sum() == 3
    errors = (shown["mean"] - exact["mean"]).abs().sort()
    assert errors[0] < 1e-9 < errors[1] <= 0.05
    rounded = shown.filter((shown["mean"] - exact["mean"]).abs() > 1e-9)["mean"].item()
    assert rounded == round(rounded, 1)


@pytest.mark.parametrize(
    "call",
    ["scores('poll')", "ranks('poll')", "subject_fit('poll')", "scores_by('poll', 'email')",
     "scores_by('poll', 'region', term := 1, party := 'Left')", "polarization('poll', 'Tiny')"],
)  # fmt: skip
def test_what_an_export_lacks_raises_and_is_never_empty(exported, call):
    with pytest.raises(SqlirtError, match="holds no individuals"):
        exported[1].sql(f"FROM irt.{call}")


@pytest.mark.parametrize("client", CLIENTS)
def test_any_client_reads_such_an_export_and_backs_it_up(exported, client):
    copy = exported[1]
    query = (
        "SELECT mean, gap FROM irt.scores_by_term('poll'), irt.polarization('poll') ORDER BY ALL"
    )
    script = (
        "import duckdb, sys; file = duckdb.connect(sys.argv[1], read_only=True); "
        "print(file.sql(sys.argv[2]).fetchall())"
    )
    command = [sys.executable, "-c", script, restored(copy.database.path, client), query]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": client or ""})
    assert printed.decode().strip() == str(copy.sql(query).rows())


@given(st.lists(st.lists(st.integers(0, 40), min_size=3, max_size=3), min_size=1, max_size=4))
def test_no_sum_of_rows_and_columns_gives_a_small_cell_away(table):
    table = np.array(table)
    places = {(("a", str(i)), ("b", str(j))): (i, j) for i, j in zip(*table.nonzero(), strict=True)}
    members = {frozenset(cell): {place} for cell, place in places.items()}
    for cell, place in places.items():
        for margin in cell:
            members.setdefault(frozenset([margin]), set()).add(place)
    sizes = {cell: sum(table[place] for place in own) for cell, own in members.items()}
    hidden = cells._hidden(sizes)
    assert {cell for cell, size in sizes.items() if size < 10} <= hidden
    # Each line on its own: what its margin leaves to the hidden cells is of ten or more.
    for margin, own in members.items():
        inside = [c for c in hidden if len(c) == 2 and members[c] <= own]
        if len(margin) == 1 and margin not in hidden and inside:
            assert len(inside) > 1 and sum(sizes[cell] for cell in inside) >= 10
        if len(margin) == 1 and margin in hidden:
            assert inside


def test_one_setting_governs_report_and_export(poll, tmp_path):
    path, folder = poll.database.path, tmp_path / "out"
    run("configure", path, "poll", "--individuals")
    assert "Left out" not in run("export", path, folder, "--format", "parquet").stdout
    assert len(people_in(text_of(folder / "scores.parquet"))) == 300
    assert poll.version("poll").individuals
    run("configure", path, "poll", "--no-individuals")
    said = run("export", path, folder, "--format", "parquet", "--json").stdout
    assert json.loads(said)["withheld"] == ["poll"]
    assert not any(people_in(text_of(file)) for file in folder.iterdir())
    with pytest.raises(SqlirtError, match="keep its individuals"):
        poll.version("poll").report(tmp_path / "page.html", individuals=True)


@pytest.mark.parametrize(("key", "is_shown"), [("icpsr", True), ("subject", False)])
def test_the_default_goes_by_the_source_and_a_report_obeys_the_setting(tmp_path, key, is_shown):
    votes = sqlirt.simulate("court", items=20).votes.rename({"subject": key})
    votes = votes.with_columns(pl.format("person-{}", key).alias(key))
    store = sqlirt.connect(":memory:")
    version = store.fit("m", votes, method="em", subject=key, individuals=None)
    assert version.individuals is is_shown
    store.configure("m", individuals=not is_shown)
    page = version.report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert bool(people_in(page)) is not is_shown


def test_forget_erases_from_every_version_and_waiting_fit_and_for_good(poll):
    path, gone = poll.database.path, ["person-10000", "person-20020"]
    poll.fit("poll", subject_priors={gone[0]: (0, 1)}, scale="prior")
    poll.check("poll", pairs=False, method="em")
    add_answers(path, wave(3, 40))
    with held_open(path), pytest.raises(LockedError):
        poll.refresh("poll")
    before = [poll.version("poll", n) for n in (1, 2)]
    expected = [
        [frame.filter(~pl.col("subject").is_in(gone)) for frame in (each.scores(), each.votes())]
        for each in before
    ]
    assert "Erased 2 subject" in run("forget", path, "poll", *gone).stdout
    for version, (scores, votes) in zip(before, expected, strict=True):
        assert version.scores().equals(scores) and version.votes().equals(votes)
    assert list(path.parent.iterdir()) == [path] and poll.version("poll").number == 3
    add_answers(path, wave(4, 40))
    assert poll.refresh("poll").published
    assert poll.fit("poll", POLL, **STEADY).record.n_subjects == 378
    assert len(poll.check("poll", 1, held_out=False).item_pairs()) == 45
    found = people_in(text_of(path))
    assert len(found) == 378 and not found & {10000, 20020}
    check_versions_are_whole(path)
    assert poll.forget("poll", gone) == {"poll": 0}


def test_the_draws_of_those_who_stay_are_still_theirs(path):
    store = sqlirt.connect(path)
    version = store.fit("m", method=Gibbs(2, 20, 10, min_ess=1, max_rhat=9))
    before = version.draws().filter(pl.col("subject") != "7")
    store.forget("m", 7)
    assert version.draws().equals(before)
    assert sorted(version.ranks()["rank"]) == list(range(1, 40))
    assert version.to_arviz().posterior["theta"].shape[2] == 39


def test_a_fit_that_read_its_votes_before_forget_does_not_bring_them_back(poll):
    def forget_once(stage, *_):
        if stage.endswith("writing"):
            poll.forget("poll", "person-10005")

    assert poll.fit("poll", progress=forget_once).record.n_subjects == 299
    assert 10005 not in people_in(text_of(poll.database.path))


def test_a_family_forgets_for_its_later_members_too(bare):
    run_sql(bare, "ALTER TABLE votes ADD COLUMN bloc TEXT; UPDATE votes SET bloc = 'old'")
    store = sqlirt.connect(bare)
    store.fit("f", VOTES, Model(), "em", by="bloc")
    store.forget("f", [3])
    store.rename("f", "g")
    run_sql(bare, "INSERT INTO votes SELECT *, 'new' FROM every_vote WHERE item > 80")
    subjects = store.refresh("g")["g/new"].scores()["subject"]
    assert len(subjects) == 39 and "3" not in subjects


@pytest.mark.parametrize(
    ("subjects", "message"),
    [(["person-10001", "typo"], "'typo', so nobody"), ([], "Give the key"), (None, "Give the key")],
)
def test_a_mistaken_forget_changes_nothing(poll, subjects, message):
    before = text_of(poll.database.path)
    with pytest.raises(SqlirtError, match=message):
        poll.forget("poll", subjects)
    assert text_of(poll.database.path) == before
