"""A figure as Vega-Lite of a given width, which others can run and change."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from sqlirt.outputs.plots.figure import (
    FAINT,
    GRID,
    INK,
    MAP_SHAPE,
    MUTED,
    TICK_ROOM,
    Entry,
    Figure,
    Mark,
    Panel,
    Rows,
    Scale,
)
from sqlirt.outputs.plots.text import FONT_SIZE, LINE_HEIGHT, printable, text_width, wrapped

Spec = dict[str, Any]

WIDTH = 720

_AXIS_ROOM = 56
_TITLE_SIZE = 16
_TEXT = {"labelFontSize": FONT_SIZE, "titleFontSize": FONT_SIZE, "titleFontWeight": "normal"}
_CONFIG = {
    "font": "Helvetica, Arial, 'Liberation Sans', sans-serif",
    "view": {"stroke": None},
    "text": {"fontSize": FONT_SIZE, "lineHeight": LINE_HEIGHT, "baseline": "middle"},
    "axis": _TEXT
    | {"labelColor": MUTED, "titleColor": INK, "gridColor": GRID, "tickColor": FAINT}
    | {"domain": False, "labelLimit": 0},
    "legend": _TEXT
    | {"orient": "top", "direction": "horizontal", "labelColor": INK, "labelLimit": 0}
    | {"symbolOpacity": 1, "offset": 10},
    "title": {"color": INK, "subtitleColor": MUTED, "subtitleFontSize": FONT_SIZE},
}

# Altair pastes a chart into a script element as it is, so a name could end that element.
_MARKUP = re.compile("<(?=[/!])")


def specification(figure: Figure, width: int = WIDTH) -> Spec:
    chart = figure.chart
    if isinstance(chart, list):
        whole = _panels(chart, width, figure.narrowest)
    else:
        whole = _rows(chart, width) if isinstance(chart, Rows) else _panel(chart, width)
        whole |= {"width": width, "autosize": {"type": "fit-x", "contains": "padding"}}
    if figure.legend:
        indent = whole.get("indent", _AXIS_ROOM)
        whole.get("concat", [whole])[0]["layer"].append(_legend(figure.legend, width - indent - 20))
    whole.pop("indent", None)
    whole |= {"config": _CONFIG, "background": "white", "padding": 5}
    whole["description"] = f"{figure.title}. {figure.note}"
    whole["title"] = {
        "text": wrapped(figure.title, width - 14, _TITLE_SIZE, bold=True),
        "subtitle": wrapped(figure.note, width - 14),
        "fontSize": _TITLE_SIZE,
        "anchor": "start",
        "offset": 12,
        "subtitlePadding": 6,
    }
    frames: list[pl.DataFrame] = []
    plain = _plain(whole, frames)
    rounded = (frame.with_columns(cs.float().round_sig_figs(6)) for frame in frames)
    datasets = {f"data-{place}": frame.to_dicts() for place, frame in enumerate(rounded)}
    return plain | {"datasets": _plain(datasets, [])}


def _plain(value: Any, frames: list[pl.DataFrame]) -> Any:
    """Make texts inert, and replace each frame by a name for its place in `frames`."""
    if isinstance(value, str):
        return _MARKUP.sub("<\u2060", printable(value))
    if isinstance(value, dict):
        return {key: _plain(each, frames) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, frames) for each in value]
    if isinstance(value, pl.DataFrame):
        if not any(frame is value for frame in frames):
            frames.append(value)
        return {"name": f"data-{[frame is value for frame in frames].index(True)}"}
    return value


def _layer(mark: Mark) -> Spec:
    places = {"x": mark.x, "y": mark.y}
    channels: Spec = {name: _number(column) for name, column in places.items() if column}
    channels |= {name: {"field": end} for name, end in (("x2", mark.x2), ("y2", mark.y2)) if end}
    style: Spec = {"type": mark.kind, "opacity": mark.opacity, "aria": mark.has_tips}
    channels["color"] = {"value": mark.colour} if mark.colour else _own("colour")
    if mark.kind == "dot":
        style |= {"type": "point", "filled": not mark.is_hollow, "size": mark.size**2}
        style |= {"fill": "white", "strokeWidth": 1.2} if mark.is_hollow else {}
        channels |= {"shape": _own("shape")} if "shape" in mark.data and not mark.colour else {}
    elif mark.kind == "rect":
        style |= {"stroke": "white", "strokeWidth": 0.5}
    elif mark.kind == "area":
        style["orient"] = "vertical"
    else:
        style |= {"strokeWidth": mark.size} | ({"strokeDash": [4, 3]} if mark.is_dashed else {})
    if mark.kind in ("line", "area") and "series" in mark.data:
        channels["detail"] = {"field": "series", "type": "nominal"}
    if mark.has_tips:
        tip = {"field": "tip", "type": "nominal", "title": "Details"}
        channels |= {"tooltip": tip, "description": tip}
    return {"data": mark.data, "mark": style, "encoding": channels}


def _number(column: str) -> Spec:
    return {"field": column, "type": "quantitative"}


def _own(column: str) -> Spec:
    """The encoding of a column that holds the colours, shapes or pixels themselves."""
    return {"field": column, "type": "nominal", "scale": None}


def _axis(scale: Scale, side: str, room: float, **style: Any) -> Spec:
    """An unseen layer that sets a scale and its axis for the others."""
    ticks = scale.ticks(room, is_upright=side == "y")
    lines = [wrapped(name, TICK_ROOM) for name in ticks.values()]
    # The texts are JSON, which is inert in an expression.
    naming = f"{json.dumps(lines)}[indexof({json.dumps(list(ticks))}, datum.value)]"
    axis = {"values": list(ticks), "labelExpr": naming, "title": wrapped(scale.title, room + 30)}
    channel = _number("at") | {
        "scale": {"domain": list(scale.domain), "nice": False, "zero": False},
        "axis": axis | {"grid": not scale.names, "labelOverlap": False, **style},
    }
    mark = {"type": "point", "opacity": 0, "size": 0, "aria": False}
    ends = pl.DataFrame({"at": scale.domain}, {"at": pl.Float64})
    return {"data": ends, "mark": mark, "encoding": {side: channel}}


def _texts(frame: pl.DataFrame, x: Any, **style: Any) -> Spec:
    """Each text's `lines`, with their middle `place` pixels from the top."""
    first = pl.col("place") - (pl.col("lines").list.len() - 1) * LINE_HEIGHT / 2
    channels = {
        "x": {"value": x},
        "y": {"value": {"expr": "datum.place"}},
        "text": {"field": "lines", "type": "nominal"},
    }
    mark = {"type": "text", "aria": False, "color": INK, **style}
    return {"data": frame.select("lines", place=first), "mark": mark, "encoding": channels}


def _panel(panel: Panel, width: float) -> Spec:
    room = (
        0 if panel.labels is None else min(max(map(text_width, panel.labels["label"])), width / 4)
    )
    inner = width - _AXIS_ROOM - room - (17 if room else 0)
    height = round(inner * MAP_SHAPE) if panel.is_map else panel.height
    layers = list(map(_layer, panel.marks))
    if panel.labels is not None:
        labels, height = panel.margin(room + 1, height)
        leader = _layer(Mark("rule", labels, x="x", y="y", size=1, is_dashed=True))
        ends = {"x2": "width + 14", "y2": "datum.place"}
        leader["encoding"] |= {end: {"value": {"expr": at}} for end, at in ends.items()}
        layers = [leader, *layers, _texts(labels, {"expr": "width + 17"}, align="left")]
    axes = [_axis(panel.x, "x", inner * 0.7), _axis(panel.y, "y", height)]
    return {"layer": [*axes, *layers], "height": height}


def _panels(panels: Sequence[Panel], width: int, narrowest: int) -> Spec:
    spacing = 10
    most = max(1, min(len(panels), width // narrowest))
    columns = math.ceil(len(panels) / math.ceil(len(panels) / most))
    outer = (width - 14 - spacing * (columns - 1)) // columns
    style = {"fontSize": FONT_SIZE, "anchor": "start", "frame": "bounds", "offset": 8}
    charts = [
        _panel(panel, outer)
        | {"width": outer - _AXIS_ROOM - 12}
        | {"title": {"text": wrapped(panel.title, outer - 8, bold=True)} | style}
        for panel in panels
    ]
    return {"concat": charts, "columns": columns, "spacing": {"column": spacing, "row": 22}}


def _rows(rows: Rows, width: int) -> Spec:
    """Figures stand in columns on the right, or under their label where room is short."""
    rooms = {c.name: max(60, *map(text_width, c.fill_null(""))) + 12 for c in rows.figures}
    beside = rooms if sum(rooms.values()) < width * 0.55 and width >= 500 else {}
    # A figure with its interval needs no heading there.
    below = [
        ("" if "interval" in column.name else f"{column.name}: ") + column.fill_null("")
        for column in rows.figures
        if not beside
    ]
    texts = list(zip(rows.labels, *below, strict=True))
    free = width - sum(beside.values())
    room = min(max(text_width(text) for each in texts for text in each) + 1, free * 0.48)
    lines = [[line for text in each for line in wrapped(text, room)] for each in texts]
    heights = np.array(
        [max(rows.row_height, LINE_HEIGHT * len(each) + 5 * (len(each) > 1)) for each in lines]
    )
    middles, height = heights.cumsum() - heights / 2, int(heights.sum())
    places = pl.DataFrame({"place": middles})

    def placed(mark: Mark) -> Spec:
        layer = _layer(mark)
        if "row" in mark.data:
            middle = pl.lit(pl.Series(middles)).gather(pl.col("row"))
            layer["data"] = mark.data.with_columns(
                _y=middle - ((pl.col(mark.y) if mark.y else 0.5) - 0.5) * rows.row_height,
                _y2=middle - ((pl.col(mark.y2) if mark.y2 else 0.5) - 0.5) * rows.row_height,
            )
            layer["encoding"]["y"] = _number("_y") | {"axis": None, "scale": pixels}
            layer["encoding"] |= {"y2": {"field": "_y2"}} if mark.y2 else {}
        if "x" in layer["encoding"]:
            layer["encoding"]["x"]["axis"] = None
        return layer

    pixels = {"domain": [height, 0], "nice": False, "zero": False}
    inner = (free - room - 20) * 0.8
    layers = [_axis(rows.x, "x", inner)]
    if height > 450:
        layers.append(_axis(rows.x, "x", inner, orient="top", grid=False, title=None))
    layers.append(placed(Mark("rule", places.with_row_index("row"), colour="#f1f2f4", size=1)))
    layers.append(_texts(places.with_columns(lines=pl.Series(lines)), -8, align="right"))
    edge = 4.0
    for name, each in beside.items():
        edge += each
        heading = wrapped(name, each - 8)
        column = pl.DataFrame(
            {
                "lines": [heading, *([text] for text in rows.figures[name].fill_null(""))],
                "place": [-LINE_HEIGHT * len(heading) / 2 - 2, *middles],
            }
        )
        layers.append(_texts(column, {"expr": f"width + {edge:.0f}"}, align="right", color=MUTED))
    layers += map(placed, rows.marks)
    resolve = {"axis": {"x": "independent"}}
    return {"layer": layers, "height": height, "resolve": resolve, "indent": room}


def _legend(entries: Sequence[Entry], room: float) -> Spec:
    """An unseen layer with a legend above the chart, in as many columns as `room` has."""
    limit = min(room - 30, 220)
    labels = ["\n".join(wrapped(entry.label, limit)) for entry in entries]
    widths = [min(text_width(entry.label), limit) + 30 for entry in entries]
    columns = next(
        count
        for count in range(len(labels), 0, -1)
        if count == 1 or sum(max(widths[first::count]) for first in range(count)) <= room
    )
    legend = {"title": None, "columns": columns, "labelExpr": "split(datum.label, '\\n')"}
    ranges = {"fill": [e.colour for e in entries], "shape": [e.shape for e in entries]}
    channels = {
        name: _own("entry") | {"scale": {"domain": labels, "range": values}, "legend": legend}
        for name, values in ranges.items()
    }
    mark = {"type": "point", "filled": True, "opacity": 0, "aria": False}
    return {"data": pl.DataFrame({"entry": labels}), "mark": mark, "encoding": channels}
