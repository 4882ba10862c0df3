"""What is to become of a fit. It travels with the fit, so that one which waits is whole."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

Command = Literal["fit", "refresh"]


class Mark(NamedTuple):
    """The `fit_id` of a model's published and newest versions. It changes with either."""

    published: str | None
    newest: str | None


@dataclass(frozen=True)
class Origin:
    """A store is known by its stamp, wherever it is moved. Before there is one, the file must do.

    `file` tells one file from another, and `state` changes with each write to it. Both are None
    where there was no file.
    """

    stamp: str | None
    file: str | None = None
    state: str | None = None


@dataclass(frozen=True, kw_only=True)
class Intent:
    """It is stored as JSON, in the column `notes` of `irt.versions`."""

    command: Command
    started_at: datetime
    mark: Mark  # of the model, as it stood before the votes were read
    held_reason: str | None = None
    thresholds: tuple[float | str, ...] = ()  # those of the gates that it went through
    policy: dict[str, Any] = field(default_factory=dict)  # keywords of `Policy` that change with it
    memory_bytes: int | None = None
    is_trial: bool = False  # it is to stay unpublished
    origin: Origin | None = None  # the first release recorded none

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"started_at": self.started_at.isoformat()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Intent":
        typed = {
            "started_at": datetime.fromisoformat(stored["started_at"]),
            "mark": Mark(*stored["mark"]),
            "thresholds": tuple(stored.get("thresholds") or ()),
            "origin": Origin(**stored["origin"]) if stored.get("origin") else None,
        }
        return cls(**{**stored, **typed})
