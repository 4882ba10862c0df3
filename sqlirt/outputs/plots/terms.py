"""Groups over the terms."""

from dataclasses import replace
from typing import Any

import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.outputs.plots.colours import SERIES, Parties
from sqlirt.outputs.plots.direction import scale_title
from sqlirt.outputs.plots.figure import ACCENT, Figure, Mark, Panel, Scale, span
from sqlirt.outputs.plots.groups import MOST_GROUPS, NOT_GIVEN, stored_label, summaries
from sqlirt.outputs.plots.source import Source, Unsuited, several
from sqlirt.outputs.plots.text import capital, interval_tip, joined

MOST_LINES = 7  # a seven-point scale of party or ideology
_MOST_PARTIES = 5
_MOST_DOTTED = 20


def crosstab(source: Source, by: Any = None, dim: int = 1) -> tuple[pl.DataFrame, list[str], int]:
    """The `mean` of each group (`label`) in each `term`; the labels; and the groups left out.

    By default the groups are the largest parties, or else everyone is one group.
    """
    needs_terms(source)
    most = MOST_GROUPS
    if by is None:
        names, most = ["party"] if source.has("party") else [], _MOST_PARTIES
    else:
        given = several("labels", list(by) if isinstance(by, tuple) else by, 3)
        names = [stored_label(source, name) for name in given]
    if {"term", "subject", "name"} & set(names):
        raise SqlirtError(f"by is {by!r}. Give party, ideology or attributes.")
    found = summaries(source, [*names, "term"], None, dim).rename({f"part_{len(names)}": "term"})
    parts = [pl.col(f"part_{place}").fill_null(NOT_GIVEN) for place in range(len(names))]
    found = found.with_columns(label=pl.concat_str(parts or pl.lit("Mean"), separator=", "))
    cells = found.filter(pl.col("n") >= source.fewest).drop_nulls(["mean", "term"])
    if cells.is_empty():
        raise Unsuited(f"No term has a group of {source.fewest} subjects.")
    sizes = cells.group_by("label").agg(pl.sum("n")).sort("n", "label", descending=[True, False])
    cells = cells.join(sizes.head(most), on="label", how="semi", maintain_order="left")
    return cells, names, found["label"].n_unique() - cells["label"].n_unique()


def trend(source: Source, by: Any = None, *, dim: int = 1) -> Figure:
    """A crosstab over the terms: the means of the large parties, or `by` one label or several."""
    dim, words = source.dim(dim), source.words
    cells, names, n_left_out = crosstab(source, by, dim)
    groups = cells["label"].unique(maintain_order=True).to_list()
    colours = dict(zip(groups, SERIES, strict=False)) if len(groups) <= MOST_LINES and names else {}
    if names == ["party"] and colours:
        parties = Parties(source)
        colours = {group: parties.colour(group) for group in groups}
    lines = cells.drop("value").rename({"mean": "theta"})
    lines = lines.with_columns(
        series="label", colour=pl.col("label").replace_strict(colours, default=ACCENT)
    )
    y = Scale(scale_title(source, dim, "Mean"), span(lines["lower"], lines["upper"]))
    panel = named_lines(source, lines, y, 280)
    chart: Panel | list[Panel] = panel
    if not names:
        chart = replace(panel, labels=None)
    elif len(groups) > MOST_LINES:
        chart = line_panels(source, lines, replace(y, title="Mean"))
    note = f"Bands are {source.intervals}.{pooled(source)}"
    if n_left_out:
        note += f" Left out as too small: {n_left_out:,} of {n_left_out + len(groups):,} groups."
    whose = f"Means by {joined(names)}" if names else "The mean ideal point"
    return Figure(f"{whose}{source.on(dim)} over the {words.terms}", note, chart)


def gaps(source: Source, left: Any = None, right: Any = None, dim: int = 1) -> pl.DataFrame:
    """The lines of `irt.polarization` that may be shown."""
    if source.value(f"SELECT count(DISTINCT party) < 2 FROM {source.points()}"):
        raise Unsuited("Polarization needs two parties. Name the column of parties when you fit.")
    bounds = source.bounds("gap", "lower, upper")
    found = source.frame(
        f'SELECT term, "left", "right", gap, {bounds}\n'
        f"FROM {source.call('polarization', left=left, right=right, dim=dim)}\n"
        f"WHERE gap IS NOT NULL AND least(n_left, n_right) >= {source.fewest}"
    )
    if found.is_empty():
        raise Unsuited("No term has enough subjects of both parties. Give left and right.")
    return found.with_columns(label=pl.format("{} less {}", "right", "left"))


def polarization(source: Source, *, left: Any = None, right: Any = None, dim: int = 1) -> Figure:
    """The gap between two parties' means over the terms, with its 95% interval."""
    dim = source.dim(dim)
    needs_terms(source)
    lines = gaps(source, left, right, dim).rename({"gap": "theta"})
    x, lines = on_term_axis(source, lines.with_columns(series="label", colour=pl.lit(ACCENT)))
    domain = span(lines["lower"], lines["upper"], pl.Series([0]))
    spells = lines.group_by("label", maintain_order=True).agg(pl.first("term"))
    which = [f"{pair} (from {term})" if len(spells) > 1 else pair for pair, term in spells.rows()]
    if len(which) > 3:
        which[2:] = [f"and {len(which) - 2} other pairs"]
    note = f"The gap is {'; '.join(which)}. The band shows {source.intervals}.{pooled(source)}"
    panel = Panel(x, Scale("Gap between the party means", domain), banded(source, lines))
    return Figure(f"Polarization{source.on(dim)} over the {source.words.terms}", note, panel)


def pooled(source: Source) -> str:
    if source.record.dynamic or source.value(
        f"SELECT count(*) = count(DISTINCT subject) FROM {source.by_term}"
    ):
        return ""
    return f" Each {source.words.subject} has one score here, so only turnover moves the lines."


def needs_terms(source: Source) -> None:
    if len(source.terms) < 2:
        raise Unsuited(
            f"This plot needs two terms or more, and this version has {len(source.terms)}. "
            "Name the column of terms when you fit, or plot distribution."
        )


def term_scale(terms: list[str], title: str) -> Scale:
    """To scale for whole numbers, and otherwise evenly."""
    is_counted = all(term.isascii() and term.isdecimal() and len(term) < 10 for term in terms)
    is_counted = is_counted and len(set(map(int, terms))) == len(terms)
    names = {float(term if is_counted else place): term for place, term in enumerate(terms)}
    margin = 0.03 if is_counted else 0.15
    return Scale(title, span(pl.Series(list(names)), margin=margin), names=names)


def on_term_axis(source: Source, frame: pl.DataFrame) -> tuple[Scale, pl.DataFrame]:
    """The axis, and the frame in its order, with the place `at` of each `term`."""
    scale = term_scale(source.terms, capital(source.words.term))
    places = {term: at for at, term in scale.names.items()}
    at = pl.col("term").replace_strict(places, default=None, return_dtype=pl.Float64)
    return scale, frame.with_columns(at=at).drop_nulls("at").sort("at", maintain_order=True)


def banded(source: Source, lines: pl.DataFrame) -> list[Mark]:
    """Each `series` as a line in its band, with a dot at each term where those are few."""
    is_alone = pl.len().over("series") == 1
    dots = lines if len(source.terms) <= _MOST_DOTTED else lines.filter(is_alone)
    dots = dots.with_columns(when=pl.format("{}, {}", "label", "term"))
    dots = dots.with_columns(interval_tip("when", "theta"))
    return [
        Mark("area", lines, x="at", y="lower", y2="upper", opacity=0.15),
        Mark("rule", lines.filter(is_alone), x="at", y="lower", y2="upper", opacity=0.5),
        Mark("line", lines, x="at", y="theta", size=2),
        Mark("dot", dots, x="at", y="theta", size=5, has_tips=True),
    ]


def named_lines(source: Source, lines: pl.DataFrame, y: Scale, height: int) -> Panel:
    """One panel, with each line's `label` in the margin at the end of a leader."""
    x, lines = on_term_axis(source, lines)
    ends = lines.group_by("series", maintain_order=True).last()
    labels = ends.select("label", "colour", x="at", y="theta")
    return Panel(x, y, banded(source, lines), height, labels=labels)


def line_panels(source: Source, lines: pl.DataFrame, y: Scale) -> list[Panel]:
    """A panel for each line, all on the same axes."""
    panels = []
    for each in lines.partition_by("series"):
        x, line = on_term_axis(source, each)
        panels.append(Panel(x, y, banded(source, line), 100, title=line["label"][-1]))
    return panels
