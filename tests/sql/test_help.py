"""Everything public says what it is. To mend a failure here, add a line under sql/help."""

import duckdb
import pytest
from support.reference import PAGE, PLACE, empty_store, example_columns, reference

from sqlirt.database.comments import meaning
from sqlirt.database.schema import Schema
from sqlirt.database.session import Session

PUBLIC = """
    FROM (
        SELECT schema_name, function_name AS name, 'macro' AS kind, comment FROM duckdb_functions()
        UNION ALL SELECT schema_name, view_name, 'view', comment FROM duckdb_views()
        UNION ALL SELECT schema_name, table_name, 'table', comment FROM duckdb_tables()
        UNION ALL SELECT schema_name, table_name || '.' || column_name, 'column', comment
        FROM duckdb_columns()
    ) SELECT name, kind, comment WHERE schema_name = 'irt' AND name[1] <> '_'
"""


@pytest.fixture(scope="module")
def store():
    return empty_store()


@pytest.fixture(scope="module")
def columns(store):
    return example_columns(store)


def uncommented(store):
    return [name for name, _, comment in store.sql(PUBLIC).fetchall() if not comment]


def test_every_public_name_has_a_comment_and_a_line_of_help(store):
    assert uncommented(store) == []
    named = {line for line in store.sql(PUBLIC).fetchall() if line[1] != "column"}
    assert set(store.sql("SELECT name, kind, description FROM irt.help()").fetchall()) == named


def test_every_column_of_a_macro_has_a_meaning(columns):
    each = [(name, column) for (_, name), listed in columns.items() for column in listed]
    assert [pair for pair in each if not meaning(*pair)] == []


def test_help_finds_a_topic(store):
    found = dict(store.sql("SELECT name, arguments FROM irt.help('Polarization')").fetchall())
    assert found["polarization"].startswith('m, "left" := NULL')
    assert "polarization.overlap" in found
    assert "scores" not in found


def test_the_reference_is_that_of_the_comments(store, columns):
    shown = PLACE.search(PAGE.read_text("utf-8"))[0]
    assert shown == reference(store, columns), "Run: python tests/support/reference.py"


def test_comments_return_with_the_first_write_after_a_backup(store, tmp_path):
    store.execute(f"EXPORT DATABASE '{tmp_path}'")
    restored = duckdb.connect().execute(f"IMPORT DATABASE '{tmp_path}'")
    for _ in range(2):  # the second write stamps the macros again
        with (db := Schema(Session(restored))).transaction():
            db.mark_changed()
    assert uncommented(restored) == []
