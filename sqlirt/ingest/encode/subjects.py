"""Numbers subjects and their terms, and lays out the rows of a dataset.

A *cell* is a subject in one term. A *line* is what may vote once on an item: a subject, or in a
dynamic model a cell. The lines that keep a vote, with the gaps inside careers, become the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from sqlirt.data.pages import by_rows, paged, paged_frame, row_slices
from sqlirt.errors import SqlirtError
from sqlirt.ingest.encode.chronology import Terms
from sqlirt.ingest.encode.dropped import Dropped
from sqlirt.ingest.encode.encoding import Column, Counts, Indices, Side, offsets_of, sum_by
from sqlirt.ingest.encode.keys import number_keys, rank_where, take, take_paged
from sqlirt.ingest.encode.labels import (
    check_weights,
    in_one_case,
    in_one_unit,
    label_texts,
    one_each,
    value_labels,
    weights_as_numbers,
)
from sqlirt.limits import MAX_IDEAL_POINTS
from sqlirt.spec import Votes
from sqlirt.spec.votes import ROLES

# Told the keys of all subjects, it names those whose votes are not to be used.
KeptOut = Callable[[pl.Series], list[str]]


@dataclass(frozen=True)
class Rows:
    frame: pl.DataFrame
    term_labels: pl.DataFrame | None
    starts: Counts  # [all subjects + 1]: each one's first row; a dropped subject has none


class Subjects:
    """All the subjects that were read, kept or not. With a `folder`, all that is kept is paged."""

    def __init__(
        self,
        voters: Side,
        term_of: Indices,
        terms: Terms,
        votes: Votes,
        is_dynamic: bool,
        kept_out: KeptOut | None = None,
        folder: Path | None = None,
    ) -> None:
        self._folder = folder
        self._voters, self.terms, self.is_dynamic = voters, terms, is_dynamic
        self.value_labels = value_labels(voters.labels, votes)
        subject_of, self.keys = number_keys([key.values for key in voters.keys], folder)
        self.n_keyless_votes = int(voters.counts[subject_of < 0].sum())
        left_out = kept_out(self.keys) if kept_out else []
        self.has_left_out = bool(left_out)
        if left_out:
            is_kept = ~self.keys.is_in(left_out).to_numpy()
            places = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), -1).astype(np.int32)
            subject_of, self.keys = places[subject_of], self.keys.filter(is_kept)
        subject_of, in_order = (
            paged(folder, subject_of),
            paged(folder, np.arange(len(self.keys) + 1)),
        )
        if voters.term is None and not is_dynamic:
            self._cell_of, self.cell_subjects, self.cell_starts = (
                subject_of,
                in_order[:-1],
                in_order,
            )
            self.cell_terms = np.zeros(len(self.keys), np.int32)
        else:
            cells = _cells(subject_of, term_of, len(terms), is_dynamic)
            self._cell_of, self.cell_subjects, self.cell_terms = (paged(folder, a) for a in cells)
            counts = np.bincount(self.cell_subjects, minlength=len(self.keys))
            self.cell_starts = paged(folder, offsets_of(counts))
        self.line_of = self._cell_of if is_dynamic else subject_of
        self.line_starts = self.cell_starts if is_dynamic else in_order

    def votes_before(self) -> Counts:
        """For each subject and the end, missing votes included."""
        by_line = offsets_of(sum_by(self.line_of, self._voters.counts, self.line_starts[-1]))
        return by_line[self.line_starts] if self.is_dynamic else by_line

    def most_rows(self) -> int:
        """How many rows there are where no vote is dropped."""
        if not self.is_dynamic:
            return len(self.keys)
        first, last = _runs(self.cell_subjects)
        return int((self.cell_terms[last] - self.cell_terms[first] + 1).sum())

    def describe_line(self, line: int) -> str:
        return self._describe_cell(line) if self.is_dynamic else f"subject {self.keys[line]!r}"

    def keep(self, cell_votes: Counts, dropped: Dropped) -> Rows:
        folder = self._folder
        used = paged(folder, np.flatnonzero(cell_votes))
        starts = paged(folder, self._row_starts(used, dropped))
        cells = self._label_cells(used, by_rows(folder, cell_votes.take, used))
        if self._voters.term is None:
            return Rows(cells, None, starts)
        subject, term = self.cell_subjects[used], self.cell_terms[used]
        first, last = _runs(subject)
        row: Counts = starts[subject]
        if self.is_dynamic:
            row = row + term - np.repeat(term[first], last - first + 1)
            frame = self._fill_gaps(cells, row, term, starts[-1])
        else:
            frame = cells[last.astype(np.uint32)].with_columns(
                term=pl.lit(None, pl.String),
                time=pl.lit(None, pl.Float64),
                n_votes=np.add.reduceat(cell_votes[used], first),
            )
        term_labels = cells.select(pl.Series("row", row, pl.Int32), pl.all())
        term_labels = term_labels if term.all() else term_labels.filter(term > 0)
        return Rows(paged_frame(folder, frame), paged_frame(folder, term_labels), starts)

    def _row_starts(self, used: Counts, dropped: Dropped) -> Counts:
        n_rows = np.zeros(len(self.keys), np.int64)
        if self.is_dynamic:
            subject, term = self.cell_subjects[used], self.cell_terms[used]
            first, last = _runs(subject)
            n_rows[subject[first]] = term[last] - term[first] + 1
        else:
            for rows in row_slices(len(used)):
                n_rows[self.cell_subjects[used[rows]]] = 1
        starts = offsets_of(n_rows)
        if starts[-1] > MAX_IDEAL_POINTS:
            raise SqlirtError(
                f"There are {starts[-1]:,} ideal points, and the limit is {MAX_IDEAL_POINTS:,}. "
                "Use longer terms, or fit a part with where."
            )
        if len(gone := np.flatnonzero(n_rows == 0)):
            keys = take_paged(self._folder, self.keys, gone)
            dropped.name("subject without votes", n_rows[gone], subject=keys)
        return starts

    def _fill_gaps(
        self, cells: pl.DataFrame, row: Counts, term: Indices, n_rows: int
    ) -> pl.DataFrame:
        """A gap has the labels of the term before it."""
        if len(cells) == n_rows:
            return cells
        before = np.repeat(np.arange(len(row)), np.diff(row, append=n_rows))
        since = np.arange(n_rows) - row[before]
        return cells[before.astype(np.uint32)].with_columns(
            term=take(self.terms.texts, term[before] + since),
            time=take(self.terms.times, term[before] + since),
            n_votes=np.where(since, 0, cells["n_votes"].to_numpy()[before]),
        )

    def _label_cells(self, used: Counts, n_votes: Counts) -> pl.DataFrame:
        labels, weight = self._labels_of(used)
        no_text, no_number = pl.lit(None, pl.String), pl.lit(None, pl.Float64)
        is_all = len(used) == len(self.cell_subjects) == len(self.keys) and not self.is_dynamic
        has_terms = self._voters.term is not None

        def of_cells(values: pl.Series, places: np.ndarray) -> pl.Series:
            return take_paged(self._folder, values, places[used])

        columns: dict[str, pl.Series | pl.Expr] = {
            "subject": self.keys if is_all else of_cells(self.keys, self.cell_subjects),
            "term": of_cells(self.terms.texts, self.cell_terms) if has_terms else no_text,
            **{role: labels.pop(role, no_text) for role in ROLES},
            "time": of_cells(self.terms.times, self.cell_terms) if has_terms else no_number,
            "weight": no_number if weight is None else weight,
            "n_votes": pl.Series(n_votes),
        }
        if labels:
            columns["attributes"] = pl.DataFrame(labels).to_struct()
        return pl.select(eager=True, **columns)

    def _labels_of(self, used: Counts) -> tuple[dict[str, pl.Series], pl.Series | None]:
        voters = self._voters
        if not voters.labels and voters.weight is None:
            return {}, None
        folder, owners = self._folder, self._owners(used)
        remedy = (
            "Keep one value for each subject and term."
            if voters.term is not None
            else "Keep one value for each subject or, if it changes over time, give term."
        )

        def describe(owner: int) -> str:
            return self._describe_cell(int(used[owner]))

        def of_cells(column: Column) -> pl.Series:
            return one_each(column, voters.counts, owners, len(used), describe, remedy, folder)

        labels = {}
        for label, column in voters.labels.items():
            name, texts = label_texts(column, self.value_labels.get(label), folder)
            # Other labels may be ids, in which letter case counts.
            if label in ("party", "ideology") and label not in self.value_labels:
                texts = in_one_case(texts, voters.counts)
            labels[label] = of_cells(Column(name, texts))
        if voters.weight is None:
            return labels, None
        weight = of_cells(weights_as_numbers(voters.weight, owners, describe))
        check_weights(voters.weight.name, weight, describe)
        weight = in_one_unit(weight, self.cell_terms[used]) if voters.term else weight
        return labels, weight

    def _owners(self, used: Counts) -> Indices:
        """The place of each voter's cell among those that are used, or -1."""
        place = np.full(len(self.cell_subjects) + 1, -1, np.int32)
        place[used] = np.arange(len(used), dtype=np.int32)
        return by_rows(self._folder, place.take, self._cell_of)

    def _describe_cell(self, cell: int) -> str:
        term = self.terms.texts[int(self.cell_terms[cell])]
        subject = f"subject {self.keys[int(self.cell_subjects[cell])]!r}"
        return subject if term is None else f"{subject} in term {term!r}"


def _cells(
    subject_of: Indices, term_of: Indices, n_terms: int, needs_term: bool
) -> tuple[Indices, Indices, Indices]:
    """Each voter's cell or -1, and each cell's subject and term."""
    is_placed = (subject_of >= 0) & ((term_of > 0) | (not needs_term))
    cell_of, first = rank_where(subject_of.astype(np.int64) * n_terms + term_of, is_placed)
    return cell_of, subject_of[first], term_of[first]


def _runs(values: Indices) -> tuple[Counts, Counts]:
    """The first and last position of each run of equal values."""
    is_edge = np.full(len(values) + 1, len(values) > 0)
    np.not_equal(values[1:], values[:-1], out=is_edge[1:-1])
    edges = np.flatnonzero(is_edge)
    return edges[:-1], edges[1:] - 1
