"""An export as flat tables, for Parquet and CSV files."""

import polars as pl

from sqlirt.database.results import TYPED_TERMS, labelled
from sqlirt.outputs.export.contents import Contents

# Each file's table, the table or view that has its columns, and its order.
_STORED = {
    "scores": ("ideal_points", "current_scores", ["point", "dim"]),
    "items": ("item_estimates", "current_items", ["item_index", "dim"]),
    "thresholds": ("thresholds", "thresholds", ["item_index", "threshold"]),
    "hyperparameters": ("hyperparameters", "hyperparameters", ["position"]),
    "dropped": ("dropped", "dropped", ["serial"]),
    "versions": ("versions", "versions", ["serial"]),
}
_INTERNAL = ("serial", "item_index", "position", "fit_id", "notes", *TYPED_TERMS)

ALWAYS = tuple(_STORED)
SUMMARIES = ("groups", "polarization")  # of the models whose individuals are withheld


def flat_table(contents: Contents, name: str) -> pl.DataFrame:
    if name in SUMMARIES:
        return _summary(contents, name)
    table, shape, order = _STORED[name]
    db = contents.db
    shown = db.frame(f"FROM {{irt}}.{shape} LIMIT 0").drop(_INTERNAL, strict=False).columns
    columns = db.tables()[table]
    parts = (contents.lines(table, columns, record) for record in contents.published)
    ordered = (part.sort(order, maintain_order=True).select(shown) for part in parts)
    return pl.concat([_flattened(labelled(part)) for part in ordered], how="diagonal")


def _summary(contents: Contents, name: str) -> pl.DataFrame:
    versions = pl.DataFrame(
        [(record.model, record.number, record.serial) for record in contents.withheld],
        {"model": pl.String, "version": pl.Int32, "serial": pl.Int32},
        orient="row",
    )
    if contents.summaries is None:
        return versions.drop("serial")
    if name == "groups":
        lines = contents.summaries.tables["_group_answers"]
        lines = lines.rename({"within": "filter", "kept": "filter_value"})
    else:
        lines = contents.summaries.tables["_gap_answers"].filter(pl.col("left_given").is_null())
        lines = lines.drop("left_given", "right_given")
    return versions.join(lines, on="serial", maintain_order="right").drop("serial", "position")


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """Give each attribute a column, prefixed where its name is taken."""
    if "attributes" not in frame.columns:
        return frame
    attributes = frame["attributes"].struct.unnest()
    taken = {name: f"attribute_{name}" for name in attributes.columns if name.lower() in frame}
    return frame.drop("attributes").hstack(attributes.rename(taken))
