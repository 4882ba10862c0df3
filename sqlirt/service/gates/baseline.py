"""The published version, as the gates compare a new fit with it."""

from dataclasses import dataclass

import polars as pl

from sqlirt.data import Dataset
from sqlirt.data.mixture import NodeTable
from sqlirt.data.posterior import Floats
from sqlirt.database.history import VersionRecord
from sqlirt.database.mixtures import stored_nodes
from sqlirt.database.results import labelled
from sqlirt.database.schema import Schema
from sqlirt.database.stored_fit import stored_items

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
    def read(cls, db: Schema, record: VersionRecord) -> "Baseline":
        def read(columns: str, table: str, rest: str = "") -> pl.DataFrame:
            query = f"SELECT {columns} FROM {{irt}}.{table} WHERE serial = {record.serial} {rest}"
            return labelled(db.frame(query))

        labels = "subject, term, name, party, ideology, weight, n_votes, attributes"
        moments = "avg(theta) AS centre, sqrt(var_pop(theta) + avg(sd * sd)) AS spread"
        scale = read(moments, "ideal_points", "GROUP BY dim ORDER BY dim")
        item_columns = "item, term, n_levels, n_votes, attributes"
        return cls(
            record,
            read(f"{labels}, theta", "ideal_points", "AND dim = 1 AND n_votes > 0"),
            read(labels, "term_labels") if record.n_terms and not record.dynamic else None,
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
        before = self.rows.select("subject", "term", before="n_votes")
        if float(before.select(pl.median("before")).item()) >= _VOTES_TO_SETTLE:
            return None
        now = dataset.rows.select("subject", "term", "n_votes").filter(pl.col("n_votes") > 0)
        both = now.join(before, ["subject", "term"], nulls_equal=True)
        if len(both) < (1 - _MOST_NEWCOMERS) * max(len(now), len(before)):
            return None
        growth = float(both.select((pl.col("n_votes") / pl.col("before")).median()).item())
        return growth if growth > 1 else None
