"""Finished fits and lines of the run history that wait, beside the file, for a lock.

An entry is a folder, which appears by one rename. Entries are written to the database, and then
removed, only by the holder of its write lock.
"""

import json
import logging
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from sqlirt.database.version_tables import VersionTables
from sqlirt.store.folders import remove_abandoned, remove_if_empty, working_folder

log = logging.getLogger(__name__)

_MANIFEST = "entry.json"


@dataclass(frozen=True)
class Entry:
    """`fit` has the `model`, `command`, `mark` and `fingerprint` of a fit, where there is one."""

    folder: Path
    fit: dict[str, Any] | None
    runs: list[dict[str, Any]]

    def remove(self) -> None:
        with suppress(OSError), working_folder(self.folder.parent) as bin_:
            self.folder.rename(bin_ / "entry")
        # With no room even for a lock file, it goes in place.
        shutil.rmtree(self.folder, ignore_errors=True)
        remove_if_empty(self.folder.parent)

    def set_aside(self, cause: Exception) -> None:
        log.warning("%s cannot be read, and is left as .damaged: %s", self.folder, cause)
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
                if saved["schema"] == self._schema:
                    found.append(Entry(folder, saved["fit"], [*map(_with_times, saved["runs"])]))
            except (OSError, ValueError, KeyError, TypeError) as error:
                if folder.exists():  # else another run has just written it
                    Entry(folder, None, []).set_aside(error)
        return found

    def fits(self, model: str) -> list[Entry]:
        return [entry for entry in self.entries() if entry.fit and entry.fit["model"] == model]

    def keep_fit(self, packed: VersionTables) -> None:
        """A refresh replaces those of the same model that read their input earlier."""
        record = packed.record
        fit = {"model": record.model, "fingerprint": record.fingerprint}
        fit |= {key: record.notes[key] for key in ("command", "mark")}
        with self._new_entry(fit, [], record.read_at.timestamp()) as folder:
            packed.save(folder)
        refreshes = [e for e in self.fits(record.model) if e.fit and e.fit["command"] == "refresh"]
        for entry in refreshes[:-1]:
            entry.remove()

    def keep_runs(self, runs: Sequence[dict[str, Any]]) -> None:
        with self._new_entry(None, runs, time.time()):
            pass

    def tidy(self) -> None:
        if self.folder:
            remove_abandoned(self.folder)
            remove_if_empty(self.folder)

    @contextmanager
    def _new_entry(self, fit: Any, runs: Sequence[Any], when: float) -> Iterator[Path]:
        if self.folder is None:
            raise OSError("a database in memory has no folder")
        manifest = {"schema": self._schema, "fit": fit, "runs": runs}
        try:
            with working_folder(self.folder) as folder:
                yield folder
                text = json.dumps(manifest, default=datetime.isoformat)
                (folder / _MANIFEST).write_text(text, encoding="utf-8")
                folder.rename(self.folder / f"{round(when * 1e6)}-{uuid4().hex[:8]}.entry")
        finally:
            remove_if_empty(self.folder)


def _with_times(run: dict[str, Any]) -> dict[str, Any]:
    return run | {key: datetime.fromisoformat(run[key]) for key in ("started_at", "finished_at")}
