"""What PostgreSQL answers after a push, against what DuckDB answers."""

import json
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
from support.made_up import made_up
from support.postgres import PASSWORD

from sqlirt.database import history
from sqlirt.database.connection import Database
from sqlirt.database.schema import Schema
from sqlirt.errors import WarehouseError
from sqlirt.outputs.warehouse import Warehouse

ODD_NAME = "O'Neil's {irt} $body$"


@pytest.fixture
def database():
    return Database(duckdb.connect())


def push(remote, database):
    return Warehouse(remote.address).push(database, history.models)


def change(database, action, *arguments):
    with database.write() as session, (db := Schema(session)).transaction():
        action(db, *arguments)


def published(remote):
    return remote.psql("SELECT DISTINCT model, version FROM irt.current_scores")


def parsed(row):
    def number(text):
        return round(float(text), 9)

    return list(json.loads(row, parse_float=number, parse_int=number).items())


CALLS = [
    "scores('m')",
    "scores('m', dim := 2, party := 'Left')",
    "scores('m', party := '200', ideology := '10')",
    "scores('m', term := 80)",
    "scores('m', term := '100', party := 'New')",
    "scores('m', dim := NULL)",
    "scores('O''Neil''s {irt} $body$', term := 90, version := 1)",
    "items('m', term := 90)",
    "scores_by_party('m', dim := 2)",
    "scores_by_ideology('m')",
    "scores_by_term('O''Neil''s {irt} $body$')",
    "scores_by('m', 'Region')",
    "polarization('m')",
    "ranks('m')",
    "current_scores",
    "current_items",
]


def test_functions_and_views_answer_as_the_macros_do(remote, database):
    made_up(dims=2, terms=True, weighted=True).write(database)
    made_up(dynamic=True, draws=40, levels=3).write(database, ODD_NAME)
    assert push(remote, database) == [("m", 1), (ODD_NAME, 1)]
    for call in CALLS:
        with database.read() as session:
            query = f"SELECT to_json(t) FROM irt.{call} t"
            expected = [parsed(row) for (row,) in session.rows(query)]
        found = [parsed(row) for row in remote.psql(query).splitlines()]
        if call.startswith("current"):  # a view has no order
            found, expected = (sorted(rows, key=str) for rows in (found, expected))
        assert found == expected != [], call


def test_what_is_unknown_raises_and_is_never_empty(remote, database):
    made_up().write(database)
    made_up().write(database, publish=False, held_reason="Too few votes.")
    push(remote, database)
    for call, message in {
        "scores('other')": "'other' has no published version",
        "scores('m', version := 2)": "no published version 2",
        "items('m', dim := 2)": "no dimension 2",
        "scores_by('m', 'colour')": "no attribute 'colour'",
        "scores_by_term('m')": "no attribute 'term'",
    }.items():
        with pytest.raises(RuntimeError, match=message):
            remote.psql(f"SELECT * FROM irt.{call}")


def test_it_follows_publications_rollbacks_and_pruning(remote, database):
    for seed in range(2):
        made_up(seed=seed).write(database)
    assert push(remote, database) == [("m", 1), ("m", 2)]
    remote.psql("CREATE VIEW dashboard AS SELECT * FROM irt.scores('m')")
    second = remote.psql("SELECT sum(theta) FROM dashboard")
    assert second != remote.psql("SELECT sum(theta) FROM irt.scores('m', version := 1)")

    change(database, history.publish, "m", 1)
    assert (push(remote, database), published(remote)) == ([], "m|1")
    change(database, history.publish, "m", 2)
    change(database, history.prune, "m", 1)
    push(remote, database)
    assert remote.psql("SELECT DISTINCT version FROM irt.all_items ORDER BY 1") == "1\n2"
    assert remote.psql("SELECT sum(theta) FROM dashboard") == second


def test_a_failed_push_changes_nothing_and_the_next_makes_it_good(remote, database):
    made_up().write(database)
    push(remote, database)
    remote.psql("ALTER TABLE irt.all_ranks ADD CONSTRAINT late_fault CHECK (version = 1)")
    made_up(seed=1).write(database)
    with pytest.raises(WarehouseError, match=r"Nothing was pushed.*late_fault"):
        push(remote, database)
    assert remote.psql("SELECT max(version) FROM irt.all_scores") == "1"
    remote.psql("ALTER TABLE irt.all_ranks DROP CONSTRAINT late_fault")
    assert (push(remote, database), published(remote)) == ([("m", 2)], "m|2")


@pytest.mark.all_cores
def test_pushes_at_once_write_each_version_once(remote, database):
    made_up().write(database)
    with ThreadPoolExecutor(3) as pool:
        pushed = list(pool.map(lambda _: push(remote, database), range(3)))
    assert sorted(pushed) == [[], [], [("m", 1)]]
    assert remote.psql("SELECT count(*) FROM irt.current_scores") == "12"


def test_another_stores_results_are_replaced_only_on_request(remote, database):
    made_up().write(database)
    push(remote, database)
    made_up(seed=1).write(other := Database(duckdb.connect()), "other")
    with pytest.raises(WarehouseError, match="Another DuckDB store"):
        push(remote, other)
    assert published(remote) == "m|1"
    remote.psql("DELETE FROM irt.publisher")
    push(remote, other)
    assert published(remote) == "other|1"


def test_a_users_table_is_never_written(remote):
    remote.psql('CREATE SCHEMA "My scores"', 'CREATE TABLE "My scores".all_items AS SELECT 42')
    made_up().write(database := Database(duckdb.connect(), "My scores"))
    with pytest.raises(WarehouseError, match="already exists"):
        push(remote, database)
    remote.psql('ALTER TABLE "My scores".all_items RENAME TO mine')
    push(remote, database)
    assert remote.psql("""SELECT count(*) FROM "My scores".scores('m')""") == "12"


def test_a_column_of_another_type_is_refused_since_the_driver_would_garble_it(remote, database):
    made_up().write(database)
    push(remote, database)
    remote.psql("ALTER TABLE irt.all_ranks ALTER rank TYPE float8")
    made_up(seed=1).write(database)
    with pytest.raises(WarehouseError, match="all_ranks"):
        push(remote, database)


def test_a_role_that_may_only_create_in_the_schema_and_a_reader(remote, database):
    remote.psql(
        f"CREATE ROLE job LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE reader",
        "CREATE SCHEMA irt; GRANT CREATE, USAGE ON SCHEMA irt TO job",
    )
    made_up().write(database)
    Warehouse(remote.address.replace("//postgres:", "//job:")).push(database, history.models)
    remote.psql(
        "GRANT USAGE ON SCHEMA irt TO reader; GRANT SELECT ON ALL TABLES IN SCHEMA irt TO reader"
    )
    assert remote.psql("SET ROLE reader", "SELECT count(*) FROM irt.current_scores") == "0"
    remote.psql("INSERT INTO irt.readers VALUES ('m', 'reader')")
    assert remote.psql("SET ROLE reader", "SELECT count(*) FROM irt.scores('m')") == "12"
    # The owner's own view hides them too, and a superuser's push leaves the owner in charge.
    remote.psql(
        "DELETE FROM irt.readers; SET ROLE job",
        "CREATE VIEW irt.mine AS SELECT * FROM irt.all_scores; GRANT SELECT ON irt.mine TO reader",
    )
    for address in (remote.address, remote.address.replace("//postgres:", "//job:")):
        made_up(seed=1).write(database)
        Warehouse(address).push(database, history.models)
    counts = [
        remote.psql(f"SET ROLE {r}", "SELECT count(*) FROM irt.mine") for r in ("job", "reader")
    ]
    assert counts == ["36", "0"]
