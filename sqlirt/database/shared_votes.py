"""Storing a version's votes as their difference from those of an earlier one, its base."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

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
    points = renumbering(db, record.serial, serial, "point")
    answers = renumbering(db, record.serial, serial, "answer")
    # It ascends unless the order of the keys has changed, and then a slice's range is only wider.
    base_points = np.full(record.n_rows, -1, np.int32)
    base_points[points[points >= 0]] = np.flatnonzero(points >= 0)
    added, removed, here = [], [], np.full_like(points, -1)  # `points`, for one slice alone
    for rows, votes in slices:
        known = base_points[rows.start : rows.stop]
        known = known[known >= 0]
        old = db.frame(
            f"SELECT point, answer FROM {{irt}}._votes WHERE serial = {serial} AND point BETWEEN "
            f"{known.min(initial=len(points))} AND {known.max(initial=-1)}"
        )
        is_added, is_removed = np.ones(len(votes), bool), np.zeros(len(old), bool)
        here[known] = points[known]
        match_votes(*_arrays(votes), *_arrays(old), here, answers, is_added, is_removed)
        here[known] = -1
        point, answer = _arrays(old.filter(is_removed))
        added.append(votes.filter(is_added))
        removed.append(pl.DataFrame({"point": points[point], "answer": answers[answer]}))
        if (allowed := allowed - len(added[-1]) - len(removed[-1])) < 0:
            return None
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


def renumbering(db: Schema, serial: int, base: int, what: str) -> Numbers:
    """The new number of each point or answer of the base, or -1, up to the last that has one."""
    pairs = db.frame(
        f"WITH _bases AS MATERIALIZED (SELECT {serial} AS serial, {base} AS base) "
        f"FROM {db.helper(f'_shared_{what}s')}('_bases')"
    )
    new, old = (column.to_numpy() for column in pairs)
    numbers = np.full(old.max(initial=-1) + 1, -1, np.int32)
    numbers[old] = new
    return numbers


def _arrays(votes: pl.DataFrame) -> tuple[Numbers, Numbers]:
    return votes["point"].to_numpy(), votes["answer"].to_numpy()
