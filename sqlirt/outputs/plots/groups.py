"""How groups of subjects are spread along the scale."""

from typing import Any

import polars as pl

from sqlirt.database.session import literal
from sqlirt.outputs.plots.bins import counted_bins, histogram
from sqlirt.outputs.plots.colours import Parties
from sqlirt.outputs.plots.direction import scale_title
from sqlirt.outputs.plots.figure import ACCENT, INK, Figure, Mark, Rows, Scale, span
from sqlirt.outputs.plots.source import Source, Unsuited, among, several
from sqlirt.outputs.plots.text import capital, decimal, estimate, interval_tip, whole

MOST_GROUPS = 60
NOT_GIVEN = "Not given"


def summaries(source: Source, by: str | list[str], term: str | None, dim: int) -> pl.DataFrame:
    """A line for each group, however small. A list of labels gives each line's `labels` too."""
    bounds = source.bounds("mean", "mean_lower AS lower, mean_upper AS upper")
    labels = ""
    if isinstance(by, list):
        labels = "".join(f", labels[{literal(name)}] AS part_{n}" for n, name in enumerate(by))
    return source.frame(
        f"SELECT value{labels}, n, median, sd,\n    mean, {bounds}\n"
        f"FROM {source.call('scores_by', by, term=term, dim=dim)}"
    )


def stored_label(source: Source, by: str) -> str:
    """What the store calls a label, which may be given by the name of its column."""
    found = source.value(
        f"SELECT any_value(label) FROM {source.table('_label_names')} "
        f"WHERE serial = {source.record.serial} AND spelling = lower({literal(str(by))})"
    )
    return found or str(by)


def distribution(source: Source, by: Any = None, *, term: Any = None, dim: int = 1) -> Figure:
    """Histograms of the ideal points with their means: of all, or `by` party or any attribute."""
    term, dim, words = source.term(term), source.dim(dim), source.words
    scores = f"{source.call('scores', term=term, dim=dim)} WHERE n_votes > 0"
    weighted = ""
    if source.record.weighted:
        scores, weighted = f"{scores} AND weight > 0", " Survey weights count."
    if by is None:
        return _everyone(source, scores, term, dim, weighted)
    [by] = several("labels", by, 1)
    label = stored_label(source, by)
    if label in ("term", "subject", "name"):
        raise Unsuited(f"by is {by!r}. Plot trend for terms, and ideal_points for subjects.")
    groups = summaries(source, by, term, dim)
    shown = groups.filter(pl.col("n") >= source.fewest, pl.col("mean").is_not_null())
    if shown.is_empty():
        raise Unsuited(f"No group of {by!r} has {source.fewest} subjects. Choose another label.")
    shown = shown.filter(pl.col("n").rank("ordinal", descending=True) <= MOST_GROUPS)
    if label == "party" or len(shown) > 12:
        shown = shown.sort("mean", "value")
    column = label if label in ("party", "ideology") else f"attributes[{literal(label)}]"
    if len(groups) > MOST_GROUPS:
        scores += f" AND ({column} IS NULL OR {among(column, shown['value'].drop_nulls())})"
    bins = counted_bins(source, scores, dim, column)
    parties = Parties(source)
    colours = [parties.colour(value) if label == "party" else ACCENT for value in shown["value"]]
    shown = shown.with_row_index("row").with_columns(
        colour=pl.Series(colours), label=pl.col("value").fill_null(NOT_GIVEN)
    )
    note = (
        "Bars show each group's scores, on its own vertical scale. Dots are the groups' means, "
        f"free of the scores' pull toward the centre, with {source.intervals}.{weighted}"
    )
    if len(shown) < len(groups):
        note += f" Left out as too small: {len(groups) - len(shown):,} of {len(groups):,} groups."
    where = source.on(dim)
    title = f"Ideal points{where} by {by}{words.in_term(term)}"
    return Figure(title, note, ridges(source, shown, bins, by, dim))


def ridges(source: Source, groups: pl.DataFrame, bins: pl.DataFrame, by: str, dim: int) -> Rows:
    groups = groups.with_columns(interval_tip("label", "mean"), base=0.17)
    # A handful of subjects would otherwise tower like a whole party.
    peak = pl.max_horizontal(pl.max("share").over("row"), 6 / pl.col("n"))
    bins = bins.join(groups, on="value", nulls_equal=True, maintain_order="left").select(
        "row", "low", "high", "base", "colour", top=pl.col("base") + 0.75 * pl.col("share") / peak
    )
    marks = [
        Mark("rect", bins, x="low", x2="high", y="top", y2="base", opacity=0.75),
        Mark("rule", groups, x="lower", x2="upper", y="base", colour=INK, size=2),
        Mark("dot", groups, x="mean", y="base", colour=INK, size=7, has_tips=True),
    ]
    figures = groups.select(
        estimate("mean").alias("Mean (95% interval)"),
        whole("n").alias(source.words.subjects.capitalize()),
    )
    domain = span(bins["low"], bins["high"], groups["lower"], groups["upper"])
    x, height = Scale(scale_title(source, dim), domain), 56 if len(groups) <= 8 else 30
    heading = capital(by)
    return Rows(groups["label"].to_list(), x, marks, height, heading=heading, figures=figures)


def _everyone(source: Source, scores: str, term: str | None, dim: int, weighted: str) -> Figure:
    centre = source.frame(
        f"SELECT count(*) AS n, weighted_avg(theta, coalesce(weight, 1)) AS mean\nFROM {scores}"
    )
    (count, mean), words = centre.row(0), source.words
    if count < source.fewest:
        raise Unsuited(f"There are fewer than {source.fewest} subjects to show.")
    panel = histogram(counted_bins(source, scores, dim), scale_title(source, dim), words.subjects)
    panel.marks.append(Mark("rule", centre, x="mean", colour=INK, is_dashed=True))
    note = (
        f"The estimates of {count:,} {words.subjects}. The dashed line is their mean, "
        f"{decimal(mean)}.{weighted}"
    )
    return Figure(f"The spread of ideal points{words.in_term(term)}", note, panel)
