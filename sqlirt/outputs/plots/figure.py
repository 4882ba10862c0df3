"""A finished plot, and the one place where it becomes a specification that others can run."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl
import polars.selectors as cs

from sqlirt.outputs.plots.marks import FAINT, FONT_SIZE, INK, MUTED, Spec, wrapped

WIDTH = 720

_TITLE_SIZE = 16
_CONFIG = {
    "font": "Helvetica, Arial, 'Liberation Sans', sans-serif",
    "view": {"stroke": None},
    "text": {"fontSize": FONT_SIZE},
    "axis": {
        "labelFontSize": FONT_SIZE,
        "labelColor": MUTED,
        "labelSeparation": 6,
        "titleFontSize": FONT_SIZE,
        "titleFontWeight": "normal",
        "titleColor": INK,
        "gridColor": "#e6e8eb",
        "domain": False,
        "tickColor": FAINT,
    },
    "legend": {
        "orient": "top",
        "direction": "horizontal",
        "labelFontSize": FONT_SIZE,
        "labelColor": INK,
        "titleFontSize": FONT_SIZE,
        "titleFontWeight": "normal",
        "symbolOpacity": 1,
        "offset": 10,
    },
    "title": {"color": INK, "subtitleColor": MUTED, "subtitleFontSize": FONT_SIZE},
}

# What XML cannot hold, and what would reverse the text after it.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
# Altair pastes a chart into a script element as it is, so a name could end that element.
_MARKUP = re.compile("<(?=[/!])")
JOINER = "\u2060"


@dataclass(frozen=True)
class Figure:
    """`chart` is Vega-Lite with frames for data. `note` says how to read it."""

    title: str
    note: str
    chart: Spec

    def specification(self, width: int, *, is_titled: bool = True) -> Spec:
        whole = {**self.chart, "config": _CONFIG, "background": "white", "padding": 5}
        whole["description"] = f"{self.title}. {self.note}"
        if "layer" in whole:
            whole |= {"width": width, "autosize": {"type": "fit-x", "contains": "padding"}}
        if is_titled:
            whole["title"] = {
                "text": wrapped(self.title, width - 14, _TITLE_SIZE, bold=True, most=3),
                "subtitle": wrapped(self.note, width - 14),
                "fontSize": _TITLE_SIZE,
                "anchor": "start",
                "offset": 12,
                "subtitlePadding": 6,
            }
        frames: list[pl.DataFrame] = []
        plain = _plain(whole, frames)
        rounded = (frame.with_columns(cs.float().round_sig_figs(5)) for frame in frames)
        datasets = {f"data-{place}": frame.to_dicts() for place, frame in enumerate(rounded)}
        return plain | {"datasets": _plain(datasets, [])}


def _plain(value: Any, frames: list[pl.DataFrame]) -> Any:
    """Make texts inert, and replace each frame by a name for its place in `frames`."""
    if isinstance(value, str):
        return _MARKUP.sub(f"<{JOINER}", _UNPRINTABLE.sub("\ufffd", value))
    if isinstance(value, dict):
        return {key: _plain(each, frames) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, frames) for each in value]
    if isinstance(value, pl.DataFrame):
        if not any(frame is value for frame in frames):
            frames.append(value)
        return {"name": f"data-{[frame is value for frame in frames].index(True)}"}
    return value
