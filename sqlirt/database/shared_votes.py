"""Storing a version's votes as their difference from those of an earlier one, its base."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.data import SparseVotes
from sqlirt.database.history import VersionRecord
from sqlirt.database.schema import Schema
from sqlirt.ingest.kernels._differences import match_votes

# Where votes are added at a steady rate, each version repeats all that came since its base. This
# share makes those repeats and the new bases about equally costly, at half a percent a night.
_MOST_CHANGED = 0.1
_MOST_HELD = 20_000_000  # changed votes, which wait in memory

Numbers = NDArray[np.int32]


@dataclass(frozen=True)
class Difference:
    base: int
    added: pl.DataFrame  # point, answer
    removed: pl.DataFrame


class Renumberings:
    """The new number of each point or answer of a base, or -1, up to the last that has one.

    The version's points and items must have been written.
    """

    def __init__(self, db: Schema, serial: int) -> None:
        self._db, self._serial = db, serial
        self._found: dict[tuple[int, str], Numbers] = {}

    def of(self, base: int, what: Literal["points", "answers"]) -> Numbers:
        if (base, what) not in self._found:
            pairs = self._db.frame(
                f"WITH _bases AS MATERIALIZED (SELECT {self._serial} AS serial, {base} AS base) "
                f"FROM {self._db.helper(f'_shared_{what}')}('_bases')"
            )
            new, old = (column.to_numpy() for column in pairs)
            self._found[base, what] = numbers = np.full(old.max(initial=-1) + 1, -1, np.int32)
            numbers[old] = new
        return self._found[base, what]


def from_base(
    db: Schema,
    record: VersionRecord,
    renumberings: Renumberings,
    slices: Iterable[tuple[int, SparseVotes, Numbers]],
) -> Difference | None:
    """None where the votes are better stored whole.

    `slices` gives the first point of each slice, its votes, and their answers.
    """
    allowed = min(_MOST_CHANGED * record.n_votes, _MOST_HELD)
    if not (base := _base(db, record)) or record.n_votes - base[1] > allowed:
        return None
    serial = base[0]
    new_point, new_answer = renumberings.of(serial, "points"), renumberings.of(serial, "answers")
    # It ascends unless the order of the keys has changed, and then a slice's range is only wider.
    base_points = np.full(record.n_rows, -1, np.int32)
    base_points[new_point[new_point >= 0]] = np.flatnonzero(new_point >= 0)
    added, removed = [], [_lines(new_point[:0], new_answer[:0])]
    for first, votes, answers in slices:
        known = base_points[first : first + votes.n_rows]
        known = known[known >= 0]
        is_added = np.ones(votes.n_votes, bool)
        for batch in db.batches(
            f"SELECT point, answer FROM {{irt}}._votes WHERE serial = {serial} AND point BETWEEN "
            f"{known.min(initial=len(new_point))} AND {known.max(initial=-1)}"
        ):
            old_points, old_answers = (cast(Numbers, np.from_dlpack(c)) for c in batch.columns)
            is_removed = np.zeros(len(batch), bool)
            match_votes(
                votes.offsets,
                answers,
                first,
                old_points,
                old_answers,
                new_point,
                new_answer,
                is_added,
                is_removed,
            )
            gone = np.flatnonzero(is_removed)
            removed.append(_lines(new_point[old_points[gone]], new_answer[old_answers[gone]]))
            allowed -= len(gone)
        new = np.flatnonzero(is_added)
        if (allowed := allowed - len(new)) < 0:
            return None
        added.append(_lines(votes.offsets.searchsorted(new, "right") + (first - 1), answers[new]))
    return Difference(serial, pl.concat(added), pl.concat(removed))


def _base(db: Schema, record: VersionRecord) -> tuple[int, int] | None:
    """The serial and the count of votes of the published version's base, or else its own.

    A version that was ever published keeps its subjects and items until its model is dropped.
    """
    found = db.rows(
        "SELECT serial, n_votes FROM {irt}.versions WHERE serial = ("
        "SELECT coalesce(b.base, CASE WHEN r.serial IS NULL THEN m.published_serial END) "
        "FROM {irt}.models m LEFT JOIN {irt}._vote_bases b ON b.serial = m.published_serial "
        "LEFT JOIN {irt}._reduced r ON r.serial = m.published_serial WHERE m.model = ?)",
        [record.model],
    )
    return found[0] if found else None


def _lines(points: NDArray[np.integer], answers: Numbers) -> pl.DataFrame:
    return pl.DataFrame({"point": points.astype(np.int32), "answer": answers})
