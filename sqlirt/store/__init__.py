"""Where the database side and the engine meet: fitting, refreshing and publishing."""

from sqlirt.store.outcome import IncompleteError, Outcome

__all__ = ["IncompleteError", "Outcome"]
