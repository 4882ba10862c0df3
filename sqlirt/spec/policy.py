"""A model's settings that are no part of its fit: its gates, and where its results may go."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlirt.errors import SqlirtError
from sqlirt.spec.settings import setting
from sqlirt.spec.values import from_keywords, is_number, one_of, positive_number

_SHARES = ("max_shrink", "max_moved", "max_unlabelled", "max_misfit")


@dataclass(frozen=True, kw_only=True)
class Policy:
    """How a model is refreshed and shared. `docs/production.md` explains each gate."""

    max_shrink: float = setting(0.2, "Hold where any term shrinks by more than this.", "SHARE")
    max_move: float = setting(0.5, "A score jumps where it moves further than this.", "SDS")
    max_moved: float = setting(0.1, "Hold where more than this share of scores jump.", "SHARE")
    max_unlabelled: float = setting(0.05, "Hold where more than this share lose a label.", "SHARE")
    max_misfit: float = setting(0.1, "Hold where a new wave is this much less probable.", "SHARE")
    assertions: Sequence[str] = setting(
        (), "A query that must give true; repeat for more.", "SQL", parser=list, also=("assert",)
    )
    paused: bool = setting(False, "Leave the model out of a refresh of all models.")
    to_postgres: bool | None = setting(
        None, "Push it to PostgreSQL. By default, only if its votes come from there."
    )
    to_warehouse: bool | None = setting(
        None, "Push it as plain tables. By default, only if its votes come from there."
    )
    individuals: bool | None = setting(
        None, "Let single subjects out. By default, only public officials."
    )

    def __post_init__(self) -> None:
        for name in _SHARES:
            share = getattr(self, name)
            if not is_number(share) or not 0 <= share <= 1:
                raise SqlirtError(
                    f"{name} is {share!r}. Give a share from 0 to 1; 1 lets all pass."
                )
            object.__setattr__(self, name, float(share))
        object.__setattr__(self, "max_move", positive_number("max_move", self.max_move))
        queries = [self.assertions] if isinstance(self.assertions, str) else self.assertions
        if not isinstance(queries, list | tuple) or not all(isinstance(q, str) for q in queries):
            raise SqlirtError(f"assertions is {queries!r}. Give a SQL query, or a list of them.")
        object.__setattr__(self, "assertions", tuple(queries))
        one_of("paused", self.paused, (False, True))
        one_of("to_postgres", self.to_postgres, (None, False, True))
        one_of("to_warehouse", self.to_warehouse, (None, False, True))
        one_of("individuals", self.individuals, (None, False, True))

    @property
    def thresholds(self) -> tuple[float | str, ...]:
        """All that decides whether a version is held."""
        return (*(getattr(self, name) for name in (*_SHARES, "max_move")), *self.assertions)

    @property
    def inheritance(self) -> dict[str, Any]:
        """What a new member of a family takes from an older one."""
        return self.to_dict() | {"paused": False}

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, keywords: Mapping[str, Any]) -> "Policy":
        return from_keywords(cls, keywords)
