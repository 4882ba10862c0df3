"""The columns of a published file: how it is recognised, and the table that it becomes."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from sqlirt.data.delivery import Delivery, Table
from sqlirt.errors import SqlirtError
from sqlirt.ingest.files.columns import required, stacked, typed
from sqlirt.ingest.files.sheet import Sheet, check_names, folded


@dataclass(frozen=True)
class Column:
    dtype: type[pl.DataType]
    comment: str
    is_key: bool = False  # a row cannot do without it
    is_month_first: bool = False  # the publisher writes 1/2/2024 for 2 January


@dataclass(frozen=True, eq=False)
class Layout:
    """`marks` are the columns by which the file is known. Columns not listed come along too."""

    table: str
    comment: str
    columns: Mapping[str, Column]
    marks: Sequence[str]
    scope: tuple[str, ...] = ()

    def matches(self, sheet: Sheet) -> bool:
        return set(map(folded, self.marks)) <= set(map(folded, sheet.frame.columns))

    def rows(self, sheet: Sheet) -> pl.DataFrame:
        ours = {folded(name): name for name in self.columns}
        names = [ours.get(folded(name)) or _plain(name) for name in sheet.frame.columns]
        check_names(sheet.label, names)
        frame = sheet.frame.rename(dict(zip(sheet.frame.columns, names, strict=True)))
        known = [name for name in self.columns if name in names]
        rest = typed(replace(sheet, frame=pl.DataFrame([c for c in frame if c.name not in known])))
        cast = [
            required(sheet, frame[name], column.dtype, column.is_month_first)
            for name, column in self.columns.items()
            if name in known
        ]
        for column in cast:
            if self.columns[column.name].is_key and column.has_nulls():
                raise SqlirtError(
                    f"Data row {column.is_null().arg_true()[0] + 1} of {sheet.label} has no "
                    f"{column.name}. Fill it in, or delete the row."
                )
        return pl.DataFrame([*cast, *rest])

    def table_of(self, frames: Iterable[pl.DataFrame]) -> Table:
        """Several files' rows as one table, which has the listed columns whatever they hold."""
        given = list(frames)
        kinds = {
            name: pl.Enum([]) if column.dtype is pl.Enum else column.dtype
            for name, column in self.columns.items()
        }
        rows = stacked([pl.DataFrame(schema=kinds), *given])
        if len(given) > 1:
            # A file of all congresses repeats the file of one.
            rows = rows.unique(list(self.columns), keep="last", maintain_order=True)
        comments = {name: column.comment for name, column in self.columns.items()}
        return Table(self.table, self.comment, rows, comments, self.scope)


@dataclass(frozen=True)
class Piece:
    """The rows of one recognised file."""

    layout: Layout
    label: str
    rows: pl.DataFrame


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    recognise: Callable[[Sheet], list[Piece]]
    deliver: Callable[[str, list[Piece]], Delivery]
    extras: tuple[str, ...] = ()  # how the names of the publisher's other files end
    # Given all its pieces, it returns those that hold votes, and a note on each of the others.
    without_empty: Callable[[list[Piece]], tuple[list[Piece], list[str]]] | None = None


def recogniser(*layouts: Layout) -> Callable[[Sheet], list[Piece]]:
    def recognise(sheet: Sheet) -> list[Piece]:
        layout = next((layout for layout in layouts if layout.matches(sheet)), None)
        return [Piece(layout, sheet.label, layout.rows(sheet))] if layout else []

    return recognise


def rows_of(layout: Layout, pieces: Iterable[Piece]) -> list[pl.DataFrame]:
    return [piece.rows for piece in pieces if piece.layout is layout]


def labels_of(pieces: Iterable[Piece]) -> list[str]:
    return list(dict.fromkeys(piece.label for piece in pieces))


def _plain(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name)
