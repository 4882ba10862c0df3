"""The cost of a sweep on a Dask cluster on this machine, and from it an estimate for a huge job."""

import time
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks import internals, jobs, report
from benchmarks.accuracy import as_reference, compare
from benchmarks.measure import Run, in_fresh_process, peak_bytes
from benchmarks.survey_files import survey_files, votes_in
from sqlirt import EM, Model, Votes

_WORKERS = 2
_HUGE_VOTES, _HUGE_WORKERS = 10**10, 256


class Cost(NamedTuple):
    """The first four are those of one sweep."""

    seconds: float
    traffic: float
    coordinator_seconds: float  # of CPU, with the scheduler's
    worker_seconds: float  # of CPU, all together
    reading_bytes: float  # the coordinator's peak before the first sweep
    fitting_bytes: float  # what it holds at the last, with the scheduler
    worker_bytes: float
    votes: float
    sweeps: float


def measure(run: Run) -> str:
    if not find_spec("distributed"):
        return "Not measured: Dask is not installed."
    costs, rows = [], []
    for shape in (jobs.survey(run, 10), jobs.survey(run, 100)):
        votes = votes_in(in_fresh_process(survey_files, run, shape))
        with TemporaryDirectory(dir=run.scratch) as folder:
            cost, job = in_fresh_process(_on_cluster, Path(folder, "cluster.duckdb"), votes)
            alone = in_fresh_process(
                jobs.fit_table, Path(folder, "alone.duckdb"), Model(), EM(), "m", votes
            )
        apart = compare(job.scores, as_reference(alone.scores)).largest_error
        agreement = [f"{apart:.4f}", report.at_most(apart, 0.01, "")]
        rows.append([f"{job.votes:,}", f"{cost.sweeps:.0f}", *_cells(cost), *agreement])
        costs.append(cost)
    header = ["votes", "sweeps", "time a sweep", "traffic a sweep", "coordinator's CPU a sweep"]
    header += [
        "workers' CPU a sweep",
        "coordinator's memory, reading",
        "coordinator's memory, fitting",
    ]
    header += ["workers' memory"]
    header += ["largest difference from one machine, in posterior SDs", "target"]
    cluster = f"Dask {version('distributed')}, {_WORKERS} workers of one thread."
    return "\n\n".join([cluster, report.table(header, rows), _estimate(*costs)])


def _cells(cost: Cost) -> list[str]:
    return [
        report.seconds(cost.seconds),
        report.size(cost.traffic),
        report.seconds(cost.coordinator_seconds),
        report.seconds(cost.worker_seconds),
        report.size(cost.reading_bytes),
        report.size(cost.fitting_bytes),
        report.size(cost.worker_bytes),
    ]


def _on_cluster(path: Path, votes: Votes) -> tuple[Cost, jobs.Job]:
    from distributed import Client, LocalCluster

    local = LocalCluster(
        n_workers=_WORKERS,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with local, Client(local) as client:
        workers = [psutil.Process(nanny.pid) for nanny in local.workers.values()]
        ticks, held = [], []

        def tick(stage: str, done: int, total: int | None) -> None:
            if stage.endswith(internals.SWEEP_STAGE):
                traffic = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
                working = sum(sum(worker.cpu_times()[:2]) for worker in workers)
                ticks.append((time.perf_counter(), traffic, time.process_time(), working))
                held.append((peak_bytes(), psutil.Process().memory_info().rss))

        job = jobs.fit_table(path, Model(), EM(cluster=client), votes=votes, progress=tick)
        worker_bytes = sum(client.run(peak_bytes).values())
    sweep = np.diff(ticks, axis=0).mean(axis=0)
    return Cost._make([*sweep, held[0][0], held[-1][1], worker_bytes, job.votes, len(ticks)]), job


def _estimate(small: Cost, large: Cost) -> str:
    """Carries the line through the two measurements on to the huge job."""
    slopes = np.maximum(np.subtract(large, small), 0) / (large.votes - small.votes)
    huge = Cost._make(large + slopes * (_HUGE_VOTES - large.votes))
    sweep = huge.worker_seconds / _HUGE_WORKERS + huge.coordinator_seconds
    rows = [
        ["workers' CPU a sweep", report.seconds(huge.worker_seconds)],
        ["coordinator's CPU a sweep", report.seconds(huge.coordinator_seconds)],
        ["traffic a sweep", report.size(huge.traffic)],
        [f"time a sweep on {_HUGE_WORKERS} workers", report.seconds(sweep)],
        [f"{large.sweeps:.0f} sweeps", f"{report.figure(large.sweeps * sweep / 60)} minutes"],
        ["workers' memory, all together", report.size(huge.worker_bytes)],
        ["coordinator's memory while it reads", report.size(huge.reading_bytes)],
        ["coordinator's memory while the workers fit", report.size(huge.fitting_bytes)],
    ]
    return report.table([f"{_HUGE_VOTES:,} votes", "**estimate, not measured**"], rows)
