"""Creating and finding a store, from plain DuckDB connections."""

import re
import shutil
from importlib import resources

import duckdb
import pytest
from support.made_up import made_up

from sqlirt import SqlirtError
from sqlirt.database import history, schema
from sqlirt.database.connection import Database, Session
from sqlirt.database.definitions import Statement
from sqlirt.database.schema import Schema

ARGUMENTS = {"trajectory": ", 1", "compare": ", 1, 2", "scores_by": ", 'region'"}
ARGUMENTS |= {"score_new": ", 'wave'", "difference": ", 'party', 'Left', 'Right'"}
MACROS = [
    "scores", "trajectory", "dropped", "votes", "items", "thresholds", "hyperparameters",
    "coefficients", "fit_statistics", "subject_fit", "item_fit", "draws", "compare",
    "scores_by_party", "scores_by_ideology", "scores_by_term", "scores_by", "polarization", "ranks",
    "predict", "score_new", "changes", "changed_votes", "difference", "reliability",
]  # fmt: skip
WAVE = "CREATE TABLE wave AS SELECT 'a' AS subject, 'q0' AS item, 1 AS response"


def install(connection, name="irt"):
    with Schema(Session(connection, name)).transaction():
        pass
    return connection


def call(macro, model="m", more="", prefix="irt"):
    return f"FROM {prefix}.{macro}('{model}'{ARGUMENTS.get(macro, '')}{more})"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """A closed store with two versions of 'm', and a copy made after the first."""
    path = tmp_path_factory.mktemp("store") / "votes.duckdb"
    database = Database(path)
    made_up(terms=True).write(database)
    shutil.copy(path, path.with_name("backup.duckdb"))
    made_up(terms=True, seed=1).write(database)
    with database.write() as session:
        session.execute(WAVE)
    return path


@pytest.fixture(scope="module")
def reader(file):
    with duckdb.connect(file, read_only=True) as connection:
        connection.execute(f"ATTACH '{file.with_name('backup.duckdb')}' AS backup (READ_ONLY)")
        yield connection


@pytest.fixture(scope="module")
def empty():
    return install(duckdb.connect()).execute(WAVE)


@pytest.mark.parametrize("macro", MACROS)
def test_every_macro_answers_or_raises_and_is_never_silently_empty(reader, empty, macro):
    assert reader.execute(call(macro, more=", version := 2")).fetchall()
    wrong = {
        call(macro, "typo"): "'typo' has no version.*models: m",
        call(macro, more=", version := 9"): "no version 9",
        call(macro, more=", as_of := '2001-01-01'"): "no published version at",
        call(macro, prefix="backup.irt"): "another database.*USE",
    }
    if "dim" in schema.macro_parameters(macro):
        wrong[call(macro, more=", dim := 2")] = "no dimension 2"
    for query, message in wrong.items():
        with pytest.raises(duckdb.InvalidInputException, match=message):
            reader.execute(query).fetchall()
    with pytest.raises(duckdb.InvalidInputException, match="has no version"):
        empty.execute(f"SELECT count(*) {call(macro)} WHERE #1 IS NOT NULL").fetchall()


def test_views_and_use_reach_an_attached_store(reader):
    for view in ("current_scores", "current_items"):
        assert reader.execute(f"SELECT DISTINCT version FROM backup.irt.{view}").fetchall() == [
            (1,)
        ]
        assert reader.execute(f"SELECT DISTINCT version FROM irt.{view}").fetchall() == [(2,)]
    first = reader.execute("FROM irt.scores('m', version := 1)").fetchall()
    assert reader.cursor().execute("USE backup; FROM irt.scores('m')").fetchall() == first


def test_no_macro_uses_what_older_duckdb_cannot_run():
    for entry in resources.files("sqlirt.sql").joinpath("macros").iterdir():
        if entry.name.endswith(".sql"):
            assert not re.search(r"(?i)\bif\(", entry.read_text(encoding="utf-8")), entry.name


def test_a_schema_of_any_name():
    name = 'my "own" irt.scores\'s \\1'
    version = made_up(terms=True).write(Database(":memory:", name))
    assert version.scores_by_party()["n"].sum() == 12
    assert version.score(version.votes())["n_votes"].sum() == 240


@pytest.mark.parametrize(
    "own",
    ["TABLE IRT.Versions AS SELECT 1", "TABLE irt.store AS SELECT 1", "VIEW irt.models AS SELECT 1",
     "MACRO irt.scores(x) AS x"],
)  # fmt: skip
def test_a_users_own_objects_are_not_taken_over(own):
    connection = duckdb.connect().execute(f"CREATE SCHEMA irt; CREATE {own}")
    assert history.models(Schema(Session(connection))) == []
    with pytest.raises(SqlirtError, match="did not make"):
        install(connection)
    assert not connection.execute("FROM duckdb_tables() WHERE table_name = 'runs'").fetchall()


def test_a_database_named_like_the_schema_is_refused():
    with pytest.raises(SqlirtError, match="both named 'irt'"):
        install(duckdb.connect().execute("ATTACH ':memory:' AS irt"))


def test_a_newer_format_is_refused():
    connection = install(duckdb.connect()).execute("UPDATE irt.store SET format = 99")
    for action in (install, lambda c: history.models(Schema(Session(c)))):
        with pytest.raises(SqlirtError, match=r"format 99.*Upgrade"):
            action(connection)


def test_older_formats_and_macros_are_brought_up_to_date(monkeypatch):
    connection = duckdb.connect().execute("CREATE SCHEMA irt; CREATE TABLE irt.mine AS SELECT 7")
    made_up().write(Database(connection))
    margin = Schema(Session(connection)).helper("_margin")
    connection.execute(
        f"CREATE OR REPLACE MACRO {margin}(sd) AS 0;"
        "CREATE MACRO irt.retired() AS TABLE SELECT 1;"
        "UPDATE irt.store SET definitions_hash = 'old', "
        "definitions = list_append(definitions, 'MACRO TABLE retired')"
    )
    newer = schema.FORMAT + 1
    steps = {newer: [Statement("ALTER TABLE irt.runs ADD COLUMN host VARCHAR")]}
    monkeypatch.setattr(schema, "FORMAT", newer)
    monkeypatch.setattr(schema, "steps", lambda number: steps.get(number, ()))
    assert not Schema(Session(connection)).is_current()
    assert Schema(Session(install(connection))).is_current()
    found = f"SELECT {margin}(1) > 1.9, (SELECT count(host) FROM irt.runs), (FROM irt.mine)"
    assert connection.execute(found).fetchall() == [(True, 0, 7)]
    assert len(connection.execute("FROM irt.scores('m')").fetchall()) == 12
    with pytest.raises(duckdb.CatalogException):
        connection.execute("FROM irt.retired()")


@pytest.mark.parametrize(
    "arguments",
    ["scores(model, version := version, party := party, term := term)",
     "scores_by_party(p.model, p.version, dim := dim, term := p.term)",
     "trajectory(model, p.subject, version)"],
)  # fmt: skip
def test_a_callers_columns_are_not_taken_for_the_macros_own(reader, arguments):
    values = {"model": "'m'", "version": "1", "party": "'Left'", "term": "80", "subject": "3"}
    values["dim"] = "1"
    line = ", ".join(f"{value} AS {name}" for name, value in values.items())
    plain = re.sub(rf"(?:p\.)?\b({'|'.join(values)})\b(?! :=)", lambda m: values[m[1]], arguments)
    expected = reader.execute(f"FROM irt.{plain}").fetchall()
    found = reader.execute(f"SELECT r.* FROM (SELECT {line}) p, irt.{arguments} r").fetchall()
    assert sorted(line[:2] for line in found) == sorted(line[:2] for line in expected)


def test_macros_answer_after_a_definition_that_was_cut_short(monkeypatch):
    connection = duckdb.connect()
    made_up().write(database := Database(connection))
    before = connection.sql(call("scores")).fetchall()
    script = schema.script
    failing = "SELECT error('cut short')"
    monkeypatch.setattr(schema, "script", lambda texts, stamp: script([*texts, failing], stamp))
    with pytest.raises(SqlirtError, match="cut short"):
        made_up(seed=1).write(database)
    assert connection.sql(call("scores")).fetchall() == before
