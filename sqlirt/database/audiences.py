"""Whom each row of a copy is for, where a model's individuals are withheld."""

import json

import polars as pl

from sqlirt.database.cells import FILTERS, Cells, protected
from sqlirt.database.published import SHOWN_TO

_PERSONAL = ("scores", "ranks", "ranks_within", "own_votes", "term_labels", "memberships")
_ABOUT_ITEMS = (
    "items",
    "item_terms",
    "label_names",
    "classes",
    "class_items",
    "information_criteria",
)


def for_whom(name: str, frame: pl.DataFrame, cells: Cells) -> pl.DataFrame:
    if name in _ABOUT_ITEMS:
        return frame
    if name in _PERSONAL:
        return frame.with_columns(pl.lit("readers").alias(SHOWN_TO))
    steps = _steps(name, frame, cells)
    is_open = (steps == 0).fill_null(False)
    parts = {
        "all": frame.filter(is_open),
        "readers": frame.filter(~is_open),
        "others": protected(frame.filter(~is_open), steps.filter(~is_open)),
    }
    return pl.concat(part.with_columns(pl.lit(who).alias(SHOWN_TO)) for who, part in parts.items())


def _steps(name: str, frame: pl.DataFrame, cells: Cells) -> pl.Series:
    """To what each row is rounded for the others: 0 for not at all, and None to withhold it."""
    if name in ("polarization", "gaps"):
        return cells.steps_of_gaps(frame)
    if (label := name.removeprefix("scores_by_")) in FILTERS:
        return cells.steps_of_groups(frame[label], label)
    if name in ("scores_by", "crosstabs", "classes_by"):
        steps = [cells.step(*json.loads(labels).items()) for labels in frame["labels"]]
    elif name == "value_labels":
        shown = (cells.step(cell) is not None for cell in frame.select("label", "value").rows())
        steps = [0 if is_shown else None for is_shown in shown]
    else:
        assert name == "calls"
        open_sets = {frozenset(cell) for cell in cells.shown()}
        calls = ((macro, json.loads(names)) for macro, names in frame["macro", "names"].rows())
        steps = [0 if _is_open(*call, cells, open_sets) else None for call in calls]
    return pl.Series(steps, dtype=pl.Float64)


def _is_open(macro: str, names: list[str], cells: Cells, open_sets: set[frozenset[str]]) -> bool:
    if macro == "polarization":
        return all(cells.step(("party", party)) is not None for party in names)
    return macro != "scores_by" or frozenset(names) in open_sets
