"""Pictures as files, each written in one step and never over a database."""

import json
import os
import tempfile
from collections.abc import Collection
from pathlib import Path

from sqlirt.database.connection import Database
from sqlirt.errors import SqlirtError, StorageError, listed
from sqlirt.outputs.plots.extra import library
from sqlirt.outputs.plots.vega import Spec

SUFFIXES = (".png", ".svg", ".pdf", ".json")


def rendered(specification: Spec, suffix: str) -> bytes:
    if suffix == ".json":
        return json.dumps(specification).encode()
    converter = library("vl_convert")
    drawing = converter.vegalite_to_svg(specification, allowed_base_urls=[])
    if suffix == ".png":
        return converter.svg_to_png(drawing, scale=2)
    return converter.svg_to_pdf(drawing) if suffix == ".pdf" else drawing.encode()


def checked_target(
    path: str | os.PathLike[str], suffixes: Collection[str], database: Database
) -> Path:
    """Where `path` leads, refused before any work if it cannot take such a file."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise SqlirtError(f"{target} is a folder. Give the name of a file.")
    with database.read() as session:
        held = session.rows("SELECT path FROM duckdb_databases() WHERE path IS NOT NULL")
    if target.exists() and any(Path(file).exists() and target.samefile(file) for (file,) in held):
        raise SqlirtError(f"{target} is the database itself, or attached to it. Name another file.")
    if target.suffix.lower() not in suffixes:
        raise SqlirtError(f"The name {target.name!r} must end in one of {listed(suffixes)}.")
    if not target.parent.is_dir():
        raise SqlirtError(
            f"The folder {target.parent} does not exist. Check the path, or create it."
        )
    return target


def write(target: Path, content: bytes) -> None:
    try:
        with tempfile.TemporaryDirectory(prefix=".sqlirt-", dir=target.parent) as scratch:
            draft = Path(scratch, "draft")
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        raise StorageError(f"{target} cannot be written ({error}). Choose another path.") from error
