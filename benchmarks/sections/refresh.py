"""What a refresh saves: a warm fit after a few more votes, and a run with nothing new."""

import statistics
from pathlib import Path

import polars as pl

import sqlirt
from benchmarks import datasets, jobs, report
from benchmarks.accuracy import as_reference, compare
from benchmarks.measure import Run, timed
from sqlirt import EM, Model


def measure(run: Run) -> str:
    chamber, survey = jobs.legislature(run, 10), jobs.survey(run, 10)
    warm = [
        _warm(run, str(chamber), chamber.case().votes, "item"),
        _warm(run, str(survey), survey.case().votes, "subject"),
    ]
    if run.public:
        warm.insert(0, _warm(run, "House 112", datasets.house_112(run.public).votes, "item"))
    warm_header = ["votes", "1% more", "cold fit", "warm fit", "gain", "target"]
    idle_header = ["votes", "whole job", "refresh with nothing new", "share", "target"]
    return "\n\n".join(
        [
            report.table([*warm_header, "largest difference, in posterior SDs"], warm),
            report.table(idle_header, [_unchanged(run, shape) for shape in (chamber, survey)]),
        ]
    )


def _warm(run: Run, title: str, votes: pl.DataFrame, key: str) -> list[str]:
    is_new = pl.col(key) > pl.col(key).max() / 1.01
    before = run.scratch / "before.duckdb"
    jobs.add_votes(before, votes.filter(~is_new))
    jobs.fit_table(before, Model(), EM())
    jobs.add_votes(before, votes.filter(is_new))
    runs = [_cold_and_warm(jobs.copy_of(before)) for _ in range(run.repeats(3))]
    before.unlink()
    cold, warm, apart = map(statistics.median, zip(*runs, strict=True))
    gain = cold / warm
    seconds = [report.seconds(cold), report.seconds(warm)]
    return [
        title,
        f"{key}s",
        *seconds,
        report.times(gain),
        report.at_least(gain, 3),
        f"{apart:.3f}",
    ]


def _cold_and_warm(path: Path) -> tuple[float, float, float]:
    warm = sqlirt.connect(path, push=False).refresh("m")
    assert warm is not None and warm.published
    cold, scores = jobs.fit_table(path, Model(), EM(), "cold"), warm.scores()
    path.unlink()
    # A refresh keeps the earlier scale, so it is put on the cold fit's before they are compared.
    both = scores.join(cold.scores.select("subject", cold="theta"), on="subject")
    theta, other = pl.col("theta"), pl.col("cold")
    slope = pl.cov(theta, other) / theta.var()
    linked = both.with_columns(theta=other.mean() + slope * (theta - theta.mean()))
    apart = compare(linked, as_reference(cold.scores)).largest_error
    return cold.engine_seconds, warm.record.engine_seconds, apart


def _unchanged(run: Run, shape: jobs.Shape) -> list[str]:
    path = jobs.copy_of(jobs.table_of(run, shape))
    whole, store = jobs.fit_table(path, shape.model, EM()), sqlirt.connect(path, push=False)
    seconds, version = timed(lambda: store.refresh("m"), run.repeats(3))
    assert version is None
    path.unlink()
    share = 100 * seconds / whole.seconds
    times = [report.seconds(whole.seconds), report.seconds(seconds)]
    return [str(shape), *times, f"{share:.0f}%", report.at_most(share, 25, "%")]
