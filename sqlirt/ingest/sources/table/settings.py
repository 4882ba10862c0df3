"""Holds DuckDB to its share of a memory limit while votes are read."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

from sqlirt.database.session import Session, explained, literal

# Left alone, DuckDB keeps every block that it has read, up to most of the machine's memory.
_SHARE = 0.25
_LEAST_BYTES = 128 * 2**20

_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB")

# The setting is the whole database's, so two reads must not restore each other's value.
_TURN = RLock()


@contextmanager
def limited_memory(session: Session, memory_bytes: int | None) -> Iterator[None]:
    if memory_bytes is None:
        yield
        return
    with explained():
        # A second connection can restore the setting after the first one's transaction has failed.
        second = session.connection.cursor()
    with _TURN, second:
        control = Session(second)
        before = _settings(control)
        # Tables that live in memory would otherwise be pushed out to disk.
        held = control.value(
            "SELECT coalesce(sum(memory_usage_bytes), 0) FROM duckdb_memory() "
            "WHERE tag IN ('IN_MEMORY_TABLE', 'ART_INDEX')"
        )
        limit = held + max(int(_SHARE * memory_bytes), _LEAST_BYTES)
        if _in_bytes(before["memory_limit"]) <= limit:
            yield
            return
        control.execute(f"SET memory_limit = '{limit}B'")
        try:
            yield
        finally:
            _restore(control, before)


def _settings(control: Session) -> dict[str, str]:
    return dict(
        control.rows("SELECT name, value FROM duckdb_settings() WHERE name LIKE '%memory%'")
    )


def _in_bytes(shown: str) -> float:
    number, _, unit = shown.partition(" ")
    return float(number) * 1024 ** _UNITS.index(unit) if unit in _UNITS else math.inf


def _restore(control: Session, before: dict[str, str]) -> None:
    """DuckDB tells the limit only cut to one decimal, so try what is likely to have been set."""
    control.execute("RESET memory_limit")
    if _settings(control) == before:
        return
    shown = before["memory_limit"]
    for text in (shown, *_rounded_up(_in_bytes(shown))):
        control.execute(f"SET memory_limit = {literal(text)}")
        if _settings(control) == before:
            return


def _rounded_up(n_bytes: float) -> Iterator[str]:
    for step in (10**9, 10**8, 10**6, 10**3):
        yield f"{math.ceil(n_bytes / step) * step}B"
