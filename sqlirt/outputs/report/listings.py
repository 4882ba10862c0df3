"""The tables of every subject and of every item."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.limits import MAX_REPORT_ROWS
from sqlirt.outputs.plots.source import Source
from sqlirt.outputs.plots.text import between, capital, estimate
from sqlirt.outputs.report.blocks import Block, Filter, Table, Text
from sqlirt.outputs.report.trust import too_central

_INTERVAL = "95% interval"


def check_size(source: Source) -> None:
    if source.record.n_rows > MAX_REPORT_ROWS:
        raise SqlirtError(
            f"A report lists up to {MAX_REPORT_ROWS:,} scores, and this version has "
            f"{source.record.n_rows:,}. Leave individuals out, and export the scores."
        )


def subjects(source: Source) -> Iterator[Table]:
    if not source.individuals:
        return
    record, words = source.record, source.words
    rows = source.frame(
        "SELECT subject, name, party, ideology, term, theta, lower, upper, n_votes\n"
        f"FROM {source.call('scores')}"
    )
    further = {
        capital(source.dimension(dim)): source.frame(
            f"SELECT theta, lower, upper FROM {source.call('scores', dim=dim)}"
        )
        .select(estimate("theta", "\n"))
        .to_series()
        for dim in range(2, record.dims + 1)
    }
    flagged = too_central(source).select("subject", "term", flag=pl.lit("May be too central"))
    rows = (
        source.named(rows.with_columns(**further))
        .filter(pl.col("n_votes") > 0)
        .join(flagged, on=["subject", "term"], how="left", nulls_equal=True)
        .sort(-_term_order(source, "term"), "theta", "subject")
        .with_columns(terms="term")
    )
    if len(source.terms) > 1 and not record.dynamic:
        rows = _with_terms_served(source, rows)
    who, when = capital(words.subject), capital(words.term)
    is_named = rows["name"].is_not_null().any() and (rows["label"] != rows["subject"]).any()
    columns: dict[str, Any] = {
        who: "label" if is_named else "subject",
        "Key": "subject" if is_named else None,
        when: "term",
        "Party": "party",
        "Ideology": "ideology",
        "Score" + source.on(1) * bool(source.dimensions): "theta",
        _INTERVAL: between(),
        **{name: name for name in further},
        f"Different {words.items}"
        if source.likelihood == "counts"
        else capital(words.responses): "n_votes",
        "Note": "flag",
    }
    filters = [Filter.of(when, rows["terms"], source.terms)] if len(source.terms) > 1 else []
    for label in ("party", "ideology"):
        if len(options := rows[label].drop_nulls().unique().sort()) > 1:
            filters.append(Filter.of(capital(label), rows[label], options.to_list()))
    note = "Further dimensions have their 95% intervals in brackets." if further else ""
    yield Table(
        f"Scores of the {words.subjects}",
        rows.select(**columns),
        note,
        figures=[_INTERVAL, *further],
        search="Name or key" if is_named else "Key",
        searched=[who],
        keys=["Key"],
        filters=filters,
    )


def _term_order(source: Source, column: str) -> pl.Expr:
    order = {term: place for place, term in enumerate(source.terms)}
    return pl.col(column).replace_strict(order, default=0, return_dtype=pl.Int64)


def _with_terms_served(source: Source, rows: pl.DataFrame) -> pl.DataFrame:
    """A static score belongs to every term in which its subject voted."""
    served = source.frame(
        "SELECT subject, list(term ORDER BY term_order) AS terms "
        f"FROM {source.by_term} AND n_votes > 0 AND term IS NOT NULL GROUP BY subject",
        is_shown=False,
    )
    first, last = pl.col("terms").list.first(), pl.col("terms").list.last()
    joined = rows.drop("terms").join(served, on="subject", how="left", maintain_order="left")
    return joined.with_columns(
        term=pl.when(first == last).then(first).otherwise(pl.format("{} to {}", first, last))
    )


def items(source: Source) -> Iterator[Block]:
    record, words = source.record, source.words
    if record.n_items > MAX_REPORT_ROWS:
        yield Text(f"A report lists up to {MAX_REPORT_ROWS:,} {words.items}. An export has all.")
        return
    rows = source.all_items()
    further = {
        f"Slope on dimension {dim}": source.all_items(dim)
        .select(estimate("beta", "\n"))
        .to_series()
        for dim in range(2, record.dims + 1)
        if not source.dimensions
    }
    own: dict[str, Any] = {}
    if source.dimensions:
        named = enumerate(source.dimensions, 1)
        rows = pl.concat(
            source.measuring(dim).with_columns(own=pl.lit(name)) for dim, name in named
        )
        own = {"Dimension": "own"}
    elif source.likelihood == "unfolding":
        shapes = source.frame(f"SELECT shape FROM {source.call('items')}")["shape"]
        own = {"Shape": shapes.replace({"monotone": "One side", "ends": "Ends against middle"})}
    what, when = capital(words.item), capital(words.term)
    has_text = rows["text"].is_not_null().any()
    terms = [term for term in source.terms if term in rows["term"]]
    columns: dict[str, Any] = {
        what: pl.col("text").fill_null("No text") if has_text else "item",
        "Key": "item" if has_text else None,
        when: "term" if len(terms) > 1 else None,
        capital(words.responses): "n_votes",
        **own,
        "Slope": "beta",
        _INTERVAL: between(),
        **further,
    }
    note = f"Where the slope is above zero, {words.yes} goes with a higher score."
    filters = [Filter.of(when, rows["term"], terms)] if len(terms) > 1 else []
    if filters and rows["term"].has_nulls():
        note += f" One that recurs in several {words.terms} is listed under none."
    yield Table(
        f"Slopes of the {words.items}",
        rows.select(**columns),
        note,
        figures=[_INTERVAL, *further],
        search="Text or key" if has_text else "Key",
        searched=[what],
        keys=["Key"],
        filters=filters,
    )
