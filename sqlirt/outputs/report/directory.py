"""The table of subjects, packed by column so that tens of thousands of rows stay small."""

from typing import Any

import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.limits import MAX_REPORT_ROWS
from sqlirt.outputs.plots.source import Source
from sqlirt.outputs.report.blocks import Directory


def check_size(source: Source) -> None:
    if source.record.n_rows > MAX_REPORT_ROWS:
        raise SqlirtError(
            f"A report lists up to {MAX_REPORT_ROWS:,} scores, and this version has "
            f"{source.record.n_rows:,}. Leave individuals out, and export the scores."
        )


def directory(source: Source) -> Directory:
    scores = source.frame(
        "SELECT subject, name, party, ideology, term, theta, lower, upper, n_votes\n"
        f"FROM {source.call('scores')}"
    )
    further = {
        f"Dimension {dim}": source.frame(f"SELECT theta FROM {source.call('scores', dim=dim)}")
        for dim in range(2, source.record.dims + 1)
    }
    order = {term: place for place, term in enumerate(source.terms)}
    rows = (
        scores.with_columns(frame["theta"].alias(name) for name, frame in further.items())
        .filter(pl.col("n_votes") > 0)
        .with_columns(label=pl.coalesce("name", "subject"))
        .sort(pl.col("term").replace_strict(order, default=0), "theta", descending=[True, False])
    )
    columns = [_texts("Subject", rows["label"])]
    if (rows["label"] != rows["subject"]).any():
        columns.append(_texts("Key", rows["subject"]) | {"minor": True})
    if source.record.dynamic:
        columns.append(_texts("Term", rows["term"], source.terms) | {"ordered": True})
    for label in ("party", "ideology"):
        if rows[label].is_not_null().any():
            is_minor = label == "ideology" or source.record.dynamic
            columns.append(_texts(label.title(), rows[label]) | {"minor": is_minor})
    numbers = {"Score": "theta", "Lower": "lower", "Upper": "upper"}
    columns += [_numbers(title, rows[name]) for title, name in numbers.items()]
    columns += [_numbers(name, rows[name]) | {"minor": True} for name in further]
    columns.append({"title": "Responses", "values": rows["n_votes"].to_list(), "minor": True})
    return Directory(columns)


def _texts(title: str, column: pl.Series, labels: list[str] | None = None) -> dict[str, Any]:
    """`values` are places in `labels`. A column with no repeats has only its labels."""
    column = column.fill_null("")
    if labels is None and column.is_unique().all():
        return {"title": title, "labels": column.to_list()}
    labels = labels or column.unique(maintain_order=True).to_list()
    places = column.cast(pl.Enum(labels)).to_physical()
    return {"title": title, "labels": labels, "values": places.to_list()}


def _numbers(title: str, column: pl.Series) -> dict[str, Any]:
    return {"title": title, "values": (column * 100).round().cast(pl.Int64).to_list(), "unit": 100}
