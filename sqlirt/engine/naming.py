"""Finds the rows and items that a model names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from sqlirt.data import Dataset
from sqlirt.engine.arrays import Array
from sqlirt.errors import SqlirtError, listed

_ROLES = ("subject", "term", "name", "party", "ideology")


@dataclass(frozen=True)
class Side:
    """Some rows, or one item, that a model puts on the positive side of an axis."""

    description: str
    rows: Array | None = None
    item: int | None = None


def label_of(dataset: Dataset, name: str, option: str) -> pl.Series:
    """A label of the rows, by its role, its attribute's name or its source column."""
    rows = dataset.rows
    attributes = rows["attributes"].struct.fields if "attributes" in rows.columns else []
    if name not in _ROLES and name in attributes:
        return rows["attributes"].struct.field(name)
    role = name if name in _ROLES else dataset.roles.get(name)
    if role in _ROLES and rows[role].null_count() < len(rows):
        return rows[role]
    known = [role for role in _ROLES if rows[role].null_count() < len(rows)] + attributes
    raise SqlirtError(
        f"{option} refers to {name!r}, which the subjects do not have. They have {listed(known)}. "
        "Use one of those, or map the column in Votes."
    )


def label_of_items(dataset: Dataset, name: str, option: str) -> pl.Series:
    items = dataset.items
    for found in items["attributes"].struct.fields if "attributes" in items.columns else []:
        if found.lower() == name.lower():
            return items["attributes"].struct.field(found)
    raise SqlirtError(f"{option} refers to {name!r}, which the items do not have.")


def find_side(dataset: Dataset, selector: Mapping[str, str], option: str) -> Side:
    description = f"{option}={dict(selector)}"
    if "item" in selector:
        return Side(description, item=placed(dataset, "item", {selector["item"]: 1}, option)[0][0])
    chosen = np.ones(len(dataset.rows), bool)
    for name, wanted in selector.items():
        label = label_of(dataset, name, option)
        text = dataset.value_labels.get(label.name, {}).get(wanted, wanted)
        matches = label.is_in([wanted, text]).fill_null(False).to_numpy()
        if not matches.any():
            raise _absent(dataset, label.name, [wanted], label, option)
        chosen &= matches
    if not chosen.any():
        raise SqlirtError(f"No subject has all the labels of {description}. Give fewer of them.")
    return Side(description, rows=np.flatnonzero(chosen))


def placed(
    dataset: Dataset, kind: str, given: Mapping[str, Any], option: str
) -> tuple[list[int], list[Any]]:
    """Where these items, or the first rows of these subjects, stand, and their values.

    One that was dropped has nothing to constrain and is passed over, unless none would be left.
    """
    column = (dataset.items if kind == "item" else dataset.rows)[kind]
    found = (column.is_in(list(given)) & column.is_first_distinct()).arg_true()
    keys = column.gather(found).to_list()
    if absent := list(given.keys() - set(keys)):
        dropped = _were_dropped(dataset, kind, absent) if keys else {}
        if unknown := sorted(key for key in absent if key not in dropped):
            raise _absent(dataset, kind, unknown, column, option)
    return found.to_list(), [given[key] for key in keys]


def _were_dropped(dataset: Dataset, kind: str, keys: Iterable[str]) -> dict[str, str]:
    """The reason, for each of these keys without an estimate that was nonetheless read."""
    if dataset.dropped is None or kind not in ("subject", "item"):
        return {}
    lines = dataset.dropped.filter(pl.col(kind).is_in(list(keys)))
    return dict(lines.select(kind, "reason").rows())


def _absent(
    dataset: Dataset, kind: str, keys: list[str], present: pl.Series, option: str
) -> SqlirtError:
    if reasons := _were_dropped(dataset, kind, keys):
        key, reason = next(iter(reasons.items()))
        return SqlirtError(
            f"{option} names {kind} {key!r}, which was dropped ({reason}). Name another."
        )
    examples = listed(present.drop_nulls().unique(maintain_order=True).head(9))
    return SqlirtError(
        f"{option} names {kind} {listed(keys)}, which is not in the votes. "
        f"Use a value that is, such as {examples.removesuffix(' and 1 more')}."
    )
