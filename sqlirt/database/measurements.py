"""A version's rows as noisy measurements of their ideal points, with some of their labels."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from sqlirt.data.evidence import Floats
from sqlirt.database.history import VersionRecord, dimensions
from sqlirt.database.interim import current_frame
from sqlirt.database.results import spelt
from sqlirt.database.schema import Schema
from sqlirt.database.session import identifier
from sqlirt.database.stored_fit import sampled
from sqlirt.errors import SqlirtError


class Label(NamedTuple):
    name: str  # as the store or the user's table spells it
    values: pl.Series
    texts: Mapping[str, str]  # its value labels, by code and in order


def measured_rows(
    db: Schema,
    record: VersionRecord,
    names: list[str],
    dim: int | str = 1,
    table: str | None = None,
    share: float = 1,
) -> tuple[pl.DataFrame, list[Label]]:
    """The lines of `_measurements`, for a `share` of the subjects. `table` has further labels."""
    is_upgraded = db.has_table("_evidence")
    macro = db.helper("_measurements") if is_upgraded else identifier(db.name, "_measurements")
    arguments = map(spelt, [record.model, record.number, dim, names or ["subject"], table])
    rows = current_frame(db, f"FROM {macro}({', '.join(arguments)}, {sampled(share)})")
    if rows.is_empty():
        raise SqlirtError(
            f"This export holds no individuals of the model {record.model!r}. Use the database "
            "that it came from."
        )
    labels = [
        Label(name, rows["parts"].list.get(k), {} if place else _texts(db, record, name))
        for k, (name, place) in enumerate(zip(rows["labels"][0], rows["places"][0], strict=True))
    ]
    rows = rows.with_columns(pl.col("coordinates").list.to_array(record.dims))
    return rows.drop("parts", "labels", "places"), labels[: len(names)]


def term_errors(db: Schema, record: VersionRecord, dim: int | str) -> list[Floats]:
    """Draws of each error that the rows of a term share: [draws, terms, dims + 1]."""
    if not db.has_table("_term_errors"):
        return []
    lines = db.frame(
        "SELECT of_evidence, value FROM {irt}._term_errors WHERE serial = ? AND dim = ? "
        "ORDER BY draw, term_order, part",
        [record.serial, names.index(dim) + 1 if dim in (names := dimensions(db, record)) else dim],
    )
    shape = (-1, record.n_terms, record.dims + 1)
    return [part["value"].to_numpy().reshape(shape) for part in lines.partition_by("of_evidence")]


def _texts(db: Schema, record: VersionRecord, label: str) -> dict[str, str]:
    query = "SELECT code, value FROM {irt}.value_labels WHERE serial = ? AND label = ?"
    return dict(db.rows(f"{query} ORDER BY position", [record.serial, label]))
