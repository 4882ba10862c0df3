"""`sqlirt load` of a large CSV: its time from start to exit, and its peak memory."""

import os
import subprocess
import sys
from pathlib import Path

import duckdb

from benchmarks import report
from benchmarks.measure import Run, timed

# It runs the command, and then prints its own peak: a parent would count its own memory too.
_COMMAND = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
runpy.run_module("sqlirt", run_name="__main__")
"""
_FILES = {
    "a survey with text keys": (
        "'R' || (i // 50) AS subject, 'q' || (i * 97 + i // 50 * 31) % 5000 AS item, "
        "hash(i) % 2 AS response, ['Dem', 'Rep', 'Ind'][1 + (hash(i // 50) % 3)::INT] AS party"
    ),
    "roll calls with accented names": (
        "'Député ' || i % 500 AS subject, i // 500 AS item, "
        "['Yea', 'Nay'][1 + (hash(i) % 2)::INT] AS response, i // 500_000 AS term"
    ),
}


def measure(run: Run) -> str:
    other, rows = os.environ.get("SQLIRT_PEER_SQLIRT"), []
    csv, count = run.scratch / "votes.csv", run.size(20_000_000)
    for title, columns in _FILES.items():
        with duckdb.connect() as maker:
            maker.execute("SET enable_progress_bar = false")
            maker.sql(f"SELECT {columns} FROM range({count}) t(i)").write_csv(str(csv))
        seconds, peak = _load(sys.executable, csv)
        target = ""
        if other:
            before, held = _load(other, csv)
            gains = (("as fast", before / seconds, 2), ("less memory", held / peak, 3))
            target = "; ".join(
                f"{report.times(gain)} {what}, {report.at_least(gain, least)}"
                for what, gain, least in gains
            )
        size = report.size(csv.stat().st_size)
        rows.append([title, f"{count:,}", size, report.seconds(seconds), report.size(peak), target])
    return report.table(["CSV", "votes", "size", "time", "peak memory", "target"], rows)


def _load(python: str, csv: Path) -> tuple[float, int]:
    database = csv.with_suffix(".duckdb")
    command = [str(Path(python).absolute()), "-c", _COMMAND, "load", str(database), str(csv)]
    seconds, printed = timed(lambda: subprocess.check_output(command, cwd=csv.parent))
    database.unlink()
    return seconds, 1024 * int(printed.split()[-1])
