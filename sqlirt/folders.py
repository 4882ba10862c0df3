"""Working folders that leave nothing behind, even where their process is killed."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

if TYPE_CHECKING:
    from filelock import BaseFileLock

_PREFIX = "sqlirt-work-"


@contextmanager
def working_folder(parent: Path, is_private: bool = False) -> Iterator[Path]:
    """A new folder in `parent`. The lock beside it, which dies with us, marks it as in use."""
    remove_abandoned(parent)
    folder = parent / f"{_PREFIX}{uuid4().hex}"
    with _locked(folder.with_suffix(".lock")):
        try:
            folder.mkdir(0o700 if is_private else 0o777)
            yield folder
        finally:
            _remove(folder)


def remove_abandoned(parent: Path) -> None:
    for lock in list(parent.glob(f"{_PREFIX}*.lock")):
        # A lock that is held raises a TimeoutError.
        with suppress(OSError), _lock(lock, timeout=0):
            _remove(lock.with_suffix(""))


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock = _lock(path)
    try:
        lock.acquire()
    except FileNotFoundError:  # another run has just removed the parent, finding it empty
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _lock(path: Path, timeout: float = -1) -> "BaseFileLock":
    from filelock import FileLock  # few commands need it

    return FileLock(path, timeout=timeout)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        folder.with_suffix(".lock").unlink()
