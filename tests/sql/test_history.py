"""Writing, publishing and pruning versions, and starting from an earlier one."""

from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

import duckdb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal
from support.made_up import made_up

from sqlirt import SqlirtError
from sqlirt.api.version import Version
from sqlirt.data import ScaleMap
from sqlirt.database import history, version_tables
from sqlirt.database.connection import Session
from sqlirt.database.intent import Intent, Mark, Origin
from sqlirt.database.previous import read_earlier
from sqlirt.database.schema import Schema, versioned_tables
from sqlirt.database.write import append_version


@contextmanager
def writing(database):
    with database.write() as session, (db := Schema(session)).transaction():
        yield db


def first_score(database, more=""):
    with database.read() as session:
        return session.value(f"SELECT theta FROM irt.scores('m'{more})")


def test_the_record_reads_back(database):
    fit = made_up(dynamic=True, draws=40)
    link = ScaleMap(np.eye(1), np.zeros(1), 3, 4)
    intent = Intent(
        command="fit",
        started_at=datetime.now(UTC),
        mark=Mark(None, "a"),
        thresholds=(0.1, "SELECT true"),
        origin=Origin("b"),
    )
    packed = replace(fit, posterior=replace(fit.posterior, scale_map=link)).packed(
        linked_to=5, intent=intent, read_at=datetime(2020, 1, 2, 3, 4, 5, 6, UTC)
    )
    with writing(database) as db:
        db.execute("SET TimeZone = 'Asia/Tokyo'")
        found = history.record(db, "m", append_version(db, packed, "moved too far"))
    timed = {"created_at": found.created_at, "write_seconds": found.write_seconds}
    assert found == replace(packed.record, number=1, serial=1, held_reason="moved too far", **timed)
    assert (found.n_subjects, found.n_rows, found.n_terms, found.n_votes) == (12, 36, 3, 233)
    assert found.scale_link["matrix"] == [[1]]


def test_publishing_rolling_back_and_reading_as_of_a_time(database):
    first, second = made_up(), made_up(seed=1)
    held = first.write(database, publish=False)
    with pytest.raises(SqlirtError, match=r"no published version.*version := 1"):
        first_score(database)
    newer = second.write(database)
    between = datetime.now(UTC)
    with writing(database) as db:
        history.publish(db, "m", 1, "rolled back")
        history.publish(db, "m", 1)
        assert db.rows("SELECT version, note FROM irt.publications") == [
            (2, None),
            (1, "rolled back"),
        ]
        assert (history.published(db, "m").number, history.latest(db, "m").number) == (1, 2)
        with pytest.raises(SqlirtError, match="no version 3"):
            history.publish(db, "m", 3)
    assert (held.published, newer.published) == (True, False)
    assert first_score(database) == first.theta[0, 0]
    assert first_score(database, f", as_of := '{between}'") == second.theta[0, 0]
    with pytest.raises(SqlirtError, match="Give one of them"):
        first_score(database, ", version := 1, as_of := now()")


def test_prune_spares_what_matters_and_no_number_returns(database):
    fit = made_up(terms=True, draws=20)
    other = fit.write(database, "other")
    versions = [fit.write(database, publish=number == 2) for number in range(1, 6)]
    written = {"versions", "_votes", *dict(fit.packed().frames())}
    with writing(database) as db:
        history.pin(db, "m", 3)
        assert history.prune(db, "m", keep=2) == [1]
        assert history.prune(db, "m", keep=0) == [4]
        history.pin(db, "m", 3, pinned=False)
        assert history.prune(db, "m", keep=1) == [3]
        kept = {entry.serial for entry in history.records(db)}
        newest = {versions[-1].record.serial}
        shared = {"_votes": kept - newest, "_vote_bases": newest}
        for table in versioned_tables():
            found = {s for (s,) in db.rows(f"SELECT DISTINCT serial FROM irt.{table}")}
            assert found == shared.get(table, kept if table in written else set()), table
        with pytest.raises(SqlirtError, match=r"'x' has no version.*'m', 'other'"):
            history.prune(db, "x", keep=1)
    assert fit.write(database).number == 6
    assert_frame_equal(versions[1].scores(), other.scores())
    with pytest.raises(SqlirtError, match="pruned"):
        versions[0].scores()


def test_a_failed_first_write_leaves_nothing(database):
    with pytest.raises(KeyboardInterrupt), writing(database) as db:
        append_version(db, made_up().packed())
        raise KeyboardInterrupt
    assert not db.exists()
    assert (history.models(db), history.latest(db, "m"), history.settings(db, "m")) == (
        [],
        None,
        {},
    )


def test_overlapping_writers_cannot_take_one_number():
    connection, fit = duckdb.connect(), made_up()
    one, two = Schema(Session(connection)), Schema(Session(connection.cursor()))
    with one.transaction():
        pass
    with one.transaction():
        append_version(one, fit.packed())
        with pytest.raises(SqlirtError, match="onflict"), two.transaction():
            append_version(two, fit.packed())
    assert [entry.number for entry in history.records(two)] == [1]


def test_a_saved_fit_is_written_once_and_whole(database, tmp_path, monkeypatch):
    monkeypatch.setattr(version_tables, "_VOTES_AT_ONCE", 50)
    fit = made_up(dynamic=True, dims=2, levels=3, draws=20)
    direct, packed = fit.write(database), fit.packed()
    packed.save(tmp_path)
    loaded = version_tables.VersionTables.load(tmp_path)
    assert loaded.record == packed.record
    assert len(loaded.votes) > 3
    with writing(database) as db:
        assert [append_version(db, loaded) for _ in range(2)] == [2, 2]
        later = Version(history.latest(db, "m"), database)
    assert len(later.votes()) == fit.dataset.votes.n_votes
    for macro in ("votes", "scores", "items", "draws"):
        assert_frame_equal(later.call(macro), direct.call(macro), check_row_order=False)
    (tmp_path / "votes-1.parquet").write_bytes(b"cut short")
    with pytest.raises(SqlirtError, match="cannot be read"):
        version_tables.VersionTables.load(tmp_path)


def test_settings_and_runs(database):
    times = [datetime(2020, 1, day, tzinfo=UTC) for day in (1, 2)]
    with writing(database) as db:
        for value, at in enumerate(times):
            history.save_settings(db, "m", {"max_move": value})
            history.record_run(db, history.Run("m", "refresh", at, at, "failed", None, None))
        assert history.settings(db, "m") == {"max_move": 1}
        assert [run.started_at for run in history.runs(db)] == times
        assert history.last_run(db, "m").finished_at == times[1]
        assert history.last_run(db, "other") is None


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_earlier_version_lines_up_by_key(database, dynamic):
    old = made_up(5, 6, dims=2, levels=3, dynamic=dynamic)
    old.write(database)
    rows = old.dataset.rows.reverse().with_columns(pl.col("subject").replace("5", "new"))
    items = old.dataset.items.reverse().with_columns(n_levels=pl.Series([4, 2, 3, 2, 3, 2]))
    with database.read() as session:
        earlier = read_earlier(Schema(session), "m", 1)
    dataset = replace(old.dataset, rows=rows, items=items)
    found, was = earlier.line_up(dataset), old.posterior
    new_rows = 3 if dynamic else 1
    for lined_up, original, new in [
        (found.theta, was.theta.mean, new_rows),
        (found.theta_sd, was.theta.sd, new_rows),
        (found.row_state, was.row_state, new_rows),
        (found.beta, was.beta.mean, 1),
        (found.tau[:, :2], was.tau.mean, 1),
        (found.item_state, was.item_state, 1),
    ]:
        assert np.isnan(lined_up[:new]).all()
        assert_array_equal(lined_up[new:], original[::-1][new:])
    assert found.tau.shape == (6, 3)
    assert earlier.line_up(dataset, warm=False).row_state is None
