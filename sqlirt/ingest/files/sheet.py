"""What every reader takes and gives: the user's options, and one table."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from sqlirt import limits
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.files.unpack import File
from sqlirt.spec.values import one_of, whole_number

MOST_HEADER_ROWS = 20

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a choice to the reader. `wanted` has the columns that the mapping names."""

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header_rows: int | None = None
    subjects_in_columns: bool = False
    wanted: Collection[str] = ()

    def __post_init__(self) -> None:
        one_of("subjects_in_columns", self.subjects_in_columns, (False, True))
        if self.header_rows is not None:
            whole_number("header_rows", self.header_rows, 0, MOST_HEADER_ROWS)
        if self.separator is not None:
            sign = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if not (isinstance(sign, str) and len(sign.encode()) == 1) or sign in '"\r\n\0':
                raise SqlirtError(f"separator is {sign!r}. Give one character, tab or space.")
            object.__setattr__(self, "separator", sign)

    @property
    def given(self) -> set[str]:
        unset = vars(ReadOptions(wanted=self.wanted))
        return {name for name, value in vars(self).items() if value != unset[name]}


@dataclass(frozen=True)
class Sheet:
    """A file's table. Use a column only under another name, as `recode` does: Polars takes a name
    such as `^a$` for a pattern."""

    label: str
    frame: pl.DataFrame
    is_text: bool = False  # the columns are strings or enums, and have no types yet
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    column_comments: dict[str, str] = field(default_factory=dict)
    mapping: dict[str, Any] = field(default_factory=dict)  # keywords of `Votes` that it states
    error_cells: dict[str, str] = field(default_factory=dict)  # by column, one such as #REF!
    notes: tuple[str, ...] = ()  # what the reader decided, for the user to see
    doubt: str | None = None  # why it is plainly no table of votes, and what to do

    def check_is_table(self) -> None:
        if self.frame.is_empty():
            raise no_rows(self.label)
        if self.doubt:
            raise SqlirtError(self.doubt)


@dataclass(frozen=True)
class Reader:
    """One kind of file. `takes` names the `ReadOptions` that have a meaning for it."""

    recognises: Callable[[bytes], object]
    read: Callable[[File, ReadOptions], Sheet]
    takes: Collection[str] = ()


def folded(name: str) -> str:
    """What `comment-id`, `Comment ID` and `commentId` have in common."""
    return re.sub(r"[\W_]", "", name.casefold()) or name


def check_shape(label: str, n_rows: int, n_columns: int) -> None:
    if n_columns > limits.MAX_FILE_COLUMNS:
        raise SqlirtError(
            f"{label} has {n_columns:,} columns, and the limit is {limits.MAX_FILE_COLUMNS:,}. "
            "Save fewer columns, or one row for each vote."
        )
    if n_rows * n_columns > limits.MAX_FILE_CELLS:
        raise SqlirtError(
            f"{label} has {n_rows * n_columns:,} cells, and the limit is "
            f"{limits.MAX_FILE_CELLS:,}. Fit it in place, as a view in DuckDB."
        )


def repeated_names(names: Sequence[str]) -> list[str]:
    counts = Counter(name.casefold() for name in names)
    return sorted({name for name in names if counts[name.casefold()] > 1})


def check_names(label: str, names: Sequence[str], remedy: str = "") -> None:
    if repeated := repeated_names(names):
        raise SqlirtError(
            f"The header of {label} repeats {listed(repeated)}. "
            f"Each column needs a name of its own, whatever the letter case. {remedy}".strip()
        )
    if odd := [name for name in names if "\0" in name or not name]:
        raise SqlirtError(f"{label} has a column named {listed(odd)}. Give it a plainer name.")


def no_rows(label: str) -> SqlirtError:
    return SqlirtError(f"{label} has no rows of data under a header. Export it again.")
