"""What a plot shows, at no particular width. `vega` makes a chart of it, and the report HTML."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from sqlirt.outputs.plots.text import LINE_HEIGHT, decimal, text_width, wrapped

INK = "#222222"
MUTED = "#5f6368"
FAINT = "#c9ccd1"
GRID = "#e6e8eb"
ACCENT = "#1f6f78"

MAP_SHAPE = 3 / 4  # the height of a map, as a share of its width
TICK_ROOM = 80  # pixels, beyond which a term's name wraps


@dataclass(frozen=True)
class Scale:
    """An axis, which runs from `domain[0]` at the left or the bottom."""

    title: str
    domain: Sequence[float]
    is_share: bool = False
    names: dict[float, str] = field(default_factory=dict)  # the only places for a tick, if any

    def ticks(self, room: float, is_upright: bool = False) -> dict[float, str]:
        """As many as fit in `room` pixels."""
        low, high = sorted(self.domain)
        if self.names:
            widest = min(max(map(text_width, self.names.values())), TICK_ROOM)
            return self._named_ticks((widest + 12) / room * (high - low))
        rough = (high - low) * (32 if is_upright else 38) / room
        step = next(step for step in _round_steps(rough) if step >= rough)
        if math.floor(high / step) <= math.ceil(low / step):  # one tick would give no unit
            step = max(each for each in _round_steps(rough / 4) if each < step)
        places = max(0, -math.floor(math.log10(step * (100 if self.is_share else 1)) + 1e-9))
        first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
        return {
            at: f"{decimal(100 * at, places)}%" if self.is_share else decimal(at, places)
            for at in (round(count * step, 12) for count in range(first, last + 1))
        }

    def _named_ticks(self, gap: float) -> dict[float, str]:
        step = next(step for step in _round_steps(gap) if step >= max(gap, 1) or step > 100 * gap)
        rounds = {at: name for at, name in self.names.items() if step < 1 or at % step == 0}
        if len(rounds) > 1 and len(rounds) >= (self.domain[1] - self.domain[0]) // step - 1:
            return rounds
        spaced: dict[float, str] = {}
        for at, name in sorted(self.names.items()):
            if not spaced or at - max(spaced) >= gap:
                spaced[at] = name
        return spaced


def _round_steps(rough: float) -> list[float]:
    power = math.floor(math.log10(rough))
    return [float(f"{first}e{each}") for each in range(power, power + 4) for first in (1, 2, 5)]


def span(*columns: pl.Series, margin: float = 0.03) -> list[float]:
    """A domain a little wider than the values."""
    values = pl.concat([column.cast(pl.Float64) for column in columns]).drop_nulls().to_numpy()
    low, high = float(values.min()), float(values.max())
    room = (high - low) * margin or 0.5
    return [low - room, high + room]


@dataclass(frozen=True)
class Mark:
    """One mark for each line of `data`, or one line or area for each `series` in it.

    `x`, `y`, `x2` and `y2` name its columns. A rule that lacks `x` or `y` crosses the whole chart.
    Without a `colour`, it has that of the column `colour`, and a dot the column `shape`, if any.
    """

    kind: Literal["dot", "rule", "rect", "line", "area"]
    data: pl.DataFrame
    _: KW_ONLY
    x: str | None = None
    y: str | None = None
    x2: str | None = None
    y2: str | None = None
    colour: str | None = None
    size: float = 1.5  # a dot's diameter or a line's width, in pixels
    opacity: float = 1.0
    is_dashed: bool = False
    is_hollow: bool = False
    has_tips: bool = False  # from the column `tip`


@dataclass(frozen=True)
class Panel:
    """Marks in a plane. `labels` has `x, y, label, colour`, for names in the right margin."""

    x: Scale
    y: Scale
    marks: list[Mark]
    height: int = 240
    _: KW_ONLY
    title: str = ""
    labels: pl.DataFrame | None = None
    is_map: bool = False  # its height follows its width, so that a unit is as long on both axes

    def margin(self, room: float, height: float) -> tuple[pl.DataFrame, int]:
        """The labels with their `lines`, and a `place` for their middles that keeps them apart.

        That is in pixels from the top. Also gives the height, which grows if they need it.
        """
        assert self.labels is not None
        bottom, top = self.y.domain
        labels = self.labels.with_columns(depth=(top - pl.col("y")) / (top - bottom)).sort("depth")
        lines = [wrapped(label, room) for label in labels["label"]]
        sizes = np.array([LINE_HEIGHT * len(each) + 2 for each in lines])
        height = math.ceil(max(height, sizes.sum()))
        stacked = sizes.cumsum() - sizes / 2
        slack = _ascending(labels["depth"].to_numpy() * height - stacked)
        places = np.clip(slack, 0, height - sizes.sum()) + stacked
        return labels.with_columns(lines=pl.Series(lines), place=places), height


def _ascending(values: np.ndarray) -> np.ndarray:
    """The nearest ascending values, by pooling adjacent violators."""
    pools: list[list[float]] = []
    for value in values:
        pools.append([value])
        while len(pools) > 1 and np.mean(pools[-2]) > np.mean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    return np.concatenate([np.full(len(pool), np.mean(pool)) for pool in pools])


@dataclass(frozen=True)
class Rows:
    """Labelled rows over one axis, each with printed `figures`: a frame of texts.

    A mark's column `row` counts from the top, and its `y` runs from 0 to 1 up that row. Without a
    `y` it lies in the middle, and without the column it crosses every row.
    """

    labels: list[str]
    x: Scale
    marks: list[Mark]
    row_height: int = 16
    _: KW_ONLY
    heading: str = ""
    figures: pl.DataFrame = field(default_factory=pl.DataFrame)


class Entry(NamedTuple):
    """A line of a legend."""

    label: str
    colour: str
    shape: str = "circle"


@dataclass(frozen=True)
class Figure:
    """`note` says how to read it. Several panels stand in columns at least `narrowest` wide."""

    title: str
    note: str
    chart: Rows | Panel | list[Panel]
    legend: Sequence[Entry] = ()
    narrowest: Literal[150, 220, 300] = 220
