"""Colours that stay apart under the common kinds of colour blindness, backed by shapes."""

import re
from collections.abc import Sequence

import polars as pl

from sqlirt.outputs.plots.marks import ACCENT, Spec, legend, text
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

_CUSTOMARY = {
    DEMOCRAT: re.compile(r"(\d+\W+)?(dems?\.?|democrats?|democratic( party)?)"),
    REPUBLICAN: re.compile(r"(\d+\W+)?(reps?\.?|gop|republicans?( party)?)"),
}
# The two parties' codes in the columns of Voteview and of the CCES.
_CODES = {"party_code": ("100", "200"), "pid3": ("1", "2")}

_OTHERS = "Other parties"
_NONE = "No party given"


class Parties:
    """One colour and shape for each of a version's largest parties, the same in every plot."""

    def __init__(self, source: Source) -> None:
        sizes = source.frame(
            f"SELECT party FROM {source.call('scores')} WHERE party IS NOT NULL "
            "GROUP BY party ORDER BY count(*) DESC, party",
            is_shown=False,
        )
        names = sizes["party"].to_list()
        column = source.record.specification.get("votes", {}).get("party") or ""
        self._colours = _customary(names, column.lower())
        spare = _BESIDE_THE_TWO if self._colours else _PARTIES
        others = [name for name in names if name not in self._colours]
        self._colours |= dict(zip(others, spare, strict=False))
        self._shapes = dict(zip(self._colours, _SHAPES, strict=False))

    def colour(self, party: str | None) -> str:
        return self._colours.get(party or "", NEUTRAL) if self._colours else ACCENT

    def grouped(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Add `group`: the party, or the name for those that have no colour of their own."""
        party = pl.col("party").cast(pl.String)
        rest = pl.when(party.is_null()).then(pl.lit(_NONE)).otherwise(pl.lit(_OTHERS))
        is_coloured = party.is_in(list(self._colours))
        return frame.with_columns(group=pl.when(is_coloured).then(party).otherwise(rest))

    def channels(self, frame: pl.DataFrame, room: float, *, shaped: bool = False) -> Spec:
        """The encoding of a frame's `group`, with a legend of those that it has."""
        if not self._colours:
            return {"color": {"value": ACCENT}}
        present = set(frame["group"])
        groups = [
            name for name in dict.fromkeys([*self._colours, _OTHERS, _NONE]) if name in present
        ]
        colours = {_NONE: "#b9bdc4"} | self._colours
        key = legend(groups, room)
        scale = {"domain": groups, "range": [colours.get(name, NEUTRAL) for name in groups]}
        found = {"color": text("group", scale=scale, legend=key)}
        if shaped:
            shapes = [self._shapes.get(name, "circle") for name in groups]
            found["shape"] = text("group", scale={"domain": groups, "range": shapes}, legend=key)
        return found


def _customary(names: Sequence[str], column: str) -> dict[str, str]:
    for pair in (_CODES.get(column, ()), ("D", "R"), ("d", "r")):
        if pair and set(pair) <= set(names):
            return dict(zip(pair, _CUSTOMARY, strict=True))
    matches = {
        colour: next((name for name in names if pattern.fullmatch(name.strip().lower())), None)
        for colour, pattern in _CUSTOMARY.items()
    }
    return {name: colour for colour, name in matches.items() if name is not None}


def ordered(labels: Sequence[str], field: str, room: float) -> Spec:
    """The encoding of an item's levels, lowest first."""
    few = {2: ["#e08a00", "#5e3c99"], 3: ["#e08a00", "#2a9d8f", "#5e3c99"]}
    colours = (
        {"range": few[len(labels)]}
        if len(labels) in few
        else {"scheme": {"name": "viridis", "extent": [0.9, 0]}}
    )
    scale = {"domain": list(labels), **colours}
    shown = labels[:: -(-len(labels) // 11)]
    key = legend(shown, room, values=list(shown))
    return {"field": field, "type": "ordinal", "scale": scale, "legend": key}
