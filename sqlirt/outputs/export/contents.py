"""Which lines of the store go into an export."""

import json
from collections.abc import Iterator, Set
from dataclasses import dataclass

import polars as pl

from sqlirt.database.contents import is_bulk, is_for_refits, is_personal
from sqlirt.database.erasure import without_subjects
from sqlirt.database.history import VersionRecord
from sqlirt.database.privacy import shareable_runs
from sqlirt.database.schema import Schema
from sqlirt.database.stored_fit import stored
from sqlirt.outputs.export.past import changes_since
from sqlirt.outputs.export.summaries import Summaries


@dataclass(frozen=True)
class Contents:
    """`published` are the versions to export, of which some are `earlier` ones.

    Those that are `withheld` keep their individuals back. With `has_history` the runs go too.
    """

    db: Schema
    published: list[VersionRecord]
    withheld: list[VersionRecord]
    summaries: Summaries | None
    earlier: list[VersionRecord]
    has_history: bool

    @property
    def current(self) -> list[VersionRecord]:
        return [record for record in self.published if record not in self.earlier]

    def publications(self) -> pl.DataFrame:
        query = "FROM {irt}.publications WHERE list_contains(?, model) ORDER BY sequence"
        return self.db.frame(query, [[record.model for record in self.current]])

    def runs(self) -> pl.DataFrame:
        models = [record.model for record in self.current if self.has_history]
        return shareable_runs(self.db, models, [record.model for record in self.withheld])

    def changes(self) -> Iterator[tuple[VersionRecord, VersionRecord, pl.DataFrame]]:
        """From each earlier version to its model's current one."""
        current = {record.model: record for record in self.current}
        for earlier in self.earlier:
            for frame in changes_since(self.db, now := current[earlier.model], earlier):
                yield now, earlier, frame

    def lines(self, table: str, columns: Set[str], record: VersionRecord) -> pl.DataFrame:
        """What may leave of a version's lines in a table, in the order written."""
        is_withheld = record in self.withheld
        conditions = [f"serial = {record.serial}"]
        if (
            is_for_refits(columns)
            or table == "_changed_draws"
            or (is_withheld and (is_personal(columns) or is_bulk(columns)))
            or (record in self.earlier and is_bulk(columns))
        ):
            conditions.append("false")
        elif is_withheld and "subject" in columns:
            conditions.append("subject IS NULL")
        source = f"{{irt}}.{table}"
        if table == "_rounded_draws":  # whole, since their base may stay behind
            source = f"(SELECT {record.serial} AS serial, * FROM {stored(self.db, record, table)})"
        frame = self.db.frame(f"FROM {source} WHERE {' AND '.join(conditions)}")
        if table == "versions" and record in self.earlier:
            return frame.with_columns(draws_stored=False)
        return self._scrubbed(table, frame, record) if is_withheld else frame

    def _scrubbed(self, table: str, frame: pl.DataFrame, record: VersionRecord) -> pl.DataFrame:
        """A code's text and a level's coefficient are shown only where their group is."""
        assert self.summaries is not None
        shown = self.summaries.values[record.serial]
        if table == "value_labels":
            is_shown = [entry in shown for entry in frame.select("label", "value").rows()]
        elif table == "hyperparameters":
            query = "SELECT spelling, label FROM {irt}._label_names WHERE serial = ?"
            labels = dict(self.db.rows(query, [record.serial]))
            is_shown = [
                None in (covariate, level) or (labels.get(covariate.lower()), level) in shown
                for covariate, level in frame.select("covariate", "level").rows()
            ]
        elif table == "_item_shifts":  # its groups may be small
            return frame.clear()
        elif table == "versions":
            specification = json.dumps(without_subjects(record.specification))
            return frame.with_columns(specification=pl.lit(specification), notes=pl.lit("{}"))
        else:
            return frame
        return frame.filter(pl.Series(is_shown, dtype=pl.Boolean))
