"""Public data with known maxima for latent classes and types, and surveys with planted classes."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from sqlirt import Model

TYPES = Model(dims=1, classes=1, inattentive=True, link="logit")

# The first seven are in poLCA's manual. The others are the best that other programs have found.
MAXIMA = [
    *(("carcinoma", Model(classes=k), h) for k, h in enumerate([-317.257, -293.705, -289.286], 2)),
    ("values", Model(classes=2), -504.468),
    *(("gss82", Model(classes=k), h) for k, h in enumerate([-2783.268, -2754.545, -2746.621], 2)),
    ("ces_2023", Model(classes=2), -226_195.4),
    ("ces_2023", Model(classes=3), -217_786.6),
    ("ces_2023", Model(classes=5), -213_540.3),
    ("ces_2023", TYPES, -213_945.7),
    ("cces16", Model(classes=5), -343_977.6),
    ("cces16", TYPES, -347_143.0),
]


def rounding(maximum: float) -> float:
    """How far below a published figure the same maximum may lie."""
    return 0.002 if maximum > -10_000 else 0.06


def answers(data: Path, name: str) -> tuple[pl.DataFrame, dict[str, Any]]:
    """A wide frame, and the keywords with which `estimate` reads it."""
    if name == "ces_2023":
        frame = pl.read_parquet(data / "ces_2023/answers.parquet").select("^CC23.*$")
        frame = frame.filter(pl.all_horizontal(pl.all() < 3))
    elif name == "cces16":
        frame = pl.read_csv(data / "cces/cces16_items.csv").drop("V101")
    else:
        frame = pl.read_csv(data / f"latent_classes/{name}.csv")
        levels = {column.name: column.unique().sort().to_list() for column in frame}
        return frame, {"wide": frame.columns, "levels": levels}
    return frame, {"wide": frame.columns, "yes": 1, "no": 2}


class Planted(NamedTuple):
    votes: pl.DataFrame  # `subject, item, response, weight, party`
    classes: np.ndarray  # by subject, from 0
    shares: np.ndarray  # [classes]
    by_party: np.ndarray  # [parties, classes]
    rates: np.ndarray  # [latent classes, items]: of a yes
    theta: np.ndarray  # by subject; it matters for the spatial ones

    def order(self, class_items: pl.DataFrame) -> np.ndarray:
        """Each true class's place among the fitted ones."""
        found = class_items.filter(level=1)["probability"].to_numpy().reshape(len(self.shares), -1)
        latent = len(self.rates)
        distances = np.square(self.rates[:, None] - found[:latent]).sum(-1)
        return np.r_[linear_sum_assignment(distances)[1], latent : len(self.shares)]


def planted(
    rng: np.random.Generator, size: int, items: int, latent: int, *, types: bool = False
) -> Planted:
    """Two parties of unlike classes, with weights, and a tenth of the answers missing."""
    usual = np.r_[np.full(latent, 8), [30, 5] if types else []]
    by_party, party = rng.dirichlet(usual, 2), rng.integers(2, size=size)
    classes = (rng.random((size, 1)) > by_party.cumsum(1)[party]).sum(1)
    rates = 1 / (1 + np.exp(rng.uniform(-2.5, 2.5, (latent, items))))
    chances = np.vstack([rates, np.full((2, items), 0.5)])[classes]
    theta, slopes = rng.standard_normal(size), rng.uniform(1.5, 3, items)
    spatial = 1 / (1 + np.exp(slopes * (rng.uniform(-1.2, 1.2, items) - theta[:, None])))
    yes = rng.random(chances.shape) < np.where((classes == latent)[:, None], spatial, chances)
    subject, item = np.nonzero((rng.random(yes.shape) < 0.9) | (np.arange(items) == 0))
    columns = {"subject": subject, "item": item, "response": yes[subject, item].astype(int)}
    columns |= {"weight": rng.gamma(4, size=size)[subject], "party": party[subject]}
    return Planted(pl.DataFrame(columns), classes, by_party.mean(0), by_party, rates, theta)


def covered(lines: pl.DataFrame, truth: np.ndarray) -> np.ndarray:
    return np.asarray((lines["lower"].to_numpy() < truth) & (truth < lines["upper"].to_numpy()))


def coverage(truth: Planted, fit: Any) -> dict[str, float]:
    """The shares of an estimate's or a version's intervals that hold the truth."""
    rates = fit.class_items()
    order, yes = truth.order(rates), rates.filter(level=1).partition_by("class")
    latent = pl.concat(yes[k] for k in order[: len(truth.rates)])
    return {
        "shares": covered(fit.classes()[order], truth.shares).mean(),
        "rates": covered(latent, truth.rates.ravel()).mean(),
    }
