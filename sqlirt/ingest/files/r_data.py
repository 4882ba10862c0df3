"""R's .rda and .rds files: data frames, matrices, and pscl's rollcall objects."""

import re
from typing import Any

import numpy as np
import polars as pl

from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.files.r_objects import RValue, read_objects
from sqlirt.ingest.files.sheet import Reader, ReadOptions, Sheet, check_names, check_shape, folded
from sqlirt.ingest.files.unpack import File
from sqlirt.spec.values import key_text

_ROW_NAMES = "row_name"

# What pscl::rollcall assumes, for an object that has no codes.
_PSCL_CODES = {"yes": ["1"], "no": ["0"], "missing": ["9"]}


def _read(file: File, options: ReadOptions) -> Sheet:
    tables = {}
    for name, found in read_objects(file, options.encoding).items():
        inner = zip(found.names, found.items, strict=False)
        if _is_table(found):
            tables[name] = found
        else:
            tables |= {f"{name}${key}".lstrip("$"): item for key, item in inner if _is_table(item)}
    if not tables:
        raise SqlirtError(
            f"{file.label} holds no data frame, matrix or rollcall object. Save one by itself."
        )
    if options.sheet is not None and options.sheet not in tables:
        raise SqlirtError(f"{file.label} has no table {options.sheet!r}. It has {listed(tables)}.")
    if options.sheet is None and len(tables) > 1:
        raise SqlirtError(f"{file.label} has the tables {listed(tables)}. Choose one with --sheet.")
    found = tables[options.sheet or next(iter(tables))]
    return _rollcall(file.label, found) if _is_rollcall(found) else _sheet(file.label, found)


def _is_table(found: RValue) -> bool:
    return _is_frame(found) or _is_rollcall(found)


def _is_frame(found: RValue) -> bool:
    is_matrix = found.values is not None and len(found.attribute("dim").to_list()) == 2
    return is_matrix or "data.frame" in found.classes


def _is_rollcall(found: RValue) -> bool:
    """Early objects have no class, only the matrix `votes` and its legislators' names."""
    return _is_frame(found.item("votes")) and bool({"codes", "legis.names"} & set(found.names))


def _sheet(label: str, frame: RValue) -> Sheet:
    names, columns, row_names = _columns(frame)
    check_names(label, names)
    check_shape(label, 1, len(names))
    named = {n: c for n, c in zip(names, columns, strict=True) if _is_plain(c)}
    series = [_series(column).alias(name) for name, column in named.items()]
    if row_names is not None and _ROW_NAMES not in named:
        series.insert(0, row_names.alias(_ROW_NAMES))
    others = [name for name in names if name not in named]
    return Sheet(
        label,
        pl.DataFrame(series),
        value_labels={name: texts for name, c in named.items() if (texts := _value_labels(c))},
        column_comments={
            name: str(text) for name, c in named.items() for text in c.attribute("label").to_list()
        },
        notes=(f"{label}: {listed(others)} hold lists, and were left out.",) if others else (),
    )


def _columns(frame: RValue) -> tuple[list[str], list[RValue], pl.Series | None]:
    """The names and columns of a data frame or a matrix, and its row names if they are texts."""
    if frame.values is None:
        names, columns, rows = frame.names, frame.items, frame.attribute("row.names").values
    else:
        n_rows, n_columns = map(int, frame.attribute("dim").to_list())
        of_rows, of_columns = frame.attribute("dimnames").items or (RValue(), RValue())
        names, rows = of_columns.to_list() or [""] * n_columns, of_rows.values
        columns = [RValue(frame.values.slice(k * n_rows, n_rows)) for k in range(n_columns)]
    names = [name or f"V{position}" for position, name in enumerate(names, 1)]
    return names, columns, rows if rows is not None and rows.dtype == pl.String else None


def _is_plain(column: RValue) -> bool:
    return column.values is not None and column.attribute("dim").to_list()[1:] in ([], [1])


def _series(vector: RValue) -> pl.Series:
    values, levels = vector.values, vector.attribute("levels").values
    assert values is not None
    if "factor" in vector.classes and levels is not None:
        return levels.gather(values - 1)
    if "Date" in vector.classes:
        return values.cast(pl.Int32, strict=False).cast(pl.Date)
    if "POSIXct" in vector.classes:
        return (values * 1e6).cast(pl.Int64, strict=False).cast(pl.Datetime("us"))
    return values


def _value_labels(vector: RValue) -> dict[str, str]:
    """A factor's levels where their order is chosen, and haven's labels from Stata or SPSS."""
    levels = [level for level in vector.attribute("levels").to_list() if level]
    if "ordered" in vector.classes or levels != sorted(levels, key=str.casefold):
        return {level: level for level in levels}
    labels = vector.attribute("labels")
    pairs = zip(labels.to_list(), labels.names, strict=False)
    return {key_text(code): text for code, text in sorted(p for p in pairs if p[0] is not None)}


def _rollcall(label: str, rollcall: RValue) -> Sheet:
    """One row a vote, with the object's data on legislators and on roll calls beside it."""
    items, votes, names = _columns(rollcall.item("votes"))
    if not votes or not all(map(_is_plain, votes)):
        return Sheet(label, pl.DataFrame())
    cells = (pl.DataFrame({"response": _series(column)}) for column in votes)
    responses = pl.concat(cells, how="vertical_relaxed", rechunk=True).to_series()
    n_subjects = len(responses) // len(items)
    check_shape(label, len(responses), 1)
    names = rollcall.item("legis.names").values if names is None else names
    item_of, subject_of = np.divmod(np.arange(len(responses)), n_subjects)
    columns = {
        "subject": _keys(names, n_subjects).gather(subject_of),
        "item": _keys(pl.Series(items), len(items)).gather(item_of),
        "response": responses,
    }
    mapping: dict[str, Any] = _codes(rollcall.item("codes"))
    if names is not None and len(names) == n_subjects:
        columns["name"], mapping["name"] = names.gather(subject_of), "name"
    value_labels = {}
    for part, setting, size, rows in (
        ("legis", "attributes", n_subjects, subject_of),
        ("vote", "item_attributes", len(items), item_of),
    ):
        if not _is_frame(frame := rollcall.item(f"{part}.data")):
            continue
        about = _sheet(label, frame)
        for values in about.frame if about.frame.height == size else ():
            if values.name == _ROW_NAMES:
                continue
            is_taken = folded(values.name) in map(folded, columns)
            name = f"{part}_{values.name}" if is_taken else values.name
            columns[name] = values.alias("").gather(rows)
            if values.name in about.value_labels:
                value_labels[name] = about.value_labels[values.name]
            if part == "legis" and name.lower() in ("party", "ideology"):
                mapping[name.lower()] = name
            else:
                mapping.setdefault(setting, []).append(name)
    return Sheet(label, pl.DataFrame(columns), value_labels=value_labels, mapping=mapping)


def _keys(names: pl.Series | None, size: int) -> pl.Series:
    """The names where each has its own, and else the positions from 1."""
    if names is None or names.has_nulls() or names.n_unique() != size:
        return pl.Series(np.arange(1, size + 1))
    return names


def _codes(codes: RValue) -> dict[str, list[str]]:
    def of(*kinds: str) -> list[str]:
        given = (code for kind in kinds for code in codes.item(kind).to_list())
        return [key_text(code) for code in given if code is not None]

    if not codes.items:
        return dict(_PSCL_CODES)
    yes, no = of("yea"), of("nay")
    missing = [code for code in of("missing", "notInLegis") if code not in (*yes, *no)]
    return {"yes": yes, "no": no, "missing": missing}


_START = re.compile(rb"RD[XAB][23]\r?\n|[XB]\n[\x00\x02\x03]\x00\x00|A\r?\n[23]\r?\n[0-9]{6}\r?\n")

READER = Reader(_START.match, _read, ["sheet", "encoding"])
