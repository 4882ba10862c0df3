"""Any other long or wide file: a table as it stands, with the user's own mapping."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from sqlirt.data.delivery import Delivery, Source, Table
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.encode.columns import find, is_pattern, matches, wide_layout
from sqlirt.ingest.files.columns import NO_VALUE, distinct, recode, stacked, typed
from sqlirt.ingest.files.doubts import LAYOUT_OPTIONS
from sqlirt.ingest.files.sheet import Sheet, check_names, folded
from sqlirt.spec import Model, Votes
from sqlirt.spec.columns import named_columns
from sqlirt.spec.votes import code_text

FORMAT = "table"

T = TypeVar("T")

_DEFAULTS = {name: name for name in ("subject", "item", "response")}
_CODES = ("yes", "no", "levels")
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


def is_mapped(mapping: Mapping[str, Any]) -> bool:
    """Whether it says what the columns mean. An SPSS file's missing codes alone do not."""
    return bool(mapping.keys() - {"user_missing"})


def deliver(
    name: str,
    sheets: list[Sheet],
    given: dict[str, Any],
    remembered: dict[str, Any],
    is_votes: bool,
    is_wave: bool,
) -> Delivery:
    """`is_votes` is false for a table of subjects or items, which shares the mapping's keys."""
    for sheet in sheets:
        sheet.check_is_table()
    mapping = given or remembered
    names = named_columns(mapping) + [n for n in mapping.get("wide") or () if not is_pattern(n)]
    sheets = [_as_mapped(sheet, names) for sheet in sheets]
    sheets = [_as_mapped(sheet, sheets[0].frame.columns) for sheet in sheets]
    mapping = _with_own_mapping(sheets, given, remembered)
    votes = Votes.from_dict({**mapping, "source": name} | ({} if is_votes else {"wide": None}))
    if is_votes and is_mapped(mapping):
        for sheet in sheets:
            _check_columns(sheet, votes, mapping, is_wave or len(sheets) > 1)
    rows = _typed_rows(sheets, votes)
    for key in (*votes.subject_columns, *votes.item_columns):
        if column := find(key, rows.columns):
            _check_keys(sheets, rows[column])
    if not is_votes:
        mapping = _stated(sheets, "user_missing")
    elif not is_mapped(mapping) and all(find(column, rows.columns) for column in _DEFAULTS):
        mapping |= _DEFAULTS
    labels = merged_value_labels((sheet.label, sheet.value_labels) for sheet in sheets)
    comments = {name: text for sheet in sheets for name, text in sheet.column_comments.items()}
    table = Table("", comment_on(sheet.label for sheet in sheets), rows, comments)
    return Delivery(Source(name, FORMAT, "", mapping, labels), [table])


def _with_own_mapping(
    sheets: list[Sheet], given: dict[str, Any], remembered: dict[str, Any]
) -> dict[str, Any]:
    """What the files state counts for more than an earlier load, and for less than the user."""
    own = {
        k: v for sheet in sheets for key in sheet.mapping for k, v in _stated(sheets, key).items()
    }
    if not given.keys().isdisjoint(_CODES):
        own = {key: value for key, value in own.items() if key not in (*_CODES, "missing")}
    mapping = own | given if given else remembered | own
    if "user_missing" in own:
        mapping["user_missing"] = own["user_missing"] | given.get("user_missing", {})
    return mapping


def _stated(sheets: list[Sheet], key: str) -> dict[str, Any]:
    """One keyword of the files' own mappings, taken together."""
    values = [sheet.mapping[key] for sheet in sheets if key in sheet.mapping]
    if key in _CODES and any(value != values[0] for value in values):
        raise SqlirtError(
            f"{listed(sheet.label for sheet in sheets)} have different codes for {key}. "
            "Load them as sources of their own."
        )
    return {key: reduce(_union, values)} if values else {}


def _union(one: Any, other: Any) -> Any:
    if isinstance(one, dict):
        return {key: _union(one.get(key, []), other.get(key, [])) for key in one | other}
    return list(dict.fromkeys([*one, *other])) if isinstance(one, list) else one


def _as_mapped(sheet: Sheet, names: list[str]) -> Sheet:
    """Spell `Case ID` as `case_id` where that is what the mapping, or the first file, calls it."""
    columns, known = sheet.frame.columns, set(names)
    wanted = {folded(name): name for name in known.difference(columns)}
    renames = {c: wanted[folded(c)] for c in columns if folded(c) in wanted and c not in known}
    check_names(sheet.label, [renames.get(column, column) for column in columns])

    def renamed(by_column: dict[str, T]) -> dict[str, T]:
        return {renames.get(column, column): value for column, value in by_column.items()}

    declared = sheet.mapping.get("user_missing")
    return replace(
        sheet,
        frame=sheet.frame.rename(renames),
        value_labels=renamed(sheet.value_labels),
        column_comments=renamed(sheet.column_comments),
        error_cells=renamed(sheet.error_cells),
        mapping=sheet.mapping | ({"user_missing": renamed(declared)} if declared else {}),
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
            + (f" {LAYOUT_OPTIONS}" if sheet.is_text else "")
        )


def _check_keys(sheets: list[Sheet], keys: pl.Series) -> None:
    """A formula's error would lose a vote, and curly quotes would make two subjects of one."""
    for sheet in sheets:
        if cell := sheet.error_cells.get(keys.name):
            raise SqlirtError(
                f"The column {keys.name!r} of {sheet.label} has the error {cell} in place of a "
                "key. Correct that cell."
            )
    if keys.dtype not in (pl.String, pl.Enum):
        return
    texts = distinct(keys)
    plain = texts.str.normalize("NFKC").str.replace_many(_TYPOGRAPHY)
    if len(twins := texts.filter(plain.is_duplicated()).sort()):
        raise SqlirtError(
            f"The column {keys.name!r} of {sheets[0].label} has {listed(twins)}, which differ only "
            "in their quotes, dashes or width. Spell each key one way."
        )


def _typed_rows(sheets: list[Sheet], votes: Votes) -> pl.DataFrame:
    """Text files are typed together, so that 007 in one keeps 7 in another as text."""
    if len(sheets) > 1 and all(sheet.is_text for sheet in sheets):
        sheets = [replace(sheets[0], frame=stacked([sheet.frame for sheet in sheets]))]

    def of(sheet: Sheet, *names: str | None) -> list[str]:
        return [found for name in names if name and (found := find(name, sheet.frame.columns))]

    frames = [
        _without_blanks(
            typed(
                sheet,
                keys=of(sheet, *votes.subject_columns, *votes.item_columns),
                numbers=of(sheet, votes.weight),
                dates=of(sheet, votes.term, votes.latest),
            ),
            votes,
        )
        for sheet in sheets
    ]
    try:
        return stacked(frames)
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
    responses = set(response_columns(votes, frame.columns))

    def without_blanks(column: pl.Series) -> pl.Series:
        if column.dtype not in (pl.String, pl.Enum) or column.name not in responses:
            return column
        found = [text for text in distinct(column) if text.lower() in blanks]
        return recode(column, lambda texts: texts.replace(found, None)) if found else column

    return pl.DataFrame([without_blanks(column) for column in frame])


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
