"""What a fit or a refresh came to, for one model."""

import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from sqlirt.api.version import Version
from sqlirt.database.history import Run
from sqlirt.errors import SqlirtError

log = logging.getLogger(__name__)

Kind = Literal[
    "published", "held", "stored", "unchanged", "skipped", "waiting", "failed",
    "dropped", "renamed", "erased",
]  # fmt: skip

_LEVELS = {"held": logging.WARNING, "waiting": logging.WARNING, "failed": logging.ERROR}


def now() -> datetime:
    return datetime.now(UTC)


def is_failure(error: BaseException) -> bool:
    """A panic in Polars, or in any other library in Rust, is no `Exception`."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


@dataclass(frozen=True)
class Outcome:
    """`version` is there where one is published, held or stored, and `error` where the fit waits
    or failed. `model` is None where the failure belongs to no one model.
    """

    model: str | None
    outcome: Kind
    message: str
    version: Version | None = None
    error: Exception | None = None
    finished_at: datetime = field(default_factory=now)
    assumed: tuple[str, ...] = ()  # the order of the terms and the sign, as sentences

    @classmethod
    def of_failure(cls, model: str | None, error: BaseException) -> "Outcome":
        """A request to stop, such as Ctrl-C, is no failure of the model, and is raised again."""
        if not is_failure(error):
            raise error
        is_foreseen = isinstance(error, SqlirtError | OSError)
        message = str(error) if is_foreseen else f"{type(error).__name__}: {error}"
        if not isinstance(error, Exception):  # a caller's `except Exception` must catch it
            error, panic = RuntimeError(message), error
            error.__cause__ = panic
        return cls(model, "failed", message, error=error)

    @property
    def ok(self) -> bool:
        return self.outcome not in _LEVELS

    def __str__(self) -> str:
        return f"{self.model}: {self.message}" if self.model else self.message

    def to_dict(self) -> dict[str, Any]:
        number = self.version.number if self.version else None
        return {
            "model": self.model,
            "outcome": self.outcome,
            "version": number,
            "message": self.message,
        }

    def to_run(self, command: str, started_at: datetime) -> Run:
        number = self.version.number if self.version else None
        message = self.message.encode(errors="replace").decode()  # DuckDB takes only UTF-8
        return Run(self.model, command, started_at, self.finished_at, self.outcome, number, message)

    def logged(self) -> "Outcome":
        trace = None if isinstance(self.error, SqlirtError | OSError) else self.error
        log.log(_LEVELS.get(self.outcome, logging.INFO), "%s", self, exc_info=trace)
        for sentence in self.assumed:
            log.info("%s: %s", self.model, sentence)
        return self


class IncompleteError(SqlirtError):
    """Some of several models failed. `outcomes` tells of all of them."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        failed = [outcome for outcome in outcomes if outcome.error]
        lines = "\n".join(map(str, failed))
        super().__init__(f"{len(failed)} of {len(outcomes)} did not finish.\n{lines}")
        self.outcomes = outcomes

    def __reduce__(self) -> tuple[Any, ...]:
        # An orchestrator may send it to another process, where a connection cannot follow.
        return SqlirtError, self.args


def versions_of(outcomes: list[Outcome]) -> dict[str, Version | None]:
    """Each model's new version, or the error of those that failed."""
    versions = {outcome.model: outcome.version for outcome in outcomes if outcome.model}
    errors = [outcome.error for outcome in outcomes if outcome.error]
    if len(errors) == 1 and len(versions) <= 1:
        raise errors[0]
    if errors:
        raise IncompleteError(outcomes)
    return versions
