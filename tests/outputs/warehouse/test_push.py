"""What PostgreSQL answers after a push, against what DuckDB answers."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import duckdb
import polars as pl
import pytest
from support.made_up import made_up
from support.postgres import PASSWORD

from sqlirt.database import history
from sqlirt.database.connection import Database
from sqlirt.database.published import OF_CLASSES
from sqlirt.database.schema import Schema
from sqlirt.errors import WarehouseError
from sqlirt.outputs.warehouse import Warehouse

ODD_NAME = "O'Neil's {irt} $body$"


@pytest.fixture
def database():
    return Database(duckdb.connect())


def without(fit, *labels):
    """Each label that a model has makes its push longer."""

    def less(frame):
        empty = {label: pl.lit(None, pl.String) for label in labels if label != "attributes"}
        return frame.with_columns(**empty).drop(set(labels) - set(empty), strict=False)

    data = fit.dataset
    by_term = None if data.term_labels is None else less(data.term_labels)
    roles = {column: role for column, role in data.roles.items() if role not in labels}
    return replace(
        fit, dataset=replace(data, rows=less(data.rows), term_labels=by_term, roles=roles)
    )


def plain(seed=0):
    return without(made_up(seed=seed), "party", "ideology", "attributes")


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


ODD = "'O''Neil''s {irt} $body$'"
CALLS = [
    "scores('m')",
    "scores('m', dim := 2, party := 'left')",
    "scores('m', party := '200', ideology := '10')",
    "scores('m', term := 80)",
    "scores('m', term := 'latest', party := 'New')",
    "scores('m', dim := NULL)",
    f"scores({ODD}, term := 90, version := 1)",
    f"scores({ODD}, as_of := '$first')",
    "items('m', term := 90)",
    f"items({ODD}, as_of := '$first')",
    "trajectory('m', 1, dim := NULL)",
    f"trajectory({ODD}, 'member 2')",
    "scores_by_party('m', dim := 2)",
    "scores_by_party('m', term := 80)",
    "scores_by_party('m', term := 100, ideology := '10')",
    "scores_by_ideology('m', party := 'Left')",
    f"scores_by_term({ODD})",
    f"scores_by_term({ODD}, party := 'Right', as_of := '$first')",
    f"scores_by({ODD}, 'Region')",
    f"scores_by({ODD}, 'region', term := 90)",
    f"scores_by({ODD}, ARRAY['region', 'party'])",
    "scores_by('m', ARRAY['term', 'party'])",
    "scores_by('m', ARRAY['party', 'term'], ideology := '2')",
    "scores_by('m', 'party', party := 'Left')",
    "polarization('m')",
    "polarization('m', \"left\" := 'Right', \"right\" := 'Left')",
    "polarization('m', \"left\" := 'Left', \"right\" := 'Right', dim := 2)",
    f"polarization({ODD}, \"left\" := '328', \"right\" := 'Left')",
    "ranks('m')",
    "ranks('m', term := 80, party := 'Left')",
    "ranks('m', ideology := '10', dim := 2)",
    f"ranks({ODD}, term := 90)",
    f"ranks({ODD}, term := 90, party := 'Right')",
    f"changes({ODD})",
    f"changes({ODD}, since := 1, subject := 'member 2')",
    f"changes({ODD}, since := '$first'::timestamptz)",
    "current_scores",
    "current_items",
    "publications",
]


def test_every_function_and_view_answers_as_its_macro_does(remote, database):
    without(made_up(dims=2, terms=True, weighted=True), "attributes").write(database)
    for seed, subjects in enumerate((12, 14)):
        fit = made_up(subjects, dynamic=True, draws=40, levels=3, seed=seed)
        without(fit, "ideology", *["attributes"][seed:]).write(database, ODD_NAME)
    assert push(remote, database) == [("m", 1), (ODD_NAME, 1), (ODD_NAME, 2)]
    public = "SELECT DISTINCT routine_name FROM information_schema.routines"
    public = remote.psql(f"{public} WHERE routine_schema = 'irt' AND routine_name !~ '^_'").split()
    called = {call.partition("(")[0] for call in CALLS if "(" in call}
    assert set(public) == called | set(OF_CLASSES)  # test_classes.py calls those
    with database.read() as session:
        session.execute("SET TimeZone = 'UTC'")
        first = session.value("SELECT published_at::VARCHAR FROM irt.publications OFFSET 1")
        for call in CALLS:
            columns = "t" if call != "publications" else "(SELECT r FROM (SELECT t.version) r)"
            query = f"SELECT to_json({columns}) FROM irt.{call} t".replace("$first", first)
            expected = [parsed(row) for (row,) in session.rows(query)]
            found = [parsed(row) for row in remote.psql(query).splitlines()]
            if "(" not in call:  # a view has no order
                found, expected = (sorted(rows, key=str) for rows in (found, expected))
            assert found == expected != [], call
        said = "SELECT description FROM irt.help() WHERE name = 'ranks'"
        assert remote.psql("SELECT obj_description('irt.ranks'::regproc)") == session.value(said)
    described = "SELECT col_description('irt.current_scores'::regclass, 3)"
    assert "key" in remote.psql(described)


def test_what_is_unknown_raises_and_is_never_empty(remote, database):
    plain().write(database)
    plain().write(database, publish=False, held_reason="Too few votes.")
    push(remote, database)
    for call, message in {
        "scores('other')": "'other' has no published version",
        "scores('m', version := 2)": "no published version 2",
        "items('m', dim := 2)": "no dimension 2",
        "scores_by('m', 'colour')": "no attribute 'colour'",
        "scores_by_term('m')": "no attribute 'term'",
        "scores('m', party := 'Left')": "no party 'Left'",
        "scores('m', as_of := '2001-01-01')": "no published version at",
        "trajectory('m', 99)": "no subject '99'",
        "changes('m')": "no earlier published version",
        "scores_by('m', '{}'::text[])": "is empty",
    }.items():
        with pytest.raises(RuntimeError, match=message):
            remote.psql(f"SELECT * FROM irt.{call}")


def test_it_follows_publications_rollbacks_and_pruning(remote, database):
    for seed in range(2):
        plain(seed).write(database)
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
    plain().write(database)
    push(remote, database)
    remote.psql("ALTER TABLE irt.all_ranks ADD CONSTRAINT late_fault CHECK (version = 1)")
    plain(1).write(database)
    with pytest.raises(WarehouseError, match=r"Nothing was pushed.*late_fault"):
        push(remote, database)
    assert remote.psql("SELECT max(version) FROM irt.all_scores") == "1"
    remote.psql("ALTER TABLE irt.all_ranks DROP CONSTRAINT late_fault")
    assert (push(remote, database), published(remote)) == ([("m", 2)], "m|2")


@pytest.mark.all_cores
def test_pushes_at_once_write_each_version_once(remote, database):
    plain().write(database)
    with ThreadPoolExecutor(3) as pool:
        pushed = list(pool.map(lambda _: push(remote, database), range(3)))
    assert sorted(pushed) == [[], [], [("m", 1)]]
    assert remote.psql("SELECT count(*) FROM irt.current_scores") == "12"


def test_another_stores_results_are_replaced_only_on_request(remote, database):
    plain().write(database)
    push(remote, database)
    plain(1).write(other := Database(duckdb.connect()), "other")
    with pytest.raises(WarehouseError, match="Another DuckDB store"):
        push(remote, other)
    assert published(remote) == "m|1"
    remote.psql("DELETE FROM irt.publisher")
    push(remote, other)
    assert published(remote) == "other|1"


def test_a_users_table_is_never_written(remote):
    remote.psql('CREATE SCHEMA "My scores"', 'CREATE TABLE "My scores".all_items AS SELECT 42')
    plain().write(database := Database(duckdb.connect(), "My scores"))
    with pytest.raises(WarehouseError, match="already exists"):
        push(remote, database)
    remote.psql('ALTER TABLE "My scores".all_items RENAME TO mine')
    push(remote, database)
    assert remote.psql("""SELECT count(*) FROM "My scores".scores('m')""") == "12"


def test_a_column_of_another_type_is_refused_since_the_driver_would_garble_it(remote, database):
    plain().write(database)
    push(remote, database)
    remote.psql("ALTER TABLE irt.all_ranks ALTER rank TYPE float8")
    plain(1).write(database)
    with pytest.raises(WarehouseError, match="all_ranks"):
        push(remote, database)


def test_a_role_that_may_only_create_in_the_schema_and_a_reader(remote, database):
    remote.psql(
        f"CREATE ROLE job LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE reader",
        "CREATE SCHEMA irt; GRANT CREATE, USAGE ON SCHEMA irt TO job",
    )
    plain().write(database)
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
        plain(1).write(database)
        Warehouse(address).push(database, history.models)
    counts = [
        remote.psql(f"SET ROLE {r}", "SELECT count(*) FROM irt.mine") for r in ("job", "reader")
    ]
    assert counts == ["36", "0"]
