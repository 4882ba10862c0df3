"""Fits through the public interface, one core each, and worker processes to run many at once."""

import multiprocessing
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar
from unittest.mock import patch

import duckdb
import polars as pl

import sqlirt
from benchmarks.measure import Run, thread_limits
from sqlirt import Auto, Model, Version
from sqlirt.spec import Method

T = TypeVar("T")

DEFAULT = Auto(threads=1)


def fit(
    votes: pl.DataFrame, model: Model | None = None, method: Method = DEFAULT, **columns: Any
) -> Version:
    """A version in a store of its own, published or not. Columns take the roles of their names."""
    store = sqlirt.connect(duckdb.connect(config={"threads": 1}), push=False)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return store.fit("m", votes, model or Model(), method, **columns)


def in_workers(
    work: Callable[..., T], jobs: Iterable[tuple[Any, ...]], workers: int | None = None
) -> Iterator[T]:
    """The results in the order of the jobs. There is a worker for each core by default."""
    workers = workers or len(os.sched_getaffinity(0))
    if workers == 1:
        yield from (work(*job) for job in jobs)
        return
    spawn = multiprocessing.get_context("spawn")
    with patch.dict(os.environ, thread_limits(1)), ProcessPoolExecutor(workers, spawn) as pool:
        yield from pool.map(work, *zip(*jobs, strict=True))


def over_seeds(
    run: Run, work: Callable[..., T], jobs: Sequence[tuple[Any, ...]], runs: int
) -> list[list[T]]:
    seeds = range(run.seed, run.seed + run.repeats(runs))
    found = list(in_workers(work, [(*job, seed) for job in jobs for seed in seeds]))
    return [found[start : start + len(seeds)] for start in range(0, len(found), len(seeds))]
