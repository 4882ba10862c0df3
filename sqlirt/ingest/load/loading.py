"""A load: read and check every file with the database closed, then write them all at once."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlirt.data.delivery import Delivery, Loaded, Source
from sqlirt.database.connection import Database
from sqlirt.database.sources import read_sources, write_deliveries
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.files.sheet import ReadOptions, Sheet
from sqlirt.ingest.files.unpack import stem_of
from sqlirt.ingest.formats import other
from sqlirt.ingest.formats.layout import labels_of
from sqlirt.ingest.load.contents import Contents
from sqlirt.ingest.load.editions import appended, following
from sqlirt.spec import Model, Votes
from sqlirt.spec.columns import named_columns
from sqlirt.spec.values import refuse_address

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadReport:
    tables: list[Loaded]
    notes: list[str]  # what was left out, or decided for the user


def load(
    database: Database,
    files: Iterable[Any],
    *,
    source: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_rows: int | None = None,
    subjects_in_columns: bool = False,
    replace: bool = False,
    append: bool = False,
    positive: Any = None,
    **mapping: Any,
) -> LoadReport:
    """Load files, folders and archives. `mapping` holds keywords of `Votes`, for other files."""
    if source is not None and not (isinstance(source, str) and re.fullmatch(r"[^\W\d]\w*", source)):
        raise SqlirtError(f"source is {source!r}. Give a name of letters, digits and underscores.")
    if append and replace:
        raise SqlirtError("append keeps the earlier rows, and replace none. Leave one of them out.")
    mapping = _checked(mapping)
    positive = Model(positive=positive).positive
    options = ReadOptions(
        sheet, encoding, separator, header_rows, subjects_in_columns, named_columns(mapping)
    )
    contents = Contents.of(_paths(files), options)
    earlier = {}
    if database.exists:
        with database.read() as session:
            earlier = read_sources(session)
    if append and contents.others:
        source = source or _only_table(earlier)
        if before := earlier.get((source or "").lower()):
            mapping = before.mapping | mapping
    deliveries = [
        appended(delivery, before, positive)
        if append
        else following(delivery, before, positive, replace)
        for delivery in _deliveries(contents, source, mapping, {} if replace else earlier, append)
        for before in [earlier.get(delivery.source.name.lower())]
    ]
    notes = contents.notes
    del contents  # its text cells are no longer needed
    with database.write(create=True) as session:
        tables = write_deliveries(session, deliveries, replace)
    for table in tables:
        log.info("Loaded %d rows into %s", table.rows_loaded, table.table)
    if append and not tables:
        notes.append("These rows were appended before, so nothing was added.")
    return LoadReport(tables, notes)


def _only_table(earlier: dict[str, Source]) -> str | None:
    """The source to append to, where none is named."""
    tables = [source for source in earlier.values() if source.format == other.FORMAT]
    names = [source.name for source in [s for s in tables if other.is_mapped(s.mapping)] or tables]
    if len(names) > 1:
        raise SqlirtError(f"The rows could be appended to {listed(names)}. Choose with --source.")
    return names[0] if names else None


def _checked(mapping: dict[str, Any]) -> dict[str, Any]:
    given = {setting: value for setting, value in mapping.items() if value is not None}
    tidy = Votes.from_dict({**given, "source": "file"}).to_dict()
    return {setting: tidy[setting] for setting in given if tidy[setting] is not None}


def _paths(files: Iterable[Any]) -> list[Path]:
    several = list | tuple | Iterator
    flat = [one for entry in files for one in (entry if isinstance(entry, several) else [entry])]
    if odd := [entry for entry in flat if not isinstance(entry, str | os.PathLike)]:
        raise SqlirtError(
            f"load takes the paths of files, and was given a {type(odd[0]).__name__}. "
            "A frame or a matrix goes straight to fit."
        )
    for entry in flat:
        refuse_address("A file to load", entry)
    if not flat:
        raise SqlirtError("No file was given to load. Name at least one.")
    return list(dict.fromkeys(Path(entry).expanduser() for entry in flat))


def _deliveries(
    contents: Contents,
    source: str | None,
    mapping: dict[str, Any],
    earlier: dict[str, Source],
    append: bool,
) -> list[Delivery]:
    deliveries = [
        _from_files(kind.deliver(source or kind.name, pieces), labels_of(pieces))
        for kind, pieces in contents.published.items()
    ]
    if mapping and not contents.others and deliveries:
        raise SqlirtError(
            f"The columns and codes of {deliveries[0].source.format} files are known, so load "
            f"takes no {listed(mapping)} for them. To depart from these, give that to fit."
        )
    deliveries += _other_deliveries(contents.others, source, mapping, earlier, append)
    if not deliveries:
        raise SqlirtError(f"There is nothing to load. {' '.join(contents.notes)}")
    names = [delivery.source.name.lower() for delivery in deliveries]
    if twice := [name for name in names if names.count(name) > 1]:
        raise SqlirtError(
            f"Files of different kinds cannot make the one source {twice[0]!r}. "
            "Load them one kind at a time, each with its own --source."
        )
    return deliveries


def _other_deliveries(
    sheets: list[Sheet],
    source: str | None,
    mapping: dict[str, Any],
    earlier: dict[str, Source],
    append: bool,
) -> list[Delivery]:
    def remembered(name: str) -> dict[str, Any]:
        before = earlier.get(name.lower())
        return before.mapping if before and before.format == other.FORMAT else {}

    # Tables of subjects and items go by their files' names, and share the votes' keys.
    names = [other.table_name(stem_of(sheet.label)) for sheet in sheets]
    mappings = [mapping or remembered(name) for name in ([source] if source else names)]
    sides = {
        str(m.get(side)).lower(): m
        for m in mappings
        for side in ("subjects", "items")
        if m.get(side)
    }
    groups: dict[str, list[Sheet]] = {}
    for name, sheet in zip(names, sheets, strict=True):
        groups.setdefault(name if name in sides else source or name, []).append(sheet)
    return [
        _from_files(
            other.deliver(
                name, group, sides.get(name) or mapping, remembered(name), name not in sides, append
            ),
            [sheet.label for sheet in group],
        )
        for name, group in groups.items()
    ]


def _from_files(delivery: Delivery, labels: list[str]) -> Delivery:
    # A name that is not valid Unicode can be opened, but not stored.
    files = tuple(label.encode(errors="replace").decode() for label in labels)
    return replace(delivery, source=replace(delivery.source, files=files))
