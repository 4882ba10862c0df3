"""Latent classes and types: beside StepMix and poLCA, the known maxima, and the truth."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

import sqlirt
from benchmarks import peers, report
from benchmarks.classes import MAXIMA, TYPES, answers, coverage, planted, rounding
from benchmarks.measure import Run, timed
from sqlirt import Auto, Model

_CLASSES, _STARTS, _TARGET, _SEEDS, _SURVEYS = 5, 10, 30, 10, 100

# Subjects, items and the model.
_DESIGNS = [(300, 10, Model(classes=2)), (2000, 12, Model(classes=3)), (4000, 16, TYPES)]


def measure_speed(run: Run) -> str:
    return report.table(["program", "log likelihood", "time", "gain", "target"], _speeds(run))


def _speeds(run: Run) -> Iterator[list[str]]:
    frame, columns = answers(run.data / "data", "ces_2023")
    frame = frame[: max(run.size(len(frame)), 3000)]
    model, method = Model(classes=_CLASSES, starts=_STARTS), Auto(threads=1, seed=run.seed)
    seconds, fit = timed(lambda: sqlirt.estimate(frame, model, method, **columns), run.repeats(5))
    found = fit.information_criteria()["log_likelihood"].item()
    yield ["sqlirt", f"{found:,.1f}", report.seconds(seconds), "", ""]
    votes = frame.with_row_index("subject").unpivot(
        index="subject", variable_name="item", value_name="response"
    )
    votes = votes.with_columns(response=2 - pl.col("response"))
    for peer in (peers.STEPMIX, peers.POLCA):
        if not (title := peer.title()):
            yield [peer.absent, *[""] * 4]
            continue
        answer = peer.run(votes, _CLASSES, _STARTS, run.seed)
        gain = answer.seconds / seconds
        time = report.seconds(answer.seconds)
        yield [
            title,
            f"{answer.other[0]:,.1f}",
            time,
            report.times(gain),
            report.at_least(gain, _TARGET),
        ]


def measure_accuracy(run: Run) -> str:
    maxima = ["data", "model", "known maximum", "lowest found", "seeds that reach it", "published"]
    covered = ["subjects", "items", "model", "sampled", "held", "shares covered", "rates covered"]
    with warnings.catch_warnings(action="ignore"):  # the tables count what does not converge
        return f"{report.table(maxima, _maxima(run))}\n\n{report.table(covered, _coverage(run))}"


def _maxima(run: Run) -> Iterator[list[str]]:
    seeds = range(run.seed, run.seed + run.repeats(_SEEDS))
    for name, model, maximum in MAXIMA[:: 7 if run.quick else 1]:
        frame, columns = answers(run.data / "data", name)
        fits = [sqlirt.estimate(frame, model, Auto(threads=1, seed=s), **columns) for s in seeds]
        found = np.array([fit.information_criteria()["log_likelihood"].item() for fit in fits])
        counts = (found > maximum - rounding(maximum)).sum(), sum(fit.converged for fit in fits)
        heights = (f"{each:,.{3 if maximum > -10_000 else 1}f}" for each in (maximum, found.min()))
        yield [f"`{name}`", model.components, *heights, *(f"{n} of {len(seeds)}" for n in counts)]


def _coverage(run: Run) -> Iterator[list[str]]:
    for size, items, model in _DESIGNS:
        lines = []
        for seed in range(run.seed, run.seed + run.size(_SURVEYS)):
            rng = np.random.default_rng(seed)
            truth = planted(rng, size, items, model.classes or 0, types=bool(model.dims))
            fit = sqlirt.estimate(truth.votes, replace(model, keep_unanimous=True), Auto(threads=1))
            how = {"sampled": fit.posterior.method == "gibbs", "held": not fit.converged}
            lines.append(how | coverage(truth, fit))
        means = (f"{mean:.1%}" for mean in pl.DataFrame(lines).mean().row(0))
        yield [f"{size:,}", str(items), model.components, *means]
