"""Times each feature of the sqlirt that this Python has, through its public interfaces alone.

    python features.py FOLDER REPEATS [PATTERN]

The folder holds `votes.parquet` and `settings.json`, the keywords of the fit. Each line printed is
JSON: the interface, the feature, and its figures or why there are none. PATTERN picks features.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import polars as pl

import sqlirt

_LONG = 2.0  # seconds, after which a feature is not repeated
_CORRECTED = 200  # one vote in so many differs between the two versions that `changes` compares
_NIGHTS = 30  # the blocks in use swing by more than several nights add
_MEMBERS = 10  # of a family, which divides the subjects or the items, whichever are more

# The calls of the macros that need more than the model. Any other is called with it alone.
_CALLS = {
    "help": ["help()"],
    "trajectory": ["trajectory('m', $a)"],
    "predict": ["predict('m', subject := $a)"],
    "score_new": ["score_new('m', 'votes')"],
    "scores_by": ["scores_by('m', 'party')"],
    "difference": ["difference('m', 'party', $left, $right)"],
    "polarization": ["polarization('m', $left, $right)"],
    "compare": ["compare('m', $a, $b)"],
    "draws": ["draws('m', subject := $a)"],
    "changes": ["changes('m')", "changes('m', subject := $a)"],
    "changed_votes": ["changed_votes('m')", "changed_votes('m', subject := $a)"],
    "compare_held_out": ["compare_held_out('m', 'm')"],
    "dif": ["dif('m', 'party')"],
    "classes_by": ["classes_by('m', 'party')"],
}
_IN_POSTGRES = ("scores", "items", "scores_by_party", "ranks", "trajectory", "changes")


class Bench:
    def __init__(self, given: Path, folder: Path, repeats: int, pattern: str) -> None:
        self.folder, self.repeats, self.pattern = folder, repeats, pattern
        self.settings = json.loads((given / "settings.json").read_text())
        self.votes = pl.read_parquet(given / "votes.parquet")
        self.path, self.edits = folder / "store.duckdb", 0
        self.execute(f"CREATE TABLE votes AS FROM '{given / 'votes.parquet'}'")
        self.store = sqlirt.connect(self.path, push=False)
        self.store.fit("m", "votes", **self.settings)
        self.store.configure("m", max_moved=1)

    def execute(self, statement: str) -> None:
        with duckdb.connect(self.path) as connection:
            connection.execute(statement)

    def bytes_in_use(self) -> int:
        """The file also has free blocks, which come and go and would hide a night's growth."""
        with duckdb.connect(self.path, read_only=True) as connection:
            query = "SELECT used_blocks * block_size FROM pragma_database_size()"
            return int(connection.execute(query).fetchall()[0][0])

    def correct(self, every: int | None = None) -> None:
        """Reverse one more vote, or one in so many."""
        self.edits += 1
        chosen = f"rowid % {every} = 1" if every else f"rowid = {self.edits * 97}"
        self.execute(f"UPDATE votes SET response = 1 - response WHERE {chosen}")

    def wants(self, interface: str, feature: str) -> bool:
        return bool(re.search(self.pattern, f"{interface} {feature}"))

    def time(
        self,
        interface: str,
        feature: str,
        work: Callable[[], Any],
        before: Callable[[], Any] = lambda: None,
        once: bool = False,
        fits: bool = False,
    ) -> None:
        if not self.wants(interface, feature):
            return
        runs: list[dict[str, float]] = []
        try:
            while not runs or not (once or len(runs) == self.repeats or runs[0]["seconds"] > _LONG):
                before()
                started, used = time.perf_counter(), _cpu_seconds()
                work()
                runs.append(
                    {"seconds": time.perf_counter() - started, "cpu": _cpu_seconds() - used}
                )
                if fits:
                    runs[-1]["engine"] = self.store.versions()["engine_seconds"][-1]
        except (duckdb.BinderException, AttributeError) as error:
            if not re.search("does not support the supplied|'(Store|Version)' object", str(error)):
                raise
            _tell(interface, feature, absent=True)  # from an older release
        except (sqlirt.SqlirtError, duckdb.InvalidInputException) as error:
            _tell(interface, feature, refused=str(error))
        else:
            medians = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
            _tell(interface, feature, **medians)

    def command(self, *arguments: Any) -> Callable[[], Any]:
        line = [sys.executable, "-m", "sqlirt", *map(str, arguments)]
        return partial(subprocess.run, line, check=True, stdout=subprocess.DEVNULL)

    def filled(self, call: str) -> str:
        """With two subjects and the two largest parties in their places."""
        a, b = self.votes["subject"].gather([1, -1])
        left, right = self.votes["party"].drop_nulls().value_counts(sort=True)["party"][:2]
        for name, value in {"a": a, "b": b, "left": left, "right": right}.items():
            call = call.replace(f"${name}", f"'{value}'")
        return call


def jobs(bench: Bench) -> None:
    store, path = bench.store, bench.path
    python, shell = partial(bench.time, "Python"), partial(bench.time, "command")
    python("fit", lambda: store.fit("m"), fits=True)
    shell("fit", bench.command("fit", path, "m"), fits=True)
    python("refresh, one vote corrected", lambda: store.refresh("m"), bench.correct, fits=True)
    shell("refresh, one vote corrected", bench.command("refresh", path), bench.correct, fits=True)
    python("refresh, nothing new", lambda: store.refresh("m"))
    shell("refresh, nothing new", bench.command("refresh", path))
    python("status", store.status)
    shell("status", bench.command("status", path))
    new = bench.folder / "frames.duckdb"

    def fit_frame() -> None:
        sqlirt.connect(new, push=False).fit("m", bench.votes, **bench.settings)

    python("first fit of a frame, in a new file", fit_frame, lambda: new.unlink(missing_ok=True))
    python("fit of a frame", fit_frame)
    side = max(("subject", "item"), key=lambda column: bench.votes[column].n_unique())
    in_parts = bench.votes.with_columns(part=pl.col(side).rank("dense") % _MEMBERS)

    def fit_family() -> None:
        sqlirt.connect(new, push=False).fit("f", in_parts, by="part", method="em", **bench.settings)

    python(f"fit of a family of {_MEMBERS}, by EM", fit_family)
    python("estimate", lambda: sqlirt.estimate(bench.votes, **_as_model(bench.settings)))
    if bench.wants("file", feature := "growth for one vote corrected"):
        sizes = []
        for _ in range(2 + _NIGHTS):
            bench.correct()
            store.refresh("m")
            sizes.append(bench.bytes_in_use())
        _tell("file", feature, bytes=statistics.linear_regression(range(_NIGHTS), sizes[2:]).slope)


def files(bench: Bench) -> None:
    csv, loaded = bench.folder / "votes.csv", bench.folder / "loaded.duckdb"

    def afresh() -> None:
        loaded.unlink(missing_ok=True)
        if not csv.exists():
            bench.votes.write_csv(csv)

    bench.time("Python", "load of a CSV", lambda: sqlirt.connect(loaded).load(csv), afresh)
    bench.time("command", "load of a CSV", bench.command("load", loaded, csv), afresh)


def results(bench: Bench) -> None:
    store, path, folder = bench.store, bench.path, bench.folder
    python, shell = partial(bench.time, "Python"), partial(bench.time, "command")
    bench.correct(_CORRECTED)
    with suppress(sqlirt.SqlirtError):  # the first release showed every model's individuals
        store.configure("m", individuals=True)
    version = store.refresh("m")
    python("scores", version.scores)
    shell("sql, the scores", bench.command("sql", path, "FROM irt.scores('m')"))
    python("regress", lambda: version.regress(["party"]))
    python("plausible_values", lambda: version.plausible_values(["party"]))
    python("check", lambda: store.check("m"), once=True)  # a second would find it stored
    python("report", lambda: version.report(folder / "report.html"))
    shell("report", bench.command("report", path, "m", "-o", folder / "page.html"))
    shell("plot", bench.command("plot", path, "m", "ideal-points", "-o", folder / "scores.png"))
    python("export to DuckDB", lambda: store.export(folder / "export.duckdb"))
    python("export to Parquet", lambda: store.export(folder / "export", format="parquet"))
    shell("export to DuckDB", bench.command("export", path, folder / "dashboard.duckdb"))


def macros(bench: Bench) -> None:
    with duckdb.connect(bench.path, read_only=True) as connection:
        found = connection.execute(
            "SELECT DISTINCT function_name, list_contains(parameters, 'subject') "
            "FROM duckdb_functions() WHERE schema_name = 'irt' "
            "AND function_type = 'table_macro' AND function_name ~ '[a-z].*' ORDER BY ALL"
        ).fetchall()

        def answer(call: str) -> Any:
            return connection.sql(f"FROM irt.{call}").pl()

        for name, takes_subject in found:
            for call in _CALLS.get(name, [f"{name}('m')"]):
                # Where an older release lacks the parameter, its users filter the whole answer.
                filtered = call.replace(", subject := $a)", ") WHERE subject = $a")
                asked = bench.filled(call if takes_subject else filtered)
                bench.time("SQL", _title(call), partial(answer, asked))


def postgres(bench: Bench, address: str) -> None:
    """In a schema of its own, which is dropped afterwards."""
    from adbc_driver_postgresql import dbapi

    schema, timed = f"benchmark_{uuid.uuid4().hex}", partial(bench.time, "PostgreSQL")
    with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:

        def answer(statement: str) -> Any:
            cursor.execute(statement)
            return cursor.fetch_arrow_table()

        def correct() -> None:
            first = f"SELECT min(ctid) FROM {schema}.votes"
            cursor.execute(
                f"UPDATE {schema}.votes SET response = 1 - response WHERE ctid = ({first})"
            )

        cursor.execute(f"CREATE SCHEMA {schema}")
        try:
            cursor.adbc_ingest("votes", bench.votes.to_arrow(), db_schema_name=schema)
            store = sqlirt.connect(bench.folder / "remote.duckdb", schema, postgres=address)
            fit = partial(store.fit, "m", f"postgres:{schema}.votes", **bench.settings)
            timed("first fit and push", fit, once=True)
            timed("refresh and push, one vote corrected", lambda: store.refresh("m"), correct)
            timed("refresh, nothing new", lambda: store.refresh("m"))
            known = answer(
                f"SELECT proname::text FROM pg_proc WHERE pronamespace = '{schema}'::regnamespace"
            )
            for name in (name for name in _IN_POSTGRES if name in known[0].to_pylist()):
                call = bench.filled(_CALLS.get(name, [f"{name}('m')"])[0])
                timed(f"`{name}`", partial(answer, f"SELECT * FROM {schema}.{call}"))
        finally:
            cursor.execute(f"DROP SCHEMA {schema} CASCADE")


def life_cycle(bench: Bench) -> None:
    store, python = bench.store, partial(bench.time, "Python", once=True)
    python("publish, a rollback", lambda: store.publish("m", 1))
    python("forget", lambda: store.forget("m", bench.votes["subject"][1]))
    python("prune", lambda: store.prune("m", keep=1))


def _as_model(settings: dict[str, Any]) -> dict[str, Any]:
    """`estimate` takes the model and the method whole."""
    columns = {key: settings[key] for key in ("party", "term") if key in settings}
    method = {"method": sqlirt.EM()} if settings.get("method") == "em" else {}
    return columns | method | {"model": sqlirt.Model(walk_variance=settings.get("walk_variance"))}


def _title(call: str) -> str:
    return f"`{call.partition('(')[0]}`" + (", one subject" if "subject :=" in call else "")


def _cpu_seconds() -> float:
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def _tell(interface: str, feature: str, **figures: Any) -> None:
    print(json.dumps({"interface": interface, "feature": feature} | figures), flush=True)


def main(given: str, repeats: str, pattern: str = "") -> None:
    with TemporaryDirectory(dir=given) as folder:
        bench = Bench(Path(given), Path(folder), int(repeats), pattern)
        for part in (files, jobs, results, macros, life_cycle):
            part(bench)
        address = os.environ.get("SQLIRT_PEER_POSTGRES")
        if address and bench.wants("PostgreSQL", "first fit and push"):
            postgres(bench, address)


if __name__ == "__main__":
    main(*sys.argv[1:])
