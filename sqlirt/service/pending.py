"""Finished fits and lines of the run history that wait, beside the file, for a lock.

An entry is a folder, which appears by one rename. Entries are written to the database, and then
removed, only by the holder of its write lock.
"""

import hashlib
import json
import logging
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import polars as pl

from sqlirt.database.history import Run
from sqlirt.database.intent import Command, Intent, Mark
from sqlirt.database.version_tables import VersionTables
from sqlirt.folders import remove_abandoned, remove_if_empty, working_folder

log = logging.getLogger(__name__)

_MANIFEST = "entry.json"


@dataclass(frozen=True)
class WaitingFit:
    """What can be known of a fit without reading it."""

    model: str
    fingerprint: str
    command: Command
    mark: Mark

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "WaitingFit":
        return cls(saved["model"], saved["fingerprint"], saved["command"], Mark(*saved["mark"]))


@dataclass(frozen=True)
class Entry:
    folder: Path
    fit: WaitingFit | None
    runs: list[Run]
    checksums: dict[str, str] | None = None  # by file; the first release kept none

    def verify(self) -> None:
        """A Parquet file can lose bytes and still read, as other numbers."""
        if self.checksums is not None:
            if _checksums(self.folder) != self.checksums:
                raise ValueError("its files have changed since they were saved")
        elif self.fit:
            _check_scores(self.folder / "ideal_points.parquet")

    def remove(self) -> None:
        with suppress(OSError), working_folder(self.folder.parent) as bin_:
            self.folder.rename(bin_ / "entry")
        # With no room even for a lock file, it goes in place.
        shutil.rmtree(self.folder, ignore_errors=True)
        remove_if_empty(self.folder.parent)

    def set_aside(self, cause: BaseException) -> None:
        log.warning("%s cannot be written, and is left as .damaged: %s", self.folder, cause)
        with suppress(OSError):
            self.folder.rename(self.folder.with_suffix(".damaged"))


class Pending:
    def __init__(self, database_file: Path | None, schema: str) -> None:
        self.folder = database_file and Path(f"{database_file}.pending")
        self._schema = schema

    def entries(self) -> list[Entry]:
        """Those of this store, oldest first."""
        found = []
        for folder in sorted(self.folder.glob("*.entry")) if self.folder else ():
            try:
                saved = json.loads((folder / _MANIFEST).read_text(encoding="utf-8"))
                _check_manifest(saved)
                if saved["schema"] == self._schema:
                    fit = WaitingFit.from_dict(saved["fit"]) if saved["fit"] else None
                    runs = [*map(Run.from_dict, saved["runs"])]
                    found.append(Entry(folder, fit, runs, saved.get("checksums")))
            except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
                if folder.exists():  # else another run has just written it
                    Entry(folder, None, []).set_aside(error)
        return found

    def fits(self, model: str) -> list[Entry]:
        return [entry for entry in self.entries() if entry.fit and entry.fit.model == model]

    def keep_fit(self, packed: VersionTables, intent: Intent) -> None:
        """A refresh replaces those of the same model that read their input earlier."""
        record = packed.record
        fit = WaitingFit(record.model, record.fingerprint, intent.command, intent.mark)
        with self._new_entry(fit, [], record.read_at.timestamp()) as folder:
            packed.save(folder)
        refreshes = [e for e in self.fits(record.model) if e.fit and e.fit.command == "refresh"]
        for entry in refreshes[:-1]:
            entry.remove()

    def keep_runs(self, runs: Sequence[Run]) -> None:
        with self._new_entry(None, runs, time.time()):
            pass

    def remove_damaged(self) -> None:
        for folder in list(self.folder.glob("*.damaged")) if self.folder else ():
            Entry(folder, None, []).remove()

    def tidy(self) -> None:
        if self.folder:
            remove_abandoned(self.folder)
            remove_if_empty(self.folder)

    @contextmanager
    def _new_entry(
        self, fit: WaitingFit | None, runs: Sequence[Run], when: float
    ) -> Iterator[Path]:
        if self.folder is None:
            raise OSError("a database in memory has no folder")
        saved: dict[str, Any] = {"schema": self._schema, "fit": asdict(fit) if fit else None}
        saved["runs"] = [run.to_dict() for run in runs]
        try:
            with working_folder(self.folder) as folder:
                yield folder
                saved["checksums"] = _checksums(folder)
                text = json.dumps(saved | {"seal": _seal(saved)})
                (folder / _MANIFEST).write_text(text, encoding="utf-8")
                folder.rename(self.folder / f"{round(when * 1e6)}-{uuid4().hex[:8]}.entry")
        finally:
            remove_if_empty(self.folder)


def _checksums(folder: Path) -> dict[str, str]:
    found = {}
    for file in (file for file in folder.iterdir() if file.suffix in (".parquet", ".json")):
        if file.name != _MANIFEST:
            with file.open("rb") as opened:
                found[file.name] = hashlib.file_digest(opened, "sha256").hexdigest()
    return found


def _seal(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


def _check_manifest(saved: dict[str, Any]) -> None:
    is_of_first_release = saved.keys() == {"schema", "fit", "runs"}
    if not is_of_first_release and saved.pop("seal", None) != _seal(saved):
        raise ValueError(f"{_MANIFEST} has changed since it was saved")


def _check_scores(file: Path) -> None:
    """With no checksum, the scores must at least agree with their own intervals."""
    theta, lower, upper = (pl.col(name) for name in ("theta", "lower", "upper"))
    is_sound = (lower < theta) & (theta < upper) & (pl.col("sd") > 0) & ((theta == 0).sum() < 3)
    if not pl.read_parquet(file, glob=False).select(is_sound.fill_null(False).all()).item():
        raise ValueError("its scores are zeroed, or lie outside their intervals")
