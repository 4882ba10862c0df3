"""A version's latent classes or types, as frames to write and as read back."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from sqlirt.data import Dataset
from sqlirt.data.mixture import (
    Mixture,
    NodeTable,
    class_item_table,
    class_table,
    criteria_table,
    is_answer,
)
from sqlirt.data.posterior import Floats
from sqlirt.database.history import VersionRecord
from sqlirt.database.schema import Schema


@dataclass(frozen=True)
class StoredClasses:
    shares: Floats  # [classes]
    rates: Floats  # [items, levels, classes]
    memberships: Floats  # [rows, classes]


def mixture_frames(dataset: Dataset, mixture: Mixture | None) -> dict[str, pl.DataFrame]:
    """By table, but for the memberships."""
    if mixture is None:
        return {}
    classes, table = class_table(mixture), mixture.table
    log_p = table.log_p[is_answer(dataset.items["n_levels"].to_numpy())]
    nodes = {"class": table.classes + 1, "log_weight": table.log_weights, "log_p": log_p.T.copy()}
    return {
        "classes": classes,
        "class_items": class_item_table(dataset, mixture),
        "information_criteria": criteria_table(mixture),
        "_class_errors": classes.select("class", common_sd=mixture.common_sd),
        "_class_nodes": pl.DataFrame(nodes).with_row_index("node"),
    }


def stored_classes(db: Schema, record: VersionRecord) -> StoredClasses:
    shares = _read(db, record, "share", "classes", "class")["share"].to_numpy()
    rates = _read(db, record, "probability", "class_items", "item_index, level, class")
    chances = _read(db, record, "probability", "_memberships", "point, class")
    by_answer, memberships = (each.to_numpy().reshape(-1, len(shares)) for each in (rates, chances))
    return StoredClasses(shares, _by_item(db, record, by_answer, np.nan), memberships)


def stored_nodes(db: Schema, record: VersionRecord) -> NodeTable:
    nodes = _read(db, record, "class, log_weight, log_p", "_class_nodes", "node")
    log_p = nodes["log_p"].explode().to_numpy().reshape(len(nodes), -1).T
    return NodeTable(
        nodes["class"].to_numpy() - 1,
        nodes["log_weight"].to_numpy(),
        _by_item(db, record, log_p, -np.inf),
    )


def _read(db: Schema, record: VersionRecord, columns: str, table: str, order: str) -> pl.DataFrame:
    here = f"WHERE serial = {record.serial}"
    return db.frame(f"SELECT {columns} FROM {{irt}}.{table} {here} ORDER BY {order}")


def _by_item(db: Schema, record: VersionRecord, by_answer: Floats, padding: float) -> Floats:
    n_levels = _read(db, record, "n_levels", "item_estimates", "item_index")["n_levels"]
    own = is_answer(n_levels.to_numpy())
    padded = np.full((*own.shape, by_answer.shape[1]), padding)
    padded[own] = by_answer
    return padded
