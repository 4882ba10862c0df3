"""How groups of subjects are spread along the scale."""

from typing import Any

import polars as pl

from sqlirt.database.session import literal
from sqlirt.outputs.plots.bins import BAR, counted_bins, histogram
from sqlirt.outputs.plots.colours import Parties
from sqlirt.outputs.plots.figure import WIDTH, Figure
from sqlirt.outputs.plots.marks import (
    ACCENT,
    INK,
    MUTED,
    TIP,
    Rows,
    Spec,
    interval_tip,
    layer,
    own_colour,
    span,
    text,
)
from sqlirt.outputs.plots.source import Source, Unsuited, among, in_term

MOST_GROUPS = 60

_WEIGHT = "coalesce(weight, 1)"


def distribution(
    source: Source, by: str | None = None, *, term: Any = None, dim: int = 1, width: int = WIDTH
) -> Figure:
    """Histograms of the ideal points with their means: of all, or `by` party or any attribute."""
    term, dim = source.term(term), source.dim(dim)
    scores = f"{source.call('scores', term=term, dim=dim)} WHERE n_votes > 0"
    weighted = ""
    if source.record.weighted:
        scores, weighted = f"{scores} AND weight > 0", " Survey weights count."
    if by is None:
        return _everyone(source, scores, term, dim, weighted, width)
    label = source.value(
        f"SELECT any_value(label) FROM {source.table('_label_names')} "
        f"WHERE serial = {source.record.serial} AND spelling = lower({literal(str(by))})"
    )
    if label in ("term", "subject", "name"):
        raise Unsuited(f"by is {by!r}. Plot trend for terms, and ideal_points for subjects.")
    bounds, intervals = source.interval("mean", "mean_lower AS lower, mean_upper AS upper")
    groups = source.frame(
        f"SELECT value, n, mean, {bounds}\nFROM {source.call('scores_by', by, term=term, dim=dim)}"
    )
    shown = groups.filter(pl.col("n") >= source.fewest, pl.col("mean").is_not_null())
    if shown.is_empty():
        raise Unsuited(f"No group of {by!r} has {source.fewest} subjects. Choose another label.")
    shown = shown.filter(pl.col("n").rank("ordinal", descending=True) <= MOST_GROUPS)
    if label == "party" or len(shown) > 12:
        shown = shown.sort("mean", "value")
    column = label if label in ("party", "ideology") else f"attributes[{literal(label)}]"
    if len(groups) > MOST_GROUPS:
        scores += f" AND ({column} IS NULL OR {among(column, shown['value'].drop_nulls())})"
    bins = counted_bins(source, "theta", scores, weight=_WEIGHT, group=column, fewest=source.fewest)
    parties = Parties(source)
    colours = [parties.colour(value) if label == "party" else ACCENT for value in shown["value"]]
    shown = shown.with_row_index("row").with_columns(
        colour=pl.Series(colours), label=pl.col("value").fill_null("Not given")
    )
    note = (
        "Bars show each group's scores, on its own vertical scale. Dots are the groups' means, "
        f"free of the scores' pull toward the centre, with {intervals}. The number of subjects is "
        f"on the right.{weighted}"
    )
    if len(shown) < len(groups):
        note += f" Left out as too small: {len(groups) - len(shown):,} of {len(groups):,} groups."
    chart = _ridges(shown, bins, source.scale_title(dim), width)
    return Figure(f"Ideal points by {by}{in_term(term)}", note, chart)


def _ridges(groups: pl.DataFrame, bins: pl.DataFrame, title: str, width: int) -> Spec:
    groups = groups.with_columns(
        interval_tip("label", "mean"),
        base=pl.col("row") + 0.33,
        count=pl.Series([f"{n:,}" for n in groups["n"]]),
    )
    # A handful of subjects would otherwise tower like a whole party.
    peak = pl.max_horizontal(pl.max("share").over("row"), 6 / pl.col("n"))
    bins = bins.join(groups, on="value", nulls_equal=True, maintain_order="left").select(
        "low", "high", "base", "colour", top=pl.col("base") - 0.75 * pl.col("share") / peak
    )
    rows = Rows(groups["label"].to_list(), width, 56 if len(groups) <= 8 else 28)
    domain = span(bins["low"], bins["high"], groups["lower"], groups["upper"])
    base, top = rows.y("base"), rows.y("top")
    dot = {"color": INK, "size": 60, "opacity": 1, "stroke": "white", "strokeWidth": 1}
    bar = {"opacity": 0.75, **BAR}
    layers = [
        layer(bins, "rect", bar, x="low", x2="high", y=top, y2="base", color=own_colour()),
        layer(groups, "rule", {"color": INK, "strokeWidth": 2}, x="lower", x2="upper", y=base),
        layer(groups, "circle", dot, x="mean", y=base, tooltip=TIP),
    ]
    chart = rows.chart(layers, title, domain)
    beside = {"align": "left", "dx": 6, "color": MUTED}
    counts = layer(groups, "text", beside, x={"value": "width"}, y=rows.y(), text=text("count"))
    return chart | {"layer": [*chart["layer"], counts]}


def _everyone(
    source: Source, scores: str, term: str | None, dim: int, weighted: str, width: int
) -> Figure:
    centre = source.frame(
        f"SELECT count(*) AS n, weighted_avg(theta, {_WEIGHT}) AS mean\nFROM {scores}"
    )
    if centre["n"][0] < source.fewest:
        raise Unsuited(f"There are fewer than {source.fewest} subjects to show.")
    bins = counted_bins(source, "theta", scores, weight=_WEIGHT, fewest=source.fewest)
    chart = histogram(bins, source.scale_title(dim), width)
    chart["layer"].append(layer(centre, "rule", {"color": INK, "strokeDash": [4, 3]}, x="mean"))
    note = f"The estimates of {centre['n'][0]:,} subjects. The dashed line is their mean."
    return Figure(f"The spread of ideal points{in_term(term)}", note + weighted, chart)
