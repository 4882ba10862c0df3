"""A figure as HTML, drawn once for every width.

Places are percentages of a box that the page stretches, so text keeps its size and dots their
shape. Labels are the page's own text, which wraps, prints and can be searched.
"""

import html
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from sqlirt.outputs.plots.figure import TICK_ROOM, Entry, Figure, Mark, Panel, Rows, Scale
from sqlirt.outputs.plots.text import LINE_HEIGHT, printable, text_width, wrapped

# The least room, in pixels, that page.css gives to the marks of each kind of chart.
_ROOMS = {"narrow": 224, "wide": 580}
_ROW_ROOM = 200
_PANEL_AXIS = 60
_LABEL_ROOM = 96
_MOST_UNBROKEN = 60  # rows on a printed page

# Outlines around the origin, for a dot of diameter 2.
_SHAPES = {
    "square": "M-.9-.9H.9V.9H-.9Z",
    "diamond": "M0-1.3 1.3 0 0 1.3-1.3 0Z",
    "triangle-up": "M0-1.2 1.2 .9H-1.2Z",
    "triangle-down": "M0 1.2 1.2-.9H-1.2Z",
    "cross": "M-.4-1.2H.4V-.4H1.2V.4H.4V1.2H-.4V.4H-1.2V-.4H-.4Z",
}
_ROW = Scale("", [0, 1])


def drawn(figure: Figure) -> str:
    chart = figure.chart
    key = "".join(map(_entry, figure.legend))
    key = key and f'<ul class="legend">{key}</ul>'
    if isinstance(chart, Rows):
        return key + _rows(chart)
    if isinstance(chart, Panel):
        return key + _panel(chart, figure.title, _ROOMS)
    room = {"any": min(figure.narrowest - _PANEL_AXIS, _ROOMS["narrow"])}
    panels = "".join(_panel(panel, panel.title, room) for panel in chart)
    return f'{key}<div class="panels from{figure.narrowest}">{panels}</div>'


def _text(words: Any) -> str:
    return html.escape(printable(str(words or "")))


def _entry(entry: Entry) -> str:
    dot = _dot("50%", "50%", entry.shape, 9, f'fill="{entry.colour}"')
    return f'<li><svg aria-hidden="true">{dot}</svg><bdi>{_text(entry.label)}</bdi></li>'


def _dot(x: str, y: str, shape: str, size: float, paint: str = "", tip: str = "") -> str:
    if shape == "circle":
        return f'<circle cx="{x}" cy="{y}" r="{size / 2:g}" {paint}>{tip}</circle>'
    outline = f'<path d="{_SHAPES[shape]}" transform="scale({size / 2:g})" {paint}>{tip}</path>'
    return f'<svg x="{x}" y="{y}">{outline}</svg>'


def _along(scale: Scale, value: Any, is_upright: bool = False) -> Any:
    """The percentage from the left, or from the top."""
    start, end = scale.domain[::-1] if is_upright else scale.domain
    return (value - start) * (100 / (end - start))


def _placed(mark: Mark, x: Scale, y: Scale, is_in_row: bool = False) -> pl.DataFrame:
    """Each line's two ends as percentages, with its look."""

    def ends(scale: Scale, first: str | None, second: str | None, side: str) -> dict[str, pl.Expr]:
        if first is None:
            start, end = (50.0, 50.0) if is_in_row else (0.0, 100.0)
            return {side: pl.lit(start), f"{side}2": pl.lit(end)}
        named = {side: first, f"{side}2": second or first}
        return {
            name: _along(scale, pl.col(column).cast(pl.Float64), side == "y").round(2)
            for name, column in named.items()
        }

    def own(name: str, otherwise: Any, is_used: bool = True) -> pl.Expr:
        return pl.col(name) if name in mark.data and is_used else pl.lit(otherwise)

    columns = ends(x, mark.x, mark.x2, "x") | ends(y, mark.y, mark.y2, "y")
    columns |= {
        "colour": own("colour", mark.colour, not mark.colour),
        "shape": own("shape", "circle", not mark.colour),
        "series": own("series", 0),
        "tip": own("tip", None, mark.has_tips),
        "row": own("row", None),
    }
    return mark.data.with_columns(**columns).select(*columns).drop_nulls(["x", "y", "x2", "y2"])


def _tip(line: dict[str, Any]) -> str:
    return f"<title>{_text(line['tip'])}</title>" if line["tip"] else ""


def _dots(mark: Mark, lines: list[dict[str, Any]]) -> Iterator[str]:
    for line in lines:
        paint = ('fill="#fff" stroke' if mark.is_hollow else "fill") + f'="{line["colour"]}"'
        yield _dot(f"{line['x']}%", f"{line['y']}%", line["shape"], mark.size, paint, _tip(line))


def _rules(mark: Mark, lines: list[dict[str, Any]]) -> Iterator[str]:
    rule = '<line x1="{x}%" y1="{y}%" x2="{x2}%" y2="{y2}%" stroke="{colour}"/>'
    return map(rule.format_map, lines)


def _rects(mark: Mark, lines: list[dict[str, Any]]) -> Iterator[str]:
    for line in lines:
        (left, right), (top, bottom) = (sorted((line[at], line[f"{at}2"])) for at in "xy")
        size = f'width="{right - left:.2f}%" height="{bottom - top:.2f}%"'
        yield f'<rect x="{left}%" y="{top}%" {size} fill="{line["colour"]}"/>'


def _paths(mark: Mark, lines: list[dict[str, Any]]) -> Iterator[str]:
    """A path takes no percentages, so it is drawn in a square that is stretched."""
    by_series: dict[Any, list[dict[str, Any]]] = {}
    for line in lines:
        by_series.setdefault(line["series"], []).append(line)
    yield '<svg viewBox="0 0 100 100" preserveAspectRatio="none">'
    for each in by_series.values():
        points = [f"{line['x']},{line['y']}" for line in each]
        paint = f'fill="none" stroke="{each[0]["colour"]}"'
        if mark.kind == "area":
            points += [f"{line['x']},{line['y2']}" for line in reversed(each)]
            paint = f'fill="{each[0]["colour"]}"'
        yield f'<polyline points="{" ".join(points)}" {paint}>{_tip(each[0])}</polyline>'
    yield "</svg>"


_KINDS: dict[str, Callable[[Mark, list[dict[str, Any]]], Iterator[str]]] = {
    "dot": _dots,
    "rule": _rules,
    "rect": _rects,
    "line": _paths,
    "area": _paths,
}


def _marks(mark: Mark, lines: list[dict[str, Any]]) -> str:
    style = f'fill-opacity="{mark.opacity}" stroke-opacity="{mark.opacity}"'
    style += f' stroke-width="{1.3 if mark.kind == "dot" else mark.size}"'
    style += ' stroke-dasharray="4 3"' if mark.is_dashed else ""
    return f"<g {style}>{''.join(_KINDS[mark.kind](mark, lines))}</g>" if lines else ""


def _lines(lines: list[str], x: str, first: float) -> str:
    """Texts below one another, the first `first` pixels down."""
    return "".join(
        f'<tspan x="{x}" dy="{LINE_HEIGHT if place else first}">{_text(line)} </tspan>'
        for place, line in enumerate(lines)
    )


def _grid(scale: Scale, ticks: dict[float, str]) -> str:
    ends = 'y1="100%" y2="102%"' if scale.names else 'y2="100%"'
    places = (f"{_along(scale, at):.2f}%" for at in ticks)
    return "".join(f'<line class="grid" x1="{x}" x2="{x}" {ends}/>' for x in places)


def _tick_labels(scale: Scale, ticks: dict[float, str]) -> str:
    """A strip of its own. A long name at an end grows inward."""
    names = {_along(scale, at): wrapped(name, TICK_ROOM) for at, name in ticks.items()}
    texts = ""
    for x, lines in names.items():
        is_long = max(map(text_width, lines)) > 34
        anchor = "end" if is_long and x > 88 else "middle"
        place = f"{100 if anchor == 'end' else x:.2f}%"
        texts += f'<text text-anchor="{anchor}">{_lines(lines, place, 15)}</text>'
    height = 5 + LINE_HEIGHT * max(map(len, names.values()), default=1)
    return f'<svg class="ticks" height="{height}" aria-hidden="true">{texts}</svg>'


def _margin(panel: Panel) -> tuple[str, int]:
    labels, height = panel.margin(_LABEL_ROOM, panel.height)
    leaders, names = "", ""
    for label in labels.iter_rows(named=True):
        x, y, place = _along(panel.x, label["x"]), label["depth"] * height, label["place"]
        level = f'y1="{y:.1f}" stroke="{label["colour"]}"'
        leaders += f'<line class="leader" x1="{x:.2f}%" x2="100%" y2="{y:.1f}" {level}/>'
        names += f'<line class="leader" x2="10" y2="{place:.1f}" {level}/>'
        first = 4 - (len(label["lines"]) - 1) * LINE_HEIGHT / 2
        names += f'<text class="name" y="{place:.1f}">{_lines(label["lines"], "13", first)}</text>'
    return f'{leaders}<svg x="100%">{names}</svg>', height


def _panel(panel: Panel, title: str, rooms: dict[str, int]) -> str:
    """`rooms` has the width of the marks on each class of screen, which gets its own ticks."""
    x, y = panel.x, panel.y
    margin, height = ("", panel.height) if panel.labels is None else _margin(panel)
    kind = " named" if margin else " map" if panel.is_map else ""
    grid, below = "", ""
    for screen, room in rooms.items():
        ticks = x.ticks(room - (_LABEL_ROOM if margin else 0))
        grid += f'<g class="{screen}">{_grid(x, ticks)}</g>'
        below += f'<div class="{screen}">{_tick_labels(x, ticks)}</div>'
    for at, name in y.ticks(170 if kind == " map" else height, is_upright=True).items():
        place = f"{_along(y, at, is_upright=True):.2f}%"
        grid += f'<line class="grid" x2="100%" y1="{place}" y2="{place}"/>'
        grid += f'<text x="-5" y="{place}" dy="4" text-anchor="end">{name}</text>'
    marks = "".join(_marks(mark, _placed(mark, x, y).to_dicts()) for mark in panel.marks)
    return (
        f'<div class="panel{kind}">{panel.title and f"<h4>{_text(panel.title)}</h4>"}<div>'
        f'<p class="upright">{_text(y.title)}</p><div class="frame">'
        f'<svg class="marks" height="{height}" role="img" aria-label="Chart: {_text(title)}">'
        f"{grid}{margin}{marks}</svg>{below}</div>"
        f'<p class="across">{_text(x.title)}</p></div></div>'
    )


def _rows(rows: Rows) -> str:
    """A table with the marks in a column. A tall one is two, which print side by side."""
    ticks = rows.x.ticks(_ROW_ROOM)
    behind, drawn = _grid(rows.x, ticks), [""] * len(rows.labels)
    for mark in rows.marks:
        placed = _placed(mark, rows.x, _ROW, is_in_row="row" in mark.data)
        for (row,), part in placed.partition_by("row", as_dict=True).items():
            if row is None:
                behind += _marks(mark, part.to_dicts())
            else:
                drawn[row] += _marks(mark, part.to_dicts())
    figures = ["".join(f"<td>{_text(cell)}</td>" for cell in row) for row in rows.figures.rows()]
    lines = [
        f'<tr><th scope="row">{_text(label)}</th>{cells}'
        f'<td class="marks"><svg class="behind" aria-hidden="true">{behind}</svg>'
        f'<svg height="{rows.row_height}">{marks}</svg></td></tr>'
        for label, cells, marks in zip(
            rows.labels, figures or [""] * len(drawn), drawn, strict=True
        )
    ]
    headings = "".join(f'<th scope="col">{_text(name)}</th>' for name in rows.figures.columns)
    head = (
        f'<thead><tr><th scope="col">{_text(rows.heading)}</th>{headings}'
        f'<th scope="col" class="marks">{_text(rows.x.title)}{_tick_labels(rows.x, ticks)}</th>'
        "</tr></thead>"
    )
    kind = f"with{min(len(rows.figures.columns), 3)}"
    kind += " wordy" if max(map(text_width, rows.labels)) > 300 else ""
    half = -(-len(lines) // 2) if len(lines) > _MOST_UNBROKEN else len(lines)
    tables = (
        f'<table class="rows {kind}">{head}<tbody>{"".join(part)}</tbody></table>'
        for part in (lines[:half], lines[half:])
        if part
    )
    return f'<div class="{"halves" if half < len(lines) else "whole"}">{"".join(tables)}</div>'
