"""The one door to DuckDB: a file that is open only while in use, or the caller's connection.

No code may open the database file by other means: closing any handle on a file drops the whole
process's lock on it.
"""

import logging
import os
import random
import re
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import duckdb

from sqlirt.database.session import Session, explained, identifier, literal
from sqlirt.errors import DatabaseError, LockedError, SqlirtError, StorageError
from sqlirt.limits import DEFAULT_LOCK_TIMEOUT
from sqlirt.spec.values import is_number, refuse_address

__all__ = ["Database", "Session", "explained", "identifier", "literal"]

log = logging.getLogger(__name__)

_SETTINGS: dict[str, Any] = {
    "storage_compatibility_version": "v1.4.0",
    "autoinstall_known_extensions": False,
}
_NO_FILE = re.compile(r":memory:|[a-zA-Z]\w+:")
_HOLDER = re.compile(r"Conflicting lock is held in (.*?\(PID \d+\)|PID \d+)")

# Threads share one DuckDB instance for each file, so the file's lock does not part their writes.
_WRITERS: dict[Path | None, threading.RLock] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_WRITERS.clear)


class _Kept(threading.local):
    """The session that a thread has left open inside `Database.lingering`."""

    is_wanted = False
    session: Session | None = None
    is_writer = False


class Database:
    """Where a store lives. `path` is its file, or None where it is in memory."""

    def __init__(
        self, target: Any, schema: str = "irt", lock_timeout: float = DEFAULT_LOCK_TIMEOUT
    ) -> None:
        if not isinstance(schema, str) or not schema.strip():
            raise SqlirtError(f'schema is {schema!r}. Give a name, such as "irt".')
        if not is_number(lock_timeout) or lock_timeout < 0:
            raise SqlirtError(f"lock_timeout is {lock_timeout!r}. Give seconds, from 0 up.")
        self.schema = schema
        self.lock_timeout = min(float(lock_timeout), threading.TIMEOUT_MAX)
        self.path: Path | None
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._session: Session | None = None
        self._turn = threading.RLock()
        self._kept = _Kept()
        if isinstance(target, str) and target == ":memory:":
            target = duckdb.connect(config=_SETTINGS)
        if isinstance(target, str | os.PathLike):
            self.path = local_path("The database", target)
        elif isinstance(target, duckdb.DuckDBPyConnection):
            self._connection = target
            self.path = _file_of(Session(target))
        else:
            raise SqlirtError(
                f"A store cannot open on a {type(target).__name__}. "
                "Give the path of a DuckDB file, or an open DuckDB connection."
            )

    def __str__(self) -> str:
        return str(self.path or "the database in memory")

    @property
    def exists(self) -> bool:
        return self._connection is not None or (self.path is not None and self.path.exists())

    def read(self) -> AbstractContextManager[Session]:
        """A session that other readers can share. It never creates a file."""
        return self._borrowed() if self._connection else self._opened(self.lock_timeout)

    def kept_open(self) -> AbstractContextManager[object]:
        """Within it, a `read` in any thread finds the file open, and its macros parsed."""
        return nullcontext() if self._connection else self.read()

    @contextmanager
    def write(self, *, create: bool = False, patience: float | None = None) -> Iterator[Session]:
        """The only writing session. A file that it creates is removed again if it fails.

        It opens no transaction: use `Session.transaction`. `patience` shortens the wait.
        """
        wait = self.lock_timeout if patience is None else min(patience, self.lock_timeout)
        self.let_go()
        writer = _WRITERS.setdefault(self.path, threading.RLock())
        if not writer.acquire(timeout=wait):
            raise self._locked("another thread of this program")
        try:
            opening = self._borrowed() if self._connection else self._opened(wait, True, create)
            with opening as session:
                self._check_writable(session)
                yield session
        finally:
            writer.release()

    @contextmanager
    def lingering(self, wanted: bool = True) -> Iterator[None]:
        """Leave the file open from one session to the next, since opening it loads every macro.

        It stays locked meanwhile, so call `let_go` before any long work.
        """
        was_wanted, self._kept.is_wanted = self._kept.is_wanted, wanted
        self.let_go()
        try:
            yield
        finally:
            self._kept.is_wanted = was_wanted
            self.let_go()

    def let_go(self, *, unless_shared: bool = False) -> None:
        """With `unless_shared`, a lock that admits other readers stays."""
        kept = self._kept
        if kept.session and (kept.is_writer or not unless_shared):
            session, kept.session = kept.session, None
            session.connection.close()

    def check_writable(self) -> None:
        """Refuse before long work what `write` would refuse after it. It takes no lock."""
        if self._connection:
            with self._borrowed() as session:
                self._check_writable(session)
            return
        assert self.path is not None
        self._check_name(self.path.name.partition(".")[0])
        # The folder must take the write-ahead log.
        needed = [self.path] if _check_path(self.path, create=True) else []
        for place in (*needed, self.path.parent):
            if not os.access(place, os.W_OK):
                raise StorageError(f"{place} is read-only. Make it writable, or work on a copy.")

    @contextmanager
    def _borrowed(self) -> Iterator[Session]:
        assert self._connection is not None
        with self._turn:
            if self._session:
                yield self._session
                return
            session = Session(self._connection, self.schema)
            _refuse_open_transaction(session)
            try:
                self._session = session
                with _interruptible(self._connection):
                    yield session
            finally:
                self._session = None

    @contextmanager
    def _opened(
        self, wait: float, writing: bool = False, create: bool = False
    ) -> Iterator[Session]:
        path, kept = self.path, self._kept
        assert path is not None
        is_new = not _check_path(path, create)
        if session := kept.session:  # which only a reader finds, since `write` lets go of it
            writing, kept.session = kept.is_writer, None
        is_fresh = session is None
        session = session or Session(self._wait_for(path, writing, wait), self.schema)
        try:
            if is_fresh:
                # DuckDB opens a CSV or Parquet file as a view in memory, where a write is lost.
                if _file_of(session) is None:
                    raise _no_database(path)
                session.execute("SET enable_progress_bar = false")
            with _interruptible(session.connection):
                yield session
            if kept.is_wanted:
                self.let_go()
                kept.session, kept.is_writer = session, writing
        except BaseException:
            if is_new:
                _remove_if_empty(session, path)
            raise
        finally:
            if session is not kept.session:
                session.connection.close()

    def _wait_for(self, path: Path, writing: bool, wait: float) -> duckdb.DuckDBPyConnection:
        deadline = time.monotonic() + wait
        pause = 0.0
        while isinstance(found := _try_to_open(path, writing), str):
            left = deadline - time.monotonic()
            if left <= 0:
                raise self._locked(found)
            if not pause:
                log.info("Waiting up to %g s for %s, held by %s", wait, path, found)
            pause = min(0.25, 1.5 * pause + 0.01)
            # Uneven pauses keep waiting processes from colliding again and again.
            time.sleep(min(left, pause * random.SystemRandom().uniform(0.5, 1.5)))
        return found

    def _locked(self, holder: str) -> LockedError:
        return LockedError(
            f"{self} is held by {holder}, and was not released within {self.lock_timeout:g} s. "
            "Close it there, or raise lock_timeout. Give a dashboard a copy made by `export`."
        )

    def _check_writable(self, session: Session) -> None:
        [(catalog, is_read_only)] = session.rows(
            "SELECT database_name, readonly FROM duckdb_databases() "
            "WHERE database_name = current_database()"
        )
        if is_read_only:
            raise StorageError(f"The connection to {self} is read-only. Open it for writing.")
        self._check_name(catalog)

    def _check_name(self, catalog: str) -> None:
        if self.path and "?" in str(self.path.parent):
            raise SqlirtError(
                f"DuckDB cannot write its log in {self.path.parent}, since it ends a path at the "
                "'?'. Rename that folder."
            )
        if catalog.lower() == self.schema.lower():
            raise SqlirtError(
                f"The database and the store's schema are both named {catalog!r}, which DuckDB "
                "cannot tell apart. Rename the file, or choose another schema."
            )


def local_path(what: str, given: str | os.PathLike[str]) -> Path:
    """DuckDB takes md:name and the like for other kinds of database, so no such file is made."""
    refuse_address(what, given)
    path = Path(given).expanduser()
    # Only the prefix is shown, since the rest may hold a token.
    if (prefix := _NO_FILE.match(os.fspath(given))) and not os.path.lexists(path):
        raise SqlirtError(
            f"{what} starts with {prefix[0]!r}, which to DuckDB means something else than a file. "
            "sqlirt keeps its results in a local DuckDB file, and reads votes from any database "
            "that you attach. For a file of that name, give its absolute path."
        )
    return path.resolve()


@contextmanager
def _interruptible(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Pass Ctrl-C on to the query. Left alone, DuckDB waits for its other threads to finish."""
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(*arguments: Any) -> None:
        try:
            usual(*arguments)
        except BaseException:
            connection.interrupt()
            raise

    signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def _check_path(path: Path, create: bool) -> bool:
    """Say whether the file exists, and refuse a path at which it cannot be opened."""
    try:
        if path.is_dir():
            raise SqlirtError(f"{path} is a folder. Give the path of a DuckDB file.")
        if path.exists():
            return True
    except OSError as error:
        raise SqlirtError(f"{path} cannot be reached: {error.strerror}.") from error
    if not path.parent.is_dir():
        raise SqlirtError(f"The folder {path.parent} does not exist. Check the path, or create it.")
    if not create:
        raise SqlirtError(
            f"There is no database at {path}. Check the path, or make one with `sqlirt load`."
        )
    return False


def _try_to_open(path: Path, writing: bool) -> duckdb.DuckDBPyConnection | str:
    """Return a connection, or who stands in its way."""
    # A file that this process has open already can be joined only with the same options.
    modes = (False,) if writing else (True, False)
    for read_only, config in ((mode, config) for config in (_SETTINGS, {}) for mode in modes):
        try:
            return duckdb.connect(path, read_only=read_only, config=config)
        except duckdb.Error as error:
            text = str(error)
            if "Could not set lock on file" in text or "File is already open in" in text:
                holder = _HOLDER.search(text)
                return holder[1] if holder else "another program"
            if "different configuration" not in text and "file handle conflict" not in text:
                _refuse_file(path, error)
    return "another connection in this program (pass that connection to sqlirt.connect)"


def _refuse_file(path: Path, error: duckdb.Error) -> None:
    text = str(error)
    if re.search("not a valid DuckDB database|sqlite_scanner|in-memory database", text):
        raise _no_database(path) from error
    if cause := re.search("Permission denied|Read-only file system|Operation not permitted", text):
        raise StorageError(
            f"{path} cannot be opened ({cause[0].lower()}). To write, sqlirt needs permission on "
            "the file and its folder. Change that, or work on a copy."
        ) from error
    with explained():
        raise error


def _no_database(path: Path) -> SqlirtError:
    return SqlirtError(
        f"{path} is not a DuckDB database. If it holds votes, "
        "load it into one: sqlirt load votes.duckdb FILE"
    )


def _file_of(session: Session) -> Path | None:
    try:
        path = session.value(
            "SELECT path FROM duckdb_databases() WHERE database_name = current_database()"
        )
    except DatabaseError:
        _refuse_open_transaction(session)
        raise
    return Path(path).resolve() if path and Path(path).is_file() else None


def _refuse_open_transaction(session: Session) -> None:
    # Outside a transaction each statement has its own id. Trying BEGIN would abort an open one.
    try:
        if session.value("SELECT txid_current()") != session.value("SELECT txid_current()"):
            return
    except DatabaseError as error:
        if not isinstance(error.__cause__, duckdb.TransactionException):
            raise
    raise SqlirtError(
        "The connection has an open transaction, which sqlirt will neither commit nor abort. "
        "Commit it or roll it back first."
    )


def _remove_if_empty(session: Session, path: Path) -> None:
    """Done under the lock, and only while empty, as another process may have got there first."""
    with suppress(DatabaseError, OSError):
        if not session.value("SELECT count(*) FROM information_schema.tables"):
            path.unlink()
            path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
