"""Which database a fit was made for. Its path may lead to another by the time of the write."""

import ctypes
import os
import struct
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqlirt.database import history
from sqlirt.database.history import VersionRecord
from sqlirt.database.schema import Schema
from sqlirt.errors import SqlirtError
from sqlirt.ingest.sources.table import fingerprint
from sqlirt.outputs.warehouse import remote_relations
from sqlirt.service.specification import Specification

# From statx(2).
_AT_FDCWD, _STATX_BTIME, _STATX_SIZE, _BTIME_OFFSET = -100, 0x800, 256, 80


@dataclass(frozen=True)
class Origin:
    """A store is known by its stamp, wherever it is moved. Before there is one, the file must do.

    `file` tells one file from another, and `state` changes with each write to it. Both are None
    where there was no file.
    """

    stamp: str | None
    file: str | None = None
    state: str | None = None

    @classmethod
    def of(cls, db: Schema, path: Path | None) -> "Origin":
        if path is None or not path.exists():
            return cls(db.stamp())
        found = path.stat()
        born = getattr(found, "st_birthtime", None) or _birth_on_linux(path)
        return cls(db.stamp(), f"{found.st_ino} {born}", f"{found.st_size} {found.st_mtime_ns}")

    def is_in(self, db: Schema, path: Path | None, record: VersionRecord) -> bool:
        if self.stamp:
            return db.continues(self.stamp)
        # There was no store, so one with older versions has come from elsewhere.
        if any(other.created_at < record.read_at for other in history.records(db)):
            return False
        now = Origin.of(db, path)
        if self.file is None or (now.file, now.state) == (self.file, self.state):
            return True
        specification = Specification.from_dict(record.specification)
        if specification.frames or remote_relations(specification.votes):
            return now.file == self.file
        try:
            found = fingerprint(db.session, specification.votes, specification.model)
        except SqlirtError:
            return False
        return now.file == self.file or found == record.fingerprint


def _birth_on_linux(path: Path) -> str | None:
    """A new file often gets the inode of a deleted one. Python's `stat` has no birth time here."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            answer = ctypes.create_string_buffer(_STATX_SIZE)
            failed = ctypes.CDLL(None).statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, answer)
            if not failed and struct.unpack_from("I", answer)[0] & _STATX_BTIME:
                return "{}.{}".format(*struct.unpack_from("qI", answer, _BTIME_OFFSET))
    return None
