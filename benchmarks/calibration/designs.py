"""The designs. Each looks like real votes of its kind, and none is drawn from the model's prior.

Ideal points are skewed mixtures, slopes are lognormal, cutpoints are drawn in place of thresholds,
and the steps of a walk have heavy tails. The numbers were fixed before any design was fitted.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.calibration.oracle import sample_with_true_prior, score_with_true_items
from benchmarks.calibration.truth import Floats, Truth, choose_items

LEFT, RIGHT = "Left", "Right"
Parties = NDArray[np.str_]


class Design(NamedTuple):
    title: str
    draw: Callable[[Generator], Truth]
    runs: int
    oracle: Callable[[Truth], Floats] = score_with_true_items
    long_records: bool = False  # so that a mean of draws is not shrunk


def survey(rng: Generator, items: int, weighted: bool = False) -> Truth:
    rows = public(rng, 3000)
    if weighted:  # the sample has too few on the right
        noise = rng.normal(0, 0.55, len(rows))
        rows = rows.with_columns(weight=(0.25 * pl.col("theta") + noise).exp())
    return Truth.cast(rng, rows, *questions(rng, items), rng.random((len(rows), items)) > 0.03)


def waves(rng: Generator, batteries: tuple[int, ...], shift: float) -> Truth:
    """New respondents in each wave. All move by `shift` a wave, and the right half as far again."""
    term = np.repeat(np.arange(len(batteries)), 800)
    rows = public(rng, len(term))
    pace = np.where(rows["party"] == RIGHT, 1.5, 1) * shift
    rows = rows.with_columns(pl.col("theta") + pace * term, term=term + 1)
    asked = np.arange(max(batteries)) < np.array(batteries)[term, None]
    return Truth.cast(rng, rows, *questions(rng, max(batteries)), asked)


def panel(
    rng: Generator, subjects: int = 600, terms: int = 4, items: int = 12, shift: float = 0.15
) -> Truth:
    """The same questions in every wave. Everybody shifts, and a tenth drop out each time."""
    wave, parts = public(rng, subjects), []
    for term in range(1, terms + 1):
        parts.append(wave.with_columns(term=term))
        wave = wave.filter(rng.random(len(wave)) > 0.1)
        wave = wave.with_columns(pl.col("theta") + shift + _steps(rng, len(wave), 0.2))
    rows = pl.concat(parts).sort("subject", "term")
    return Truth.cast(rng, rows, *questions(rng, items), rng.random((len(rows), items)) > 0.03)


def chamber(rng: Generator, seats: int, items: int, terms: int = 1, step: float = 0.1) -> Truth:
    """Over terms, 15% of the seats turn over, and the agenda's sharpness varies by 30%."""
    rows = _body(rng, _seats(seats, 0.46), partial(_partisans, sd=0.3), terms, 0.15, step)
    term = np.repeat(np.arange(terms), items)
    sharpness = rng.lognormal(0, 0.3, terms)[term] if terms > 1 else 1
    beta, tau = _roll_calls(rng, len(term), 2.5 * sharpness)
    return _cast_by_term(rng, rows, beta, tau, term + 1, absent=0.04)


def still_chamber(rng: Generator, mean_slopes: Floats, seats: int = 100, items: int = 600) -> Truth:
    """Nobody moves or leaves, and each term's agenda has its own mean slope."""
    terms = len(mean_slopes)
    rows = _body(rng, _seats(seats, 0.46), partial(_partisans, sd=0.3), terms, 0, step=0)
    term = np.repeat(np.arange(terms), items)
    beta, tau = _roll_calls(rng, len(term), 1)
    scale = mean_slopes[term] / np.abs(beta).mean()
    return _cast_by_term(rng, rows, scale * beta, scale * tau, term + 1, absent=0.04)


def court(rng: Generator, cases: int, terms: int = 1) -> Truth:
    """Votes are coded by direction, at times wrongly, and a third of the cases are unanimous."""
    rows = _body(rng, _seats(9, 4 / 9), partial(_partisans, sd=0.6), terms, 0.04, step=0.2)
    term = np.repeat(np.arange(terms), cases)
    beta = _slopes(rng, len(term), median=1.4, spread=0.5, positive=0.9)
    tau = beta * rng.logistic(0, 1.1, len(term))
    return _cast_by_term(rng, rows, beta, tau, term + 1, absent=0.02)


def ratings(rng: Generator, subjects: int = 2000, items: int = 300) -> Truth:
    """Each subject rates a few items, and some items are far better known than others."""
    beta = _slopes(rng, items, median=1.1, spread=0.4)
    tau = beta * rng.laplace(0, 0.5, items)
    asked = choose_items(rng, subjects, rng.lognormal(0, 0.8, items))
    return Truth.cast(rng, public(rng, subjects), beta, tau, asked)


def _roll_calls(rng: Generator, count: int, median: float | Floats) -> tuple[Floats, Floats]:
    """Most cut between the parties. The rest split one of them, or are lopsided."""
    beta = _slopes(rng, count, median, spread=0.5)
    partisan = rng.random(count) < 0.6
    return beta, beta * np.where(partisan, rng.normal(0, 0.35, count), rng.uniform(-2, 2, count))


def public(rng: Generator, count: int) -> pl.DataFrame:
    """Two parties, each with a long tail toward the other, and independents between them."""
    party = rng.choice([LEFT, "Independent", RIGHT], count, p=[0.38, 0.28, 0.34])
    theta = np.select(
        [party == LEFT, party == RIGHT],
        [-0.8 + 0.6 * _skewed(rng, count), 0.85 - 0.7 * _skewed(rng, count)],
        rng.logistic(0, 0.45, count),
    )
    return pl.DataFrame({"subject": np.arange(count), "party": party, "theta": theta})


def questions(rng: Generator, count: int) -> tuple[Floats, Floats]:
    beta = _slopes(rng, count, median=0.95, spread=0.35)
    return beta, beta * rng.uniform(-1.1, 1.1, count)


def _seats(count: int, left_share: float) -> Parties:
    return np.where(np.arange(count) < round(left_share * count), LEFT, RIGHT)


def _partisans(rng: Generator, party: Parties, sd: float) -> Floats:
    """Around -1 and 1. The left's tail is its moderates, and the right's its hardliners."""
    return np.where(party == LEFT, -1.0, 1.0) + sd * _skewed(rng, len(party))


def _body(
    rng: Generator,
    party: Parties,
    recruit: Callable[[Generator, Parties], Floats],
    terms: int,
    turnover: float,
    step: float,
) -> pl.DataFrame:
    """Those who stay take a step. A seat that is vacated stays with its party."""
    seats = len(party)
    subject, theta, parts = np.arange(seats), recruit(rng, party), []
    for term in range(1, terms + 1):
        columns = {"subject": subject, "term": term, "party": party, "theta": theta}
        parts.append(pl.DataFrame(columns))
        leaves = rng.random(seats) < turnover
        subject = np.where(leaves, term * seats + np.arange(seats), subject)
        theta = np.where(leaves, recruit(rng, party), theta + _steps(rng, seats, step))
    return pl.concat(parts).sort("subject", "term")


def _cast_by_term(
    rng: Generator, rows: pl.DataFrame, beta: Floats, tau: Floats, term: NDArray, absent: float
) -> Truth:
    asked = rows["term"].to_numpy()[:, None] == term
    rows = rows if term.max() > 1 else rows.drop("term")
    return Truth.cast(rng, rows, beta, tau, asked & (rng.random(asked.shape) > absent))


def _slopes(
    rng: Generator, count: int, median: float | Floats, spread: float, positive: float = 0.5
) -> Floats:
    return np.where(rng.random(count) < positive, 1, -1) * median * rng.lognormal(0, spread, count)


def _skewed(rng: Generator, count: int) -> Floats:
    """Mean 0, SD 1 and skewness 0.8."""
    return (rng.gamma(6, size=count) - 6) / np.sqrt(6)


def _steps(rng: Generator, count: int, sd: float) -> Floats:
    return rng.laplace(0, sd / np.sqrt(2), count)


# Designs that may be sampled get fewer runs, to keep the suite to a few minutes.
DESIGNS = {
    **{
        f"survey_{items}": Design(f"survey, {items} items", partial(survey, items=items), 50)
        for items in (3, 5, 10, 24, 50)
    },
    "weighted": Design("weighted survey, 12 items", partial(survey, items=12, weighted=True), 50),
    "waves": Design("5 waves that shift", partial(waves, batteries=(10,) * 5, shift=0.1), 30),
    "growing": Design(
        "5 waves, of 4 to 20 items", partial(waves, batteries=(4, 7, 10, 15, 20), shift=0), 30
    ),
    "panel": Design("panel that shifts, 4 waves", panel, 24),
    "senate": Design("chamber of 100", partial(chamber, seats=100, items=400), 24),
    "state_senate": Design("chamber of 38", partial(chamber, seats=38, items=250), 24),
    "court": Design("court, one term", partial(court, cases=70), 40, sample_with_true_prior),
    "ratings": Design("sparse ratings", ratings, 12, sample_with_true_prior),
    "chamber_series": Design(
        "chamber of 60, 12 terms",
        partial(chamber, seats=60, items=120, terms=12),
        10,
        long_records=True,
    ),
    "court_series": Design(
        "court, 25 terms",
        partial(court, cases=50, terms=25),
        8,
        sample_with_true_prior,
        long_records=True,
    ),
}
