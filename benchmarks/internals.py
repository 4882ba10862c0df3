"""All that the benchmarks know of sqlirt's insides."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import duckdb

from sqlirt.database.schema import versioned_tables
from sqlirt.engine.kernels import INSTRUCTIONS, SUPPORTED, passes
from sqlirt.engine.parallel.executor import Executor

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
    clock, run = Clock(), Executor._run

    def clocked(executor: Executor, step: Any, *arguments: Any) -> Any:
        return run(executor, clock.around(step), *arguments)

    with patch.object(Executor, "_run", clocked):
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
