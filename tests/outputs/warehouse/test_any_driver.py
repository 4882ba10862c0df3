"""Votes from, and plain tables in, SQLite and PostgreSQL. Each is read back by its own client."""

import json
import sqlite3
import tempfile
import traceback
from contextlib import closing

import duckdb
import pytest
from adbc_driver_sqlite import dbapi
from support.commands import run
from support.polls import STEADY, people_in, text_of, wave
from support.postgres import PASSWORD

import sqlirt
from sqlirt import SqlirtError, Votes
from sqlirt.errors import WarehouseError
from sqlirt.outputs.warehouse import Warehouse
from sqlirt.outputs.warehouse.kinds import ANY

ANSWERS = wave(1, 130, items=6, tiny=3).select("subject", "party", "item", "response")


class Lite:
    def __init__(self, folder):
        self.file = folder / "politics.db"
        self.address = f"sqlite:{self.file}"

    def run(self, statement):
        with closing(sqlite3.connect(self.file)) as connection, connection:
            return connection.execute(statement).fetchall()

    def names(self):
        return [name for (name,) in self.run("SELECT name FROM sqlite_schema")]


class Postgres:
    def __init__(self, remote):
        self.remote, self.address = remote, remote.address

    def run(self, statement):
        if not statement.startswith("SELECT"):
            return self.remote.psql(statement)
        lines = self.remote.psql(f"SELECT to_json(t) FROM ({statement}) t").splitlines()
        return [tuple(json.loads(line).values()) for line in lines]

    def names(self):
        query = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'"
        return [name for (name,) in self.run(query)]


@pytest.fixture(params=["sqlite", "postgresql"])
def there(request, tmp_path):
    is_lite = request.param == "sqlite"
    found = Lite(tmp_path) if is_lite else Postgres(request.getfixturevalue("remote"))
    found.run("CREATE TABLE votes (subject text, party text, item text, response int)")
    found.run(f"INSERT INTO votes VALUES {', '.join(map(str, ANSWERS.rows()))}")
    return found


def everything(there):
    return str([there.run(f"SELECT * FROM {name}") for name in there.names() if name != "votes"])


def test_from_a_warehouse_and_back(there, tmp_path, monkeypatch):
    path, name = tmp_path / "scores.duckdb", "O'Poll \\ [1]"
    monkeypatch.setenv("SQLIRT_WAREHOUSE", there.address)
    store = sqlirt.connect(path)
    first = store.fit(name, "warehouse:votes", party="party", individuals=True, **STEADY)
    assert first.scores()["theta"].equals(sqlirt.estimate(ANSWERS, **STEADY).scores()["theta"])

    def published():
        return there.run("SELECT model, subject, theta FROM irt_scores ORDER BY position")

    assert published() == [(name, *row) for row in first.scores()["subject", "theta"].rows()]
    means = there.run("SELECT party, mean FROM irt_scores_by_party ORDER BY position")
    assert dict(means) == pytest.approx(dict(first.scores_by_party()["party", "mean"].rows()))

    before = published()
    there.run("UPDATE votes SET response = 1 - response WHERE subject = 'person-10005'")
    run("refresh", path)
    assert published() != before
    run("publish", path, name, 1)
    assert published() == before
    assert store.refresh(name) is None
    outcomes = there.run("SELECT outcome FROM irt_runs ORDER BY finished_at")
    assert outcomes == [("published",), ("published",), ("unchanged",)]

    store.configure(name, individuals=False)
    assert not people_in(left := everything(there)) and "Tiny" not in left
    assert there.run("SELECT DISTINCT version FROM irt_all_scores_by") == [(1,)]
    assert there.address not in text_of(path) and PASSWORD not in text_of(path)

    other = sqlirt.connect(":memory:")
    with pytest.raises(WarehouseError, match=r"Another DuckDB store.*irt_publisher"):
        other.fit("other", ANSWERS, to_warehouse=True, **STEADY)
    store.drop(name)
    assert "Poll" not in everything(there)


def test_a_users_table_is_never_written(there):
    there.run("CREATE TABLE irt_runs AS SELECT 42 AS mine")
    with pytest.raises(WarehouseError, match=r"irt_runs.*did not make"):
        sqlirt.connect(":memory:", warehouse=there.address).fit("m", "warehouse:votes", **STEADY)
    assert sorted(there.names()) == ["irt_runs", "votes"]


def test_sqlite_gives_each_column_the_type_of_all_its_values(tmp_path):
    (lite := Lite(tmp_path)).run(
        "CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 3000) "
        "SELECT iif(i < 3000, i, 'x') AS subject, 1 AS item, iif(i = 3000, 'yes', NULL) AS "
        "response, iif(i < 3000, 1, 0.5) AS weight FROM n"
    )
    warehouse = Warehouse(lambda: dbapi.connect(str(lite.file)), kind=ANY)
    with warehouse.fetched(Votes("warehouse:/* all */ SELECT * FROM t;", weight="weight")) as local:
        rows = duckdb.sql(local.source).fetchall()
    assert (len(rows), rows[0], rows[-1]) == (3000, ("1", 1, None, 1), ("x", 1, "yes", 0.5))


def failing():
    raise ValueError(f"bad {PASSWORD}")


@pytest.mark.parametrize(
    ("address", "source", "message"),
    [
        (f"me-{PASSWORD}", "warehouse:votes", "names no driver"),
        (f"absent:me:{PASSWORD}@place", "warehouse:votes", "not installed"),
        (f"absent://me:{PASSWORD}@place", "warehouse:votes", "no connection"),
        (f"sqlite:file:/no/such/folder?password={PASSWORD}", "warehouse:votes", "no connection"),
        (f"sqlite:file:x?mode=memory&key={PASSWORD}", f'warehouse:"{PASSWORD}"', "no such table"),
        ("sqlite::memory:", "warehouse:votes", "no such table: votes. Check the table's name"),
        (failing, "warehouse:votes", "raised ValueError"),
        (object, "warehouse:votes", "no connection of ADBC"),
        (None, "warehouse:votes", "Set SQLIRT_WAREHOUSE"),
        (None, f"warehouse:snowflake:me:{PASSWORD}@account/db", "hold a password"),
        (None, f"mysql://me:{PASSWORD}@place/db", "hold a password"),
    ],
)
def test_no_failure_shows_a_secret(address, source, message):
    with pytest.raises(SqlirtError, match=message) as caught:
        sqlirt.connect(":memory:", warehouse=address).fit("m", source)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))


def test_a_mistyped_path_of_sqlite_is_named_and_not_made(tmp_path):
    store = sqlirt.connect(":memory:", warehouse=f"sqlite:{tmp_path / 'vots.db'}")
    with pytest.raises(sqlirt.SqlirtError, match="names no file"):
        store.fit("m", "warehouse:votes")
    assert not list(tmp_path.iterdir())


def test_a_familys_members_share_one_copy_and_see_each_change(tmp_path, monkeypatch):
    there, copies = Lite(tmp_path), []
    there.run("CREATE TABLE votes (subject text, party text, item text, response int, part int)")
    there.run(f"INSERT INTO votes VALUES {', '.join(str((*row, 0)) for row in ANSWERS.rows())}")
    there.run("INSERT INTO votes SELECT subject, party, item, response, 1 FROM votes")
    there.run("INSERT INTO votes SELECT subject, party, item, response, part + 2 FROM votes")
    monkeypatch.setattr(tempfile, "tempdir", str(folder := tmp_path / "temporary"))
    folder.mkdir()

    def connect():
        copies.append(len(list(folder.glob("*/*.parquet"))))
        return dbapi.connect(str(there.file))

    store = sqlirt.connect(tmp_path / "scores.duckdb", warehouse=connect, push=False)
    assert len(store.fit("f", "warehouse:votes", by="part", **STEADY)) == 4
    there.run(
        "DELETE FROM votes WHERE part IN (1, 3) AND subject = (SELECT min(subject) FROM votes)"
    )
    assert [name for name, version in store.refresh("f").items() if version] == ["f/1", "f/3"]
    assert store.status("f")["state"].to_list() == ["fresh"] * 4
    assert copies == [0] * 6  # for each call, one to find the groups and one for their votes
    assert not list(folder.iterdir())


def test_a_push_reads_the_callers_current_database_though_its_settings_are_locked(tmp_path):
    there, connection = Lite(tmp_path), duckdb.connect()
    connection.execute(
        "CREATE SCHEMA sales; ATTACH ':memory:' AS sales; USE sales.main; "
        "SET lock_configuration = true"
    )
    store = sqlirt.connect(connection, warehouse=there.address)
    store.fit("m", ANSWERS, to_warehouse=True, **STEADY)
    assert there.run("SELECT count(*) FROM irt_items") == [(6,)]
