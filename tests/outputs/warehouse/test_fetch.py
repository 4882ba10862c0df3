"""Votes read from PostgreSQL, and a connection that is never shown."""

import tempfile
import traceback
from copy import copy

import duckdb
import pytest
from support.postgres import PASSWORD

import sqlirt
from sqlirt import Model, SqlirtError, Votes
from sqlirt.ingest.sources.table import read_dataset
from sqlirt.outputs.warehouse import Warehouse

TABLES = """
CREATE TYPE answer AS ENUM ('yea', 'nay');
CREATE TABLE votes AS SELECT md5(s::text)::uuid AS who, (9007199254740992 + i)::numeric(20) AS bill,
    (CASE WHEN (s + i) % 2 = 0 THEN 'yea' ELSE 'nay' END)::answer AS "Vote Cast",
    (i / 2.0)::numeric(4, 1) AS size, 'private' AS note
FROM generate_series(1, 3) s, generate_series(1, 4) i;
CREATE TABLE people AS SELECT md5(s::text)::uuid AS who, 'Left'::char(8) AS party,
    (s + 0.5)::numeric(4, 2) AS weight FROM generate_series(1, 3) s
"""
MAPPING = {"subject": "who", "item": "bill", "response": "Vote Cast"}


def dataset(address, votes):
    with Warehouse(address).fetched(votes) as local:
        return read_dataset(duckdb.connect(), local, Model())


def test_each_type_arrives_as_the_user_sees_it(remote):
    remote.psql(TABLES)
    votes = Votes(
        "postgres:public.votes",
        **MAPPING,
        where="size >= 1.5",
        subjects="postgres: SELECT * FROM people;",
        party="party",
        weight="weight",
    )
    read = dataset(remote.address, votes)
    assert read.items["item"].to_list() == ["9007199254740995", "9007199254740996"]
    assert sorted(read.rows.select("weight", "subject", "party").rows())[0] == (
        1.5,
        "c4ca4238-a0b9-2382-0dcc-509a6f75849b",
        "Left",
    )


def test_only_the_needed_columns_cross_and_the_copy_is_removed(remote):
    remote.psql(TABLES)
    with Warehouse(remote.address).fetched(Votes("postgres:votes", **MAPPING)) as local:
        assert duckdb.sql(local.source).columns == ["who", "bill", "Vote Cast"]
    with pytest.raises(duckdb.IOException):
        duckdb.sql(local.source)


def test_an_enum_keeps_its_order(remote):
    remote.psql(
        "CREATE TYPE stage AS ENUM ('pre', 'post'); CREATE DOMAIN wave AS stage",
        "ALTER TYPE stage ADD VALUE 'it''s mid' BEFORE 'post'",
        "CREATE TABLE votes AS SELECT subject, item, (subject + item) % 2 AS response, "
        "term::wave FROM generate_series(1, 4) subject, generate_series(1, 4) item, "
        "unnest(enum_range(NULL::stage)) term",
    )
    with Warehouse(remote.address).fetched(Votes("postgres:votes", term="term")) as local:
        read = read_dataset(duckdb.connect(), local, Model(walk_variance=0.1))
    assert read.terms["term"].to_list() == ["pre", "it's mid", "post"]


@pytest.mark.parametrize("time", ["1700000000000000000 + n", "1700000000.000000000 + n * 1e-9"])
def test_long_numbers_do_not_tie(remote, time, tmp_path, monkeypatch):
    (folder := tmp_path / "tmp [1]" / "subject=7").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    remote.psql(
        "CREATE TABLE votes AS SELECT subject, item, (subject + item + n) % 2 AS response, "
        f"({time})::numeric AS at FROM generate_series(1, 2) subject, generate_series(1, 2) item, "
        "generate_series(1, 2) n"
    )
    read = dataset(remote.address, Votes("postgres:votes", latest="at", max_lost=0.5))
    assert read.votes.values.tolist() == [0, 1, 1, 0]


def test_a_database_in_latin_1_reads_and_takes_names(server):
    server.psql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    (latin := copy(server)).address = server.address.rpartition("/")[0] + "/latin"
    latin.psql(
        "CREATE TABLE votes AS SELECT 'Mu' || chr(241) || 'oz ' || s AS subject, i AS item, "
        "(s + s * i % 3 > 4)::int AS response FROM generate_series(1, 6) s, generate_series(1, 9) i"
    )
    store = sqlirt.connect(":memory:", postgres=latin.address)
    assert "Muñoz 1" in store.fit("m", "postgres:votes", method="em").scores()["subject"]
    assert latin.psql("SELECT DISTINCT ascii(substr(subject, 3)) FROM irt.scores('m')") == "241"


def test_a_question_mark_in_a_password(remote):
    remote.psql(TABLES, "CREATE ROLE asker LOGIN SUPERUSER PASSWORD 'why?connect_timeout'")
    for password in ("why?connect_timeout", "why%3Fconnect_timeout"):
        for query in ("", "?application_name=a@b"):
            address = remote.address.replace(f"postgres:{PASSWORD}", f"asker:{password}") + query
            assert dataset(address, Votes("postgres:votes", **MAPPING)).votes.n_votes == 12


def test_a_wide_table(remote):
    remote.psql("CREATE TABLE t (subject int, q1 bool, q2 bool, other text)")
    remote.psql("INSERT INTO t VALUES (1, true, false, ''), (2, false, true, '')")
    read = dataset(remote.address, Votes("postgres:t", wide="q*"))
    assert read.votes.values.tolist() == [1, 0, 0, 1]


def test_votes_come_in_batches_and_none_is_lost(remote):
    query = "SELECT repeat('x', 100) || n AS subject, 1 AS item, n AS response"
    query += " FROM generate_series(1, 200000) n"
    with Warehouse(remote.address).fetched(Votes(f"postgres:{query}")) as local:
        assert duckdb.sql(local.source).sum("response").fetchall() == [(200_000 * 200_001 // 2,)]
        metadata = local.source.partition(",")[0].replace("read_parquet", "parquet_file_metadata")
        assert duckdb.sql(metadata + ")").max("num_row_groups").fetchall()[0][0] > 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent", 'relation "absent" does not exist'),
        ("SELECT * FROM people", "no column 'bill'.*'party', 'weight'"),
        ("SELECT *, 1 / (size - 2) AS term FROM votes", "division by zero"),
        ("SELECT *, nextval('counter') AS term FROM votes", "read-only transaction"),
    ],
)
def test_a_bad_source_is_explained(remote, source, message):
    remote.psql(TABLES, "CREATE SEQUENCE counter")
    with pytest.raises(SqlirtError, match=message):
        dataset(remote.address, Votes(f"postgres:{source}", **MAPPING))


def test_the_connection_comes_from_the_environment_or_is_asked_for(remote, monkeypatch):
    remote.psql(TABLES)
    with pytest.raises(SqlirtError, match="Set SQLIRT_POSTGRES"):
        dataset(None, Votes("postgres:votes", **MAPPING))
    monkeypatch.setenv("SQLIRT_POSTGRES", remote.address)
    assert dataset(None, Votes("postgres:votes", **MAPPING)).votes.n_votes == 12


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("postgresql://postgres:wrong-{password}@{place}/postgres", "refused the user or the pass"),
        ("postgresql://postgres:{password}@{place}/absent", "does not exist"),
        ("postgresql://postgres:{password}%zz@{place}/postgres", "percent-encode"),
        ("postgresql:/postgres:{password}@{place}/postgres", "check the address"),
        ("host=127.0.0.1 port={port} password=my {password}", "check the address"),
    ],
)
def test_no_failure_shows_the_password(server, address, message):
    address = address.format(password=PASSWORD, place=f"127.0.0.1:{server.port}", port=server.port)
    with pytest.raises(SqlirtError, match=message) as caught:
        dataset(address, Votes("postgres:votes"))
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


def test_an_address_cannot_stand_for_a_table(server):
    with pytest.raises(SqlirtError, match="would be stored") as caught:
        dataset(None, Votes(server.address))
    assert PASSWORD not in str(caught.value)
