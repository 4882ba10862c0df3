"""How far scores lie from an exact posterior, and the bars that each method must meet."""

from dataclasses import dataclass

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Bars:
    rms_error: float
    largest_error: float
    median_ratio: tuple[float, float]
    ratio_range: tuple[float, float]


EM_BARS = Bars(0.25, 0.8, (0.88, 1.12), (0.8, 1.25))
GIBBS_BARS = Bars(0.10, 0.3, (0.95, 1.05), (0.88, 1.12))


@dataclass(frozen=True)
class Accuracy:
    """Errors are in the reference's SDs. Ratios are SD over its SD, and NaN with no SDs given."""

    rms_error: float
    largest_error: float
    median_ratio: float
    low_ratio: float  # 5th percentile
    high_ratio: float  # 95th percentile

    def meets(self, bars: Bars) -> bool:
        return (
            self.rms_error <= bars.rms_error
            and self.largest_error <= bars.largest_error
            and bars.median_ratio[0] <= self.median_ratio <= bars.median_ratio[1]
            and bars.ratio_range[0] <= self.low_ratio
            and self.high_ratio <= bars.ratio_range[1]
        )


def compare(scores: pl.DataFrame, reference: pl.DataFrame) -> Accuracy:
    """Compare `theta` and `sd` with the reference's `mean` and `sd`, which must all be matched."""
    keys = _keys(reference)
    exact = reference.select(*keys, "mean", exact_sd="sd")
    both = _join(exact, scores.select(*keys, "theta", "sd"))
    if len(both) != len(reference):
        raise ValueError(f"{len(both)} scores match the reference's {len(reference)} lines.")
    error = ((both["theta"] - both["mean"]) / both["exact_sd"]).abs().to_numpy()
    ratios = np.quantile((both["sd"] / both["exact_sd"]).to_numpy(), [0.5, 0.05, 0.95])
    return Accuracy(float(np.sqrt(np.mean(error**2))), float(error.max()), *map(float, ratios))


def correlation(scores: pl.DataFrame, known: pl.DataFrame) -> float:
    """The correlation of `theta` with the column `known`, whichever way the axis points."""
    both = _join(known, scores.select(*_keys(known), "theta")).drop_nulls()
    return abs(float(np.corrcoef(both["theta"], both["known"])[0, 1]))


def as_reference(scores: pl.DataFrame) -> pl.DataFrame:
    """The scores of a static fit, in the shape that `compare` takes as its reference."""
    return scores.select("subject", "sd", mean="theta")


def _keys(table: pl.DataFrame) -> list[str]:
    return [name for name in ("subject", "term") if name in table.columns]


def _join(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    as_text = pl.col(_keys(left)).cast(pl.String)
    return left.with_columns(as_text).join(right.with_columns(as_text), on=_keys(left))
