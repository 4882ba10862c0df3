"""Where the database side and the engine meet: fitting, refreshing and publishing."""

from sqlirt.store.outcome import IncompleteError, Outcome
from sqlirt.store.policy import Policy

__all__ = ["IncompleteError", "Outcome", "Policy"]
