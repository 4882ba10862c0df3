"""Storing a version's votes as their difference from those of an earlier one, its base."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.database.history import VersionRecord
from sqlirt.database.schema import Schema

# Where votes are added at a steady rate, each version repeats all that came since its base. This
# share makes those repeats and the new bases about equally costly, at half a percent a night.
_MOST_CHANGED = 0.1
_MOST_HELD = 20_000_000  # changed votes, which wait in memory

_ANSWER_BITS = 31

Keys = NDArray[np.int64]  # of votes: the point, followed by the answer's bits
Numbers = NDArray[np.int32]


@dataclass(frozen=True)
class Difference:
    base: int
    added: pl.DataFrame  # point, answer
    removed: pl.DataFrame


def from_base(
    db: Schema, record: VersionRecord, slices: Iterable[tuple[range, pl.DataFrame]]
) -> Difference | None:
    """None where the votes are better stored whole. The version's points and items are written.

    `slices` gives the points of each slice, and its votes in order.
    """
    allowed = min(_MOST_CHANGED * record.n_votes, _MOST_HELD)
    if not (base := _base(db, record)) or record.n_votes - base[1] > allowed:
        return None
    serial = base[0]
    points = _renumbering(db, record.serial, serial, "point")
    answers = _renumbering(db, record.serial, serial, "answer")
    # It ascends unless the order of the keys has changed, and then a slice's range is only wider.
    base_points = np.full(record.n_rows, -1, np.int32)
    base_points[points[points >= 0]] = np.flatnonzero(points >= 0)
    added, removed = [], []
    for rows, votes in slices:
        known = base_points[rows.start : rows.stop]
        old = db.frame(
            f"SELECT point, answer FROM {{irt}}._votes WHERE serial = {serial} AND point BETWEEN "
            f"{known[known >= 0].min(initial=len(points))} AND {known.max(initial=-1)}"
        )
        point = points.take(old["point"].to_numpy(), mode="clip")
        answer = answers.take(old["answer"].to_numpy(), mode="clip")
        is_shared = (point >= rows.start) & (point < rows.stop) & (answer >= 0)
        after = _keys(votes["point"].to_numpy(), votes["answer"].to_numpy())
        changed = _in_one_only(_keys(point, answer)[is_shared], after)
        is_added = after.searchsorted(changed, "right") > after.searchsorted(changed)
        added.append(changed[is_added])
        removed.append(changed[~is_added])
        if (allowed := allowed - len(changed)) < 0:
            return None
    return Difference(serial, _votes(added), _votes(removed))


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


def _renumbering(db: Schema, serial: int, base: int, what: str) -> Numbers:
    """The new number of each point or answer of the base, or -1. So is the last, for any beyond."""
    pairs = db.frame(
        f"WITH _bases AS MATERIALIZED (SELECT {serial} AS serial, {base} AS base) "
        f"FROM {db.helper(f'_shared_{what}s')}('_bases')"
    )
    new, old = (column.to_numpy() for column in pairs)
    numbers = np.full(old.max(initial=-1) + 2, -1, np.int32)
    numbers[old] = new
    return numbers


def _keys(points: Numbers, answers: Numbers) -> Keys:
    return points.astype(np.int64) << _ANSWER_BITS | answers


def _in_one_only(before: Keys, after: Keys) -> Keys:
    """A stable sort only has to merge the two, which are nearly always in order."""
    both = np.concatenate([before, after])
    both.sort(kind="stable")
    differs = np.concatenate([[True], both[1:] != both[:-1], [True]])
    return both[differs[:-1] & differs[1:]] if len(both) else both


def _votes(parts: list[Keys]) -> pl.DataFrame:
    points, answers = np.divmod(np.concatenate(parts), 1 << _ANSWER_BITS)
    return pl.DataFrame({"point": points, "answer": answers})
