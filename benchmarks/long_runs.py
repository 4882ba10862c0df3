"""The default method against long runs of `Gibbs()`, both under the default model.

SQLIRT_LONG_RUNS may name a folder that keeps the long runs. Empty it when the model's priors or
the sampler change: only the votes and the settings are in a file's name.
"""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.accuracy import EM_BARS, Accuracy, as_reference, compare
from benchmarks.datasets import Case
from benchmarks.fitting import DEFAULT, fit
from sqlirt import Gibbs, Version
from sqlirt.spec import Method

# The reference's own error is then at most 0.03 SDs in a mean, and about 2% in an SD.
LONG = Gibbs(warmup=500, seed=7919, threads=1, min_ess=1000, max_draws=1_000_000)


class Comparison(NamedTuple):
    name: str
    accuracy: Accuracy
    published: bool
    sampled: bool
    seconds: float  # of the engine
    reference_converged: bool

    @property
    def met(self) -> bool:
        return self.published and self.reference_converged and self.accuracy.meets(EM_BARS)


def measure(name: str, case: Case, method: Method = DEFAULT) -> Comparison:
    return against_long_run(name, case, fit(case.votes, case.model, method))


def against_long_run(name: str, case: Case, version: Version, long: Gibbs = LONG) -> Comparison:
    exact, scores = _long_run(name, case, long), version.scores()
    # Where the model names no side, two fits may face opposite ways.
    if scores.join(exact, on="subject").select(pl.cov("theta", "mean")).item() < 0:
        scores = scores.with_columns(-pl.col("theta"))
    record = version.record
    return Comparison(
        name,
        compare(scores, exact),
        version.published,
        record.method != "em",
        record.engine_seconds,
        exact["converged"].all(),
    )


def _long_run(name: str, case: Case, long: Gibbs) -> pl.DataFrame:
    path = None
    if folder := os.environ.get("SQLIRT_LONG_RUNS"):
        inputs = f"{case.model}{long}{case.votes.sort('subject', 'item').write_csv()}"
        path = Path(folder) / f"{name}-{hashlib.sha256(inputs.encode()).hexdigest()[:12]}.parquet"
        if path.exists():
            return pl.read_parquet(path)
    version = fit(case.votes, case.model, long)
    exact = as_reference(version.scores()).with_columns(converged=version.converged)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        exact.write_parquet(unfinished := path.with_suffix(f".{os.getpid()}"))
        unfinished.replace(path)
    return exact
