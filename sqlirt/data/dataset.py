"""What goes into the engine: sparse responses, and the labels of their rows and items.

A *row* is one ideal point: a subject, or a subject in one term of a dynamic model. Rows and items
stand in an order that depends on their keys alone, so the input's row order never shows.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray


@dataclass(frozen=True)
class SparseVotes:
    """Observed votes by row. Within a row, items ascend and none repeats."""

    offsets: NDArray[np.int64]  # [rows + 1], from 0
    items: NDArray[np.int32]  # [votes]
    values: NDArray[Any]  # [votes], uint8: 0 is no or the lowest level. Counts are int32

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def n_votes(self) -> int:
        return len(self.items)

    def rows(self, first: int = 0) -> NDArray[np.int32]:
        """The row of each vote."""
        return np.arange(first, first + self.n_rows, dtype=np.int32).repeat(np.diff(self.offsets))

    def take(self, rows: NDArray[np.int64]) -> "SparseVotes":
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        votes = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return SparseVotes(offsets, self.items[votes], self.values[votes])


@dataclass(frozen=True)
class VoteSlice:
    """The votes of whole subjects, left in a file until they are needed.

    The file is the three arrays of `SparseVotes` as they lie in memory, since every sweep reads it.
    """

    path: str
    first_row: int
    n_rows: int
    n_votes: int

    @classmethod
    def write(cls, path: Path, first_row: int, votes: SparseVotes) -> "VoteSlice":
        with path.open("wb") as file:
            file.writelines(array.data for array in (votes.offsets, votes.items, votes.values))
        return cls(str(path), first_row, votes.n_rows, votes.n_votes)

    def load(self, is_brief: bool = False) -> SparseVotes:
        """For a brief use the file is mapped, which copies nothing but holds it open."""
        data = np.memmap(self.path, mode="c") if is_brief else np.fromfile(self.path, np.uint8)
        ends = 8 * (self.n_rows + 1) + np.array([0, 4 * self.n_votes])
        offsets, items, values = np.split(np.asarray(data), ends)
        kind = np.uint8 if len(values) == self.n_votes else np.int32
        return SparseVotes(offsets.view(np.int64), items.view(np.int32), values.view(kind))


class SavedSlice(VoteSlice):
    """One of a fit that waits to be written, as Parquet with `row`, `item` and `value`."""

    def load(self, is_brief: bool = False) -> SparseVotes:
        # A folder's name may look like a pattern, or like a partition such as row=1.
        frame = pl.read_parquet(self.path, glob=False, hive_partitioning=False)
        starts = np.arange(self.n_rows + 1, dtype=np.int32)
        offsets = np.searchsorted(frame["row"].to_numpy(), starts).astype(np.int64)
        return SparseVotes(offsets, frame["item"].to_numpy(), frame["value"].to_numpy())


def folder_of(votes: SparseVotes | tuple[VoteSlice, ...]) -> Path | None:
    """Where a streamed job keeps its votes, and pages what it has for each row."""
    return None if isinstance(votes, SparseVotes) else Path(votes[0].path).parent


@dataclass(frozen=True)
class Dataset:
    """Votes that are ready to fit, with all that a version keeps of its input."""

    votes: SparseVotes | tuple[VoteSlice, ...]

    # One line a row: `subject`, `term`, `name`, `party`, `ideology` (String, null where not
    # given; `term` is null in a static model), `time` (Float64: the term's place on the clock of
    # the walk, null in a static model), `weight` (Float64, null where not given), `n_votes`
    # (integer) and, where there are any, `attributes` (a Struct of Strings). A subject's rows are
    # adjacent and in order of time, with a row of no votes for each gap inside a career.
    rows: pl.DataFrame

    # One line an item: `item`, `term` (String; null where it has none or several), `n_levels`,
    # `n_votes` (integers), `codes` (List of Lists of Strings: the codes of each level, lowest
    # first) and, where there are any, `attributes` (a Struct of Strings).
    items: pl.DataFrame

    # One line for each subject and term with votes, where the votes have terms, else None:
    # `row` (integer) and the columns of `rows`, as they stood in that term.
    term_labels: pl.DataFrame | None = None

    # One line a term, in natural order: `term` (String), `time` (Float64). None without terms.
    terms: pl.DataFrame | None = None

    # What was read and not used: `subject`, `item`, `term` (String, null where the line is not
    # about one), `reason` (String), `n_votes` (Int64). Used and dropped votes sum to those read.
    dropped: pl.DataFrame | None = None

    # Changes with any vote, label or weight, and not with their order.
    fingerprint: str = ""

    # The role of each source column that has one, such as {"party_code": "party"}.
    roles: dict[str, str] = field(default_factory=dict)

    # The attributes whose source column holds numbers.
    numeric_attributes: frozenset[str] = frozenset()

    # For each label with coded values, its texts by code, in order: {"party": {"1": "Democrat"}}.
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def folder(self) -> Path | None:
        return folder_of(self.votes)
