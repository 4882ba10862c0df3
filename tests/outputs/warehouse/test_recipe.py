"""The recipe of docs/warehouses.md: votes in PostgreSQL to scores in psql."""

import json

import polars as pl
import pytest
from support.postgres import PASSWORD
from support.recipes import sql_rows, sqlirt_command

import sqlirt


@pytest.fixture
def votes(remote, public, tmp_path, monkeypatch):
    votes = pl.read_csv(public / "data/voteview/S118_votes.csv", infer_schema=False).select(
        subject=pl.col("icpsr").cast(pl.Float64).cast(pl.Int64),
        item=pl.col("rollnumber").cast(pl.Int64),
        response=pl.col("cast_code").replace_strict({"1": 1, "6": 0}, default=None),
    )
    monkeypatch.chdir(tmp_path)
    votes.write_csv("votes.csv")
    remote.psql(
        "CREATE TABLE votes (subject int, item int, response int)",
        "\\copy votes FROM 'votes.csv' CSV HEADER",
    )
    monkeypatch.setenv("SQLIRT_POSTGRES", remote.address)
    return votes


def scores_in_psql(remote):
    query = "SELECT json_agg(s) FROM (SELECT subject, theta, sd FROM irt.scores('senate')) s"
    return json.loads(remote.psql(query))


def scores_in_duckdb():
    return sql_rows("scores.duckdb", "SELECT subject, theta, sd FROM irt.scores('senate')")


def test_from_postgres_and_back_night_after_night(remote, votes, tmp_path):
    printed = sqlirt_command("fit scores.duckdb senate --source postgres:votes --method em -v")
    first = scores_in_psql(remote)
    assert first == scores_in_duckdb()
    local = sqlirt.connect(":memory:", push=False).fit("senate", votes, method="em").scores()
    assert first == local.select("subject", "theta", "sd").to_dicts()

    remote.psql("DELETE FROM votes WHERE item = 5", "ALTER TABLE irt.all_ranks RENAME TO away")
    printed += sqlirt_command("refresh scores.duckdb -v", exit_code=1)
    assert scores_in_psql(remote) == first != scores_in_duckdb()

    remote.psql("ALTER TABLE irt.away RENAME TO all_ranks")
    printed += sqlirt_command("refresh scores.duckdb -v")
    assert scores_in_psql(remote) == scores_in_duckdb()
    assert remote.psql("SELECT version FROM irt.versions WHERE published") == "2"

    sqlirt_command("publish scores.duckdb senate 1")
    assert scores_in_psql(remote) == first

    stored = sql_rows("scores.duckdb", "FROM irt.versions UNION ALL BY NAME FROM irt.runs")
    assert "all_ranks" in printed
    assert PASSWORD not in printed + json.dumps(stored)
