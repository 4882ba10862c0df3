"""The sampler's effective draws a second on chambers, a survey and two series.

With `SQLIRT_PEER_SQLIRT` naming the Python of another installation, that one is timed too.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from benchmarks import bodies, datasets, report
from benchmarks.measure import Run

_SCRIPT = Path(__file__).parents[1] / "peers" / "sampler.py"
_TARGET = 1.5  # times release 0.1.0
_MODEL = {"item_sd": 2.5, "keep_unanimous": False}  # one posterior in every release


def measure(run: Run) -> str:
    other, rows = os.environ.get("SQLIRT_PEER_SQLIRT"), []
    for title, votes, model in _inputs(run):
        with TemporaryDirectory(dir=run.scratch) as folder:
            votes.drop("party", strict=False).write_parquet(Path(folder, "votes.parquet"))
            Path(folder, "model.json").write_text(json.dumps(model))
            rate, ess, seconds = _median_run(run, sys.executable, folder)
            verdict = ""
            if other:
                gain = rate / _median_run(run, other, folder)[0]
                verdict = f"{report.times(gain)}, {report.at_least(gain, _TARGET)}"
        figures = report.seconds(seconds), report.figure(ess), report.figure(rate)
        rows.append([title, f"{len(votes):,}", *figures, verdict])
    return report.table(["work", "votes", "time", "worst ESS", "a second", "target"], rows)


def _inputs(run: Run) -> Iterator[tuple[str, pl.DataFrame, dict[str, Any]]]:
    yield "Senate 118", bodies.senate_votes(run.data, 118), _MODEL
    if run.quick:
        return
    yield "House 112", datasets.house_112(run.data).votes, _MODEL
    yield "Michigan's House", bodies.state_chambers(run.data)["MI_2023_House"].votes, _MODEL
    yield "CCES 2018 sample", datasets.cces_2018(run.data, "probit").votes, _MODEL
    court = datasets.court_1937_2013(run.data).votes
    yield "Court 1937-2013", court, _MODEL | {"item_sd": 1, "walk_variance": 0.1}
    senates = [bodies.senate_votes(run.data, n).with_columns(term=n) for n in range(114, 120)]
    yield "Senates 114 to 119", pl.concat(senates), _MODEL | {"walk_variance": 0.02}


def _median_run(run: Run, python: str, folder: str) -> tuple[float, float, float]:
    """The worst ideal point's effective draws a second, those draws, and the seconds."""
    import arviz

    runs = []
    for seed in range(run.seed, run.seed + run.repeats(3)):
        command = [Path(python).absolute(), _SCRIPT, folder, str(seed), str(run.size(1000))]
        seconds = float(subprocess.check_output(command, cwd=folder))
        draws = np.moveaxis(np.load(Path(folder, "theta.npy")), 2, 0)
        ess = min(float(arviz.ess(theta, method="bulk")) for theta in draws)
        runs.append((ess / seconds, ess, seconds))
    return sorted(runs)[len(runs) // 2]
