"""Database files with simulated votes, programs that hold them, and what must always be true."""

import subprocess
import sys
from contextlib import contextmanager

import duckdb

import sqlirt
from sqlirt import Model, Votes
from sqlirt.database.schema import versioned_tables

VOTES = Votes("votes", subjects="members", name="name", party="party")
RIGHT = Model(positive={"party": "Right"})


def make_congress(path, first_items=60, **keywords):
    """`votes` has the first items, and `every_vote` those still to come too."""
    truth = sqlirt.simulate(**{"subjects": 40, "items": 120} | keywords)
    with duckdb.connect(path, config={"storage_compatibility_version": "v1.4.0"}) as connection:
        for table, frame in {"every_vote": truth.votes, "members": truth.subjects}.items():
            connection.from_arrow(frame.to_arrow()).create(table)
        connection.execute(f"CREATE TABLE votes AS FROM every_vote WHERE item <= {first_items}")
    return path


def run_sql(path, statement):
    with duckdb.connect(path) as connection:
        return connection.execute(statement).fetchall()


def add_items(path, count=5):
    run_sql(
        path,
        "INSERT INTO votes FROM every_vote "
        f"WHERE item - (SELECT max(item) FROM votes) BETWEEN 1 AND {count}",
    )


def contents(path, schema="main"):
    """The size and a checksum of each table of a schema."""
    with duckdb.connect(path, read_only=True) as connection:
        names = "SELECT table_name FROM duckdb_tables() WHERE schema_name = ?"
        return {
            table: connection.execute(
                f"SELECT count(*), sum(hash(line)) FROM {schema}.{table} AS line"
            ).fetchone()
            for (table,) in connection.execute(names, [schema]).fetchall()
        }


def check_versions_are_whole(path):
    """Each version has all its lines, no line lacks its version, and no number is skipped."""
    with duckdb.connect(path, read_only=True) as connection:

        def rows(query):
            return sorted(connection.execute(query).fetchall())

        serials = set(rows("SELECT serial FROM irt.versions"))
        for table in versioned_tables():
            assert set(rows(f"SELECT DISTINCT serial FROM irt.{table}")) <= serials, table
        sizes = {"ideal_points": "n_rows", "item_estimates": "n_items"}
        for table, size in sizes.items():
            stored = rows(f"SELECT serial, count(*) FROM irt.{table} GROUP BY ALL")
            assert stored == rows(f"SELECT serial, {size} FROM irt.versions"), table
        for model, number, n_votes in rows("SELECT model, version, n_votes FROM irt.versions"):
            counted = "SELECT count(*) FROM irt.votes(?, version := ?)"
            assert connection.execute(counted, [model, number]).fetchall() == [(n_votes,)]
        for (numbers,) in rows(
            "SELECT list(version ORDER BY version) FROM irt.versions GROUP BY model"
        ):
            assert numbers == list(range(1, len(numbers) + 1))
        passed = rows("SELECT model, version FROM irt.versions WHERE held_reason IS NULL")
        assert passed == rows("SELECT model, version FROM irt.publications")


@contextmanager
def held_open(path, read_only=True):
    """Another program, such as a dashboard, that has the file open. Yields its process."""
    code = (
        "import duckdb, sys\n"
        f"connection = duckdb.connect(sys.argv[1], read_only={read_only})\n"
        "print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as process:
        assert process.stdout.readline()
        yield process
