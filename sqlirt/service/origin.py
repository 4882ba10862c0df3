"""Which database a fit was made for. Its path may lead to another by the time of the write."""

import ctypes
import os
import struct
import sys
from contextlib import suppress
from pathlib import Path

from sqlirt.database import history
from sqlirt.database.history import VersionRecord
from sqlirt.database.intent import Intent, Origin
from sqlirt.database.schema import Schema
from sqlirt.errors import SqlirtError
from sqlirt.ingest.sources.table import fingerprint
from sqlirt.outputs.warehouse.kinds import KINDS, remote_relations
from sqlirt.service.specification import Specification

# From statx(2).
_AT_FDCWD, _STATX_BTIME, _STATX_SIZE, _BTIME_OFFSET = -100, 0x800, 256, 80


def origin_of(db: Schema, path: Path | None) -> Origin:
    if path is None or not path.exists():
        return Origin(db.stamp())
    found = path.stat()
    born = getattr(found, "st_birthtime", None) or _birth_on_linux(path)
    return Origin(db.stamp(), f"{found.st_ino} {born}", f"{found.st_size} {found.st_mtime_ns}")


def was_made_for(db: Schema, path: Path | None, record: VersionRecord, intent: Intent) -> bool:
    then = intent.origin
    if then is None:  # the fits of format 1 are all in the lineage
        return all(db.continues(fit_id) for fit_id in intent.mark if fit_id)
    if then.stamp:
        return db.continues(then.stamp)
    # There was no store, so one with older versions has come from elsewhere.
    if any(other.created_at < record.read_at for other in history.records(db)):
        return False
    now = origin_of(db, path)
    if then.file is None or (now.file, now.state) == (then.file, then.state):
        return True
    specification = Specification.from_dict(record.specification)
    if specification.frames or any(remote_relations(specification.votes, k) for k in KINDS):
        return now.file == then.file
    try:
        found = fingerprint(db.session, specification.votes, specification.model)
    except SqlirtError:
        return False
    return now.file == then.file or found == record.fingerprint


def _birth_on_linux(path: Path) -> str | None:
    """A new file often gets the inode of a deleted one. Python's `stat` has no birth time here."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            answer = ctypes.create_string_buffer(_STATX_SIZE)
            failed = ctypes.CDLL(None).statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, answer)
            if not failed and struct.unpack_from("I", answer)[0] & _STATX_BTIME:
                return "{}.{}".format(*struct.unpack_from("qI", answer, _BTIME_OFFSET))
    return None
