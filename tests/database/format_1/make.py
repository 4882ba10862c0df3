"""Makes `store.tar.xz`: a store of simulated votes, as the first release wrote and pushed it.

Install commit ea2f724 with its extra `postgres` into an environment of its own, and run this file
with that Python from `tests/`, which must be on PYTHONPATH. It needs pytest and PostgreSQL.
"""

import json
import os
import subprocess
import tarfile
import tempfile
from importlib import metadata
from pathlib import Path

import duckdb
from support.postgres import running_server

import sqlirt
from sqlirt import Gibbs, Model, Votes
from sqlirt.database import thinning

ARCHIVE = Path(__file__).resolve().with_name("store.tar.xz")
LABELS = {"name": "name", "party": "party"}
SIMULATED = {
    "senate": {"subjects": 24, "items": 30, "terms": 2, "walk_variance": 0.05},
    "plane": {"subjects": 24, "items": 40, "dims": 2},
    "poll": {"kind": "survey", "subjects": 80, "items": 8},
    "scale": {"kind": "survey", "subjects": 60, "items": 8, "levels": 3},
}


def votes(table, **keywords):
    return Votes(f"{table}_votes", subjects=f"{table}_subjects", **LABELS, **keywords)


def fill(connection):
    for name, keywords in SIMULATED.items():
        truth = sqlirt.simulate(**keywords, seed=1)
        for part, frame in {"votes": truth.votes, "subjects": truth.subjects}.items():
            connection.from_arrow(frame.to_arrow()).create(f"{name}_{part}")


def fit_every_kind(store, server):
    right = Model(positive={"party": "Right"})
    store.fit("senate", votes("senate", term="term"), right, to_postgres=True)
    store.fit("dynamic", votes("senate", term="term"), Model(walk_variance=0.05))
    store.fit("session", votes("senate", term="term"), right, by="term")
    store.fit("rasch", votes("poll"), Model(parameters=1, link="logit"))
    store.fit("plane", votes("plane"), Model(dims=2))
    store.fit(
        "sampled", votes("scale", levels=[0, 1, 2]), Model(), Gibbs(2, 20, min_ess=10, max_rhat=1.5)
    )
    store.fit("poll", votes("poll", weight="weight"), Model(covariates=["party"]))
    store.fit("frame", store.sql("FROM plane_votes"))
    store.sql("COPY poll_votes TO 'answers.csv'")
    store.load("answers.csv")
    store.fit("loaded", "answers")
    store.check("rasch")
    server.psql(
        "CREATE SCHEMA private; CREATE TABLE private.answers (subject int, item int, response int)",
        "\\copy private.answers FROM 'answers.csv' CSV HEADER",
    )
    store.fit("remote", "postgres:private.answers")

    store.sql("DELETE FROM plane_votes WHERE item = 40")
    store.refresh("plane")
    store.publish("plane", 1, "Rolled back")
    store.export("results", format="csv")
    store.export("results", format="parquet")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    assert metadata.version("sqlirt") == "0.1.0"
    thinning.THETA_BUDGET = 0  # the fewest draws that a version keeps, for a small archive
    with tempfile.TemporaryDirectory() as folder, running_server() as server:
        os.chdir(folder)
        # Small blocks keep the archive small.
        options = {"storage_compatibility_version": "v1.4.0", "default_block_size": 16384}
        with duckdb.connect("store.duckdb", config=options) as connection:
            fill(connection)
        store = sqlirt.connect("store.duckdb", postgres=server.address, lock_timeout=0)
        fit_every_kind(store, server)
        sums = {
            name: store.sql("SELECT sum(abs(theta)) FROM irt.scores(?)", [name]).item()
            for name in store.models()
        }
        Path("sums.json").write_text(json.dumps(sums))

        store.sql("DELETE FROM senate_votes WHERE item = 60")
        with duckdb.connect("store.duckdb", read_only=True):
            [outcome] = store.try_fit("senate")
        assert outcome.outcome == "waiting"
        dump = subprocess.check_output([server.programs / "pg_dump", "-O", server.address])
        lines = [line for line in dump.splitlines(True) if b"restrict " not in line[:12]]
        Path("postgres.sql").write_bytes(b"".join(lines))
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for name in (
                "store.duckdb",
                "store.duckdb.pending",
                "results",
                "postgres.sql",
                "sums.json",
            ):
                archive.add(name, filter=anonymous)


if __name__ == "__main__":
    main()
