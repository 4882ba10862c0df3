"""Histograms, counted in the database."""

import math

import polars as pl

from sqlirt.outputs.plots.marks import ACCENT, Spec, axis, layer
from sqlirt.outputs.plots.source import Source

BAR = {"stroke": "white", "strokeWidth": 0.5}

_NARROWEST = 0.001


def bin_width(low: float, high: float, bins: int = 40) -> float:
    """A round width that cuts the range into about that many bins."""
    rough = max((high - low) / bins, _NARROWEST)
    power = 10.0 ** math.floor(math.log10(rough))
    steps = (float(f"{power * factor:.2g}") for factor in (1, 2, 2.5, 5, 10))
    return min(steps, key=lambda step: abs(math.log(step / rough)))


def counted_bins(
    source: Source,
    column: str,
    rows: str,
    *,
    weight: str = "1",
    group: str = "NULL",
    fewest: int = 1,
) -> pl.DataFrame:
    """Each group's bars: `value, low, high`, and the `share` of the group in one bin's width."""
    ends = source.frame(f"SELECT min({column}), max({column}) FROM {rows}", is_shown=False)
    step = bin_width(*ends.row(0))
    bins = source.frame(
        f"SELECT {group}::VARCHAR AS value, floor({column} / {step}) * {step} AS low,\n"
        f"    count(*) AS n, sum({weight})::DOUBLE AS total\n"
        f"FROM {rows}\nGROUP BY ALL ORDER BY ALL"
    )
    bars = [_bars(part["n"].to_list(), fewest) for part in bins.partition_by("value")]
    return (
        bins.with_columns(bar=pl.concat(bars))
        .group_by("value", "bar", maintain_order=True)
        .agg(pl.min("low"), pl.sum("total"), high=pl.max("low") + step)
        .with_columns(share=pl.col("total") / pl.sum("total").over("value"))
        .select(
            "value", "low", "high", share=pl.col("share") * step / (pl.col("high") - pl.col("low"))
        )
    )


def histogram(bins: pl.DataFrame, title: str, width: int) -> Spec:
    x = axis("low", title, min(width // 80, 8))
    y = axis("share", "Share", 4, zero=True, format=".1~%")
    bars = layer(bins, "rect", {"color": ACCENT, **BAR}, x=x, x2="high", y=y, y2={"datum": 0})
    return {"layer": [bars], "height": 220}


def _bars(counts: list[int], fewest: int) -> pl.Series:
    """The bar of each bin. Neighbours merge until no bar stands for fewer than `fewest`."""
    bars, bar, held, left = [], 0, 0, sum(counts)
    for count in counts:
        if held >= fewest and left >= fewest:
            bar, held = bar + 1, 0
        bars.append(bar)
        held, left = held + count, left - count
    return pl.Series(bars)
