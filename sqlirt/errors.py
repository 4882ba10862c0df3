"""The failures that a user can cause."""

from collections.abc import Iterable


class SqlirtError(Exception):
    """A failure whose message names the cause, the offending values and the remedy."""


def listed(values: Iterable[object], limit: int = 8) -> str:
    """Quote the first few values for a message, and count the rest."""
    everything = list(values)
    shown = ", ".join(repr(value) for value in everything[:limit])
    rest = len(everything) - limit
    return f"{shown} and {rest:,} more" if rest > 0 else shown
