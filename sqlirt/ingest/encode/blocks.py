"""Sorts votes in blocks of whole subjects.

A block is small enough to sort in the processor's cache, on a thread of its own, and to be a slice
on disk. So one path serves a survey in memory and a hundred million votes under a memory limit.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import TypeVar

import numpy as np

from sqlirt.data import SparseVotes, VoteSlice
from sqlirt.data.pages import ROWS_AT_ONCE, release, stacked
from sqlirt.ingest.encode.encoding import Batch, Counts, Indices, Mask, offsets_of
from sqlirt.ingest.encode.items import Choices
from sqlirt.ingest.encode.spill import FileSpill, MemorySpill
from sqlirt.ingest.encode.subjects import Rows, Subjects
from sqlirt.ingest.kernels import _sorting
from sqlirt.ingest.pipeline import map_ahead

BLOCK_VOTES = 2_000_000
FEWEST_SLICES = 4

_EXAMPLES = 3

# Each block takes its part of a batch in one write, which costs as much as a few thousand votes.
_FEWEST_FOR_A_BLOCK, _LARGEST_BATCH = 8192, 4_000_000

T = TypeVar("T")


@dataclass(frozen=True)
class Deduplicated:
    choice_votes: Counts
    repeats: int
    replaced: int
    conflicts: int
    examples: list[list[int]]  # the line and item of the first conflicts


class Blocks:
    """Call `partition`, `deduplicate` and `decode`, and then `gather` or `write`."""

    value_type: type[np.integer] = np.uint8

    def __init__(
        self, subjects: Subjects, choices: Choices, n_votes: int, folder: Path | None, threads: int
    ) -> None:
        self._subjects, self._choices, self._threads = subjects, choices, threads
        wanted = max(-(-n_votes // BLOCK_VOTES), FEWEST_SLICES if folder else 1)
        if folder:  # with short records, a slice's rows take more memory than its votes
            wanted = max(wanted, int(subjects.line_starts[-1]) // ROWS_AT_ONCE)
        if not folder and wanted > 1:  # only slices must not depend on the threads
            wanted += -wanted % threads
        self._subject_starts = _cut(subjects, wanted)
        self._line_starts = subjects.line_starts[self._subject_starts]
        self._n_blocks = len(self._subject_starts) - 1
        blocks = np.arange(self._n_blocks, dtype=np.int32)
        self._block_of_line = np.repeat(blocks, np.diff(self._line_starts))
        expected = 0 if self._n_blocks == 1 else n_votes // self._n_blocks
        self._spill = FileSpill(folder) if folder else MemorySpill(expected)
        self._locks = [Lock() for _ in range(self._n_blocks)]
        self._folder, self._has_latest = folder, False

    def partition(self, batches: Iterable[Batch]) -> Iterator[int]:
        """Hand votes to their blocks. Yields each batch's count of those with a needed answer."""
        fewest = min(_FEWEST_FOR_A_BLOCK * self._n_blocks, _LARGEST_BATCH)
        return map_ahead(self._add, _joined(batches, fewest), min(self._threads, self._n_blocks))

    def _add(self, batch: Batch) -> int:
        lines = _recode(batch.voters, self._subjects.line_of)
        choices = _recode(batch.answers, self._choices.of_answer)
        columns: dict[str, np.ndarray] = {"lines": lines, "choices": choices}
        if batch.latest is not None:
            columns["latest"], self._has_latest = batch.latest, True
        n_needed = len(choices)
        if n_needed and min(lines.min(), choices.min()) < 0:
            n_needed = int(np.count_nonzero(choices >= 0))
            is_usable = (lines | choices) >= 0
            columns = {name: column[is_usable] for name, column in columns.items()}
        starts = np.array([0, len(columns["lines"])])
        if self._n_blocks > 1:
            blocks = _sorting.look_up(self._block_of_line, columns["lines"])
            starts = _group(blocks, self._n_blocks, columns)
        for block in np.flatnonzero(np.diff(starts)).tolist():
            with self._locks[block]:
                for name, column in columns.items():
                    self._spill.add(block, name, column[starts[block] : starts[block + 1]])
        return n_needed

    def deduplicate(self) -> Deduplicated:
        """Sort each block, and leave one vote for each line and item."""
        choice_votes = np.zeros(len(self._choices.item), np.int64)
        lock = Lock()

        def deduplicate_block(block: int) -> tuple[tuple[int, int, int], Counts]:
            offsets, choices, latest = self._sorted(block)
            kept, examples = np.zeros_like(choice_votes), np.zeros((_EXAMPLES, 2), np.int64)
            counts = _sorting.deduplicate(
                offsets, choices, latest, self._choices.item, self._choices.value, kept, examples
            )
            self._spill.add(block, "offsets", offsets)
            self._spill.put(block, "choices", choices[: offsets[-1]])
            examples[:, 0] += self._line_starts[block]
            with lock:
                np.add(choice_votes, kept, out=choice_votes)
            return counts, examples[: counts[2]]

        counts, examples = zip(*self._each(deduplicate_block), strict=True)
        repeats, replaced, conflicts = np.sum(counts, axis=0).tolist()
        first = np.concatenate(examples)[:_EXAMPLES].tolist()
        return Deduplicated(choice_votes, repeats, replaced, conflicts, first)

    def neighbours(self, is_marked: Mask) -> Mask:
        """The choices of all subjects that made a marked one."""
        is_found = np.zeros_like(is_marked)

        def search_block(block: int) -> None:
            first, end = self._subject_starts[block : block + 2]
            lines = self._subjects.line_starts[first : end + 1]
            offsets = self._spill.peek(block, "offsets", np.int64)[lines - lines[0]]
            choices = self._spill.peek(block, "choices", np.int32)
            _sorting.mark_neighbours(
                offsets, choices, is_marked.view(np.uint8), is_found.view(np.uint8)
            )

        self._each(search_block)
        return is_found

    def decode(self, item_of_choice: Indices) -> Counts:
        """Turn choices into items and values, without item -1. Returns each cell's votes."""
        subjects = self._subjects
        has_several_terms = len(subjects.cell_terms) > subjects.line_starts[-1]
        term_of = np.where(item_of_choice < 0, np.int32(-1), self._choices.term)

        def decode_block(block: int) -> Counts:
            offsets = self._spill.take(block, "offsets", np.int64)
            choices = self._spill.peek(block, "choices", np.int32)
            if has_several_terms:
                first, end = self._subject_starts[block : block + 2]
                cells = subjects.cell_starts[first : end + 1]
                terms = subjects.cell_terms[cells[0] : cells[-1]]
                by_term = _sorting.count_by_term(
                    offsets, choices, term_of, cells - cells[0], terms, len(subjects.terms)
                )
            values, by_line = _sorting.decode(offsets, choices, item_of_choice, self._choices.value)
            self._spill.put(block, "choices", choices[: len(values)])  # which are now items
            self._spill.add(block, "values", values)
            return by_term if has_several_terms else by_line

        return stacked(self._folder, ((counts,) for counts in self._in_turn(decode_block)))[0]

    def gather(self, rows: Rows) -> SparseVotes:
        offsets = offsets_of(rows.frame["n_votes"].to_numpy())
        take, kind = self._spill.take, self.value_type
        if self._n_blocks == 1:
            return SparseVotes(offsets, take(0, "choices", np.int32), take(0, "values", kind))
        votes = SparseVotes(offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1], kind))
        starts = offsets[rows.starts[self._subject_starts]]

        def copy_block(block: int) -> None:
            votes.items[starts[block] : starts[block + 1]] = take(block, "choices", np.int32)
            votes.values[starts[block] : starts[block + 1]] = take(block, "values", kind)

        self._each(copy_block)
        return votes

    def write(self, rows: Rows, folder: Path) -> tuple[VoteSlice, ...]:
        row_starts = rows.starts[self._subject_starts].tolist()

        def write_block(block: int) -> VoteSlice | None:
            first, end = row_starts[block : block + 2]
            votes = SparseVotes(
                offsets_of(rows.frame["n_votes"][first:end].to_numpy()),
                self._spill.take(block, "choices", np.int32),
                self._spill.take(block, "values", self.value_type),
            )
            path = folder.resolve() / f"slice-{block:05}"
            return VoteSlice.write(path, first, votes) if first < end else None

        return tuple(piece for piece in self._each(write_block) if piece)

    def _sorted(self, block: int) -> tuple[Counts, Indices, Counts | None]:
        first, end = self._line_starts[block : block + 2].tolist()
        lines = self._spill.take(block, "lines", np.int32)
        lines -= first
        columns = {"lines": lines, "choices": self._spill.peek(block, "choices", np.int32)}
        if self._has_latest:
            columns["latest"] = self._spill.take(block, "latest", np.int64)
        if not _sorting.rises_by_line(lines, columns["choices"], end - first):
            _group(columns["choices"], len(self._choices.item), columns)
        offsets = _group(columns.pop("lines"), end - first, columns)
        return offsets, columns["choices"], columns.get("latest")

    def _each(self, work: Callable[[int], T]) -> list[T]:
        return list(self._in_turn(work))

    def _in_turn(self, work: Callable[[int], T]) -> Iterator[T]:
        for result in map_ahead(work, range(self._n_blocks), min(self._threads, self._n_blocks)):
            release()
            yield result


def _cut(subjects: Subjects, n_blocks: int) -> Counts:
    """The first subject of each block, and the end."""
    n_subjects = len(subjects.keys)
    if n_blocks == 1 or not n_subjects:
        return np.array([0, n_subjects])
    before = subjects.votes_before()
    cuts = np.searchsorted(before, before[-1] * np.arange(n_blocks) // n_blocks)
    return np.unique(np.append(cuts, n_subjects))


def _joined(batches: Iterable[Batch], fewest: int) -> Iterator[Batch]:
    """The same votes, in batches of at least so many but for the last."""
    remaining = iter(batches)
    for first in remaining:
        parts, count = [first], len(first.voters)
        while count < fewest and (part := next(remaining, None)):
            parts.append(part)
            count += len(part.voters)
        if len(parts) > 1:
            columns = zip(*parts, strict=True)
            first = Batch._make(c[0] if c[0] is None else np.concatenate(c) for c in columns)
        del parts
        yield first


def _recode(codes: Indices, table: Indices) -> Indices:
    return _sorting.look_up(table, codes, codes if codes.flags.writeable else None)


def _group(keys: Indices, n_keys: int, columns: dict[str, np.ndarray]) -> Counts:
    """Put the columns in order of `keys`, stably. Returns where each key begins."""
    is_sorted = not (keys[1:] < keys[:-1]).any()
    if is_sorted and 64 * n_keys < len(keys):  # long runs, which are slow to count one by one
        return np.searchsorted(keys, np.arange(n_keys + 1, dtype=keys.dtype))
    starts = offsets_of(_sorting.tally(keys, n_keys))
    if not is_sorted:
        if "latest" in columns:
            columns["latest"], _ = _sorting.scatter(keys, starts, columns["latest"])
        columns["choices"], lines = _sorting.scatter(
            keys, starts, columns["choices"], columns.get("lines")
        )
        if "lines" in columns:
            columns["lines"] = lines
    return starts
