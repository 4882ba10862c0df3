"""The failures that a user can cause."""

from collections.abc import Iterable


class SqlirtError(Exception):
    """A failure whose message names the cause, the offending values and the remedy."""


class DatabaseError(SqlirtError):
    """The database refused `statement`."""

    def __init__(self, message: str, statement: str | None = None) -> None:
        super().__init__(message)
        self.statement = statement


class StorageError(DatabaseError):
    """The database file cannot be written, as when it is read-only or the disk is full."""


class LockedError(DatabaseError):
    """Something else held the database file for longer than sqlirt was told to wait."""


class WarehouseError(SqlirtError):
    """A warehouse could not be reached, read or written. The store itself is unharmed."""


def listed(values: Iterable[object], limit: int = 8) -> str:
    """Quote the first few values for a message, and count the rest."""
    everything = list(values)
    shown = ", ".join(repr(value) for value in everything[:limit])
    rest = len(everything) - limit
    return f"{shown} and {rest:,} more" if rest > 0 else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
