"""Nanoseconds a vote in each pass, clocked inside real fits, beside a bare logistic pass."""

import ctypes
import os
import subprocess
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks import internals, report
from benchmarks.jobs import Shape
from benchmarks.measure import Run, in_fresh_process, timed
from sqlirt import EM, Gibbs

_LIKELIHOODS = {
    "probit": ("probit", 2),
    "logit": ("logit", 2),
    "ordered probit, 4 levels": ("probit", 4),
    "ordered logit, 4 levels": ("logit", 4),
}
_PASSES = {
    internals.EM_PASS: "EM pass",
    "sweep": "whole EM sweep",
    **dict(zip(internals.GIBBS_PASSES, ("Gibbs subject pass", "Gibbs item pass"), strict=True)),
}
_FLAGS = {
    "plain": [],
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mfma", "-mavx512f", "-mavx512vl", "-mavx512bw", "-mprefer-vector-width=512"],
}


def measure(run: Run) -> str:
    columns = [
        in_fresh_process(_column, run, environment={"SQLIRT_INSTRUCTIONS": instructions})
        for instructions in internals.SUPPORTED
    ]
    rows = [[*key, *(report.figure(column[key]) for column in columns)] for key in columns[0]]
    return report.table(["pass", "likelihood", *internals.SUPPORTED], rows)


def _column(run: Run) -> dict[tuple[str, str], float]:
    subjects, items = run.size(1000), 1024
    found = {
        likelihood: _passes(Shape("legislature", subjects, items, link=link, levels=levels))
        for likelihood, (link, levels) in _LIKELIHOODS.items()
    }
    column = {("bare pass", "logit"): _bare_pass(run, subjects, items)}
    for name, title in _PASSES.items():
        column |= {(title, likelihood): found[likelihood][name] for likelihood in found}
    return column


def _passes(shape: Shape) -> dict[str, float]:
    case, ticks = shape.case(), []

    def tick(stage: str, done: int, total: int | None) -> None:
        if stage == internals.SWEEP_STAGE:
            ticks.append(time.perf_counter())

    with internals.clocked_passes(internals.EM_PASS) as em_clocks:
        fit = case.estimate(EM(threads=1), progress=tick)
    with internals.clocked_passes(*internals.GIBBS_PASSES) as clocks, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # so short a chain does not converge
        case.estimate(Gibbs(chains=1, warmup=8, draws=8, max_draws=8, threads=1))
    votes, rows = int(fit.dataset.items["n_votes"].sum()), len(fit.dataset.rows)
    seconds = {name: c.seconds * rows / c.rows for name, c in (em_clocks | clocks).items()}
    seconds["sweep"] = float(np.mean(np.diff(ticks)))
    return {name: 1e9 * one_pass / votes for name, one_pass in seconds.items()}


def _bare_pass(run: Run, subjects: int, items: int) -> float:
    rng = np.random.default_rng(0)
    theta, beta, tau = (rng.standard_normal(n, np.float32) for n in (subjects, items, items))
    values = rng.integers(2, size=(subjects, items), dtype=np.uint8)
    offsets, columns = np.arange(subjects + 1) * items, np.indices(values.shape, np.int32)[1]
    sums = np.empty((subjects, 2), np.float32)
    arrays = [array.ctypes for array in (offsets, columns, values, theta, beta, tau, sums)]
    library = _compile(run.scratch)
    seconds, _ = timed(lambda: library.bare_pass(ctypes.c_int64(subjects), *arrays), 51)
    p = 1 / (1 + np.exp(tau - np.outer(theta, beta)))
    expected = np.column_stack([(values - p) @ beta, (p * (1 - p)) @ beta**2])
    np.testing.assert_allclose(sums, expected, rtol=1e-4, atol=1e-2)
    return 1e9 * seconds / values.size


def _compile(folder: Path) -> ctypes.CDLL:
    compiler, source = os.environ.get("CC", "cc"), Path(__file__).parents[1] / "bare_pass.c"
    code, library = folder / "bare_pass.o", folder / f"bare_pass_{internals.INSTRUCTIONS}.so"
    flags = ["-O3", "-ffast-math", "-fPIC", *_FLAGS[internals.INSTRUCTIONS]]
    subprocess.run([compiler, *flags, "-c", source, "-o", code], check=True)
    # Linking with -ffast-math would change how the whole process rounds.
    subprocess.run([compiler, "-shared", code, "-o", library], check=True)
    return ctypes.CDLL(str(library))
