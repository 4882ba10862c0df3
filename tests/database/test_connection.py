import os
import sqlite3
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path
from tempfile import mkdtemp

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.stores import held_open

import sqlirt
from sqlirt import SqlirtError
from sqlirt.database.connection import Database, Session, identifier, literal
from sqlirt.errors import DatabaseError, LockedError, StorageError

SESSION = Session(duckdb.connect())


@given(st.text(min_size=1))
def test_any_text_stays_text(text):
    assert SESSION.value(f"SELECT {literal(text)}") == text
    name = text.replace("\0", "?")
    assert (
        SESSION.value(f"SELECT t.{identifier(name)} FROM (SELECT 1) AS t({identifier(name)})") == 1
    )


def test_a_failure_carries_its_statement():
    with pytest.raises(DatabaseError, match=r"^no such thing$") as failure:
        SESSION.execute("SELECT error('no such thing')")
    assert failure.value.statement == "SELECT error('no such thing')"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.duckdb", "no database at"),
        ("nowhere/absent.duckdb", "does not exist"),
        (".", "is a folder"),
        ("votes.csv", "not a DuckDB database"),
        ("empty.duckdb", "not a DuckDB database"),
        ("votes.sqlite", "not a DuckDB database"),
    ],
)
@pytest.mark.parametrize(
    "call", [lambda s: s.sql("SELECT 1"), lambda s: s.fit("m", "votes"), lambda s: s.refresh()]
)
def test_what_is_no_database_is_refused_and_left_alone(tmp_path, name, message, call):
    (tmp_path / "votes.csv").write_text("subject,item,response\n1,1,1\n")
    (tmp_path / "empty.duckdb").touch()
    sqlite3.connect(tmp_path / "votes.sqlite").execute("CREATE TABLE t (a)").connection.close()
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(SqlirtError, match=message):
        call(sqlirt.connect(tmp_path / name))
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["md:", "md:db?token=hush", "ducklake:lake", ":memory:named"])
def test_another_kind_of_database_does_not_become_a_file(store, tmp_path, monkeypatch, name):
    monkeypatch.chdir(folder := Path(mkdtemp(dir=tmp_path)))
    for call in (
        lambda: sqlirt.connect(name).sql("CREATE TABLE t (a INT)"),
        lambda: sqlirt.connect(Path(name)).sql("CREATE TABLE t (a INT)"),
        lambda: store.export(name, format="duckdb"),
    ):
        with pytest.raises(SqlirtError, match="something else than a file") as refusal:
            call()
        assert "hush" not in str(refusal.value)
    assert not list(folder.iterdir())


def test_a_new_file_suits_older_duckdb_and_appears_only_on_success(tmp_path):
    store = sqlirt.connect(tmp_path / "new.duckdb")
    with pytest.raises(SqlirtError, match="stop"):
        store.sql("CREATE TABLE a (x INT); CREATE TABLE b AS SELECT error('stop')")
    assert not list(tmp_path.iterdir())
    store.sql("CREATE TABLE a (x INT)")
    [tags] = store.sql("SELECT tags::VARCHAR FROM duckdb_databases() WHERE NOT internal").row(0)
    assert "v1.4.0" in tags


def test_a_lock_is_waited_for_and_then_its_holder_is_named(bare):
    with held_open(bare, read_only=False) as holder:
        with pytest.raises(LockedError, match=f"PID {holder.pid}"):
            sqlirt.connect(bare, lock_timeout=0.05).sql("SELECT 1")
        threading.Timer(0.2, holder.stdin.close).start()
        assert sqlirt.connect(bare).sql("SELECT count(*) FROM members").item() == 40


def test_a_file_that_this_program_has_open_is_shared_and_stays_locked(bare):
    with duckdb.connect(bare) as connection:
        sqlirt.connect(bare).fit("m", "votes")
        assert len(connection.execute("FROM irt.scores('m')").fetchall()) == 40
        other = [sys.executable, "-c", "import duckdb, sys; duckdb.connect(sys.argv[1])", bare]
        assert "Could not set lock" in subprocess.run(other, capture_output=True, text=True).stderr


def test_a_reader_in_this_program_is_named(bare):
    with duckdb.connect(bare, read_only=True), pytest.raises(LockedError, match="in this program"):
        sqlirt.connect(bare, lock_timeout=0).sql("DELETE FROM votes")


def test_a_callers_connection_keeps_its_settings_and_gains_no_objects(bare):
    with duckdb.connect(bare) as connection:
        connection.execute("CREATE SCHEMA mine; SET search_path = 'mine,main'; SET threads = 1")
        connection.execute("CREATE TEMP VIEW recent AS FROM votes WHERE item > 10")
        questions = ["FROM duckdb_settings()", "SELECT name FROM (SHOW ALL TABLES) WHERE temporary"]
        before = [connection.execute(question).fetchall() for question in questions]
        store = sqlirt.connect(connection, schema="my scores")
        store.fit("m", "recent")
        assert store.refresh("m") is None
        with pytest.raises(SqlirtError):
            store.fit("m", response="absent")
        assert [connection.execute(question).fetchall() for question in questions] == before
        assert len(connection.execute("FROM \"my scores\".scores('m')").fetchall()) == 40


@pytest.mark.parametrize("call", ["fit", "refresh", "version", "prune", "sql"])
def test_an_open_transaction_is_neither_committed_nor_aborted(path, call):
    with duckdb.connect(path) as connection:
        store = sqlirt.connect(connection)
        connection.execute("BEGIN; DELETE FROM votes")
        with pytest.raises(SqlirtError, match="open transaction"):
            getattr(store, call)("FROM absent" if call == "sql" else "m")
        assert connection.execute("SELECT count(*) FROM votes").fetchone() == (0,)
        connection.rollback()
        assert connection.execute("SELECT count(*) FROM votes").fetchone() > (0,)


def test_a_read_only_connection_is_refused_before_the_fit(bare):
    with duckdb.connect(bare, read_only=True) as connection, pytest.raises(StorageError):
        sqlirt.connect(connection).fit("m", "votes", progress=pytest.fail)
    assert [file.name for file in bare.parent.iterdir()] == [bare.name]


def test_a_read_only_file_is_refused_and_can_be_read(path):
    path.chmod(0o444)
    # Root may write anything, unless it gives up that right.
    user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    sqlirt_ = [*user, sys.executable, "-m", "sqlirt"]
    fit = subprocess.run([*sqlirt_, "fit", path, "m"], capture_output=True, text=True)
    assert (fit.returncode, fit.stderr.count("\n")) == (1, 1)
    assert "is read-only" in fit.stderr
    subprocess.run([*sqlirt_, "sql", path, "FROM irt.scores('m')"], check=True, capture_output=True)
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_a_file_named_as_the_schema_is_refused(bare):
    with pytest.raises(SqlirtError, match="both named 'irt'"):
        sqlirt.connect(bare.rename(bare.with_name("irt.duckdb"))).fit("m", "votes")


def test_an_interrupted_statement_is_ctrl_c_and_rolls_back():
    with Database(":memory:").write() as session:
        with pytest.raises(KeyboardInterrupt), session.transaction():
            session.execute("CREATE TABLE t (a INT)")
            threading.Timer(0.1, session.connection.interrupt).start()
            session.value("SELECT sum(hash(range)) FROM range(100000000000)")
        assert session.rows("SHOW TABLES") == []


def test_sql_takes_parameters_and_returns_intervals(bare):
    frame = sqlirt.connect(bare).sql("SELECT ? AS who, INTERVAL 2 HOUR AS age", ["O'Neil"])
    assert frame.row(0) == ("O'Neil", timedelta(hours=2))
