"""DuckDB's own backup of a warehouse with a store in it, by a client that has no sqlirt."""

from importlib.resources import files

import pytest
from support.backups import CLIENTS, answers, restored
from support.commands import run
from support.stores import add_items, contents, run_sql

import sqlirt

ODD_NAME = "O''Neil, \"Tip\" = {NULL} [x]\\\nJr."


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_backup_restores_whole_and_so_does_its_own(store, path, client, format):
    run_sql(path, f"UPDATE members SET name = '{ODD_NAME}' WHERE subject = 1")
    run_sql(path, "UPDATE members SET name = 'NULL' WHERE subject = 2")
    run_sql(path, "UPDATE members SET name = NULL WHERE subject = 3")
    store.fit("m", method="em", attributes=["ideology"], ideology=None)
    store.fit("m", attributes=["name"], name=None)
    run_sql(path, "CREATE VIEW a_dashboard AS FROM irt.scores('m')")
    copy = restored(path, client, format, times=2)
    for schema in ("main", "irt"):
        assert contents(copy, schema) == contents(path, schema)
    assert answers(copy, "m") == answers(path, "m")
    assert len(run_sql(copy, "FROM a_dashboard")) == 40
    with pytest.raises(sqlirt.SqlirtError, match="has no version"):
        sqlirt.connect(copy).sql("FROM irt.scores('typo')")
    assert sqlirt.connect(copy).refresh("m") is None
    add_items(copy)
    assert sqlirt.connect(copy).refresh("m").published


def test_the_command_line_backs_up_and_restores(path):
    folder, copy = path.with_name("backup"), path.with_name("restored.duckdb")
    run("sql", path, f"EXPORT DATABASE '{folder}'")
    run("sql", copy, f"IMPORT DATABASE '{folder}'")
    assert answers(copy, "m") == answers(path, "m")


def test_loads_go_on_after_a_restore_and_still_spare_a_users_table(tmp_path):
    files = [tmp_path / "first.csv", tmp_path / "second.csv"]
    store = sqlirt.connect(path := tmp_path / "votes.duckdb")
    for file in files:
        sqlirt.simulate(subjects=10, items=5).votes.write_csv(file)
        store.load(file)
    copy = sqlirt.connect(restored(path))
    for file in files:
        assert copy.load(file).tables[0].rows_replaced
    copy.sql("CREATE OR REPLACE TABLE first AS SELECT 'mine'")
    with pytest.raises(sqlirt.SqlirtError, match="load did not make"):
        copy.load(files[0])


def test_no_macro_has_a_join_that_an_old_client_writes_back_wrongly():
    texts = [file.read_text() for file in (files("sqlirt.sql") / "macros").iterdir()]
    assert texts and not any("CROSS JOIN" in text for text in texts)
