"""The published version, as the gates compare a new fit with it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from sqlirt.data import Dataset
from sqlirt.data.buckets import by_subject
from sqlirt.data.mixture import NodeTable
from sqlirt.data.pages import stacked_frame
from sqlirt.data.posterior import Floats
from sqlirt.database.history import VersionRecord
from sqlirt.database.mixtures import stored_nodes
from sqlirt.database.results import labelled
from sqlirt.database.schema import Schema
from sqlirt.database.stored_fit import stored_items
from sqlirt.database.stored_points import read_points

# A scale is young while the typical subject has fewer votes than this. With 100 the spread of the
# scores is known to within a few percent.
_VOTES_TO_SETTLE = 100
# An intake of more than this share would shift a scale that is set afresh.
_MOST_NEWCOMERS = 0.2


@dataclass(frozen=True)
class Baseline:
    """The frames are like those of a `Dataset`. `rows` has `theta` of dimension 1 too."""

    record: VersionRecord
    rows: pl.DataFrame
    term_labels: pl.DataFrame | None
    items: pl.DataFrame
    item_means: Floats
    item_covariance: Floats
    centre: Floats  # [dims], of the ideal points
    spread: Floats  # [dims]: their SD, with the uncertainty of each
    nodes: NodeTable | None  # of latent classes or types

    @classmethod
    def read(cls, db: Schema, record: VersionRecord, folder: Path | None = None) -> "Baseline":
        """With a folder, the subjects' lines are paged."""

        def by_point(columns: str, table: str, where: str = "true") -> pl.DataFrame:
            return stacked_frame(folder, read_points(db, record, columns, table, "point", where))

        def read(columns: str, table: str, rest: str = "") -> pl.DataFrame:
            query = f"SELECT {columns} FROM {{irt}}.{table} WHERE serial = {record.serial} {rest}"
            return labelled(db.frame(query))

        labels = "subject, term, name, party, ideology, weight, n_votes, attributes"
        moments = "avg(theta) AS centre, sqrt(var_pop(theta) + avg(sd * sd)) AS spread"
        scale = read(moments, "ideal_points", "GROUP BY dim ORDER BY dim")
        item_columns = "item, term, n_levels, n_votes, attributes"
        return cls(
            record,
            by_point(f"{labels}, theta", "ideal_points", "dim = 1 AND n_votes > 0"),
            by_point(labels, "term_labels") if record.n_terms and not record.dynamic else None,
            read(item_columns, "item_estimates", "AND dim = 1 ORDER BY item_index"),
            *stored_items(db, record),
            scale["centre"].to_numpy(),
            scale["spread"].to_numpy(),
            stored_nodes(db, record) if record.is_mixture else None,
        )

    def growth_while_young(self, dataset: Dataset) -> float | None:
        """By what factor a typical record grew, where short records of one body are still growing.

        A scale that a few votes set is mostly their accident, and is then not worth keeping.
        """
        if self.record.occurrence:  # its records are long, since the zeros count too
            return None
        if np.median(self.rows["n_votes"].to_numpy()) >= _VOTES_TO_SETTLE:
            return None
        columns, ratios, n_now = ("subject", "term", "n_votes"), [], 0
        for before, rows in by_subject(dataset.folder, columns, self.rows, dataset.rows):
            n_now += len(now := rows.filter(pl.col("n_votes") > 0))
            both = now.join(before, ["subject", "term"], nulls_equal=True)
            ratios.append((both["n_votes"] / both["n_votes_right"]).to_numpy())
        if sum(map(len, ratios)) < (1 - _MOST_NEWCOMERS) * max(n_now, len(self.rows)):
            return None
        growth = float(np.median(np.concatenate(ratios), overwrite_input=True))
        return growth if growth > 1 else None
