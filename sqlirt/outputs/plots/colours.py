"""Colours that stay apart under the common kinds of colour blindness, backed by shapes."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from sqlirt.outputs.plots.figure import ACCENT, Entry
from sqlirt.outputs.plots.source import Source

DEMOCRAT = "#1f63b5"
REPUBLICAN = "#cf3128"
NEUTRAL = "#8a8f98"

# No plain blue or red, which would read as the American parties.
_PARTIES = ("#5e3c99", "#e08a00", "#2a9d8f", "#222222", "#e58fc0", "#6fc3f0")
_BESIDE_THE_TWO = ("#e6b012", "#222222", "#6fc3f0", "#e58fc0")
_SHAPES = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross")

# After Paul Tol's muted scheme, without its palest colours.
SERIES = (
    "#332288",
    "#cc6677",
    "#117733",
    "#c9a227",
    "#882255",
    "#3f9fd0",
    "#aa4499",
    "#2a9d8f",
    "#77771f",
)

_FEW_LEVELS = {2: ("#e08a00", "#5e3c99"), 3: ("#e08a00", "#2a9d8f", "#5e3c99")}
_VIRIDIS = ("#bddf26", "#44bf70", "#21918c", "#3b528b", "#440154")

_CUSTOMARY = {
    DEMOCRAT: re.compile(r"(\d+\W+)?(dems?\.?|democrats?|democratic( party)?)"),
    REPUBLICAN: re.compile(r"(\d+\W+)?(reps?\.?|gop|republicans?( party)?)"),
}
# The two parties' codes in the columns of Voteview and of the CCES.
_CODES = {"party_code": ("100", "200"), "pid3": ("1", "2")}

_OTHERS = "Other parties"
_NONE = "Not given"


class Parties:
    """One colour and shape for each of a version's largest parties, the same in every plot."""

    def __init__(self, source: Source) -> None:
        sizes = source.frame(
            f"SELECT party FROM {source.points()} AND party IS NOT NULL "
            "GROUP BY party ORDER BY count(*) DESC, party",
            is_shown=False,
        )
        names = sizes["party"].to_list()
        column = source.record.specification.get("votes", {}).get("party") or ""
        self._colours = _customary(names, column.lower())
        self.is_american = len(self._colours) == 2
        spare = _BESIDE_THE_TWO if self._colours else _PARTIES
        others = [name for name in names if name not in self._colours]
        self._colours |= dict(zip(others, spare, strict=False))
        self._shapes = dict(zip(self._colours, _SHAPES, strict=False))

    def colour(self, party: str | None) -> str:
        return self._colours.get(party or "", NEUTRAL) if self._colours else ACCENT

    def of(self, colour: str) -> str:
        return next(party for party, each in self._colours.items() if each == colour)

    def painted(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, list[Entry]]:
        """With the `colour` and `shape` of each `party`, and a legend of those that it has."""
        entries = {party: self._entry(party) for party in frame["party"].unique()}
        chosen = [entries[party] for party in frame["party"]]
        frame = frame.with_columns(
            colour=pl.Series([entry.colour for entry in chosen], dtype=pl.String),
            shape=pl.Series([entry.shape for entry in chosen], dtype=pl.String),
        )
        order = [*self._colours, _OTHERS, _NONE]
        legend = sorted(set(entries.values()), key=lambda entry: order.index(entry.label))
        return frame, legend if self._colours else []

    def _entry(self, party: str | None) -> Entry:
        if party in self._colours:
            return Entry(party, self._colours[party], self._shapes[party])
        if not self._colours:
            return Entry(_NONE, ACCENT)
        return Entry(_NONE, "#b9bdc4") if party is None else Entry(_OTHERS, NEUTRAL)


def _customary(names: Sequence[str], column: str) -> dict[str, str]:
    for pair in (_CODES.get(column, ()), ("D", "R"), ("d", "r")):
        if pair and set(pair) <= set(names):
            return dict(zip(pair, _CUSTOMARY, strict=True))
    matches = {
        colour: next((name for name in names if pattern.fullmatch(name.strip().lower())), None)
        for colour, pattern in _CUSTOMARY.items()
    }
    return {name: colour for colour, name in matches.items() if name is not None}


def of_classes(kinds: pl.Series) -> pl.DataFrame:
    """A `colour` and a `shape` for each class. Those who answer at random are grey."""
    entries = [
        (NEUTRAL if kind == "inattentive" else SERIES[at % len(SERIES)], _SHAPES[at % len(_SHAPES)])
        for at, kind in enumerate(kinds)
    ]
    return pl.DataFrame(entries, ["colour", "shape"], orient="row")


def ordered(labels: Sequence[str]) -> list[Entry]:
    """An item's levels, lowest first."""
    if len(labels) > 3:
        return list(map(Entry, labels, ramp(_VIRIDIS, len(labels))))
    return list(map(Entry, labels, _FEW_LEVELS[len(labels)], ("square", "circle", "diamond")))


def ramp(stops: Sequence[str], count: int) -> list[str]:
    """Colours at even steps along the stops."""
    parts = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    places = np.linspace(0, len(stops) - 1, count)
    mixed = np.array([np.interp(places, range(len(stops)), part) for part in parts]).T
    return [f"#{bytes(colour.round().astype(np.uint8)).hex()}" for colour in mixed]
