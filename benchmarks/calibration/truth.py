"""Votes cast from known ideal points and items. Nothing here comes from sqlirt."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Truth:
    """`rows` has subject and theta, and any of term, party and weight. Terms count from 1."""

    rows: pl.DataFrame
    beta: Floats
    tau: Floats
    row: Indices  # of each vote, like the next two
    item: Indices
    yes: NDArray[np.bool_]

    @classmethod
    def cast(
        cls, rng: Generator, rows: pl.DataFrame, beta: Floats, tau: Floats, asked: NDArray[np.bool_]
    ) -> "Truth":
        """A probit vote wherever `asked`, which is rows by items."""
        row, item = np.nonzero(asked)
        utility = beta[item] * rows["theta"].to_numpy()[row] - tau[item]
        return cls(rows, beta, tau, row, item, utility + rng.normal(size=len(row)) > 0)

    @property
    def theta(self) -> Floats:
        return self.rows["theta"].to_numpy()

    @property
    def terms(self) -> Indices:
        if "term" in self.rows.columns:
            return self.rows["term"].to_numpy()
        return np.ones(len(self.rows), np.int64)

    @property
    def dynamic(self) -> bool:
        return self.rows["subject"].n_unique() < len(self.rows)

    @property
    def votes(self) -> pl.DataFrame:
        labels = self.rows.drop("theta")[self.row]
        return labels.with_columns(item=self.item, response=self.yes.astype(np.int8))

    def beside(self, scores: pl.DataFrame) -> pl.DataFrame:
        """The scored rows, with their `index` here and the `true` value on the reported scale."""
        keys = ["subject", "term"] if self.dynamic else ["subject"]
        found = scores.select(pl.col(keys).cast(pl.Int64), "theta", "sd", "lower", "upper")
        both = self.rows.rename({"theta": "true"}).with_row_index().join(found, on=keys)
        # Votes cannot tell a scale from its mirror image, so the truth takes the fit's side.
        side = -1 if both.select(pl.cov("true", "theta")).item() < 0 else 1
        true = pl.col("true")
        return both.with_columns(true=side * (true - true.mean()) / true.std(ddof=0))


def choose_items(rng: Generator, subjects: int, popularity: Floats) -> NDArray[np.bool_]:
    """Two to five items for each subject, without replacement (the Gumbel top-k method)."""
    keys = np.log(popularity) + rng.gumbel(size=(subjects, len(popularity)))
    last = np.sort(keys)[np.arange(subjects), -rng.integers(2, 6, subjects)]
    return keys >= last[:, None]
