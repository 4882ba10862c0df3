from collections.abc import Iterator
from contextlib import contextmanager

from sqlirt.database.session import Session


@contextmanager
def lean_settings(session: Session, memory_bytes: int | None) -> Iterator[None]:
    yield
