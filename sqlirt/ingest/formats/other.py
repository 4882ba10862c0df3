"""Any other long or wide file: a table as it stands, with the user's own mapping."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from sqlirt.data.delivery import Delivery, Source, Table
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.encode.columns import find, is_pattern, matches, wide_layout
from sqlirt.ingest.files.columns import NO_VALUE, typed
from sqlirt.ingest.files.sheet import Sheet, check_names, folded
from sqlirt.spec import Model, Votes
from sqlirt.spec.columns import named_columns
from sqlirt.spec.votes import code_text

FORMAT = "table"

_DEFAULTS = {name: name for name in ("subject", "item", "response")}
_TYPOGRAPHY = dict(zip("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--", strict=True))


def table_name(stem: str) -> str:
    """A name that SQL takes without quotes."""
    name = re.sub(r"\W+", "_", stem.lower()).strip("_")
    return name if name[:1].isalpha() else f"file_{name}"


def response_columns(votes: Votes, columns: list[str]) -> list[str]:
    if votes.wide:
        return wide_layout(votes, Model(), columns).items
    return [column] if (column := find(votes.response, columns)) else []


def comment_on(labels: Iterable[str]) -> str:
    return f"The rows of {', '.join(Path(label).name for label in labels)}"


def deliver(
    name: str, sheets: list[Sheet], mapping: dict[str, Any], is_votes: bool, is_wave: bool
) -> Delivery:
    """`is_votes` is false for a table of subjects or items, which shares the mapping's keys."""
    names = named_columns(mapping) + [n for n in mapping.get("wide") or () if not is_pattern(n)]
    sheets = [_as_mapped(sheet, names) for sheet in sheets]
    sheets = [_as_mapped(sheet, sheets[0].frame.columns) for sheet in sheets]
    votes = Votes.from_dict({**mapping, "source": name} | ({} if is_votes else {"wide": None}))
    if is_votes and mapping:
        for sheet in sheets:
            _check_columns(sheet, votes, mapping, is_wave or len(sheets) > 1)
    rows = _stacked(sheets, votes)
    for key in (*votes.subject_columns, *votes.item_columns):
        if (column := find(key, rows.columns)) and rows.schema[column] == pl.String:
            _check_spellings(sheets[0].label, rows[column])
    if not mapping and all(find(column, rows.columns) for column in _DEFAULTS):
        mapping = _DEFAULTS
    labels = merged_value_labels((sheet.label, sheet.value_labels) for sheet in sheets)
    source = Source(name, FORMAT, "", mapping if is_votes else {}, labels)
    comments = {name: text for sheet in sheets for name, text in sheet.column_comments.items()}
    return Delivery(source, [Table("", comment_on(s.label for s in sheets), rows, comments)])


def _as_mapped(sheet: Sheet, names: list[str]) -> Sheet:
    """Spell `Case ID` as `case_id` where that is what the mapping, or the first file, calls it."""
    columns, known = sheet.frame.columns, set(names)
    wanted = {folded(name): name for name in known.difference(columns)}
    renames = {c: wanted[folded(c)] for c in columns if folded(c) in wanted and c not in known}
    check_names(sheet.label, [renames.get(column, column) for column in columns])
    return replace(
        sheet,
        frame=sheet.frame.rename(renames),
        value_labels={renames.get(c, c): texts for c, texts in sheet.value_labels.items()},
        column_comments={renames.get(c, c): text for c, text in sheet.column_comments.items()},
    )


def _check_columns(sheet: Sheet, votes: Votes, mapping: Mapping[str, Any], is_wave: bool) -> None:
    """Only what the mapping names: the rest may come with the fit. A wave may lack some items."""
    columns = sheet.frame.columns
    if votes.subjects or votes.items:
        mapping = {setting: mapping.get(setting) for setting in ("subject", "item", "response")}
    absent = [name for name in named_columns(mapping) if name not in columns]
    unasked = [p for p in votes.wide or () if not any(c == p or matches(c, p) for c in columns)]
    if not is_wave or unasked == votes.wide:
        absent += unasked
    if absent:
        raise SqlirtError(
            f"{sheet.label} has no column {listed(absent)}. Its header gives {listed(columns, 20)}."
        )


def _check_spellings(label: str, keys: pl.Series) -> None:
    """A word processor's quotes or dashes would make two subjects of one."""
    distinct = keys.unique().sort()
    plain = distinct.str.replace_many(list(_TYPOGRAPHY), list(_TYPOGRAPHY.values()))
    if len(twins := distinct.filter(plain.is_duplicated())):
        raise SqlirtError(
            f"The column {keys.name!r} of {label} has {listed(twins)}, which differ only in their "
            "quotes or dashes. Spell each key one way."
        )


def _stacked(sheets: list[Sheet], votes: Votes) -> pl.DataFrame:
    """Text files are typed together, so that 007 in one keeps 7 in another as text."""
    if all(sheet.is_text and sheet.decimal_comma == sheets[0].decimal_comma for sheet in sheets):
        sheets = [replace(sheets[0], frame=pl.concat([s.frame for s in sheets], how="diagonal"))]
    keys = {name.lower() for name in (*votes.subject_columns, *votes.item_columns)}
    frames = [
        _without_blanks(typed(sheet, [c for c in sheet.frame.columns if c.lower() in keys]), votes)
        for sheet in sheets
    ]
    try:
        return pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise SqlirtError(
            f"The columns of {listed(sheet.label for sheet in sheets)} do not make one table: "
            f"{error}. Load them as sources of their own."
        ) from error


def _without_blanks(frame: pl.DataFrame, votes: Votes) -> pl.DataFrame:
    """R writes NA among words as among numbers. It is no answer unless the mapping says so."""
    codings = (votes.common_coding, *votes.item_codings.values())
    answers = {code for coding in codings for level in coding for code in level}
    blanks = [code for code in NO_VALUE if code_text(code) not in answers]
    texts = set(frame.select(pl.col(pl.String)).columns)
    return frame.with_columns(
        pl.when(~pl.col(column).str.to_lowercase().is_in(blanks)).then(pl.col(column))
        for column in response_columns(votes, frame.columns)
        if column in texts
    )


def merged_value_labels(
    files: Iterable[tuple[str, dict[str, dict[str, str]]]],
) -> dict[str, dict[str, str]]:
    """From each file's name and its value labels."""
    merged: dict[str, dict[str, str]] = {}
    for label, value_labels in files:
        for column, texts in value_labels.items():
            known = merged.setdefault(column, {})
            for code, text in texts.items():
                if known.setdefault(code, text).casefold() != text.casefold():
                    raise SqlirtError(
                        f"Code {code} of {column!r} is {text!r} in {label}, and "
                        f"{known[code]!r} in an earlier file. Recode one, or load them apart."
                    )
    return merged
