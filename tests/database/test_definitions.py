"""How the files of `sql/` become a store's macros."""

from importlib import resources

import duckdb
import pytest
from support.stores import run_sql

from sqlirt.database.connection import Session
from sqlirt.database.definitions import Statement, definitions, statements
from sqlirt.database.schema import Schema, macro_parameters
from sqlirt.database.tokens import tokens, words
from sqlirt.likelihoods.sql import filled_in

OWN = "FROM duckdb_functions() WHERE NOT internal"
MACROS = f"SELECT schema_name, function_name, function_oid {OWN}"


def test_a_statement_is_what_duckdb_makes_of_it(path):
    stored = dict(run_sql(path, f"SELECT function_name, parameters {OWN} AND schema_name = 'irt'"))
    public = [entry.name for entry in definitions() if entry.is_public_macro]
    assert {name: macro_parameters(name) for name in public} == {n: stored[n] for n in public}
    assert not [name for name in stored if not name[0].isalpha()]
    [columns] = [s.entries for s in statements("formats/1/tables.sql") if s.name == "_votes"]
    assert columns == [name for name, *_ in run_sql(path, "DESCRIBE irt._votes")]


def test_texts_and_comments_are_no_syntax():
    written = (
        *definitions(),
        Statement(
            """CREATE OR REPLACE MACRO irt.odd(a := ['),', 'é'], /* x, */ "left" := 1)
            AS TABLE -- irt._key(
            SELECT 'sqlirt.io: irt._key(1);', irt._key(1.0), len('{stamp}') FROM irt.store"""
        ),
        Statement("COMMENT ON MACRO TABLE irt.odd IS 'Odd.'"),
    )
    assert written[-2].entries == ["a", "left"]
    db = Schema(Session(duckdb.connect(), "it's"), written)
    for _ in range(2):
        with db.transaction():
            db.mark_changed()
    assert db.rows("FROM {irt}.odd()") == [("""sqlirt.io: "it's"._key(1);""", "1", 32)]
    assert db.value("SELECT comment FROM duckdb_functions() WHERE function_name = 'odd'") == "Odd."


def test_a_write_defines_again_only_the_lines_that_carry_the_stamp(path):
    with duckdb.connect(path) as connection:
        before = set(connection.execute(MACROS).fetchall())
        with (db := Schema(Session(connection))).transaction():
            db.mark_changed()
        new = set(connection.execute(MACROS).fetchall()) - before
        assert {schema for schema, *_ in new} == {"irt"}
        query = "SELECT max(len(macro_definition)) FROM duckdb_functions() WHERE function_oid IN ?"
        assert db.value(query, [[oid for *_, oid in new]]) < 800


def test_a_macro_of_an_attached_store_names_the_remedy(path):
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{path}' AS w (READ_ONLY)")
        for macro in ("scores", "scores_by_party", "ranks"):
            with pytest.raises(duckdb.Error, match=r"(?i)attached store, first run USE"):
                connection.execute(f"FROM w.irt.{macro}('m')")
        assert len(connection.execute("USE w; FROM irt.scores('m')").fetchall()) == 40


def test_the_files_split_where_duckdb_splits_them():
    root = resources.files("sqlirt.sql")
    for folder in ("formats/1", "formats/2", "macros", "export"):
        for file in root.joinpath(folder).iterdir():
            whole = [*words(tokens(filled_in(file.read_text())))]
            parts = [[*words(part.tokens)] for part in statements(f"{folder}/{file.name}")]
            assert [word for part in parts for word in (*part, ";")] == whole
            assert not any(";" in part for part in parts)
