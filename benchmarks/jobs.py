"""Simulated votes in DuckDB files, and the whole job from such a table to a published version."""

import shutil
import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

import sqlirt
from benchmarks.accuracy import correlation
from benchmarks.datasets import Case
from benchmarks.measure import Run, in_fresh_process, peak_bytes, timed
from sqlirt import EM, Auto, Model, Votes


@dataclass(frozen=True)
class Shape:
    """Arguments of `sqlirt.simulate`. Several terms make the model dynamic."""

    kind: str
    subjects: int
    items: int
    observed: float = 1.0
    terms: int = 1
    link: str = "probit"
    levels: int = 2

    @property
    def walk_variance(self) -> float | None:
        return 0.02 if self.terms > 1 else None

    @property
    def model(self) -> Model:
        return Model(link=self.link, walk_variance=self.walk_variance)

    def case(self) -> Case:
        """The votes come in random order, as sorted ones are easier to read."""
        made = sqlirt.simulate(**vars(self), walk_variance=self.walk_variance)
        votes = made.votes.sample(fraction=1, shuffle=True, seed=0)
        keys = ["subject", "term"] if self.terms > 1 else ["subject"]
        columns = {"levels": list(range(self.levels))} if self.levels > 2 else {}
        return Case(votes, self.model, columns, known=made.subjects.select(*keys, known="theta"))

    def __str__(self) -> str:
        terms = f" x {self.terms} terms" if self.terms > 1 else ""
        return f"{self.kind}, {self.subjects:,} x {self.items:,}{terms}"


def survey(run: Run, millions: int) -> Shape:
    """So many million votes, 50 from each respondent."""
    items = 500 if run.quick else 5000
    return Shape("survey", run.size(20_000 * millions), items, 50 / items)


def legislature(run: Run, millions: int) -> Shape:
    return Shape("legislature", 500, run.size(2000 * millions))


@dataclass(frozen=True)
class Job:
    votes: int
    seconds: float
    read_seconds: float
    engine_seconds: float
    peak_bytes: int
    scores: pl.DataFrame
    correlation: float = float("nan")  # with the truth

    @property
    def write_seconds(self) -> float:
        """All that follows the fit: packing, the transaction and closing the file."""
        return self.seconds - self.read_seconds - self.engine_seconds


def add_votes(path: Path, votes: pl.DataFrame) -> None:
    with duckdb.connect(path) as connection:
        connection.register("incoming", votes)
        connection.execute("CREATE TABLE IF NOT EXISTS votes AS FROM incoming LIMIT 0")
        connection.execute("INSERT INTO votes FROM incoming")


def copy_of(path: Path) -> Path:
    return Path(shutil.copy(path, path.with_stem(f"copy_{uuid.uuid4().hex}")))


def fit_table(
    path: Path,
    model: Model,
    method: Auto | EM,
    name: str = "m",
    votes: Votes | None = None,
    **settings: Any,
) -> Job:
    store = sqlirt.connect(path, push=False)
    votes = votes or Votes("votes", term="term" if model.is_dynamic else None)
    seconds, version = timed(lambda: store.fit(name, votes, model, method, **settings))
    peak, record = peak_bytes(), version.record
    if not version.published:
        raise RuntimeError(f"The fit was not published. {record.convergence}")
    scores = version.scores().select("subject", "term", "theta", "sd")
    return Job(record.n_votes, seconds, record.read_seconds, record.engine_seconds, peak, scores)


def table_of(run: Run, shape: Shape) -> Path:
    """A file that holds the shape's votes. It is kept for later sections, so work on a copy."""
    path = run.scratch / ("_".join(map(str, vars(shape).values())) + ".duckdb")
    if not path.exists():
        in_fresh_process(_simulate_into, path, shape)
    return path


def whole_job(run: Run, shape: Shape, method: Auto | None = None, repeats: int = 1) -> Job:
    """The job of median time. Each has a new process, and its own copy of the file."""
    source, jobs = table_of(run, shape), []
    for _ in range(run.repeats(repeats)):
        path = copy_of(source)
        jobs.append(in_fresh_process(fit_table, path, shape.model, method or Auto()))
        path.unlink()
    job = sorted(jobs, key=lambda job: job.seconds)[len(jobs) // 2]
    truth = pl.read_parquet(source.with_suffix(".parquet"))
    return replace(job, correlation=correlation(job.scores, truth))


def _simulate_into(path: Path, shape: Shape) -> None:
    case = shape.case()
    assert case.known is not None
    case.known.write_parquet(path.with_suffix(".parquet"))
    add_votes(path, case.votes)
    # Installing the macros happens once in a store's life, and would hide how a job grows.
    sqlirt.connect(path, push=False).fit("earlier", sqlirt.simulate("court").votes)
