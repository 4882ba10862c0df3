"""The default fit against a known truth, on votes that are drawn unlike the prior."""

from benchmarks.calibration.designs import DESIGNS
from benchmarks.calibration.suite import run_suite
from benchmarks.calibration.summary import tables
from benchmarks.measure import Run


def measure(run: Run) -> str:
    names, runs = (["survey_10", "court"], 2) if run.quick else (DESIGNS, None)
    return tables(list(run_suite(names, run.seed, runs)))
