"""Copies of the published results, for readers who must never hold the store's own file."""

import hashlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from sqlirt.database import history
from sqlirt.database.connection import Database
from sqlirt.database.csv_text import write_csv
from sqlirt.database.history import VersionRecord
from sqlirt.database.results import labelled
from sqlirt.database.schema import Schema, versioned_tables
from sqlirt.database.session import literal
from sqlirt.errors import SqlirtError, StorageError, listed
from sqlirt.spec.values import one_of, refuse_address

_SUFFIXES = {".duckdb": "duckdb", ".ddb": "duckdb", ".db": "duckdb"}
_SUFFIXES |= {".parquet": "parquet", ".csv": "csv"}

_LEFT_OUT = ("_votes", "_held_out_votes", "_item_draws", "_point_states", "_item_states")

# The files of a folder: each one's columns, and the table and order that they come from.
_FILES = {
    "scores": ("current_scores", "ideal_points", "point, dim"),
    "items": ("current_items", "item_estimates", "item_index, dim"),
    "thresholds": ("thresholds", "thresholds", "item_index, threshold"),
    "hyperparameters": ("hyperparameters", "hyperparameters", "position"),
    "dropped": ("dropped", "dropped", "rowid"),
    "versions": ("versions", "versions", "version"),
}
_INTERNAL = ("serial", "item_index", "position", "fit_id", "notes")

_MARK = "sqlirt export"
_DUCKDB_HEADERS = 3 * 4096


def export(
    db: Schema,
    path: str | os.PathLike[str],
    format: str | None = None,
    models: Sequence[str] | None = None,
) -> list[Path]:
    """Write the published versions to `path`, and return the files.

    A path that ends in .parquet or .csv gets the scores alone. For those formats any other path
    is a folder, which gets a file for each table. Each file is replaced in one step.
    """
    refuse_address("The export's path", path)
    target = Path(path).expanduser().resolve()
    by_suffix = _SUFFIXES.get(target.suffix.lower())
    format = _format(target, format, by_suffix)
    is_folder = format != "duckdb" and by_suffix is None
    files = (
        {name: target / f"{name}.{format}" for name in _FILES} if is_folder else {"scores": target}
    )
    try:
        with db.session.transaction():
            published = _published(db, models)
            _check_targets(db, target, list(files.values()), format, is_folder)
            with tempfile.TemporaryDirectory(prefix=".sqlirt-", dir=target.parent) as scratch:
                drafts = {name: Path(scratch, f"draft {name}.{format}") for name in files}
                for name, draft in drafts.items():
                    if format == "duckdb":
                        _write_database(db, published, draft)
                    else:
                        _write_table(_table(db, published, name), draft, format)
                    with draft.open("rb+") as file:
                        os.fsync(file.fileno())
                if is_folder:
                    target.mkdir(exist_ok=True)
                for name, draft in drafts.items():
                    if files[name].exists():
                        draft.chmod(files[name].stat().st_mode)
                    draft.replace(files[name])
    except (OSError, pl.exceptions.ComputeError) as error:
        raise StorageError(f"{target} cannot be written ({error}). Choose another path.") from error
    return list(files.values())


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
    for file in filter(Path.exists, files):
        if any(Path(source).exists() and file.samefile(source) for (source,) in sources):
            raise SqlirtError(
                f"{file} is the database itself, or attached to it. Export elsewhere."
            )
        if not _is_export(file, format):
            raise SqlirtError(
                f"{file} is not an export, or was changed since, and will not be overwritten. "
                "Choose another path, or delete it."
            )


def _is_export(file: Path, format: str) -> bool:
    if format == "parquet":
        try:
            return _MARK in pl.read_parquet_metadata(file)
        except pl.exceptions.PolarsError:
            return False
    with file.open("rb") as opened:
        start = opened.read(_DUCKDB_HEADERS)
        if format == "csv":
            return start.startswith('\ufeff"model","version",'.encode())
        seal = _seal(start)
        opened.seek(max(file.stat().st_size - len(seal), 0))
        return opened.read() == seal and not Path(f"{file}.wal").exists()


def _seal(headers: bytes) -> bytes:
    """What follows the last block of an exported database, where DuckDB does not look.

    It can be read while a dashboard locks the file, and any later write changes the headers.
    """
    return _MARK.encode() + hashlib.sha256(headers).digest()


def _write_database(db: Schema, published: list[VersionRecord], draft: Path) -> None:
    serials = ", ".join(str(record.serial) for record in published)
    names = ", ".join(literal(record.model) for record in published)
    conditions = {
        table: f"serial IN ({serials})" for table in versioned_tables() if table not in _LEFT_OUT
    } | {"publications": f"model IN ({names})"}
    with Database(draft, db.name).write(create=True) as session:
        copy = Schema(session)
        with copy.transaction():
            for table, condition in conditions.items():
                lines = db.frame(f"FROM {{irt}}.{table} WHERE {condition}")
                with session.registered(lines) as source:
                    copy.execute(f"INSERT INTO {{irt}}.{table} FROM {source}")
            copy.execute("UPDATE {irt}.store SET is_export = true")
        session.execute("CHECKPOINT")
    with draft.open("rb+") as file:
        seal = _seal(file.read(_DUCKDB_HEADERS))
        file.seek(0, os.SEEK_END)
        file.write(seal)


def _table(db: Schema, published: list[VersionRecord], name: str) -> pl.DataFrame:
    shape, table, order = _FILES[name]
    columns = db.frame(f"FROM {{irt}}.{shape} LIMIT 0").drop(_INTERNAL, strict=False).columns
    query = f"SELECT {', '.join(columns)} FROM {{irt}}.{table} WHERE serial = ? ORDER BY {order}"
    parts = [_flattened(labelled(db.frame(query, [record.serial]))) for record in published]
    return pl.concat(parts, how="diagonal")


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """Give each attribute a column, prefixed where its name is taken."""
    if "attributes" not in frame.columns:
        return frame
    attributes = frame["attributes"].struct.unnest()
    taken = {name: f"attribute_{name}" for name in attributes.columns if name.lower() in frame}
    return frame.drop("attributes").hstack(attributes.rename(taken))


def _write_table(frame: pl.DataFrame, draft: Path, format: str) -> None:
    if format == "parquet":
        frame.write_parquet(draft, metadata={_MARK: "1"})
    else:
        write_csv(frame, draft, include_bom=True)
