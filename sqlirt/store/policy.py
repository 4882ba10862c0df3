"""A model's settings that are no part of its fit: its gates, and where its results may go."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlirt.errors import SqlirtError
from sqlirt.spec.values import from_keywords, is_number, one_of, positive_number

_SHARES = ("max_shrink", "max_moved", "max_unlabelled", "max_misfit")


@dataclass(frozen=True, kw_only=True)
class Policy:
    """How a model is refreshed and shared. `docs/production.md` explains each gate.

    `assertions` are SQL queries that must each give true of a version before it is published. A
    refresh of all models leaves out a `paused` one. `to_postgres` says whether it is pushed; by
    default it is where its votes come from PostgreSQL. `individuals` says whether single subjects
    may leave the store; by default only public officials do.
    """

    max_shrink: float = 0.2
    max_move: float = 0.5
    max_moved: float = 0.1
    max_unlabelled: float = 0.05
    max_misfit: float = 0.1
    assertions: Sequence[str] = ()
    paused: bool = False
    to_postgres: bool | None = None
    individuals: bool | None = None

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
        one_of("individuals", self.individuals, (None, False, True))

    @property
    def thresholds(self) -> list[Any]:
        """All that decides whether a version is held."""
        return [*(getattr(self, name) for name in (*_SHARES, "max_move")), *self.assertions]

    @property
    def inheritance(self) -> dict[str, Any]:
        """What a new member of a family takes from an older one."""
        return self.to_dict() | {"paused": False}

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, keywords: Mapping[str, Any]) -> "Policy":
        return from_keywords(cls, keywords)
