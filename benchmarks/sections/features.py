"""What a user waits for: every feature, through each interface, on small and large inputs.

With `SQLIRT_PEER_SQLIRT` naming the Python of another installation, the features that have a
target are timed there too.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from benchmarks import datasets, jobs, report
from benchmarks.measure import Run

_SCRIPT = Path(__file__).parents[1] / "peers" / "features.py"

# How many times better than release 0.1.0, by interface and feature.
_TARGETS = {
    "Python fit$": 2.5,
    "command (fit|refresh, one)": 1.7,
    "SQL `score_new`": 5,
    "SQL `change(s|d_votes)`$": 8,
    "SQL `change(s|d_votes)`, one": 20,
    "Python check|SQL `(item|subject)_misfit`": 4,
    "(Python|command) report": 3,
    "file growth": 5,
}
_LARGE = 1_000_000  # votes, at which that release takes minutes for a check or a report

Figures = dict[tuple[str, str], dict[str, Any]]  # by interface and feature


def measure(run: Run) -> str:
    other = os.environ.get("SQLIRT_PEER_SQLIRT")
    header, columns = ["interface", "feature"], []
    for title, votes, settings in _inputs(run):
        with TemporaryDirectory(dir=run.scratch) as folder:
            votes.write_parquet(Path(folder, "votes.parquet"))
            Path(folder, "settings.json").write_text(json.dumps({"party": "party"} | settings))
            own = figures(sys.executable, folder, run.repeats(3))
            header.append(f"{title}, {len(votes):,} votes")
            columns.append({key: _cell(found) for key, found in own.items()})
            if other:
                wanted = [each for each in _TARGETS if len(votes) < _LARGE or _is_quick(each)]
                theirs = figures(other, folder, run.repeats(3), "|".join(wanted))
                header.append("target")
                columns.append({key: _compared(key, theirs[key], own[key]) for key in theirs})
    keys = dict.fromkeys(key for column in columns for key, cell in column.items() if cell)
    interfaces = list(dict.fromkeys(interface for interface, _ in keys))
    ordered = sorted(keys, key=lambda key: interfaces.index(key[0]))
    return report.table(header, ([*key, *(c.get(key, "") for c in columns)] for key in ordered))


def _is_quick(feature: str) -> bool:
    return not re.search("check|report|score_new", feature)


def figures(python: str, folder: str, repeats: int, pattern: str = "") -> Figures:
    """It runs in the folder, so that `-m sqlirt` finds the installed package and no checkout."""
    command = [str(Path(python).absolute()), str(_SCRIPT), folder, str(repeats), pattern]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    lines = map(json.loads, done.stdout.splitlines())
    return {(line["interface"], line["feature"]): line for line in lines}


def _inputs(run: Run) -> Iterator[tuple[str, pl.DataFrame, dict[str, Any]]]:
    if not run.quick:
        yield "House 116", _house(run.data), {}
        yield "CES 2023", datasets.ces_2023(run.data).votes.drop("weight"), {}
        yield "Senates 114 to 119", _senates(run.data), {"term": "term", "walk_variance": 0.02}
    for shape in (jobs.legislature(run, 2), jobs.survey(run, 5)):
        case = shape.case()
        assert case.known is not None
        sides = case.known.select("subject", party=(pl.col("known") > 0).cast(pl.Int8))
        yield str(shape), case.votes.join(sides, on="subject", maintain_order="left"), {}


def _house(public: Path) -> pl.DataFrame:
    whole = datasets.whole
    members = datasets.read_text(public, "house_116/H116_members.csv")
    parties = members.select(subject=whole("icpsr"), party=whole("party_code")).unique("subject")
    votes = pl.read_parquet(public / "data/house_116/H116_votes.parquet").select(
        subject=whole("icpsr"), item=whole("rollnumber"), response=whole("cast_code")
    )
    return datasets.recode(votes, datasets.VOTEVIEW_CODES).join(parties, on="subject")


def _senates(public: Path) -> pl.DataFrame:
    return pl.concat(
        datasets.senate(public, congress, "probit").votes.with_columns(
            pl.col("item") + 10_000 * congress, term=congress
        )
        for congress in range(114, 120)
    )


def _cell(found: dict[str, Any]) -> str:
    if "bytes" in found:
        return report.size(found["bytes"])
    if "seconds" not in found:
        return ""
    engine = f" (engine {report.seconds(found['engine'])})" if "engine" in found else ""
    return report.seconds(found["seconds"]) + engine


def _compared(feature: tuple[str, str], theirs: dict[str, Any], own: dict[str, Any]) -> str:
    unit = "bytes" if "bytes" in own else "seconds"
    if not (own.get(unit) and unit in theirs):
        return ""
    ratio = theirs[unit] / own[unit]
    target = next(least for each, least in _TARGETS.items() if re.match(each, " ".join(feature)))
    return f"{_cell(theirs)} before, {report.times(ratio)}, {report.at_least(ratio, target)}"
