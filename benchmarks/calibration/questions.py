"""A pollster's questions, asked of weighted waves whose population is known.

The intervals here count the sampling of respondents, so the truth is the population's, on the scale
of the sample. Age and region are not in the fit: they come from a table of labels.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy import stats

from benchmarks import report
from benchmarks.calibration import designs, summary
from benchmarks.calibration.designs import LEFT, RIGHT
from benchmarks.calibration.measures import count_covered
from benchmarks.calibration.summary import Figure
from benchmarks.calibration.truth import Floats, Truth
from benchmarks.fitting import fit
from sqlirt import Model, Version

# Items, and respondents in each of three waves.
POLLS = {"5 items": (5, 1000), "15 items": (15, 1000), "10 items, a panel": (10, 600)}
KINDS = ("cells", "differences", "coefficients", "plausible values")

SLOPE_BAR = (-0.03, 0.03)
MOST_FALSE_FLAGS = 0.05

_WAVES, _POPULATION, _DRAWS = 3, 400_000, 10
_Z = 1.959964


@dataclass(frozen=True)
class Answers:
    covered: dict[str, tuple[int, int]]  # by kind: the intervals that hold the truth, and all
    slope_errors: tuple[float, float]  # of age, as a share: by `regress`, and by plausible values
    reliability_error: float


def people(rng: Generator, count: int, is_panel: bool) -> pl.DataFrame:
    """The sample has too few on the right. Everybody moves, and the right half as far again."""
    size = count if is_panel else count * _WAVES
    rows = designs.public(rng, size).with_columns(
        age=rng.integers(18, 90, size), south=rng.random(size) < 0.35
    )
    theta = pl.col("theta") + 0.015 * pl.col("age") + 0.3 * pl.col("south") - 0.9
    rows = rows.with_columns(theta=theta, weight=(0.2 * theta + rng.normal(0, 0.4, size)).exp())
    if is_panel:
        rows = pl.concat([rows] * _WAVES).with_columns(
            pl.col("theta") + rng.laplace(0, 0.1, (_WAVES, size)).cumsum(0).ravel()
        )
    rows = rows.with_columns(term=np.arange(_WAVES).repeat(count) + 1)
    pace = pl.when(party=RIGHT).then(0.15).otherwise(0.1)
    return rows.with_columns(pl.col("theta") + pace * pl.col("term")).sort("subject", "term")


def ask(poll: str, seed: int) -> Answers:
    (items, count), is_panel = POLLS[poll], "panel" in poll
    rng = np.random.default_rng([seed, zlib.crc32(poll.encode())])
    rows = people(rng, count, is_panel)
    asked = rng.random((len(rows), items)) > 0.03
    truth = Truth.cast(rng, rows.drop("age", "south"), *designs.questions(rng, items), asked)
    model = Model(positive={"party": RIGHT}, walk_variance="learned" if is_panel else None)
    version = fit(truth.votes, model)
    labels = rows.select("subject", "age", "south").unique()
    theta = (pl.col("theta") - rows["theta"].mean()) / rows["theta"].std(ddof=0)
    population = _population(is_panel).with_columns(theta)
    true = _least_squares(population)[0]
    fitted = version.regress(["age", "party", "south"], labels=labels).filter(pl.col("se") > 0)[1:]
    values = version.plausible_values(["age", "party", "south"], draws=_DRAWS, labels=labels)
    imputed = _combined([_least_squares(part) for part in values.partition_by("draw")])
    intervals = [
        _cells(version, labels, population),
        _differences(version, labels, population),
        fitted.with_columns(true=true),
        imputed.with_columns(true=true),
    ]
    scored = truth.beside(version.scores())
    moments = np.cov(scored["theta"], scored["true"], aweights=scored["weight"])
    return Answers(
        dict(zip(KINDS, map(count_covered, intervals), strict=True)),
        (fitted["mean"][0] / true[0] - 1, imputed["mean"][0] / true[0] - 1),
        version.reliability()["reliability"].item() - moments[0, 1] ** 2 / np.diag(moments).prod(),
    )


def flags(shift: float, label: str, seed: int) -> tuple[float, float]:
    """The shares flagged of two shifted items, and of 13 sound ones, among 3,000 respondents.

    The shift is for the south, whose ideal points differ a little, or for the right.
    """
    rng = np.random.default_rng([seed, zlib.crc32(label.encode())])
    rows = people(rng, 1000, is_panel=False).drop("term", "age")
    beta, tau = designs.questions(rng, 15)
    is_moved = (rows["south"] if label == "south" else rows["party"] == RIGHT).to_numpy()
    utility = np.outer(rows["theta"], beta) - tau + shift * np.outer(is_moved, np.arange(15) < 2)
    row, item = np.indices(utility.shape).reshape(2, -1)
    truth = Truth(rows, beta, tau, row, item, utility.ravel() + rng.normal(size=len(row)) > 0)
    found = fit(truth.votes).dif(label, labels=rows.select("subject", "south"))
    by_item = found.group_by(pl.col("item").cast(int)).agg(pl.any("flagged")).sort("item")
    is_flagged = by_item["flagged"].to_numpy()
    return is_flagged[:2].mean(), is_flagged[2:].mean()


def table(by_poll: dict[str, Sequence[Answers]]) -> str:
    rows = []
    for poll, runs in by_poll.items():
        covers = (summary.coverage(runs, kind) for kind in KINDS)
        slopes = (Figure.of([run.slope_errors[k] for run in runs]) for k in range(2))
        reliability = Figure.of([run.reliability_error for run in runs])
        rows.append(
            [
                poll,
                str(len(runs)),
                *(summary.cell(found, summary.COVERAGE_BAR, 100, ".1f") for found in covers),
                *(summary.cell(found, SLOPE_BAR, 100, "+.1f") for found in slopes),
                f"{reliability.value:+.3f}",
            ]
        )
    errors = ["slope's error, %", "by plausible values", "reliability's error"]
    return report.table(["coverage, %", "runs", *KINDS, *errors], rows)


@cache
def _population(is_panel: bool) -> pl.DataFrame:
    return people(np.random.default_rng(0), _POPULATION, is_panel)


def _means(population: pl.DataFrame, *labels: str) -> dict[str, float]:
    mean = (pl.col("weight") * pl.col("theta")).sum() / pl.col("weight").sum()
    return dict(population.group_by(pl.concat_str(labels, separator="/")).agg(mean).rows())


def _cells(version: Version, labels: pl.DataFrame, population: pl.DataFrame) -> pl.DataFrame:
    by = ["party", "south", "term"]
    return version.scores_by(by, labels=labels).select(
        true=pl.col("value").replace_strict(_means(population, *by)),
        lower=pl.col("mean") - _Z * pl.col("se"),
        upper=pl.col("mean") + _Z * pl.col("se"),
    )


def _differences(version: Version, labels: pl.DataFrame, population: pl.DataFrame) -> pl.DataFrame:
    questions = [
        (["term"], "3", "1"),
        (["party", "term"], f"{LEFT}/2", f"{LEFT}/1"),
        (["south"], "true", "false"),
    ]
    lines = []
    for by, a, b in questions:
        true = _means(population, *by)
        found = version.difference(by, a, b, labels=labels)
        lines.append(found.with_columns(true=true[a] - true[b]))
    return pl.concat(lines)


def _least_squares(rows: pl.DataFrame) -> tuple[Floats, Floats]:
    """The coefficients of age, the two parties and the south, and their variances by subject."""
    parties = [(pl.col("party") == party).alias(party) for party in (LEFT, RIGHT)]
    south = pl.col("south").cast(pl.String) == "true"
    x = rows.select(pl.lit(1), "age", *parties, south).to_numpy().astype(float)
    y, weighted = rows["theta"].to_numpy(), x * rows["weight"].to_numpy()[:, None]
    bread = np.linalg.inv(weighted.T @ x)
    coefficients = bread @ weighted.T @ y
    scores = pl.DataFrame(weighted * (y - x @ coefficients)[:, None])
    sums = scores.group_by(rows["subject"]).sum().drop("subject").to_numpy()
    return coefficients[1:], np.diag(bread @ sums.T @ sums @ bread)[1:]


def _combined(fits: Sequence[tuple[Floats, Floats]]) -> pl.DataFrame:
    """By Rubin's rules."""
    means, variances = np.moveaxis(np.array(fits), 1, 0)
    between = (1 + 1 / len(fits)) * means.var(0, ddof=1)
    total = variances.mean(0) + between
    margin = stats.t.isf(0.025, (len(fits) - 1) * (total / between) ** 2) * np.sqrt(total)
    mean = means.mean(0)
    return pl.DataFrame({"mean": mean, "lower": mean - margin, "upper": mean + margin})
