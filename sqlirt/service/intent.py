"""What is to become of a fit. It travels with the fit, so that one which waits is whole."""

from dataclasses import asdict, dataclass, field
from typing import Any

from sqlirt.database.history import VersionRecord
from sqlirt.service.origin import Origin


@dataclass(frozen=True, kw_only=True)
class Intent:
    command: str  # "fit" or "refresh"
    started_at: str
    mark: list[str | None]  # of the model, as it stood before the votes were read
    held_reason: str | None = None
    thresholds: list[Any] | None = None  # those of the gates that it went through
    policy: dict[str, Any] = field(default_factory=dict)  # the settings that change with it
    memory_bytes: int | None = None
    is_trial: bool = False  # it is to stay unpublished
    origin: Origin | None = None  # the first release recorded none

    def to_notes(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def of(cls, record: VersionRecord) -> "Intent":
        notes = dict(record.notes)
        if notes.get("origin"):
            notes["origin"] = Origin(**notes["origin"])
        return cls(**notes)
