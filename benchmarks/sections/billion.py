"""A billion votes from Parquet to a published version, under a memory limit."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb

import sqlirt
from benchmarks import jobs, report
from benchmarks.measure import Run, in_fresh_process, peak_bytes, timed
from benchmarks.survey_files import survey_files, votes_in
from sqlirt import Auto, Model
from sqlirt.database.session import literal

_MEMORY_LIMIT, _DUCKDB_LIMIT = 6, 4  # GB. DuckDB's limit leaves out some of what it holds
_MOST_GROWTH = 12


class Fitted(NamedTuple):
    votes: int
    sweeps: int
    seconds: float
    read_seconds: float
    engine_seconds: float
    cpu_seconds: float
    peak_bytes: int


class Asked(NamedTuple):
    seconds: float
    peak_bytes: int
    largest_error: float  # of a party's mean
    correlation: float  # of the scores with the truth


def measure(run: Run) -> str:
    results, fits, questions = [], [], []
    for millions in (10, 100) if run.quick else (100, 1000):
        shape = jobs.survey(run, millions)
        files = in_fresh_process(survey_files, run, shape)
        with TemporaryDirectory(dir=files.parent) as folder:
            path = Path(folder, "survey.duckdb")
            job = in_fresh_process(_fit, path, files)
            asked, stored = in_fresh_process(_ask, path, files), path.stat().st_size
        results.append((job, asked))
        written = job.seconds - job.read_seconds - job.engine_seconds
        parts = (job.seconds, job.read_seconds, job.engine_seconds, written, job.cpu_seconds)
        sizes = map(report.size, (job.peak_bytes, stored))
        counts = str(shape), f"{job.votes:,}", str(job.sweeps)
        fits.append([*counts, *map(report.seconds, parts), *sizes, f"{asked.correlation:.4f}"])
        costs = [report.seconds(asked.seconds), report.size(asked.peak_bytes)]
        questions.append([f"{shape.subjects:,} subjects", *costs, f"{asked.largest_error:.4f}"])
    (tenth, _), (job, asked) = results
    growth = job.seconds / tenth.seconds
    targets = [
        [
            "time, against a tenth of the subjects",
            report.times(growth),
            report.at_most(growth, _MOST_GROWTH),
        ],
        *(
            [
                f"peak memory of {what}",
                report.size(peak),
                report.at_most(peak / 1e9, _MEMORY_LIMIT, " GB"),
            ]
            for what, peak in (("the job", job.peak_bytes), ("`scores_by_party`", asked.peak_bytes))
        ),
    ]
    header = ["job", "votes", "sweeps", "time", "read", "fit", "write", "CPU time", "peak memory"]
    tables = [
        report.table([*header, "store", "r with the truth"], fits),
        report.table(
            ["`scores_by_party`", "time", "peak memory", "largest error of a party's mean"],
            questions,
        ),
        report.table(["", "measured", "target"], targets),
    ]
    return "\n\n".join(tables)


def _fit(path: Path, files: Path) -> Fitted:
    store, method = sqlirt.connect(path, push=False), Auto(memory_limit=f"{_MEMORY_LIMIT}GB")
    votes = votes_in(files)
    started = time.process_time()
    seconds, version = timed(
        lambda: store.fit("m", votes, Model(positive={"party": "Right"}), method)
    )
    record = version.record
    if not version.published:
        raise RuntimeError(f"The fit was not published. {record.convergence}")
    parts = seconds, record.read_seconds, record.engine_seconds, time.process_time() - started
    return Fitted(record.n_votes, record.sweeps, *parts, peak_bytes())


def _ask(path: Path, files: Path) -> Asked:
    truth = f"read_parquet({literal(str(files / 'truth.parquet'))})"
    with duckdb.connect(
        path, read_only=True, config={"memory_limit": f"{_DUCKDB_LIMIT}GB"}
    ) as plain:
        query = "SELECT party, mean FROM irt.scores_by_party('m')"
        seconds, means = timed(lambda: plain.sql(query).fetchall())
        peak = peak_bytes()
        known = dict(plain.sql(f"SELECT party, avg(known) FROM {truth} GROUP BY party").fetchall())
        [(correlation,)] = plain.sql(
            f"SELECT corr(theta, known) FROM irt.scores('m') s JOIN {truth} t "
            "ON t.subject = s.subject::BIGINT"
        ).fetchall()
    return Asked(seconds, peak, max(abs(mean - known[party]) for party, mean in means), correlation)
