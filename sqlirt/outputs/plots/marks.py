"""Pieces of Vega-Lite that the plots share. Data are Polars frames with fixed column names."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import isotonic_regression

Spec = dict[str, Any]

INK = "#222222"
MUTED = "#5f6368"
FAINT = "#c9ccd1"
ACCENT = "#1f6f78"
FONT_SIZE = 12


def layer(data: pl.DataFrame, mark: str, style: Spec | None = None, **encoding: Any) -> Spec:
    """A channel that is given a text shows that column, as a number."""
    channels = {
        name: number(value) if isinstance(value, str) else value for name, value in encoding.items()
    }
    for name in {"x2", "y2"} & channels.keys():
        channels[name] = {key: each for key, each in channels[name].items() if key != "type"}
    if "tooltip" in channels:
        channels["description"] = channels["tooltip"]
    definition = {"type": mark, "aria": "tooltip" in channels, **(style or {})}
    return {"data": data, "mark": definition, "encoding": channels}


def number(field: str, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", **more}


def text(field: str, **more: Any) -> Spec:
    return {"field": field, "type": "nominal", **more}


TIP = text("tip", title="Details")


def own_colour() -> Spec:
    """The encoding of a column `colour` that holds the colours themselves."""
    return text("colour", scale=None, legend=None)


def axis(field: str, title: str | list[str] | None, ticks: int = 6, **scale: Any) -> Spec:
    """A numeric position. The scale's keywords may include the axis's `format`."""
    labels = {"tickCount": ticks, "format": scale.pop("format", ",~f")}
    return number(field, title=title, axis=labels, scale={"zero": False, **scale})


def span(*columns: pl.Series, margin: float = 0.03) -> list[float]:
    """A domain a little wider than the values."""
    values = pl.concat([column.cast(pl.Float64) for column in columns]).drop_nulls().to_numpy()
    low, high = float(values.min()), float(values.max())
    room = (high - low) * margin or 0.5
    return [low - room, high + room]


def term_axis(terms: Sequence[str], width: int) -> Spec:
    """Positions of the column `term`: to scale for whole numbers, and otherwise evenly."""
    if all(term.isascii() and term.isdecimal() and len(term) < 10 for term in terms):
        years = [int(term) for term in terms]
        ticks: Spec = {"format": "d", "tickCount": width // 80, "grid": False}
        if max(years) - min(years) <= width // 40:  # else Vega may put ticks between two terms
            ticks["values"] = years
        scale = {"domain": [min(years), max(years)], "nice": False, "zero": False, "padding": 8}
        return number("term", title="Term", axis=ticks, scale=scale)
    widest = min(max(map(text_width, terms)), 90)
    step = math.ceil(len(terms) * (widest + 14) / (width * 0.6))
    ticks = {"values": list(terms[::step]), "labelAngle": 0, "labelLimit": 90, "grid": False}
    scale = {"type": "point", "domain": list(terms), "padding": 0.2}
    return {"field": "term", "type": "ordinal", "title": "Term", "axis": ticks, "scale": scale}


class Rows:
    """Labelled rows, counted from the top by the column `row`. Labels need not be distinct."""

    def __init__(self, labels: Sequence[str], width: int, row_height: float) -> None:
        self.room = min(max(map(text_width, labels)) + 4, width * 0.42)
        self.height = round(len(labels) * row_height)
        self._ticks = min(8, int(width - self.room) // 60 + 1)
        self._labels = (
            pl.DataFrame({"label": labels}).with_row_index("row").filter(pl.col("label") != "")
        )
        edge = max(0.5, 7 / row_height)
        self._scale = {"domain": [len(labels) - 1 + edge, -edge], "nice": False, "zero": False}

    def y(self, field: str = "row") -> Spec:
        return number(field, axis=None, scale=self._scale)

    def chart(self, layers: list[Spec], title: str, domain: list[float]) -> Spec:
        """The layers beside the labels, over an axis that a tall chart repeats on top."""
        x = axis("at", title, self._ticks, domain=domain, nice=False)
        ends = pl.DataFrame({"at": domain})
        axes = [layer(ends, "point", {"opacity": 0}, x=x)]
        if self.height > 450:
            above = x | {"axis": x["axis"] | {"orient": "top", "grid": False}, "title": None}
            axes.append(layer(ends, "point", {"opacity": 0}, x=above))
        for each in layers:
            each["encoding"]["x"] = each["encoding"]["x"] | {"axis": None}
        style = {"align": "right", "dx": -8, "limit": self.room, "color": INK}
        labels = layer(self._labels, "text", style, x={"value": 0}, y=self.y(), text=text("label"))
        guides = layer(self._labels, "rule", {"color": "#f1f2f4"}, y=self.y())
        return {
            "layer": [*axes, guides, labels, *layers],
            "height": self.height,
            "resolve": {"axis": {"x": "independent"}},
        }


def margin_labels(
    ends: pl.DataFrame, x: Spec, domain: list[float], width: int, height: int
) -> list[Spec]:
    """Each `label` in the right margin, clear of the others, with a leader from its `theta`."""
    ends = ends.sort("theta").select(x["field"], "theta", "label", "colour")
    line = (domain[1] - domain[0]) * 14 / height
    ends = ends.with_columns(place=_dodged(ends["theta"].to_numpy(), line, domain))
    edge = {"value": {"expr": "width + 14"}}
    leader = {"strokeDash": [2, 2], "strokeWidth": 1}
    name = {"align": "left", "dx": 3, "limit": width * 0.26, "color": INK}
    return [
        layer(ends, "rule", leader, x=x, y="theta", x2=edge, y2="place", stroke=own_colour()),
        layer(ends, "text", name, x=edge, y="place", text=text("label")),
    ]


def _dodged(wanted: np.ndarray, gap: float, domain: list[float]) -> np.ndarray:
    """The places nearest to ascending `wanted` that are a gap apart and inside the domain."""
    steps = gap * np.arange(len(wanted))
    return np.clip(isotonic_regression(wanted - steps).x, domain[0], domain[1] - steps[-1]) + steps


def panels(charts: Sequence[Spec], titles: Sequence[str], width: int, narrowest: int) -> Spec:
    """Small charts in as many columns as fit. Each has an axis on its left."""
    axis_room, spacing = 56, 10
    most = max(1, min(len(charts), width // narrowest))
    columns = math.ceil(len(charts) / math.ceil(len(charts) / most))
    inner = (width - 14 - spacing * (columns - 1)) // columns - axis_room
    style = {"fontSize": FONT_SIZE, "anchor": "start", "frame": "bounds", "offset": 8}
    return {
        "concat": [
            chart
            | {
                "width": inner,
                "title": {"text": wrapped(title, inner + axis_room - 8, bold=True, most=3)} | style,
            }
            for chart, title in zip(charts, titles, strict=True)
        ],
        "columns": columns,
        "spacing": {"column": spacing, "row": 22},
    }


def legend(labels: Sequence[str], room: float, **more: Any) -> Spec:
    """Above the chart, in as many columns as `room` has for its labels."""
    limit = min(room - 30, 220)
    widths = [min(text_width(label), limit) + 30 for label in labels]
    columns = next(
        count
        for count in range(len(labels), 0, -1)
        if count == 1 or sum(max(widths[first::count]) for first in range(count)) <= room
    )
    return {"title": None, "columns": columns, "labelLimit": limit, **more}


def text_width(words: str, size: float = FONT_SIZE) -> float:
    """A generous guess in pixels, since the reader's font is unknown."""
    return size * sum(map(_letter_width, words))


def _letter_width(letter: str) -> float:
    if letter in "MWmw@%" or unicodedata.east_asian_width(letter) in "WF":
        return 1.0
    if letter in " iljtfI.,:;'()/":
        return 0.31
    return 0.74 if letter.isupper() else 0.57


def wrapped(
    words: str, room: float, size: float = FONT_SIZE, *, bold: bool = False, most: int = 12
) -> list[str]:
    """Lines that fit `room`. What does not fit in `most` lines is cut short."""
    size *= 1.07 if bold else 1
    lines = [""]
    for word in words.split():
        if lines[-1] and text_width(f"{lines[-1]} {word}", size) > room and len(lines) < most:
            lines.append(word)
        else:
            lines[-1] = f"{lines[-1]} {word}".lstrip()
    return [_shortened(line, room, size) for line in lines]


def _shortened(line: str, room: float, size: float) -> str:
    if text_width(line, size) <= room:
        return line
    line = line[: int(room)]
    while line and text_width(line, size) + size > room:
        line = line[:-1]
    return line.rstrip() + "…"


def fixed(column: str) -> pl.Expr:
    """A number as text, to two decimals."""
    return pl.col(column).cast(pl.Float64).round(2).cast(pl.Decimal(18, 2)).cast(pl.String)


def interval_tip(label: str, centre: str, lower: str = "lower", upper: str = "upper") -> pl.Expr:
    parts = pl.col(label), fixed(centre), fixed(lower), fixed(upper)
    return pl.format("{}: {} ({} to {})", *parts).alias("tip")
