"""How long a reader waits: for a macro as versions pile up, and for the command to start."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import duckdb

import sqlirt
from benchmarks import internals, jobs, report
from benchmarks.measure import Run, timed

_QUERIES = [
    "FROM irt.scores('m')",
    "FROM irt.items('m')",
    "FROM irt.scores_by_party('m')",
    "FROM irt.ranks('m')",
    "FROM irt.current_scores",
]
_FLAT = 1.5  # a ratio of times that still counts as no growth


def measure(run: Run) -> str:
    made, versions = sqlirt.simulate(subjects=30), run.size(1000)
    votes = made.votes.join(made.subjects.select("subject", "party"), on="subject")
    one = run.scratch / "one_version.duckdb"
    jobs.add_votes(one, votes)
    sqlirt.connect(one, push=False).fit("m", sqlirt.Votes("votes", party="party"))
    many = jobs.copy_of(one)
    internals.copy_versions(many, versions - 2)
    newest = sqlirt.connect(many, push=False).fit("m")
    assert newest.number == versions and newest.published
    rows = []
    for query in _QUERIES:
        few, all_of_them = (_query_seconds(run, path, query) for path in (one, many))
        ratio = all_of_them / few
        seconds = [report.seconds(few), report.seconds(all_of_them)]
        rows.append([f"`{query}`", *seconds, report.times(ratio), report.at_most(ratio, _FLAT)])
    header = ["query", "1 version", f"{versions:,} versions", "ratio", "target"]
    start_up = report.table(["command", "time"], _start_up(run, one))
    one.unlink()
    many.unlink()
    return f"{report.table(header, rows)}\n\n{start_up}"


def _query_seconds(run: Run, path: Path, query: str) -> float:
    with duckdb.connect(path, read_only=True) as connection:
        return timed(lambda: connection.execute(query).fetchall(), run.repeats(21))[0]


def _start_up(run: Run, path: Path) -> list[list[str]]:
    commands = {
        "`python -c pass`, for comparison": ["-c", "pass"],
        '`python -c "import duckdb"`, for comparison': ["-c", "import duckdb"],
        "`sqlirt --help`": ["-m", "sqlirt", "--help"],
        f'`sqlirt sql DB "{_QUERIES[0]}"`': ["-m", "sqlirt", "sql", str(path), _QUERIES[0]],
    }
    rows = []
    for title, arguments in commands.items():
        start = partial(
            subprocess.run, [sys.executable, *arguments], capture_output=True, check=True
        )
        rows.append([title, report.seconds(timed(start, run.repeats(7))[0])])
    return rows
