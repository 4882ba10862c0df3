"""Clocks, peak memory, and processes that are pinned to a number of cores."""

import multiprocessing
import os
import re
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

T = TypeVar("T")

_THREAD_COUNTS = ("OMP", "OPENBLAS", "MKL")
_QUICK_DIVISOR = 50

# The first seed of the figures in the docs. Tune on others.
REPORTED_SEED = 1_000_000


@dataclass(frozen=True)
class Run:
    public: Path | None
    scratch: Path
    quick: bool
    seed: int = REPORTED_SEED

    @property
    def data(self) -> Path:
        assert self.public is not None
        return self.public

    def size(self, full: int) -> int:
        return max(full // _QUICK_DIVISOR, 1) if self.quick else full

    def repeats(self, full: int) -> int:
        return 1 if self.quick else full


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The median of the seconds on the clock, and the last result."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), result


def peak_bytes() -> int:
    """The most resident memory so far. `getrusage` would count the parent's peak as well."""
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes[0])


def thread_limits(cores: int) -> dict[str, str]:
    names = [*(f"{library}_NUM_THREADS" for library in _THREAD_COUNTS), "POLARS_MAX_THREADS"]
    return dict.fromkeys(names, str(cores))


def in_fresh_process(
    work: Callable[..., T],
    *arguments: Any,
    cores: int | None = None,
    environment: Mapping[str, str] | None = None,
) -> T:
    """Libraries size their thread pools as they load, so a limit needs a process of its own."""
    allowed, variables = os.sched_getaffinity(0), dict(environment or {})
    if cores:
        variables |= thread_limits(cores)
    if cores == 1:
        variables["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        spawn = multiprocessing.get_context("spawn")
        with patch.dict(os.environ, variables), ProcessPoolExecutor(1, spawn) as pool:
            return pool.submit(work, *arguments).result()
    finally:
        os.sched_setaffinity(0, allowed)
