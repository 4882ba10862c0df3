"""All that the benchmarks know of sqlirt's insides."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import duckdb
import numpy as np
import polars as pl

from sqlirt.data import Dataset, SparseVotes
from sqlirt.database.schema import versioned_tables
from sqlirt.engine.kernels import INSTRUCTIONS, SUPPORTED, passes
from sqlirt.engine.occurrences.cells import opened
from sqlirt.engine.occurrences.chain import Chain
from sqlirt.engine.occurrences.normals import Normals
from sqlirt.engine.occurrences.priors import Hyperprior, Prior, State
from sqlirt.engine.parallel.executor import Executor
from sqlirt.likelihoods import OCCURRENCES
from sqlirt.spec import Resources

__all__ = ["INSTRUCTIONS", "SUPPORTED"]

EM_PASS = "propagate"
GIBBS_PASSES = ("sample_rows", "weigh_items")
SWEEP_STAGE = "Fitting"  # progress is told of it once a sweep


@dataclass
class Clock:
    seconds: float = 0.0
    rows: int = 0

    def around(self, work: Callable[..., Any]) -> Callable[..., Any]:
        def clocked(block: Any, *arguments: Any, **keywords: Any) -> Any:
            started = time.perf_counter()
            result = work(block, *arguments, **keywords)
            self.seconds += time.perf_counter() - started
            self.rows += getattr(block, "n_rows", 0)
            return result

        return clocked


@contextmanager
def clocked_passes(*names: str) -> Iterator[dict[str, Clock]]:
    """The time that a fit on one thread spends inside each of these kernels."""
    clocks = {name: Clock() for name in names}
    with ExitStack() as patches:
        for name, clock in clocks.items():
            patches.enter_context(patch.object(passes, name, clock.around(getattr(passes, name))))
        yield clocks


@contextmanager
def clocked_steps() -> Iterator[Clock]:
    """The time that a fit on one thread spends in steps that several threads would share."""
    clock, shared = Clock(), Executor._map

    def clocked(executor: Executor, work: Any, tasks: Any) -> Any:
        return shared(executor, clock.around(work), tasks)

    with patch.object(Executor, "_map", clocked):
        yield clock


def copy_versions(path: Path, count: int) -> None:
    """Repeat a store's only version in SQL, which is far quicker than as many jobs."""
    counters = {"serial", "version", "sequence"}
    with duckdb.connect(path) as connection:
        for table in [*versioned_tables(), "publications"]:
            columns = connection.sql(f"FROM irt.{table}").columns
            raised = ", ".join(f"{name} + nth AS {name}" for name in counters.intersection(columns))
            connection.execute(
                f"INSERT INTO irt.{table} SELECT t.* REPLACE ({raised}) "
                f"FROM range(1, {count + 1}) copies(nth), irt.{table} t ORDER BY nth, t.rowid"
            )


def occurrence_draws(
    likelihood: str, matrix: Any, start: tuple, hyperprior: tuple, draws: int, thin: int, rng: Any
) -> Iterator[tuple]:
    """A chain's own draws of follows or counts, under another hyperprior and with no dispersion.

    Like `start`, each has for the rows and for the items: the slopes above the levels, the curve,
    the levels' variance and the slopes'.
    """
    votes = SparseVotes(
        matrix.indptr.astype("i8"), matrix.indices.astype("i4"), matrix.data.astype("i4")
    )
    dataset = Dataset(votes, *(pl.DataFrame({"key": range(count)}) for count in matrix.shape))
    rows, items = (
        Normals(np.vstack([side[0], np.outer([1e-12, 0, 1e-12], np.ones(side[0].shape[1]))]))
        for side in start
    )
    of_rows, of_items = (Prior(*side[1:], hyperprior=Hyperprior(*hyperprior)) for side in start)
    state = State(rows, items, of_rows, of_items)
    state = state.with_row_prior(replace(of_rows, is_bent=likelihood == "follows"))
    with opened(dataset, OCCURRENCES[likelihood], Resources(threads=1)) as cells:
        chain = Chain(cells, state, 0.125, rng)
        for _ in range(draws):
            for _ in range(thin):
                state = chain.sweep()
            sides = (state.straight_rows, state.of_rows), (state.items, state.of_items)
            yield tuple((side.mean, p.curve, p.spread, p.slope_variance) for side, p in sides)
