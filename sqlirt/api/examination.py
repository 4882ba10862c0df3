"""Computes the heavy checks of a version. The store is open only while its votes are read."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from sqlirt.data import Dataset, Progress, SparseVotes
from sqlirt.data.summary import PosteriorSummary
from sqlirt.database.connection import Database
from sqlirt.database.history import VersionRecord
from sqlirt.database.measurements import measured_rows
from sqlirt.database.schema import Schema
from sqlirt.database.stored_checks import stored_held_votes, stored_settings
from sqlirt.database.stored_fit import stored_dataset, stored_summary
from sqlirt.errors import SqlirtError
from sqlirt.ingest.encode.memory import TABULATED_ITEM, is_tabulated
from sqlirt.ingest.sources.table.settings import limited_memory
from sqlirt.spec import EM, Model
from sqlirt.spec.methods import method_from_dict
from sqlirt.spec.resources import Resources

if TYPE_CHECKING:
    from sqlirt.checks.held_out import HeldOut, Trial
    from sqlirt.checks.pairs import Pairs

# Bytes at the peak of the hungriest check. The program's are those of the libraries and of a tile
# of pairs, and DuckDB takes a quarter of the limit besides.
_PROGRAM, _VOTE, _ROW_AND_DIM, _OUR_SHARE = 300_000_000, 60, 1000, 0.75
_FEWEST_VOTES = 100_000


class Examination:
    """`sample` is the share of subjects that fits in `memory_limit`, by default the fit's own."""

    def __init__(
        self,
        record: VersionRecord,
        database: Database,
        progress: Progress | None = None,
        memory_limit: int | str | None = None,
    ) -> None:
        self.record, self.database, self.progress = record, database, progress
        self.model = Model.from_dict(record.specification["model"])
        self._method = method_from_dict(record.specification["method"])
        self._memory = Resources.of(None, memory_limit).memory_bytes
        self._memory = self._memory or self._method.resources.memory_bytes
        self.sample = _sample(record, self._memory)
        with database.read() as session:
            self.stored = stored_settings(Schema(session), record)
        self._fits: dict[int, HeldOut] = {}

    @contextmanager
    def reading(self) -> Iterator[Schema]:
        with self.database.read() as session, limited_memory(session, self._memory):
            yield Schema(session)

    @cached_property
    def dataset(self) -> Dataset:
        with self.reading() as db, db.session.transaction():
            return stored_dataset(db, self.record, self.sample)

    @cached_property
    def summary(self) -> PosteriorSummary:
        """Ask for it before `dataset`, and the store is opened once for both."""
        with self.database.lingering():
            points = self.dataset.rows["point"]
            with self.reading() as db, db.session.transaction():
                return stored_summary(db, self.record, points)

    def pairs(self, **keywords: Any) -> "Pairs":
        from sqlirt.checks.pairs import check_pairs  # SciPy is slow to import

        self.model.need_plain_votes("item_pairs")
        summary = self.summary
        threads = 1 if self._memory else self._method.resources.n_threads  # each holds a tile
        return check_pairs(
            self.dataset, summary, progress=self.progress, threads=threads, **keywords
        )

    @property
    def is_monotone(self) -> bool:
        """In one dimension. Bends would take a second one for ends against the middle."""
        model = self.model
        return model.likelihood == "cumulative" and self.record.dims == 1 and not model.is_mixture

    def rescored(self) -> pl.DataFrame:
        from sqlirt.checks.ends import rescored

        method = EM(threads=self._method.resources.threads)
        summary = self.summary
        return rescored(self.dataset, summary, self.model, method, self.progress)

    def label_name(self, label: str) -> str | None:
        """As the store spells it, or None where it has no such label."""
        query = "SELECT label FROM {irt}._label_names WHERE serial = ? AND spelling = lower(?)"
        with self.reading() as db:
            found = db.rows(query, [self.record.serial, str(label)])
        return found[0][0] if found else None

    def item_shifts(self, label: str, labels: Any = None) -> pl.DataFrame:
        """`item_index, value, shift, se, flagged, n`. `labels` has further ones."""
        from sqlirt.checks.dif import FEWEST_ANSWERS, item_shifts
        from sqlirt.checks.group_refit import Groups

        self.model.need_plain_votes("dif")
        points, votes = self.dataset.rows.select("point"), self.dataset.votes
        assert isinstance(votes, SparseVotes)
        with self.reading() as db, named(db, labels) as table:
            rows, [found] = measured_rows(db, self.record, [label], 1, table, self.sample)
        if found.name in ("subject", "name"):
            raise SqlirtError("dif compares groups. For single subjects, use subject_misfit.")
        # A static model keeps no vote's term, so a subject of several terms is in no term's group.
        rows = rows.with_columns(value=found.values).filter(pl.col("share") == 1)
        values = rows["value"].unique().sort(nulls_last=True)
        rows = rows.join(values.to_frame().with_row_index("group"), "value", nulls_equal=True)
        rows = points.join(rows, "point", "left", maintain_order="left")
        columns = rows["group", "term_order", "weight"].fill_null(0)
        groups = Groups(*(column.to_numpy() for column in columns.cast({"group": pl.Int64})))
        if np.sum(np.bincount(groups.group[groups.weight > 0]) >= FEWEST_ANSWERS) < 2:
            raise SqlirtError(
                f"dif needs two groups of {FEWEST_ANSWERS} or more, and the label {found.name!r} "
                "lacks them. In a static model, a subject of several terms is in no term's group."
            )
        shifts = item_shifts(votes, self.summary, groups)
        if shifts.is_empty():
            raise SqlirtError(
                f"No item has {FEWEST_ANSWERS} answers from each of two groups of {found.name!r}, "
                "so dif has nothing to compare. Choose a label whose groups share items."
            )
        value = values.gather(shifts["group"])
        return shifts.select("item_index", value, "shift", "se", "flagged", "n")

    def trial(self, **settings: Any) -> "Trial":
        from sqlirt.checks.held_out import Trial

        return Trial.of(self._method, **settings)

    def held_out(self, trial: "Trial", model: Model | None = None) -> "HeldOut":
        """`model` differs from the version's own in its dimensions at most."""
        from sqlirt.checks.held_out import hold_out

        model = model or self.model
        if model.dims not in self._fits or self._fits[model.dims].trial != trial:
            self._fits[model.dims] = hold_out(self.dataset, model, trial, self.progress)
        return self._fits[model.dims]

    def dimension_gain(self, trial: "Trial", dims: int | None) -> pl.DataFrame:
        from sqlirt.checks.held_out import by_dimension, gain_table

        return gain_table([self.held_out(trial, model) for model in by_dimension(self.model, dims)])

    def class_gain(self, trial: "Trial", classes: int | None) -> pl.DataFrame:
        from sqlirt.checks.class_counts import by_class_count, class_gain

        models = by_class_count(self.model, classes)
        return class_gain(self.dataset, models, trial, self.progress)

    def held_votes(self, settings: dict[str, Any]) -> pl.DataFrame:
        """By their keys. The stored ones serve where they agree with the settings given."""
        wanted, stored = self.trial(**settings).to_dict(), self.stored.get("held_out")
        if stored and all(stored[name] == wanted[name] for name in settings):
            with self.reading() as db:
                return stored_held_votes(db, self.record)
        return self.held_out(self.trial(**settings)).keyed(self.dataset)


@contextmanager
def named(db: Schema, table: Any) -> Iterator[str | None]:
    """The name that a table, or a frame, has in this session."""
    if isinstance(table, str | None):
        yield table
        return
    from sqlirt.ingest.sources.frame.convert import to_polars

    with db.session.registered(to_polars(table)) as name:
        yield name


def _sample(record: VersionRecord, memory_bytes: int | None) -> float:
    if memory_bytes is None:
        return 1
    needed = record.n_votes * _VOTE + record.n_rows * max(record.dims, 1) * _ROW_AND_DIM
    # The check of ends against the middle fits the unfolding model.
    has_table = is_tabulated(Model(likelihood="unfolding"), record.n_rows, record.n_items)
    tables = has_table * record.n_items * TABULATED_ITEM
    share = (_OUR_SHARE * memory_bytes - _PROGRAM - tables) / needed
    return min(max(share, _FEWEST_VOTES / record.n_votes), 1)
