"""Follows and counts: beside emIRT and published positions, in memory, and beside the truth."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import chisquare

import sqlirt
from benchmarks import jobs, peers, report
from benchmarks.calibration.occurrences import Design, ranks, recovery
from benchmarks.fitting import in_workers, over_seeds
from benchmarks.measure import Run, in_fresh_process, timed
from sqlirt import Auto, Model

_FILES = {
    "follows": ("follows/follows.parquet", "user", "account"),
    "manifestos": ("text/german_manifestos.parquet", "document", "word"),
    "budget": ("text/irish_budget_2010_counts.csv", "document", "word"),
    "speeches": ("text/senate114_speeches.parquet", "speech", "phrase"),
}
_DESIGNS = [
    Design("follows", 2000, 150, 20),
    Design("follows", 2000, 150, 4),
    Design("follows", 100, 1000, 50),
    Design("counts", 14, 4000, 4000),
    Design("counts", 14, 4000, 4000, bursts=4),
    Design("counts", 14, 4000, 4000, excess=0.3),
    Design("counts", 200, 1000, 500, bursts=4),
    Design("counts", 200, 1000, 500, excess=0.3),
    Design("counts", 2000, 1000, 40),
    Design("counts", 2000, 1000, 40, bursts=4),
]


def measure_speed(run: Run) -> str:
    speed = ["data", "sqlirt", "peer", "its time", "ratio", "target", "r between them"]
    agreement = ["data", "model", "r with the published positions", "target"]
    return f"{report.table(speed, _speeds(run))}\n\n{report.table(agreement, _agreements(run))}"


def measure_memory(run: Run) -> str:
    speeches = _read(run, "speeches").filter(pl.col("subject") < run.size(20_000))
    users, path = run.size(1_000_000), run.scratch / "occurrences.duckdb"
    rows = []
    for title, likelihood, limit in (
        ("Senate speeches", "counts", 1),
        (f"{users:,} simulated users of 1,000 accounts", "follows", 2),
    ):
        if likelihood == "counts":
            jobs.add_votes(path, speeches)
        else:
            in_fresh_process(_simulate_into, path, users, run.seed)
        job = in_fresh_process(jobs.fit_table, path, Model(likelihood=likelihood), Auto())
        path.unlink()
        peak = [report.size(job.peak_bytes), report.at_most(job.peak_bytes / 1e9, limit, " GB")]
        rows.append([title, f"{job.votes:,}", report.seconds(job.seconds), *peak])
    return report.table(["job", "pairs above zero", "time", "peak memory", "target"], rows)


def measure_calibration(run: Run) -> str:
    rows = []
    for design, found in zip(
        _DESIGNS, over_seeds(run, recovery, [(d,) for d in _DESIGNS], 20), strict=True
    ):
        theta, beta, r, converged = pl.DataFrame(found).mean().row(0)
        rows.append([str(design), f"{theta:.1%}", f"{beta:.1%}", f"{r:.3f}", f"{converged:.0%}"])
    header = ["subjects x items", "ideal points covered", "slopes covered", "r", "converged"]
    seeds, columns = range(run.seed, run.seed + run.size(200)), {}
    for likelihood in ("follows", "counts"):
        found = pl.DataFrame(in_workers(ranks, [(likelihood, seed) for seed in seeds]))
        columns[likelihood] = [
            f"{chisquare(np.bincount(c, minlength=10)).pvalue:.3f}" for c in found
        ]
    uniform = report.table(
        ["p of uniform ranks", *columns], zip(found.columns, *columns.values(), strict=True)
    )
    return f"{report.table(header, rows)}\n\n{uniform}"


def _read(run: Run, name: str) -> pl.DataFrame:
    file, subject, item = _FILES[name]
    path = run.data / "data" / file
    table = (
        pl.read_csv(path, infer_schema=False) if path.suffix == ".csv" else pl.read_parquet(path)
    )
    counts = [pl.col("count").cast(int).alias("response")] if "count" in table else []
    return table.select(*counts, subject=subject, item=item)


def _speeds(run: Run) -> Iterator[list[str]]:
    for name, likelihood, peer, iterations, target in (
        ("follows", "follows", peers.NETWORK_IRT, 100, 50),
        ("manifestos", "counts", peers.POIS_IRT, 1000, 100),
    ):
        votes = _read(run, name)
        numbered = votes.with_columns(pl.col("subject", "item").rank("dense"))
        estimate = partial(sqlirt.estimate, numbered, Model(likelihood=likelihood), Auto(threads=1))
        seconds, fit = timed(estimate, run.repeats(5))
        if not (title := peer.title()):
            yield [name, report.seconds(seconds), peer.absent, *[""] * 4]
            continue
        answer = peer.run_example(votes["subject"].unique().sort(), run.size(iterations))
        ratio, r = (
            answer.seconds / seconds,
            np.corrcoef(fit.scores()["theta"], answer.theta[0])[0, 1],
        )
        times = [report.seconds(seconds), title, report.seconds(answer.seconds)]
        yield [name, *times, report.times(ratio), report.at_least(ratio, target), f"{abs(r):.3f}"]


def _agreements(run: Run) -> Iterator[list[str]]:
    accounts = pl.read_csv(run.data / "data/follows/published_accounts.csv")
    fit = sqlirt.estimate(_read(run, "follows"), Model(likelihood="follows"))
    both = fit.items().join(accounts, left_on="item", right_on="account")
    found = [("follows", "the default", both.select(pl.corr("position", "position_right")).item())]
    speeches = pl.read_csv(run.data / "data/text/irish_budget_2010_wordfish.csv")
    for title, item_sd in (("the default", None), ("`item_sd=3`, as published", 3)):
        fit = sqlirt.estimate(_read(run, "budget"), Model(likelihood="counts", item_sd=item_sd))
        both = fit.scores().join(speeches, left_on="subject", right_on="document")
        found.append(
            ("Irish budget speeches", title, both.select(pl.corr("theta", "theta_right")).item())
        )
    for data, title, r in found:
        yield [data, title, f"{abs(r):.4f}", report.at_least(abs(r), 0.99, "")]


def _simulate_into(path: Path, users: int, seed: int) -> None:
    made = sqlirt.simulate("survey", likelihood="follows", subjects=users, items=1000, seed=seed)
    jobs.add_votes(path, made.votes.drop("response").sample(fraction=1, shuffle=True, seed=0))
