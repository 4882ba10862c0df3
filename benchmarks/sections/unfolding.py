"""Ends against the middle: held-out votes, time and a known truth, beside the monotone model."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import sqlirt
from benchmarks import report
from benchmarks.fitting import DEFAULT, over_seeds
from benchmarks.measure import Run, timed
from sqlirt import EM, Model

_MODELS = Model(), Model(likelihood="unfolding")
_QUICK = EM(threads=1)
_DESIGNS = [("survey", 1000, 12, 4), ("survey", 2000, 20, 2), ("legislature", 200, 400, 2)]


def measure(run: Run) -> str:
    header = ["votes", "held-out log likelihood a vote", "under unfolding", "EM", "under unfolding"]
    designs, rows = _DESIGNS[: 1 if run.quick else None], []
    for design, runs in zip(designs, over_seeds(run, recovered, designs, 20), strict=True):
        worst, (_, scores, bends) = np.min(runs, axis=0)[0], np.mean(runs, axis=0)
        rows.append([*map(str, design), f"{worst:.3f}", f"{scores:.1%}", f"{bends:.1%}"])
    truth = [
        "simulated",
        "subjects",
        "items",
        "levels",
        "lowest r",
        "coverage of scores",
        "of bends",
    ]
    return f"{report.table(header, _held_out(run))}\n\n{report.table(truth, rows)}"


def recovered(kind: str, subjects: int, items: int, levels: int, seed: int) -> list[float]:
    truth = sqlirt.simulate(
        kind, subjects=subjects, items=items, levels=levels, likelihood="unfolding", seed=seed
    )
    fit = sqlirt.estimate(truth.votes, _MODELS[1], DEFAULT, levels=truth.levels)
    r = np.corrcoef(fit.scores()["theta"], truth.subjects["theta"])[0, 1]
    scores = fit.scores().with_columns(true=truth.subjects["theta"] * np.sign(r))
    bends = fit.items().join(truth.items.select(pl.col("item").cast(str), true="bend"), "item")
    return [
        abs(r),
        scores.select(pl.col("true").is_between("lower", "upper").mean()).item(),
        bends.select(pl.col("true").is_between("bend_lower", "bend_upper").mean()).item(),
    ]


def _held_out(run: Run) -> Iterator[list[str]]:
    for title, votes in _bodies(run):
        fits = [
            timed(lambda m=model, v=votes: sqlirt.estimate(v, m, _QUICK), run.repeats(3))
            for model in _MODELS
        ]
        held = [fit.held_out(seed=run.seed).row(0, named=True) for _, fit in fits]
        means = (f"{line['log_likelihood'] / line['n_votes']:.4f}" for line in held)
        yield [title, *means, *(report.seconds(seconds) for seconds, _ in fits)]


def _bodies(run: Run) -> Iterator[tuple[str, pl.DataFrame]]:
    yield "a monotone chamber", sqlirt.simulate(subjects=200, items=400, seed=run.seed).votes
    yield "a monotone survey", sqlirt.simulate("survey", seed=run.seed).votes
    if run.quick:
        return
    data = run.data / "data"
    files = {
        "House 112": [data / "voteview" / "hou112kh.ord"],
        "House 116": (data / "house_116").glob("H116_*"),
    }
    for title, paths in files.items():
        store = sqlirt.connect(":memory:")
        store.load(list(paths))
        version = store.fit("m", method=_QUICK)
        yield title, version.call("votes").select("subject", "item", response="level")
