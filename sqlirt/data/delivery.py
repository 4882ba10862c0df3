"""What a load hands to the database: rows for tables, and how to fit them."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl


@dataclass(frozen=True)
class Table:
    """Rows for one table. With no rows it only makes sure that the table exists."""

    part: str
    comment: str
    rows: pl.DataFrame
    column_comments: dict[str, str] = field(default_factory=dict)

    # Stored rows that agree with a new row in these columns are an older edition's, and go.
    # With no columns, all stored rows go.
    scope: tuple[str, ...] = ()

    # Columns in which two editions mostly agree, and two data sets do not.
    continuity: tuple[str, ...] = ()

    # The rows are a new wave, and all stored rows stay. Where a file of the same name was loaded
    # before, `earlier_file` names it.
    is_appended: bool = False
    earlier_file: str = ""


@dataclass(frozen=True)
class View:
    part: str
    comment: str
    query: str  # `{table}` stands for the source's table or view of that name


@dataclass(frozen=True)
class Source:
    """The record of a loaded source."""

    name: str
    format: str
    relation: str  # the table or view to fit
    mapping: dict[str, Any]  # keywords of `Votes`
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # the files' own
    positive: Any = None  # the user's own choice of sign
    lean: str | None = None  # SQL over `relation`, higher on the positive side
    by: str | None = None  # a column whose values share no scale
    files: tuple[str, ...] = ()  # of its latest load, and those that it was appended to

    def name_of(self, part: str) -> str:
        """What one of its tables or views is called in the database."""
        return f"{self.name}_{part}" if part else self.name


@dataclass(frozen=True)
class Delivery:
    source: Source
    tables: list[Table]
    views: list[View] = field(default_factory=list)

    # For files that do not say which data set they belong to: a column of the first table. Rows
    # that share a value in it with stored rows take over their `scope`, in every table.
    same_data_set: str | None = None


@dataclass(frozen=True)
class Loaded:
    """What a load did to one table."""

    source: str
    format: str
    table: str
    rows_loaded: int
    rows_replaced: int
    rows_now: int
