"""Queries that run at the same time. DuckDB plans each on one thread, and most are all planning."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import TypeVar

from sqlirt.database.schema import Schema
from sqlirt.database.session import Session, explained, identifier
from sqlirt.errors import DatabaseError
from sqlirt.threads import available_threads

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_THREADS = 8
_MOST_ROWS = 250_000  # a larger version's queries keep the cores busy, and need the memory


def side_by_side(
    db: Schema, work: Callable[[Schema, Job], Result], jobs: Sequence[Job], n_rows: int = 0
) -> list[Result]:
    """Each job's result, in order. They see what is committed, and no temporary object."""
    threads = min(available_threads(), _MOST_THREADS) if n_rows <= _MOST_ROWS else 1
    catalog = identifier(db.value("SELECT current_database()"))
    with ExitStack() as stack:
        with explained():
            cursors = [stack.enter_context(db.session.connection.cursor()) for _ in jobs]

        def run(at: int) -> Result:
            session = Session(cursors[at], db.name)
            session.execute(f"USE {catalog}.main")
            with suppress(DatabaseError):  # the caller's connection may have locked its settings
                session.execute("SET enable_progress_bar = false")
            return work(Schema(session), jobs[at])

        pool = stack.enter_context(ThreadPoolExecutor(threads))
        try:
            return list(pool.map(run, range(len(jobs))))
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            for cursor in cursors:  # which Ctrl-C does not reach
                cursor.interrupt()
            raise
