"""Histograms, counted in the database."""

import math

import polars as pl

from sqlirt.outputs.plots.figure import ACCENT, Mark, Panel, Scale, span
from sqlirt.outputs.plots.source import Source

_NARROWEST = 0.001


def bin_width(low: float, high: float, bins: int = 40) -> float:
    """A round width that cuts the range into about that many bins."""
    rough = max((high - low) / bins, _NARROWEST)
    power = 10.0 ** math.floor(math.log10(rough))
    steps = (float(f"{power * factor:.2g}") for factor in (1, 2, 2.5, 5, 10))
    return min(steps, key=lambda step: abs(math.log(step / rough)))


def counted_bins(source: Source, rows: str, dim: int, group: str = "NULL") -> pl.DataFrame:
    """The bars of some scores, with their weights."""
    query = f"SELECT min(theta), max(theta) FROM {source.points(dim)}"
    step = bin_width(*source.frame(query, is_shown=False).row(0))
    bins = source.frame(
        f"SELECT {group}::VARCHAR AS value, floor(theta / {step}) * {step} AS low,\n"
        "    count(*) AS n, sum(coalesce(weight, 1))::DOUBLE AS total\n"
        f"FROM {rows}\nGROUP BY ALL ORDER BY ALL"
    )
    return _merged(bins, step, source.fewest)


def binned(values: pl.Series, fewest: int = 1) -> pl.DataFrame:
    """The same for values that are at hand."""
    low, high = span(values, margin=1e-9)
    step = bin_width(low, high)
    bins = ((values / step).floor() * step).alias("low").value_counts(name="n").sort("low")
    return _merged(bins.with_columns(value=pl.lit(""), total="n"), step, fewest)


def _merged(bins: pl.DataFrame, step: float, fewest: int) -> pl.DataFrame:
    """Each group's bars: `value, low, high`, and the `share` of the group in one bin's width."""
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


def histogram(bins: pl.DataFrame, title: str, counted: str) -> Panel:
    bins = bins.with_columns(base=0.0)
    bars = Mark("rect", bins, x="low", x2="high", y="share", y2="base", colour=ACCENT)
    y = Scale(f"Share of {counted}", [0, span(bins["base"], bins["share"])[1]], is_share=True)
    return Panel(Scale(title, span(bins["low"], bins["high"])), y, [bars], 200)


def _bars(counts: list[int], fewest: int) -> pl.Series:
    """The bar of each bin. Neighbours merge until no bar stands for fewer than `fewest`."""
    bars, bar, held, left = [], 0, 0, sum(counts)
    for count in counts:
        if held >= fewest and left >= fewest:
            bar, held = bar + 1, 0
        bars.append(bar)
        held, left = held + count, left - count
    return pl.Series(bars)
