"""The one encoder: from any source's batches to two dictionaries and a pair of codes a vote."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import call
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sqlirt.ingest.encode.blocks import BLOCK_VOTES
from sqlirt.ingest.encode.chronology import is_text, is_wide, recency
from sqlirt.ingest.encode.dictionary import Coded, Dictionary, Lines
from sqlirt.ingest.encode.encoding import Batch, Column, Counts, DictionaryEncoding, Side
from sqlirt.ingest.encode.keys import check_plain, spell, take, take_paged
from sqlirt.ingest.encode.source import Field, Join, SideColumns, Source
from sqlirt.ingest.encode.spill import FileSpill, MemorySpill
from sqlirt.ingest.pipeline import map_ahead

_PIECE_VOTES = BLOCK_VOTES // 2

# Told the votes and the dictionaries' lines so far, after each batch.
Watcher = Callable[[int, int], None]


class Encoder:
    """Holds the codes, in memory or in `folder`, until the dictionaries are complete."""

    def __init__(self, source: Source, folder: Path | None) -> None:
        self._source, self._folder, roles = source, folder, source.roles
        self._spill = FileSpill(folder) if folder else MemorySpill(0)
        self._voters = Dictionary(len(roles.voters.identity))
        self._answers = Dictionary(len(roles.answers.identity))
        self._stamps = Dictionary(1)
        self._n_batches = 0

    def encode(self, threads: int, watch: Watcher) -> DictionaryEncoding | None:
        """None says that the source is empty."""
        source, roles, n_votes = self._source, self._source.roles, 0
        results: Iterator[Any] = map_ahead(call, self._tasks(), threads)
        for parts in zip(*[results] * (3 if roles.latest else 2), strict=True):
            self._add(*parts)
            n_votes += len(parts[0].codes)
            watch(n_votes, max(map(len, (self._voters, self._answers, self._stamps))))
        if not n_votes:
            return None
        ranks = recency(self._stamps.finish(None).columns[0]) if len(self._stamps) else None
        return DictionaryEncoding(
            _side(
                roles.voters, self._voters.finish(self._folder), source.join_subjects, self._folder
            ),
            _side(roles.answers, self._answers.finish(None), source.join_items),
            self._batches(ranks),
        )

    def _tasks(self) -> Iterator[Callable[[], Coded | Counts]]:
        for batch in self._source.batches:
            if len(batch):
                yield partial(self._code_voters, batch)
                yield partial(self._code_answers, batch)
                if self._source.roles.latest:
                    yield partial(self._code_recency, batch)

    def _code_voters(self, batch: pl.DataFrame) -> Coded:
        names = self._source.roles.voters.in_votes
        codes, lines, words = self._voters.encode([_column(batch, name) for name in names])
        if n_items := len(self._source.wide_items):
            codes, lines = np.tile(codes, n_items), Lines(lines.columns, lines.counts * n_items)
        return Coded(codes, lines, words)

    def _code_answers(self, batch: pl.DataFrame) -> Coded:
        side, items = self._source.roles.answers, self._source.wide_items
        if not items:
            columns = [_column(batch, name) for name in side.in_votes]
        else:
            which = np.repeat(np.arange(len(items), dtype=np.uint32), len(batch))
            long = {
                side.keys[0]: take(pl.Series(items, dtype=pl.Enum(items)), which),
                side.response: _stacked([_column(batch, item) for item in items]),
            }
            columns = [
                long[name] if name in long else pl.concat([_column(batch, name)] * len(items))
                for name in side.in_votes
            ]
        return self._answers.encode(columns)

    def _code_recency(self, batch: pl.DataFrame) -> Coded | Counts:
        """Values that can be ranked only among all others go through a dictionary."""
        assert self._source.roles.latest
        values = _column(batch, self._source.roles.latest)
        return (
            self._stamps.encode([values]) if is_text(values) or is_wide(values) else recency(values)
        )

    def _add(self, voters: Coded, answers: Coded, latest: Coded | Counts | None = None) -> None:
        is_kept = self._has_response(answers)
        coded: dict[str, np.ndarray] = {
            "voters": self._voters.add(voters),
            "answers": self._answers.add(answers),
        }
        if latest is not None:
            stamps = self._stamps.add(latest) if isinstance(latest, Coded) else latest
            n_items = len(self._source.wide_items)
            coded["recency"] = np.tile(stamps, n_items) if n_items else stamps
        for name, codes in coded.items():
            self._spill.add(self._n_batches, name, codes if is_kept is None else codes[is_kept])
        self._n_batches += 1

    def _has_response(self, answers: Coded) -> np.ndarray | None:
        """Empty cells need only be counted. Where they are most of a batch, they are not held."""
        side = self._source.roles.answers
        if side.response is None:
            return None
        is_filled = answers.lines.columns[side.in_votes.index(side.response)].is_not_null()
        n_filled = answers.lines.counts[is_filled.to_numpy()].sum()
        if self._source.roles.latest or 2 * n_filled > len(answers.codes):
            return None
        return is_filled.to_numpy()[answers.codes]

    def _batches(self, ranks: np.ndarray | None) -> Iterator[Batch]:
        for batch in range(self._n_batches):
            voters, answers = (self._spill.take(batch, n, np.int32) for n in ("voters", "answers"))
            latest = None
            if ranks is not None:
                latest = ranks[self._spill.take(batch, "recency", np.int32)]
            elif self._source.roles.latest:
                latest = self._spill.take(batch, "recency", np.int64)
            for start in range(0, len(voters), _PIECE_VOTES):
                piece = slice(start, start + _PIECE_VOTES)
                yield Batch(
                    voters[piece], answers[piece], None if latest is None else latest[piece]
                )


def _column(batch: pl.DataFrame, name: str) -> pl.Series:
    """Without its name, which Polars may take for a pattern."""
    values = batch.get_column(name).alias("")
    check_plain(name, values)
    return values


def _stacked(columns: list[pl.Series]) -> pl.Series:
    kinds = {column.dtype for column in columns}
    if len(kinds) > 1:
        is_numeric = all(kind.is_integer() or kind.is_float() for kind in kinds)
        columns = [c.cast(pl.Float64) if is_numeric else spell(c) for c in columns]
    return pl.concat(columns, rechunk=True)


def _side(side: SideColumns, lines: Lines, join: Join | None, folder: Path | None = None) -> Side:
    own = dict(zip(side.in_votes, lines.columns, strict=True))
    counts, joined = lines.counts, {}
    if join and (names := side.extras(is_joined=True)):
        matches = join(own)
        line = matches.to_series().to_numpy()
        # A line with several matches is repeated at the end, with no votes.
        order = np.argsort(line, kind="stable")
        is_repeat = np.append(False, np.diff(line[order]) == 0)
        order = np.concatenate([order[~is_repeat], order[is_repeat]])
        joined = {
            name: take_paged(folder, matches.to_series(k), order) for k, name in enumerate(names, 1)
        }
        if is_repeat.any():
            own = {name: take_paged(folder, values, line[order]) for name, values in own.items()}
            counts = np.append(counts, np.zeros(is_repeat.sum(), np.int64))

    def column(field: Field) -> Column:
        return Column(field.column, (joined if field.is_joined else own)[field.column])

    return Side(
        [column(Field(name)) for name in side.keys],
        column(Field(side.term)) if side.term else None,
        {label: column(field) for label, field in side.labels.items()},
        counts,
        column(side.weight) if side.weight else None,
        column(Field(side.response)) if side.response else None,
        column(side.drop_reason) if side.drop_reason else None,
        bool(joined),
    )
