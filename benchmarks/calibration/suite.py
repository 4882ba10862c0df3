"""Many runs of many designs."""

from collections.abc import Iterable, Iterator

from benchmarks.calibration.designs import DESIGNS
from benchmarks.calibration.measures import Result, run
from benchmarks.fitting import DEFAULT, in_workers
from sqlirt.spec import Method


def run_suite(
    names: Iterable[str],
    first_seed: int,
    runs: int | None = None,
    method: Method = DEFAULT,
    workers: int | None = None,
) -> Iterator[Result]:
    """Each design's own number of runs, unless `runs` is given, with consecutive seeds."""
    jobs = [
        (name, first_seed + offset, method)
        for name in names
        for offset in range(runs or DESIGNS[name].runs)
    ]
    return in_workers(run, jobs, workers)
