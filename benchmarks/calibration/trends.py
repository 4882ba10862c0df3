"""Trends that a fit must not invent or miss, and the walk variance that it learns."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks import bodies, datasets
from benchmarks.accuracy import EM_BARS, GIBBS_BARS, Accuracy, compare
from benchmarks.calibration import designs
from benchmarks.calibration.designs import DESIGNS, LEFT, RIGHT
from benchmarks.calibration.truth import Truth
from benchmarks.fitting import fit
from sqlirt import Model, Version

Walk = float | str

WALKS: tuple[Walk, ...] = (0.02, 0.1, "learned")
AGENDAS = {"sharper": (1.5, 3.5), "blunter": (3.5, 1.5)}  # mean slopes, first term and last
HALVES = {
    "odd": slice(0, None, 2),
    "even": slice(1, None, 2),
    "first": slice(9),
    "last": slice(9, None),
}
WALKERS: dict[str, Callable[[Generator], Truth]] = {
    "chamber, small steps": DESIGNS["chamber_series"].draw,
    "chamber, large steps": partial(designs.chamber, seats=60, items=120, terms=12, step=0.25),
    "court": DESIGNS["court_series"].draw,
    "panel": partial(designs.panel, shift=0),
}

MOST_INVENTED_GROWTH = 0.05
MOST_DISAGREEMENT = 0.08
MOST_HALF_ERROR = 0.06
# What counts as no bias, beyond the Monte Carlo error.
WALK_BAR = (0.9, 1.1)
SHIFT_BAR = (0.95, 1.05)


class LearnedWalk(NamedTuple):
    ratio: float  # to the true variance
    covered: bool
    typed_back: Accuracy  # of a fit that is given the learned value, against the first fit
    sampled: bool

    @property
    def same_scores(self) -> bool:
        """Two sampled fits also differ by their Monte Carlo errors."""
        bars = EM_BARS if self.sampled else GIBBS_BARS
        found = self.typed_back
        return found.rms_error <= bars.rms_error and found.largest_error <= bars.largest_error


def invented_growth(agenda: str, walk: Walk, seed: int) -> float:
    """The gap's growth from the first term to the last, where nobody moves."""
    truth = designs.still_chamber(np.random.default_rng(seed), np.linspace(*AGENDAS[agenda], 6))
    return _growth(_published(truth.votes, Model(walk_variance=walk)), LEFT, RIGHT)


def senate_growth(public: Path, walk: Walk) -> float:
    """From Senate 114 to 119."""
    votes = pl.concat(bodies.senate_votes(public, n).with_columns(term=n) for n in range(114, 120))
    return _growth(_published(votes, Model(walk_variance=walk)), "100", "200")


def recovered_shift(design: str, seed: int) -> float:
    """The change in the mean of everybody, first term to last, as a share of the true change."""
    truth = DESIGNS[design].draw(np.random.default_rng(seed))
    version = _published(truth.votes, Model(walk_variance="learned" if truth.dynamic else None))
    true = truth.beside(version.scores()).group_by("term").agg(pl.mean("true")).sort("term")["true"]
    found = _in_order(version.scores_by_term())["mean"]
    return (found[-1] - found[0]) / (true[-1] - true[0])


def learned_walk(walker: str, seed: int) -> LearnedWalk:
    """The true variance is on the prior's scale, where first terms have variance 1."""
    truth = WALKERS[walker](np.random.default_rng(seed))
    step = pl.col("theta").diff().over("subject")
    true = truth.rows.select(
        (step**2).mean() / pl.col("theta").filter(step.is_null()).var(ddof=0)
    ).item()
    model = partial(Model, positive={"party": RIGHT})
    learned = _published(truth.votes, model(walk_variance="learned"))
    found = learned.hyperparameters().row(
        by_predicate=pl.col("name") == "walk_variance", named=True
    )
    given = _published(truth.votes, model(walk_variance=found["mean"]))
    return LearnedWalk(
        found["mean"] / true,
        found["lower"] <= true <= found["upper"],
        compare(given.scores(), learned.scores().select("subject", "term", "sd", mean="theta")),
        {learned.record.method, given.record.method} != {"em"},
    )


def ces_gap(public: Path, half: str | None = None) -> float:
    """Republicans less Democrats in the CES 2023, with its weights, on a half or on all items."""
    case = datasets.ces_2023(public)
    items = case.votes["item"].unique().sort()
    chosen = items[HALVES[half]] if half else items
    version = _published(case.votes.filter(pl.col("item").is_in(chosen.implode())), case.model)
    return version.polarization(left="1", right="2")["gap"].item()


def _published(votes: pl.DataFrame, model: Model) -> Version:
    version = fit(votes, model)
    if not version.published:
        raise RuntimeError(f"The fit of {model} was held: {version.held_reason}")
    return version


def _growth(version: Version, left: str, right: str) -> float:
    gaps = _in_order(version.polarization(left=left, right=right))["gap"]
    return gaps[-1] / gaps[0] - 1


def _in_order(by_term: pl.DataFrame) -> pl.DataFrame:
    return by_term.sort(pl.col("term").cast(pl.Int64))
