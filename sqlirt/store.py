"""The public names of what a `Store` returns and raises."""

from sqlirt.service.outcome import IncompleteError, Outcome
from sqlirt.spec import Policy

__all__ = ["IncompleteError", "Outcome", "Policy"]
