"""An export as flat tables, for Parquet and CSV files."""

from collections.abc import Iterable, Iterator

import polars as pl

from sqlirt.data.tables import with_extras
from sqlirt.database.history import VersionRecord, dimensions
from sqlirt.database.results import TYPED_TERMS, labelled, macro_frame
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
_STORED_OF_CLASSES = {
    "classes": ("classes", "classes", ["class"]),
    "class_items": ("class_items", "class_items", ["class", "item_index", "level"]),
    "information_criteria": ("information_criteria", "information_criteria", ["serial"]),
}
_INTERNAL = ("serial", "item_index", "fit_id", "notes", *TYPED_TERMS)

ALWAYS = (*_STORED, "groups", "polarization", "ranks")
OF_CLASSES = (*_STORED_OF_CLASSES, "class_groups", "memberships")
HISTORY = ("changes", "publications", "runs")


def flat_table(contents: Contents, name: str) -> pl.DataFrame:
    """Where a model has named dimensions, `dim_name` follows `dim`."""
    table = _table(contents, name)
    if "dim" not in table.columns:
        return table
    names = [
        (record.model, record.number, dim, text)
        for record in contents.published
        for dim, text in enumerate(dimensions(contents.db, record), 1)
    ]
    if not names:
        return table
    keys = ["model", "version", "dim"]
    schema = {key: table.schema[key] for key in keys} | {"dim_name": pl.String()}
    table = table.rename({"dim_name": "attribute_dim_name"}, strict=False)
    named = table.join(
        pl.DataFrame(names, schema, orient="row"), keys, "left", maintain_order="left"
    )
    return table.insert_column(table.columns.index("dim") + 1, named["dim_name"])


def _table(contents: Contents, name: str) -> pl.DataFrame:
    if name in ("groups", "polarization", "class_groups"):
        return _summary(contents, name)
    if name == "ranks":
        return _stacked(_ranks(contents))
    if name == "memberships":
        return _stacked(_memberships(contents))
    if name == "changes":
        return _stacked((record, frame) for record, _, frame in contents.changes())
    if name == "publications":
        return contents.publications() if contents.has_history else _stacked(())
    if name == "runs":
        return contents.runs()
    table, shape, order = (_STORED | _STORED_OF_CLASSES)[name]
    db = contents.db
    hidden = (*_INTERNAL, "position") if name == "hyperparameters" else _INTERNAL
    shown = db.frame(f"FROM {{irt}}.{shape} LIMIT 0").drop(hidden, strict=False).columns
    columns = db.tables()[table]
    parts = [contents.lines(table, columns, record) for record in contents.published]
    if name in ("scores", "items"):  # latent classes have no estimates there
        parts = [p if r.dims else p.clear() for p, r in zip(parts, contents.published, strict=True)]
    if name == "scores" and db.has_table("_intercepts"):
        intercepts = (contents.lines("_intercepts", {"point"}, r) for r in contents.published)
        parts = [
            p.join(i, ["serial", "point"], "left") for p, i in zip(parts, intercepts, strict=True)
        ]
    if name == "items" and db.has_table("extra_parameters"):
        extras = (contents.lines("extra_parameters", set(), r) for r in contents.published)
        cuts = (contents.lines("_cutpoints", set(), r) for r in contents.published)
        parts = list(map(with_extras, parts, extras, cuts))
    ordered = (part.sort(order, maintain_order=True).select(shown) for part in parts)
    whole = pl.concat([_flattened(labelled(part)) for part in ordered], how="diagonal")
    if name == "versions":
        is_current = [record not in contents.earlier for record in contents.published]
        return whole.with_columns(published=pl.Series(is_current))
    return whole


def _ranks(contents: Contents) -> Iterator[tuple[VersionRecord, pl.DataFrame]]:
    for record in (record for record in contents.current if record not in contents.withheld):
        for dim in range(1, record.dims + 1) if not record.is_mixture else ():
            ranks = macro_frame(contents.db, record, "ranks", [], {"dim": dim})
            yield record, ranks.select(pl.lit(dim, pl.Int32).alias("dim"), pl.all())


def _memberships(contents: Contents) -> Iterator[tuple[VersionRecord, pl.DataFrame]]:
    for record in contents.current:
        if record.is_mixture and record not in contents.withheld:
            yield record, _flattened(macro_frame(contents.db, record, "memberships", [], {}))


def _stacked(parts: Iterable[tuple[VersionRecord, pl.DataFrame]]) -> pl.DataFrame:
    keys = pl.DataFrame(schema={"model": pl.String, "version": pl.Int32})
    keyed = (
        frame.with_columns(model=pl.lit(record.model), version=pl.lit(record.number, pl.Int32))
        for record, frame in parts
    )
    return pl.concat([keys, *keyed], how="diagonal")


def _summary(contents: Contents, name: str) -> pl.DataFrame:
    versions = pl.DataFrame(
        [(record.model, record.number, record.serial) for record in contents.current],
        {"model": pl.String, "version": pl.Int32, "serial": pl.Int32},
        orient="row",
    )
    assert contents.summaries is not None
    if name != "polarization":
        lines = contents.summaries.tables[
            "_group_answers" if name == "groups" else "_class_answers"
        ]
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
