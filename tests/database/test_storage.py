"""What is unchanged is stored once, and every version still reads back whole."""

from dataclasses import replace

import duckdb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from support.backups import CLIENTS, answers, restored
from support.made_up import made_up
from support.stores import VOTES, add_items, make_congress, run_sql

import sqlirt
from sqlirt import Auto, SqlirtError
from sqlirt.data import pages
from sqlirt.database import shared_draws, version_tables
from sqlirt.database.connection import Database

NIGHTS = [
    "UPDATE votes SET response = 1 - response WHERE subject = 7 AND item < 4",
    "INSERT INTO votes SELECT * REPLACE (0 AS subject) FROM votes WHERE subject = 5",
    "DELETE FROM votes WHERE item = 9 OR subject = 20",
    "INSERT INTO votes SELECT * REPLACE (-1 AS item) FROM votes WHERE item = 30",
    "INSERT INTO votes FROM every_vote WHERE item BETWEEN 61 AND 75",
    "DELETE FROM votes WHERE subject = 3 AND item > 70",
]
CAST = "SELECT subject::TEXT, item::TEXT, response::TEXT FROM votes"


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """A file with seven versions, and the votes of each. Slices are small, to have several."""
    path = make_congress(tmp_path_factory.mktemp("nights") / "votes.duckdb")
    with duckdb.connect(path) as connection, pytest.MonkeyPatch.context() as patch:
        patch.setattr(version_tables, "_VOTES_AT_ONCE", 700)
        store = sqlirt.connect(connection)
        store.fit("m", VOTES, method="em", keep_unanimous=True, max_moved=1, max_unlabelled=1)
        cast = {1: set(connection.execute(CAST).fetchall())}
        for night in NIGHTS:
            connection.execute(night)
            if len(cast) == 2:
                store.pin("m", 2)
            version = store.refresh("m")
            assert version.published
            cast[version.number] = set(connection.execute(CAST).fetchall())
    return path, {number: {v for v in votes if v[2]} for number, votes in cast.items()}


@pytest.fixture
def copy(nights, tmp_path):
    (path := tmp_path / "votes.duckdb").write_bytes(nights[0].read_bytes())
    return path


def stored_votes(path, *numbers):
    query = "SELECT subject, item, response FROM irt.votes('m', version := ?)"
    with duckdb.connect(path, read_only=True) as connection:
        return {n: sorted(connection.execute(query, [n]).fetchall()) for n in numbers}


def serials(path, table):
    return [n for (n,) in run_sql(path, f"SELECT DISTINCT serial FROM irt.{table} ORDER BY 1")]


def test_each_version_has_its_own_votes_and_stores_only_the_difference(nights):
    path, cast = nights
    assert stored_votes(path, *cast) == {number: sorted(votes) for number, votes in cast.items()}
    bases = run_sql(path, "FROM irt._vote_bases ORDER BY serial")
    assert bases == [(2, 1), (3, 1), (4, 1), (5, 1), (7, 6)]
    sizes = dict(run_sql(path, "SELECT serial, count(*) FROM irt._votes GROUP BY serial"))
    for serial, base in bases:
        assert sizes.get(serial, 0) == len(cast[serial] - cast[base])
    version = sqlirt.connect(path).version("m", 5)
    assert version.held_out(share=0.2)["n_votes"][0] == pytest.approx(len(cast[5]) / 5, rel=0.2)


@pytest.mark.parametrize("versions", [(1, 2), (2, 5), (4, 3), (2, 7), (6, 7), (5, 5)], ids=str)
def test_changed_votes_are_the_same_however_the_two_versions_are_stored(nights, versions):
    before, after = ({(s, i): r for s, i, r in nights[1][number]} for number in versions)
    shared = {subject for subject, _ in before} & {subject for subject, _ in after}
    said = {"0": "no", "1": "yes", None: None}
    expected = {
        (*key, said[before.get(key)], said[after.get(key)])
        for key in before.keys() | after.keys()
        if key[0] in shared and before.get(key) != after.get(key)
    }
    query = "SELECT subject, item, COLUMNS('response') FROM irt.changed_votes('m', ?, ?)"
    with duckdb.connect(nights[0], read_only=True) as connection:
        found = connection.execute(query, versions).fetchall()
    assert (len(found), set(found)) == (len(expected), expected)


def test_own_votes_are_the_difference_of_the_two_records_scored_anew(nights):
    """Version 5 adds an item. It and 4 rest on 1, from which both have removed votes."""
    with duckdb.connect(nights[0], read_only=True) as connection:
        found = connection.execute(
            "WITH a AS (FROM irt.votes('m', version := 4)), "
            "b AS (FROM irt.votes('m', version := 5)) "
            "SELECT own_votes, (y.theta - x.theta) * least(1, (sd_after / y.sd) ** 2) "
            "FROM irt.changes('m', 4, 5) "
            "JOIN irt.score_new('m', 'a', version := 5) x USING (subject) "
            "JOIN irt.score_new('m', 'b', version := 5) y USING (subject)"
        ).fetchall()
    assert found
    assert_allclose(*zip(*found, strict=True), atol=1e-9)


def test_a_base_keeps_its_votes_for_as_long_as_they_are_needed(nights, copy):
    store, cast = sqlirt.connect(copy), nights[1]
    assert store.prune(keep=1) == {"m": [1, 3, 4, 5, 6]}
    assert stored_votes(copy, 2, 7) == {n: sorted(cast[n]) for n in (2, 7)}
    with pytest.raises(SqlirtError, match="was pruned"):
        store.version("m", 1).votes()
    store.unpin("m", 2)
    store.prune(keep=1)
    assert (serials(copy, "_votes"), serials(copy, "_removed_votes")) == ([6], [7])
    store.drop("m")
    assert not any(serials(copy, table) for table in ("_votes", "_vote_bases", "_removed_votes"))


def test_forgetting_reaches_a_base_and_leaves_the_others_votes(nights, copy):
    store, gone = sqlirt.connect(copy), {"0", "3", "20"}
    store.prune(keep=4)
    store.forget("m", gone)
    kept = {n: sorted(v for v in nights[1][n] if v[0] not in gone) for n in (2, 4, 5, 6, 7)}
    assert stored_votes(copy, *kept) == kept
    assert run_sql(copy, "SELECT count(*) FROM irt._votes WHERE serial = 1") == [(len(kept[2]),)]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_backup_restores_them(copy, client):
    macros = ("votes", "ranks")
    assert answers(restored(copy, client), "m", macros) == answers(copy, "m", macros)


def test_old_refreshes_lose_their_working_state_and_can_be_built_on(copy):
    assert serials(copy, "_item_states") == serials(copy, "_point_states") == [1, 2, 6, 7]
    store = sqlirt.connect(copy)
    store.publish("m", 5)
    add_items(copy)
    assert store.refresh("m").record.linked_to == 5
    assert store.version("m").changes(5)["change"].abs().median() < 0.2


def test_draws_that_were_not_asked_for_are_rounded_finely_and_without_bias():
    fit = made_up(dims=2, draws=2000)
    sampled = replace(fit.posterior, method="gibbs")
    specification = fit.specification | {"method": Auto().to_dict()}
    version = replace(fit, posterior=sampled, specification=specification).write(
        database := Database(duckdb.connect())
    )
    found = version.to_arviz().posterior["theta"].to_numpy()
    errors = (found - fit.posterior.draws.theta) / fit.posterior.theta.sd
    assert np.abs(errors).max() < 0.032
    assert_allclose([errors.mean(), errors.std()], [0, 0.018], atol=5e-4)
    assert len(np.unique(found[:, :, 0, 0])) > 1990
    with database.read() as session:
        viewed = session.frame("SELECT * EXCLUDE (model, version) FROM irt.draws")
    assert_frame_equal(viewed, version.draws(dim=None), check_row_order=False, check_dtypes=False)


def test_subjects_are_written_and_saved_a_slice_at_a_time(tmp_path, monkeypatch):
    fit, database = made_up(dims=2, terms=True), Database(duckdb.connect())
    fit.write(database, "whole")
    monkeypatch.setattr(pages, "ROWS_AT_ONCE", 5)
    fit.packed("sliced").save(tmp_path)
    loaded = version_tables.VersionTables.load(tmp_path)
    assert max(len(frame) for table, frame in loaded.frames() if "point" in frame) == 10
    monkeypatch.setattr(type(fit), "packed", lambda *_: loaded)
    fit.write(database, "sliced")
    with database.read() as session:
        for table in ("ideal_points", "term_labels", "_point_states"):
            columns = "COLUMNS(lambda c: c NOT IN ('serial', 'model'))"
            query = f"SELECT {columns} FROM irt.{table} WHERE serial = ?"
            assert session.rows(query, [1]) == session.rows(query, [2]) != []


@pytest.fixture
def corrected(tmp_path, monkeypatch):
    """Two stores with the same three versions. Only the first may share draws."""
    stores = []
    for name, most in (("shared", 1), ("whole", -1)):
        monkeypatch.setattr(shared_draws, "_MOST_CHANGED", most)
        store = sqlirt.connect(make_congress(tmp_path / f"{name}.duckdb"))
        store.fit("m", VOTES, method="em")
        store.configure("m", individuals=True)
        for item in (3, 4):
            store.sql(
                f"UPDATE votes SET response = 1 - response WHERE (subject, item) = (7, {item})"
            )
            store.refresh("m")
        stores.append(store)
    return stores


def test_shared_draws_read_as_whole_ones_through_a_models_life(corrected, tmp_path):
    shared, whole = corrected

    def agree(first, second):
        for query in ("FROM irt.draws('m') ORDER BY ALL", "FROM irt.draws ORDER BY ALL"):
            assert len(first.sql(query))
            assert_frame_equal(first.sql(query), second.sql(query), check_exact=True)

    assert shared.sql("FROM irt._draw_bases ORDER BY serial").rows() == [(2, 1), (3, 1)]
    assert serials(shared.database.path, "_rounded_draws") == [1]
    assert serials(whole.database.path, "_rounded_draws") == [1, 2, 3]
    agree(shared, whole)
    for step in (lambda s: s.forget("m", ["3", "20"]), lambda s: s.prune(keep=1)):
        step(shared), step(whole)
        agree(shared, whole)
    pruned = "FROM irt.ranks('m', version := 1) ORDER BY ALL"
    assert_frame_equal(shared.sql(pruned), whole.sql(pruned))
    shared.export(tmp_path / "export.duckdb")
    agree(sqlirt.connect(tmp_path / "export.duckdb"), whole)
    shared.refresh("m", force=True)
    shared.prune(keep=1)
    assert serials(shared.database.path, "_rounded_draws") == [4]
    assert not serials(shared.database.path, "_changed_draws")


def test_a_night_of_new_roll_calls_leaves_most_draws_as_they_were():
    votes = sqlirt.simulate(subjects=100, items=800, seed=2_000_016).votes
    last = votes["item"].unique().sort()[-2:].implode()
    store = sqlirt.connect(":memory:")
    store.fit("m", votes.filter(~pl.col("item").is_in(last)), method="em")
    store.refresh("m", votes=votes)
    assert store.sql("FROM irt._draw_bases").rows() == [(2, 1)]
