"""Subjects in a plane: a mark for each where they are few, and shaded cells where they are many."""

from dataclasses import dataclass
from textwrap import dedent, indent
from typing import Any

import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.outputs.plots.bins import bin_width
from sqlirt.outputs.plots.colours import NEUTRAL, Parties, ordered
from sqlirt.outputs.plots.figure import WIDTH, Figure
from sqlirt.outputs.plots.marks import (
    INK,
    TIP,
    Spec,
    axis,
    fixed,
    layer,
    margin_labels,
    number,
    span,
)
from sqlirt.outputs.plots.source import Source, Unsuited, among, in_term
from sqlirt.outputs.plots.subjects import MOST_POINTS

_MOST_LABELLED = 15
_AXIS_ROOM = 56
_BINARY = ["No", "Yes"]


@dataclass
class _Cloud:
    """A layer still to be placed. A frame of cells has `x2` and `y2`, and one of marks `label`."""

    frame: pl.DataFrame
    mark: str
    style: Spec
    channels: Spec
    note: str

    def extent(self, side: str) -> list[float]:
        columns = (self.frame[name] for name in (side, f"{side}2") if name in self.frame)
        return span(*columns, margin=0.05)

    def layers(self, x: Spec, y: Spec, width: int, height: int) -> list[Spec]:
        cloud = layer(self.frame, self.mark, self.style, x=x, y=y, **self.channels)
        if not self.is_labelled:
            return [cloud]
        named = self.frame.with_columns(theta=pl.col("y"), colour=pl.lit(NEUTRAL))
        return [*margin_labels(named, x, y["scale"]["domain"], width, height), cloud]

    @property
    def is_labelled(self) -> bool:
        return "label" in self.frame and len(self.frame) <= _MOST_LABELLED


def vote_count(source: Source, *, term: Any = None, dim: int = 1, width: int = WIDTH) -> Figure:
    """Ideal points against the share of each subject's votes that were on the positive side."""
    term, dim = source.term(term), source.dim(dim)
    where = "" if term is None else f" WHERE {among('v.term', [term])}"
    points = f"""
        SELECT coalesce(name, subject) AS label, party, weight, theta AS y, share AS x
        FROM {source.call("scores", term=term, dim=dim)}
        JOIN (
            SELECT v.subject, avg(0.5 + sign(i.beta) * (v.level / (i.n_levels - 1) - 0.5)) AS share
            FROM {source.call("votes")} v
            JOIN {source.call("items", dim=dim)} i USING (item){where}
            GROUP BY v.subject
        ) USING (subject)"""
    cloud, height = _cloud(source, points, width), 320
    ticks = 5 if width > 500 else 2
    x = axis(
        "x", "Votes on the positive side", ticks, domain=[-0.06, 1.06], nice=False, format=".0%"
    )
    y = axis("y", source.scale_title(dim), domain=cloud.extent("y"), nice=False)
    note = (
        f"{cloud.note} A plain count treats all items alike. The model gives more weight to those "
        "that divide sharply, and allows for which items each subject faced."
    )
    if source.record.ordinal:
        note += " A middle response counts in part."
    title = f"Ideal points against a count of votes{in_term(term)}"
    return Figure(title, note, {"layer": cloud.layers(x, y, width, height), "height": height})


def plane(
    source: Source,
    item: Any = None,
    *,
    dims: tuple[int, int] = (1, 2),
    term: Any = None,
    width: int = WIDTH,
) -> Figure:
    """Two dimensions at one scale. With an `item`, its cutting lines and the responses to it."""
    if source.record.dims < 2:
        raise Unsuited("A map needs two dimensions, and this version has one. Fit with dims=2.")
    if not isinstance(dims, tuple | list) or len(dims) != 2 or dims[0] == dims[1]:
        raise SqlirtError(f"dims is {dims!r}. Give two different dimensions, such as (1, 2).")
    across, up = map(source.dim, dims)
    about = None if item is None else source.items(item, 1).row(0, named=True)
    term = source.term(about["term"] if about and term is None and source.record.dynamic else term)
    points = (
        "SELECT coalesce(a.name, subject) AS label, a.party, a.weight, a.theta AS x, b.theta AS y"
        f"{', level' if about else ''}\n"
        f"FROM {source.call('scores', term=term, dim=across)} a\n"
        f"JOIN {source.call('scores', term=term, dim=up)} b USING (subject)\n"
    )
    responses = None
    if about:
        wanted = among("item", [about["item"]])
        when = "" if term is None else f" AND {among('term', [term])}"
        points += (
            f"JOIN (\n    SELECT subject, avg(level) AS level FROM {source.call('votes')}\n"
            f"    WHERE {wanted}{when} GROUP BY subject\n) USING (subject)\n"
        )
        responses = _responses(source, about["item"])
    cloud = _cloud(source, f"{points}WHERE a.n_votes > 0", width, responses)
    inner = width - _AXIS_ROOM - (cloud.is_labelled and 0.26 * width)
    xs, ys, height = _to_one_scale(cloud.extent("x"), cloud.extent("y"), inner)
    x = axis("x", f"Dimension {across}", int(inner) // 70, domain=xs, nice=False)
    y = axis("y", f"Dimension {up}", domain=ys, nice=False)
    layers = cloud.layers(x, y, width, height)
    title, note = f"The map of dimensions {across} and {up}{in_term(term)}", cloud.note
    if about:
        cuts, explained = _cuts(source, about["item"], (across, up), xs, ys)
        line = {"color": INK, "strokeWidth": 1.5}
        layers.append(layer(cuts, "rule", line, x="x", y="y", x2="x2", y2="y2"))
        title, note = f"The cutting line of {about['label']}", f"{note} {explained}"
    return Figure(title, note, {"layer": layers, "height": height})


def _cloud(source: Source, points: str, width: int, responses: list[str] | None = None) -> _Cloud:
    """For a query of `label, party, weight, x, y`, with `level` where there are `responses`."""
    points = dedent(points).strip()
    query = f"SELECT count(*), min(x), max(x), min(y), max(y) FROM ({points})"
    count, *ends = source.frame(query, is_shown=False).row(0)
    if count == 0:
        raise Unsuited("No subject voted on that in this term. Give another term.")
    if count <= MOST_POINTS and source.fewest == 1:
        return _marks(source, source.frame(f"{points}\nORDER BY x, y, label"), width, responses)
    bins = 30 if count > 5000 else 14
    across, up = bin_width(ends[0], ends[1], bins), bin_width(ends[2], ends[3], bins)
    level = ", avg(level) AS level" if responses else ""
    frame = source.frame(
        f"SELECT (round(p.x / {across}) - 0.5) * {across} AS x, "
        f"(round(p.y / {up}) - 0.5) * {up} AS y,\n"
        f"    sum(coalesce(weight, 1)) / sum(sum(coalesce(weight, 1))) OVER () AS share{level}\n"
        f"FROM (\n{indent(points, '    ')}\n) p\n"
        f"GROUP BY 1, 2 QUALIFY count(*) >= {source.fewest} ORDER BY 1, 2"
    ).with_columns(x2=pl.col("x") + across, y2=pl.col("y") + up)
    if source.fewest > 1 and len(frame) < 5:
        raise Unsuited(f"Too few parts of the chart have {source.fewest} subjects.")
    key = {"title": "Share of subjects", "format": ".1~%", "gradientLength": 200, "tickCount": 3}
    scale = {"type": "sqrt", "range": ["#d5e9ea", "#0b3c42"], "zero": True, "interpolate": "lab"}
    shade = number("share", scale=scale, legend=key)
    note = f"Darker cells hold more of the {count:,} subjects."
    if responses:
        frame = frame.with_columns(level=pl.col("level") / (len(responses) - 1))
        key |= {"title": "Share of yes" if responses == _BINARY else "Mean response, in its range"}
        scale = {"domain": [0, 0.5, 1], "range": ["#e08a00", "#e8e8e8", "#5e3c99"]}
        shade = number("level", scale=scale, legend=key)
        note = f"Each cell's colour shows the responses of its subjects, of {count:,} in all."
    if source.fewest > 1:
        note += f" Cells with fewer than {source.fewest} are left blank."
    return _Cloud(frame, "rect", {}, {"x2": "x2", "y2": "y2", "color": shade}, note)


def _marks(source: Source, frame: pl.DataFrame, width: int, responses: list[str] | None) -> _Cloud:
    frame = frame.with_columns(tip=pl.format("{}: {}, {}", "label", fixed("x"), fixed("y")))
    if responses:
        level = pl.col("level").round().cast(pl.Int32)
        frame = frame.with_columns(response=level.replace_strict(dict(enumerate(responses))))
        channels = {"color": ordered(responses, "response", width - _AXIS_ROOM)}
        if len(responses) <= 3:
            shapes = {"domain": responses, "range": ["square", "circle", "diamond"]}
            channels["shape"] = channels["color"] | {"scale": shapes}
    else:
        parties = Parties(source)
        frame = parties.grouped(frame)
        channels = parties.channels(frame, width - _AXIS_ROOM, shaped=True)
    style = {"filled": True, "size": 70 if len(frame) < 50 else 45, "opacity": 0.8}
    return _Cloud(frame, "point", style, {"tooltip": TIP, **channels}, "Each mark is a subject.")


def _responses(source: Source, item: str) -> list[str]:
    if not source.record.ordinal:
        return _BINARY
    curves = source.call("item_curves", item=item, points=2)
    query = f"SELECT DISTINCT level, response FROM {curves} ORDER BY level"
    return source.frame(query, is_shown=False)["response"].to_list()


def _to_one_scale(
    xs: list[float], ys: list[float], width: float
) -> tuple[list[float], list[float], int]:
    """Widen one domain and choose a height, so that a unit is about as long on both axes."""
    height = int(min(max(width * (ys[1] - ys[0]) / (xs[1] - xs[0]), 240), 520))
    unit = max((xs[1] - xs[0]) / width, (ys[1] - ys[0]) / height)

    def around(ends: list[float], pixels: float) -> list[float]:
        return [(sum(ends) + side * unit * pixels) / 2 for side in (-1, 1)]

    return around(xs, width), around(ys, height), height


def _cuts(
    source: Source, item: str, dims: tuple[int, int], xs: list[float], ys: list[float]
) -> tuple[pl.DataFrame, str]:
    """The lines on which each level or a higher one has even odds, and how to read them."""
    wanted = among("item", [item])
    a, b = (
        source.frame(f"SELECT beta FROM {source.call('items', dim=dim)} WHERE {wanted}").item()
        for dim in dims
    )
    taus = source.frame(f"SELECT tau FROM {source.call('thresholds')} WHERE {wanted}")["tau"]
    cuts = [ends for tau in taus if (ends := _crossing(a, b, tau, xs, ys))]
    lines = pl.DataFrame(cuts, dict.fromkeys(["x", "y", "x2", "y2"], pl.Float64), orient="row")
    if not cuts:
        return lines, "The line of even odds lies outside the map."
    side = ("left", "right")[a > 0] if abs(a) > abs(b) else ("bottom", "top")[b > 0]
    answer = "A higher response" if source.record.ordinal else "A yes"
    others = ", with the other dimensions at zero" if source.record.dims > 2 else ""
    return lines, f"On a line the odds are even{others}. {answer} is likelier toward the {side}."


def _crossing(a: float, b: float, tau: float, xs: list[float], ys: list[float]) -> list[float]:
    """The ends of the line a x + b y = tau inside the box, or none where it passes by."""
    on_sides = [(x, (tau - a * x) / b) for x in xs if b]
    on_ends = [((tau - b * y) / a, y) for y in ys if a]
    inside = sorted(
        (x, y) for x, y in on_sides + on_ends if xs[0] <= x <= xs[1] and ys[0] <= y <= ys[1]
    )
    return [*inside[0], *inside[-1]] if len(inside) > 1 else []
