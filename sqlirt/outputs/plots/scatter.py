"""Subjects in a plane: a mark for each where they are few, and shaded cells where they are many."""

from dataclasses import dataclass
from itertools import pairwise
from textwrap import dedent, indent
from typing import Any

import numpy as np
import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.outputs.plots.bins import bin_width
from sqlirt.outputs.plots.colours import NEUTRAL, Parties, ordered, ramp
from sqlirt.outputs.plots.direction import scale_title
from sqlirt.outputs.plots.figure import INK, MAP_SHAPE, Entry, Figure, Mark, Panel, Scale, span
from sqlirt.outputs.plots.items import response_names
from sqlirt.outputs.plots.source import Source, Unsuited, among
from sqlirt.outputs.plots.subjects import MOST_POINTS
from sqlirt.outputs.plots.text import capital, fixed

_MOST_LABELLED = 15
_SHADES = 5

# Whether the votes say which way an item points. Those of a unanimous one cannot.
_HAS_DIRECTION = "minority > 0 AND beta_lower * beta_upper > 0"


@dataclass
class _Cloud:
    """A frame of cells has `x2` and `y2`, and one of single subjects `label`."""

    frame: pl.DataFrame
    marks: list[Mark]
    legend: list[Entry]
    note: str

    def extent(self, side: str) -> list[float]:
        names = (side, f"{side}2", f"{side}_lower", f"{side}_upper")
        return span(*(self.frame[name] for name in names if name in self.frame), margin=0.05)

    @property
    def labels(self) -> pl.DataFrame | None:
        if "label" not in self.frame or len(self.frame) > _MOST_LABELLED:
            return None
        return self.frame.select("x", "y", "label", colour=pl.lit(NEUTRAL))


def vote_count(source: Source, *, term: Any = None, dim: int = 1) -> Figure:
    """Ideal points against the share of each subject's votes that were on the positive side.

    Where the source codes each vote's side, that is counted. Otherwise the side is that of the
    item's slope, and items whose votes leave its sign open are left out.
    """
    term, dim, words = source.term(term), source.dim(dim), source.words
    when = "" if term is None else f" AND {among('v.term', [term])}"
    if words.sides and dim == 1:
        share, items, x_title = "avg(v.level)", "", f"{words.levels[1]} {words.responses}"
        counted = f"Every {words.item} counts, by the direction that the source gives it."
        when = when.replace("AND", "WHERE", 1)
    else:
        share = "avg(0.5 + sign(i.beta) * (v.level / (i.n_levels - 1) - 0.5))"
        estimates = source.own("item_estimates", dim)
        items = f" JOIN (FROM {estimates}) i USING (item)\n            WHERE {_HAS_DIRECTION}"
        x_title = f"{words.responses.capitalize()} on the positive side"
        asked = "" if term is None else f" AND coalesce({among('term', [term])}, true)"
        asked += " AND beta_sd > 0" * bool(source.dimensions)
        query = f"SELECT count(*), count(*) FILTER ({_HAS_DIRECTION}) FROM {estimates}{asked}"
        n_items, n_counted = source.frame(query, is_shown=False).row(0)
        if not n_counted:
            raise Unsuited("No item has a clear direction, so there is no side to count.")
        counted = f"Each {words.item} has the direction of its slope."
        counted += " Only those of this dimension count." * bool(source.dimensions)
        if n_counted < n_items:
            counted += (
                f" Of the {n_items:,}, {n_items - n_counted:,} are not counted, as the "
                f"{words.responses} leave that open."
            )
    points = f"""
        SELECT subject, name, party, weight, theta AS y, share AS x
        FROM {source.call("scores", term=term, dim=dim)}
        JOIN (
            SELECT v.subject, {share} AS share
            FROM {source.call("votes")} v{items}{when}
            GROUP BY v.subject
        ) USING (subject)"""
    cloud = _cloud(source, points, source.count(term), [0, 1, *_ends(source, dim)])
    note = (
        f"{cloud.note} {counted} A plain count treats all alike. The model gives more weight to "
        f"those that divide sharply, and allows for which each {words.subject} faced."
    )
    if source.record.ordinal:
        note += f" A middle {words.response} counts in part."
    x = Scale(x_title, [-0.06, 1.06], is_share=True)
    y = Scale(scale_title(source, dim), cloud.extent("y"))
    title = f"Ideal points against a count of {words.responses}{words.in_term(term)}"
    return Figure(title, note, Panel(x, y, cloud.marks, 320, labels=cloud.labels), cloud.legend)


def plane(
    source: Source, item: Any = None, *, dims: tuple[int, int] = (1, 2), term: Any = None
) -> Figure:
    """Two dimensions at one scale. With an `item`, its cutting lines and the responses to it."""
    if source.record.dims < 2:
        raise Unsuited("A map needs two dimensions, and this version has one. Fit with dims=2.")
    if not isinstance(dims, tuple | list) or len(dims) != 2:
        raise SqlirtError(f"dims is {dims!r}. Give two dimensions, such as (1, 2).")
    across, up = map(source.dim, dims)
    if across == up:
        raise SqlirtError(f"dims is {dims!r}. Give two different dimensions, such as (1, 2).")
    about = None if item is None else source.items(item, 1).row(0, named=True)
    term = source.term(about["term"] if about and term is None and source.record.dynamic else term)
    points = (
        "SELECT subject, a.name, a.party, a.weight, a.theta AS x, b.theta AS y,\n"
        "    a.lower AS x_lower, a.upper AS x_upper, b.lower AS y_lower, b.upper AS y_upper"
        f"{', level' if about else ''}\n"
        f"FROM {source.call('scores', term=term, dim=across)} a\n"
        f"JOIN {source.call('scores', term=term, dim=up)} b USING (subject)\n"
    )
    responses = None
    if about:
        source.check_measured([about["item"]], across, up)
        wanted = among("item", [about["item"]])
        when = "" if term is None else f" AND {among('term', [term])}"
        points += (
            f"JOIN (\n    SELECT subject, avg(level) AS level FROM {source.call('votes')}\n"
            f"    WHERE {wanted}{when} GROUP BY subject\n) USING (subject)\n"
        )
        responses = _responses(source, about["item"])
    ends = [*_ends(source, across), *_ends(source, up)]
    cloud = _cloud(source, f"{points}WHERE a.n_votes > 0", source.count(term), ends, responses)
    xs, ys = _to_one_scale(cloud.extent("x"), cloud.extent("y"))
    title = f"The map of {source.dimension(across)} and {source.dimension(up)}"
    title += source.words.in_term(term)
    marks, note = cloud.marks, cloud.note
    if "label" in cloud.frame:
        faint: dict[str, Any] = {"size": 1, "opacity": 0.4 if len(cloud.frame) < 50 else 0.15}
        marks = [
            Mark("rule", cloud.frame, x="x_lower", x2="x_upper", y="y", **faint),
            Mark("rule", cloud.frame, x="x", y="y_lower", y2="y_upper", **faint),
            *marks,
        ]
        note += " Its lines are the 95% intervals."
    if source.dimensions:
        note += (
            f" Each score also draws on the {source.words.responses} on the other dimensions, so "
            "the scores tend to go together more closely than the true positions."
        )
    if about:
        cuts, explained = _cuts(source, about["item"], (across, up), xs, ys)
        marks.append(Mark("rule", cuts, x="x", y="y", x2="x2", y2="y2", colour=INK))
        title, note = f"The cutting line of {about['label']}", f"{note} {explained}"
    x, y = Scale(scale_title(source, across), xs), Scale(scale_title(source, up), ys)
    panel = Panel(x, y, marks, 320, labels=cloud.labels, is_map=True)
    return Figure(title, note, panel, cloud.legend)


def _ends(source: Source, dim: int) -> tuple[float, ...]:
    query = f"SELECT min(theta), max(theta) FROM {source.points(dim)}"
    return source.frame(query, is_shown=False).row(0)


def _cloud(
    source: Source, points: str, most: int, ends: list[float], responses: list[str] | None = None
) -> _Cloud:
    """For a query of `subject, name, party, weight, x, y`, and `level` with `responses`.

    It has up to `most` lines, within the `ends` of x and of y.
    """
    points, words = dedent(points).strip(), source.words
    is_few = most <= MOST_POINTS and source.individuals
    bins = 30 if most > 5000 else 14
    across, up = bin_width(ends[0], ends[1], bins), bin_width(ends[2], ends[3], bins)
    level = ", avg(level) AS level" if responses else ""
    frame = source.frame(
        f"{points}\nORDER BY x, y, subject"
        if is_few
        else f"SELECT (round(p.x / {across}) - 0.5) * {across} AS x, "
        f"(round(p.y / {up}) - 0.5) * {up} AS y, sum(count(*)) OVER ()::BIGINT AS n,\n"
        f"    sum(coalesce(weight, 1)) / sum(sum(coalesce(weight, 1))) OVER () AS share{level}\n"
        f"FROM (\n{indent(points, '    ')}\n) p\n"
        f"GROUP BY 1, 2 QUALIFY count(*) >= {source.fewest} ORDER BY 1, 2"
    )
    if source.fewest > 1 and len(frame) < 5:
        raise Unsuited(f"Too few parts of the chart have {source.fewest} subjects.")
    if frame.is_empty():
        raise Unsuited("No subject voted on that in this term. Give another term.")
    if is_few:
        return _marks(source, source.named(frame), responses)
    frame = frame.with_columns(x2=pl.col("x") + across, y2=pl.col("y") + up)
    if responses:
        values, stops = frame["level"] / (len(responses) - 1), ("#e08a00", "#e8e8e8", "#5e3c99")
        edges = np.linspace(0, 1, _SHADES + 1)
        shown = f"share “{responses[1]}”" if len(responses) == 2 else f"mean {words.response}"
        note = (
            f"A cell's colour is the {shown} of its {words.subjects}, of {frame['n'][0]:,} in all."
        )
    else:
        values, stops = frame["share"], ("#d5e9ea", "#5a9ba2", "#0b3c42")
        edges = np.linspace(0, 1, _SHADES + 1) ** 2 * values.to_numpy().max()
        note = f"A cell's shade is its share of the {frame['n'][0]:,} {words.subjects}."
    if source.fewest > 1:
        note += f" Cells with fewer than {source.fewest} are left blank."
    edges = np.array([float(f"{edge:.2g}") for edge in edges])
    names = [f"{100 * a:g}% to {100 * b:g}%" for a, b in pairwise(edges)]
    colours = ramp(stops, _SHADES)
    frame = frame.with_columns(colour=pl.Series(colours).gather(np.digitize(values, edges[1:-1])))
    legend = [Entry(name, colour, "square") for name, colour in zip(names, colours, strict=True)]
    return _Cloud(frame, [Mark("rect", frame, x="x", y="y", x2="x2", y2="y2")], legend, note)


def _marks(source: Source, frame: pl.DataFrame, responses: list[str] | None) -> _Cloud:
    frame = frame.with_columns(tip=pl.format("{}: {}, {}", "label", fixed("x"), fixed("y")))
    if responses:
        entries = ordered(responses)
        chosen = [entries[round(level)] for level in frame["level"]]
        frame = frame.hstack(pl.DataFrame(chosen, Entry._fields, orient="row").drop("label"))
        legend = entries[:: -(-len(entries) // 11)]
    else:
        frame, legend = Parties(source).painted(frame)
    size = 8.5 if len(frame) < 50 else 6.5
    dots = Mark("dot", frame, x="x", y="y", size=size, opacity=0.8, has_tips=True)
    return _Cloud(frame, [dots], legend, f"Each mark is one {source.words.subject}.")


def _responses(source: Source, item: str) -> list[str]:
    if not source.record.ordinal:
        return list(source.words.levels)
    curves = source.call("item_curves", item=item, points=2)
    query = f"SELECT DISTINCT level, response FROM {curves} ORDER BY level"
    return response_names(source, source.frame(query, is_shown=False)["response"].to_list())


def _to_one_scale(xs: list[float], ys: list[float]) -> tuple[list[float], list[float]]:
    """Widen one domain, so that a unit is as long on both axes of a map."""
    width = max(xs[1] - xs[0], (ys[1] - ys[0]) / MAP_SHAPE)

    def around(ends: list[float], length: float) -> list[float]:
        return [(sum(ends) + side * length) / 2 for side in (-1, 1)]

    return around(xs, width), around(ys, width * MAP_SHAPE)


def _cuts(
    source: Source, item: str, dims: tuple[int, int], xs: list[float], ys: list[float]
) -> tuple[pl.DataFrame, str]:
    """The lines on which each level or a higher one has even odds, and how to read them."""
    wanted = among("item", [item])
    a, b = (source.items(item, 1, dim)["beta"][0] for dim in dims)
    taus = source.frame(f"SELECT tau FROM {source.call('thresholds')} WHERE {wanted}")["tau"]
    cuts = [ends for tau in taus if (ends := _crossing(a, b, tau, xs, ys))]
    lines = pl.DataFrame(cuts, dict.fromkeys(["x", "y", "x2", "y2"], pl.Float64), orient="row")
    if not cuts:
        return lines, "The line of even odds lies outside the map."
    side = ("left", "right")[a > 0] if abs(a) > abs(b) else ("bottom", "top")[b > 0]
    answer = capital(source.words.yes)
    others = ", with the other dimensions at zero" * (
        source.record.dims > 2 and not source.dimensions
    )
    return (
        lines,
        f"On a black line the odds are even{others}. {answer} is likelier toward the {side}.",
    )


def _crossing(a: float, b: float, tau: float, xs: list[float], ys: list[float]) -> list[float]:
    """The ends of the line a x + b y = tau inside the box, or none where it passes by."""
    on_sides = [(x, (tau - a * x) / b) for x in xs if b]
    on_ends = [((tau - b * y) / a, y) for y in ys if a]
    inside = sorted(
        (x, y) for x, y in on_sides + on_ends if xs[0] <= x <= xs[1] and ys[0] <= y <= ys[1]
    )
    return [*inside[0], *inside[-1]] if len(inside) > 1 else []
