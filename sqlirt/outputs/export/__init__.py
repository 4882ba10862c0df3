"""Copies of the published results, for readers who must never hold the store's own file."""

import logging
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from sqlirt.database import history
from sqlirt.database.connection import local_path
from sqlirt.database.history import FIRST_RELEASE, VersionRecord
from sqlirt.database.privacy import shows_individuals
from sqlirt.database.schema import Schema
from sqlirt.errors import SqlirtError, StorageError, listed
from sqlirt.folders import working_folder
from sqlirt.outputs.export import seals, tables
from sqlirt.outputs.export.contents import Contents
from sqlirt.outputs.export.database import write_database
from sqlirt.outputs.export.past import earlier_versions
from sqlirt.outputs.export.summaries import summarise
from sqlirt.spec.values import one_of, whole_number

log = logging.getLogger(__name__)

_SUFFIXES = {".duckdb": "duckdb", ".ddb": "duckdb", ".db": "duckdb"}
_SUFFIXES |= {".parquet": "parquet", ".csv": "csv"}

# A draft with no lock beside it is taken as abandoned after this long.
_ABANDONED_SECONDS = 3600


def export(
    db: Schema,
    path: str | os.PathLike[str],
    format: str | None = None,
    models: Sequence[str] | None = None,
    n_versions: int | None = None,
) -> list[Path]:
    """Write the published versions to `path`, and return the files.

    A path that ends in .parquet or .csv gets the scores alone. For those formats any other path
    is a folder, which gets a file for each table. Each file is replaced in one step.
    `n_versions` asks for the history: so many published versions of each model, and its runs.
    """
    target = local_path("The export's path", path)
    by_suffix = _SUFFIXES.get(target.suffix.lower())
    format = _format(target, format, by_suffix)
    is_folder = format != "duckdb" and by_suffix is None
    count = 1 if n_versions is None else whole_number("history", n_versions, 1, 2**31 - 1)
    try:
        with db.session.transaction():
            published = _published(db, models)
            withheld = [record for record in published if not shows_individuals(db, record)]
            if withheld:
                db.refuse_export()  # its groups cannot be counted again
            wanted = [*tables.ALWAYS, *(tables.HISTORY if n_versions else ())]
            wanted += tables.OF_CLASSES if any(each.is_mixture for each in published) else ()
            files = _files(target, format, wanted) if is_folder else {"scores": target}
            _check_targets(db, target, list(files.values()), format, is_folder)
            chosen, summarised = published, withheld
            if by_suffix in ("parquet", "csv"):
                chosen, summarised = _with_scores(published, withheld, target), []
            public = [record for record in chosen if is_folder and record not in withheld]
            summaries = summarise(db, summarised, public) if summarised or public else None
            earlier = [old for each in chosen for old in earlier_versions(db, each, count - 1)]
            versions = sorted([*chosen, *earlier], key=lambda each: (each.model, each.number))
            contents = Contents(db, versions, summarised, summaries, earlier, bool(n_versions))
            _write(contents, target, files, format)
            _tell(db, withheld)
    except (OSError, pl.exceptions.ComputeError) as error:
        raise StorageError(f"{target} cannot be written ({error}). Choose another path.") from error
    return list(files.values())


def _files(folder: Path, format: str, wanted: list[str]) -> dict[str, Path]:
    """What else an earlier export had is emptied, and not left to go stale."""
    names = (*tables.ALWAYS, *tables.OF_CLASSES, *tables.HISTORY)
    files = {name: folder / f"{name}.{format}" for name in names}
    return {
        name: file
        for name, file in files.items()
        if name in wanted or (file.is_file() and seals.is_export(file, format, set))
    }


def _with_scores(
    published: list[VersionRecord], withheld: list[VersionRecord], target: Path
) -> list[VersionRecord]:
    if not any(record.dims for record in published):
        raise SqlirtError(
            f"{target.name} would hold the scores alone, and latent classes have none. Export to a "
            "folder or a DuckDB file."
        )
    if len(withheld) == len(published):
        raise SqlirtError(
            f"{target.name} would hold the scores alone, and the individuals of "
            f"{listed(record.model for record in withheld)} do not leave the store. Export to a "
            "folder or a DuckDB file, which gets items and groups. If the subjects are public "
            "figures, run `sqlirt configure DB MODEL --individuals`."
        )
    return [record for record in published if record not in withheld]


def _write(contents: Contents, target: Path, files: dict[str, Path], format: str) -> None:
    _remove_old_drafts(target.parent)
    with working_folder(target.parent, is_private=True) as scratch:
        drafts = {name: scratch / f"draft {name}.{format}" for name in files}
        for name, draft in drafts.items():
            if format == "duckdb":
                write_database(contents, draft)
                seals.seal_database(draft)
            else:
                seals.write_sealed(tables.flat_table(contents, name), draft, format)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        files["scores"].parent.mkdir(exist_ok=True)
        for name, draft in drafts.items():
            if files[name].exists():
                draft.chmod(files[name].stat().st_mode)
            if format == "csv":
                seals.announce_csv(draft, files[name])
            draft.replace(files[name])


def _remove_old_drafts(parent: Path) -> None:
    """Those of a killed plot or report, or of an export by the first release."""
    for folder in parent.glob(".sqlirt-????????"):
        with suppress(OSError):
            is_draft = all(file.name.startswith("draft") for file in folder.iterdir())
            if is_draft and time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(folder)


def _tell(db: Schema, withheld: list[VersionRecord]) -> None:
    """A job from before there was the setting must not lose its subjects in silence."""
    for record in withheld:
        is_chosen = history.settings(db, record.model).get("individuals") is not None
        if not is_chosen and history.last_of_release(db, record.model, FIRST_RELEASE):
            log.warning(
                "%s: Exports no longer hold its subjects, who look like respondents. Settle that "
                "with `sqlirt configure` and --individuals or --no-individuals.",
                record.model,
            )
        else:
            log.info("%s: The export leaves out its individuals and small groups.", record.model)


def _format(target: Path, format: str | None, by_suffix: str | None) -> str:
    if format is None:
        if by_suffix is None:
            raise SqlirtError(
                f"The name {target.name!r} does not tell the format. End it in .duckdb, .parquet "
                "or .csv, or give format: parquet and csv then fill a folder of that name."
            )
        return by_suffix
    one_of("format", format, ("duckdb", "parquet", "csv"))
    if by_suffix not in (None, format):
        raise SqlirtError(
            f"The format {format} does not suit the name {target.name!r}. Change one."
        )
    return format


def _published(db: Schema, models: Sequence[str] | None) -> list[VersionRecord]:
    names = [models] if isinstance(models, str) else list(models or ())
    found = {name: history.published(db, name) for name in names or history.models(db)}
    if absent := [name for name in names if found[name] is None]:
        raise SqlirtError(f"The model {listed(absent)} has no published version to export.")
    if not any(found.values()):
        raise SqlirtError("No model has a published version to export. Fit or publish one first.")
    return [record for record in found.values() if record]


def _check_targets(
    db: Schema, target: Path, files: list[Path], format: str, is_folder: bool
) -> None:
    if not target.parent.is_dir():
        raise SqlirtError(
            f"The folder {target.parent} does not exist. Check the path, or create it."
        )
    if target.exists() and target.is_dir() != is_folder:
        kind = "a folder" if target.is_dir() else "a file"
        raise SqlirtError(f"{target} is {kind} already. Choose another path.")
    if format == "duckdb" and target.name.partition(".")[0].lower() == db.name.lower():
        raise SqlirtError(
            f"DuckDB cannot tell a file named {target.name!r} from the schema {db.name!r} in it. "
            "Choose another name."
        )
    # Checked before any file is read: closing it would drop this process's lock on it.
    sources = db.session.rows("SELECT path FROM duckdb_databases() WHERE path IS NOT NULL")
    known = cache(lambda: _known_columns(db))
    for file in filter(Path.exists, files):
        if any(Path(source).exists() and file.samefile(source) for (source,) in sources):
            raise SqlirtError(
                f"{file} is the database itself, or attached to it. Export elsewhere."
            )
        if not seals.is_export(file, format, known):
            raise SqlirtError(
                f"{file} is not an export, or was changed since, and will not be overwritten. "
                "Choose another path, or delete it."
            )


def _known_columns(db: Schema) -> set[str]:
    """Those of the tables, of the summaries, and of the attributes of any version."""
    known = {column for columns in db.tables().values() for column in columns}
    known |= {"filter", "filter_value", "published", "since"}
    for call in ("scores_by('', '')", "polarization('')", "ranks('')", "changes('')"):
        known |= {name for name, *_ in db.rows(f"DESCRIBE FROM {{irt}}.{call}")}
    for record in history.records(db):
        query = (
            "SELECT unnest(map_keys(attributes)) FROM (SELECT attributes FROM {irt}.item_estimates "
            "WHERE serial = $1 LIMIT 1) "
            "UNION SELECT label FROM {irt}._label_names WHERE serial = $1"
        )
        names = [name for (name,) in db.rows(query, [record.serial])]
        known |= {*names, *(f"attribute_{name}" for name in names)}
    return known
