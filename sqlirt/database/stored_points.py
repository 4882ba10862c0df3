"""Reads a version's tables by ideal point a slice at a time, so that they can be paged."""

from collections.abc import Iterator

import polars as pl

from sqlirt.data.pages import row_slices
from sqlirt.database.history import VersionRecord
from sqlirt.database.results import labelled
from sqlirt.database.schema import Schema


def read_points(
    db: Schema, record: VersionRecord, columns: str, table: str, order: str, where: str = "true"
) -> Iterator[pl.DataFrame]:
    """The slices that have lines, or else one with none. `order` begins with `point`."""
    is_empty = True
    for rows in row_slices(record.n_rows):
        frame = db.frame(
            f"SELECT {columns}, {order} FROM {{irt}}.{table} WHERE serial = {record.serial} "
            f"AND point >= {rows.start} AND point < {rows.stop} AND {where}"
        )
        if len(frame) or (is_empty and rows.stop == record.n_rows):
            is_empty = False
            yield labelled(frame.sort(order.split(", ")))
