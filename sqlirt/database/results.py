"""A version's results as Polars frames and NumPy arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from sqlirt.database import history
from sqlirt.database.history import VersionRecord
from sqlirt.database.interim import current_frame
from sqlirt.database.schema import Schema, macro_parameters
from sqlirt.database.session import identifier, literal
from sqlirt.errors import SqlirtError, listed
from sqlirt.spec.values import key_text

# The term as a number and as a time. SQL needs them to sort and compare, and frames do without.
TYPED_TERMS = ("term_number", "term_date")


@dataclass(frozen=True)
class DrawArrays:
    """Each variable's values [chains, draws, ...], its further axes, and their labels."""

    values: dict[str, np.ndarray] = field(default_factory=dict)
    axes: dict[str, list[str]] = field(default_factory=dict)
    labels: dict[str, list[Any]] = field(default_factory=dict)


def macro_frame(
    db: Schema,
    record: VersionRecord,
    macro: str,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
) -> pl.DataFrame:
    """Call a macro for one version."""
    known = [name for name in macro_parameters(macro) if name not in ("m", "version", "as_of")]
    if unknown := [name for name in keywords if name not in known]:
        raise SqlirtError(f"{macro} has no keyword {listed(unknown)}. It takes {listed(known)}.")
    for name, value in keywords.items():
        if isinstance(value, list | tuple | set | range):
            raise SqlirtError(f"{name} is {value!r}. Give one value, or filter the result.")
    spelled = [
        literal(record.model),
        *map(spelt, arguments),
        *(f"{identifier(name)} := {spelt(value)}" for name, value in keywords.items()),
        f"version := {record.number}",
    ]
    call = f"{identifier(db.name, macro)}({', '.join(spelled)})"
    frame = current_frame(db, f"FROM {call}").drop(TYPED_TERMS, strict=False)
    return labelled(labelled(frame), "labels")


def spelt(argument: Any) -> str:
    """As SQL text, or a list of texts."""
    if isinstance(argument, list | tuple):
        return f"[{', '.join(map(spelt, argument))}]"
    return literal(None if argument is None else key_text(argument))


def labelled(frame: pl.DataFrame, column: str = "attributes") -> pl.DataFrame:
    """Turn one version's map of labels into a struct, or drop it where it has none."""
    if column not in frame.columns:
        return frame
    if frame[column].is_null().all():
        return frame.drop(column)
    entries = frame[column].to_physical()
    names = entries[0].struct.field("key").to_list()
    fields = (
        entries.list.get(place).struct.field("value").alias(name)
        for place, name in enumerate(names)
    )
    return frame.with_columns(pl.DataFrame(list(fields)).to_struct(column))


def draw_arrays(db: Schema, record: VersionRecord, items: bool) -> DrawArrays:
    history.record(db, record.model, record.number)
    here = f"WHERE serial = {record.serial}"
    found = DrawArrays()
    kept: Any = slice(None)

    def add(name: str, values: np.ndarray, *axes: tuple[str, list[Any]]) -> None:
        """Take values [..., draws], and leave out a dimension or threshold that is alone."""
        axes = tuple(axis for place, axis in enumerate(axes) if place == 0 or len(axis[1]) > 1)
        shape = (record.n_chains, -1, *(len(labels) for _, labels in axes))
        found.values[name] = np.moveaxis(values, -1, 0).reshape(shape).astype(np.float64)
        found.axes[name] = [axis for axis, _ in axes]
        found.labels.update(axes)

    dims = ("dim", list(range(1, record.dims + 1)))
    if items:
        long = db.frame(f"SELECT item_index, part, draw, value FROM {{irt}}._item_draws {here}")
        if long.is_empty():
            raise SqlirtError(
                "This version has no draws of items. Gibbs makes them. An export omits them, and "
                "so does an old refresh under Auto."
            )
        index, part, draw, value = (column.to_numpy() for column in long)
        kept, place = np.unique(draw - 1, return_inverse=True)
        values = np.full((record.n_items, part.max(), len(kept)), np.nan, np.float32)
        values[index, part - 1, place] = value
        keys = db.frame(f"SELECT item FROM {{irt}}._item_parameters {here} ORDER BY item_index")
        item = ("item", keys["item"].to_list())
        add("beta", values[:, : record.dims], item, dims)
        steps = list(range(1, values.shape[1] - record.dims + 1))
        add("tau", values[:, record.dims :], item, ("threshold", steps))

    rows = macro_frame(db, record, "scores", [], {}).select("subject", "term")
    theta = (
        rows.with_row_index("point")
        .join(macro_frame(db, record, "draws", [], {"dim": None}), rows.columns, nulls_equal=True)
        .sort("point", "dim", "draw")["theta"]
        .to_numpy()
        .reshape(len(rows), record.dims, -1)
    )
    names = rows.select(pl.concat_str("subject", "term", separator=" @ ", ignore_nulls=True))
    add("theta", theta[..., kept], ("subject", names.to_series().to_list()), dims)

    for name, values in db.rows(
        "SELECT concat(name, '[' || nullif(concat_ws(', ', covariate, level, "
        f"{'dim' if record.dims > 1 else 'NULL'}), '') || ']'), list(value ORDER BY draw) "
        f"FROM {{irt}}.hyperparameters JOIN {{irt}}._hyperparameter_draws USING (serial, position) "
        f"{here} GROUP BY position, 1 ORDER BY position"
    ):
        add(name, np.array(values)[kept])
    return found
