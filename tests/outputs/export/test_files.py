import csv
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import duckdb
import polars as pl
import pyarrow.parquet
import pytest
from polars.testing import assert_frame_equal
from support.made_up import made_up
from support.stores import run_sql

import sqlirt
from sqlirt import SqlirtError
from sqlirt.database import history
from sqlirt.database.connection import Database
from sqlirt.database.schema import Schema
from sqlirt.outputs import export as exporting

NAMES = ["=1+1", "+1", "-2+3", "@x", "\t=1", " =1", "-7", "007", "a;=1", "Zoë", "NA", "<b>"]


def export(database, path, **keywords):
    with database.read() as session:
        return exporting.export(Schema(session), path, **keywords)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    database = Database(tmp_path_factory.mktemp("source") / "votes.duckdb")
    made_up(seed=1).write(database, publish=True)
    fit = made_up(draws=40)
    rows = fit.dataset.rows.with_columns(
        name=pl.Series(NAMES), attributes=pl.struct(**{"=odd": pl.lit("x"), "sd": pl.lit("y")})
    )
    replace(fit, dataset=replace(fit.dataset, rows=rows)).write(database)
    made_up(dynamic=True, dims=2, levels=3).write(database, "wide")
    made_up().write(database, "held", publish=False)
    with database.write() as session, (db := Schema(session)).transaction():
        for model in history.models(db):
            history.save_settings(db, model, {"individuals": True})
    return database


def test_a_database_export_has_the_published_results_and_no_votes(source, tmp_path):
    [path] = export(source, tmp_path / "out.duckdb")
    assert list(tmp_path.iterdir()) == [path]
    with duckdb.connect(path, read_only=True) as copy, source.read() as session:
        for call in (
            "scores('m')",
            "ranks('m')",
            "items('wide', dim := 2)",
            "trajectory('wide', 1)",
        ):
            assert copy.execute(f"FROM irt.{call}").fetchall() == session.rows(f"FROM irt.{call}")
        kept = copy.execute("SELECT model, version FROM irt.versions ORDER BY 1").fetchall()
        assert kept == [("m", 2), ("wide", 1)]
        assert not copy.execute("FROM irt._votes").fetchall()
        for macro in ("votes", "changes", "changed_votes"):
            with pytest.raises(duckdb.Error, match="is an export"):
                copy.execute(f"FROM irt.{macro}('m')").fetchall()
    with pytest.raises(SqlirtError, match="is an export"):
        made_up().write(Database(path))


def test_history_gives_the_changes_and_the_runs(poll, tmp_path):
    path = poll.database.path
    poll.fit("open", "answers", method="em", party="party", term="wave", individuals=True)
    for who in ("person-10001", "person-10002"):
        run_sql(path, f"UPDATE answers SET response = 1 - response WHERE subject = '{who}'")
        poll.refresh("open")
    poll.refresh("poll")
    copy = sqlirt.connect(*poll.export(tmp_path / "out.duckdb", history=2))
    kept = copy.sql("SELECT model, version FROM irt.versions ORDER BY ALL").rows()
    assert kept == [("open", 2), ("open", 3), ("poll", 2)]
    since = "(SELECT published_at FROM irt.publications WHERE model = 'open' AND version = 2)"
    expected = poll.sql("FROM irt.changes('open', 2)")
    assert expected.filter(pl.col("n_corrected") > 0)["subject"].to_list() == ["person-10002"]
    assert_frame_equal(copy.sql(f"FROM irt.changes('open', since := {since})"), expected)
    with pytest.raises(SqlirtError, match="Export more history"):
        copy.sql("FROM irt.changes('open', since := DATE '2001-01-01')")
    runs = "SELECT model, count(*), count(message) FROM irt.runs GROUP BY 1 ORDER BY 1"
    assert copy.sql(runs).rows() == [("open", 3, 3), ("poll", 2, 0)]

    def files(**keywords):
        written = poll.export(tmp_path / "out", format="parquet", models="open", **keywords)
        return {file.stem: pl.read_parquet(file) for file in written}

    flat, version = files(history=2), poll.version("open")
    assert flat["versions"]["version", "published"].rows() == [(2, False), (3, True)]
    assert_frame_equal(flat["changes"].filter(since=2).select(expected.columns), expected)
    answers = {
        "groups": version.scores_by("party", term=2).drop("labels"),
        "polarization": version.polarization(),
        "ranks": version.ranks(),
    }
    flat["groups"] = flat["groups"].filter(filter="term", filter_value="2")
    for name, answer in answers.items():
        assert_frame_equal(flat[name].select(answer.columns), answer)
    assert [len(frame) for name, frame in files().items() if name in ("changes", "runs")] == [0, 0]


def test_an_export_is_replaced_under_a_dashboard_that_locks_it(source, tmp_path):
    [path] = export(source, tmp_path / "out.duckdb", models=["wide"])
    count = "SELECT count(*) FROM irt.models"
    script = (
        f"import duckdb, sys; c = duckdb.connect(sys.argv[1]); print(flush=True); input(); "
        f"print(c.execute({count!r}).fetchone()[0])"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, path], **pipes) as dashboard:
        dashboard.stdout.readline()
        export(source, path)
        assert dashboard.communicate("\n")[0] == "1\n"
    with duckdb.connect(path) as connection:
        assert connection.execute(count).fetchone() == (2,)
        connection.execute("CREATE TABLE notes AS SELECT 'mine'")
    with pytest.raises(SqlirtError, match="was changed since"):
        export(source, path)


def test_csv_is_inert_and_parquet_is_as_written(source, tmp_path):
    for _ in range(2):
        [text] = export(source, tmp_path / "scores.csv", models="m")
        files = export(source, tmp_path / "folder", format="parquet")
    with text.open(encoding="utf-8-sig", newline="") as file:
        lines = list(csv.DictReader(file))
    assert [line["name"] for line in lines] == [f"'{name}" for name in NAMES[:6]] + NAMES[6:]
    assert (lines[0]["'=odd"], lines[0]["attribute_sd"]) == ("x", "y")
    assert min(float(line["theta"]) for line in lines) < 0
    frames = {file.stem: pl.read_parquet(file) for file in files}
    assert frames["scores"].filter(model="m")["name"].to_list() == NAMES
    assert len(frames["scores"]) == 12 + 36 * 2
    assert frames["versions"]["model"].to_list() == ["m", "wide"]
    assert len(export(source, tmp_path / "folder", format="csv")) == len(files)


@pytest.mark.parametrize("name", ["mine.duckdb", "mine.csv", "mine.parquet", "items.csv"])
def test_a_file_that_is_no_export_is_left_alone(source, tmp_path, name):
    (tmp_path / name).write_text("model,version,mine\n")
    with pytest.raises(SqlirtError, match="not an export"):
        export(source, tmp_path, format="csv") if name == "items.csv" else export(
            source, tmp_path / name
        )
    assert [file.read_text() for file in tmp_path.iterdir()] == ["model,version,mine\n"]


def add_a_column(file):
    if file.suffix == ".csv":
        header, *lines = file.read_text(encoding="utf-8").splitlines()
        edited = [f'{header},"mine"', *(f"{line},1" for line in lines)]
        file.write_text("\n".join(edited), encoding="utf-8")
    else:
        table, mark = pyarrow.parquet.read_table(file), pl.read_parquet_metadata(file)
        table = table.append_column("mine", table["theta"])
        pyarrow.parquet.write_table(table.replace_schema_metadata(mark), file)


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet"])
def test_an_export_with_a_column_of_the_users_is_left_alone(source, tmp_path, name):
    [file] = export(source, tmp_path / name)
    moved = shutil.copy(file, tmp_path / f"moved {name}")
    export(source, shutil.copy(file, tmp_path / f"unchanged {name}"))
    for each in (file, moved):
        add_a_column(each)
        edited = each.read_bytes()
        with pytest.raises(SqlirtError, match="was changed since"):
            export(source, each)
        assert each.read_bytes() == edited


def test_a_csv_with_one_cell_edited_is_left_alone(source, tmp_path):
    [file] = export(source, tmp_path / "scores.csv")
    file.write_bytes(file.read_bytes().replace(b'"007"', b'"Bond"'))
    with pytest.raises(SqlirtError, match="was changed since"):
        export(source, file)


def test_the_next_export_clears_what_a_killed_one_left(source, tmp_path):
    script = (
        "import os, sys, sqlirt; os.fsync = lambda _: os.kill(os.getpid(), 9); "
        "sqlirt.connect(sys.argv[1]).export(sys.argv[2])"
    )
    target = tmp_path / "scores.parquet"
    assert subprocess.run([sys.executable, "-c", script, source.path, target]).returncode == -9
    (old := tmp_path / ".sqlirt-abcd1234").mkdir()
    (old / "draft scores.csv").touch()
    os.utime(old, (0, 0))
    assert len(list(tmp_path.rglob("draft*"))) == 2
    export(source, target)
    assert list(tmp_path.iterdir()) == [target]


def test_what_cannot_be_exported(source, tmp_path):
    os.link(source.path, tmp_path / "twin.duckdb")
    for name, keywords, message in [
        ("twin.duckdb", {}, "the database itself"),
        ("irt.duckdb", {}, "Choose another name"),
        ("no/out.csv", {}, "does not exist"),
        ("out", {}, "does not tell the format"),
        ("out.csv", {"format": "parquet"}, "does not suit"),
        ("out.csv", {"models": ["held"]}, "'held' has no published version"),
    ]:
        with pytest.raises(SqlirtError, match=message):
            export(source, tmp_path / name, **keywords)
    assert list(tmp_path.iterdir()) == [tmp_path / "twin.duckdb"]
