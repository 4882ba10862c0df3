"""The two ways to reach another database, and the names that go with each."""

from dataclasses import dataclass

from sqlirt.errors import SqlirtError
from sqlirt.spec import Votes


@dataclass(frozen=True)
class Kind:
    """`name` is its keyword of `connect`, and the prefix of its tables."""

    name: str
    title: str
    example: str

    @property
    def variable(self) -> str:
        return f"SQLIRT_{self.name.upper()}"

    @property
    def setting(self) -> str:
        """The keyword of `Policy` that sends a model there."""
        return f"to_{self.name}"


POSTGRES = Kind("postgres", "PostgreSQL", "postgresql://user@host/database")
ANY = Kind("warehouse", "the warehouse", "sqlite:votes.db")
KINDS = (POSTGRES, ANY)


def remote_relations(votes: Votes, kind: Kind) -> dict[str, str]:
    """The settings of `votes` that name this kind of database, each with its table or query."""
    remote, prefix = {}, f"{kind.name}:"
    for setting in ("source", "subjects", "items"):
        relation = (getattr(votes, setting) or "").strip()
        if relation.lower().startswith(("postgres://", "postgresql://")):
            raise SqlirtError(
                f"An address cannot stand for a table, since it would be stored. Put it in "
                f"{POSTGRES.variable}, and name the table as in postgres:votes."
            )
        if relation.lower().startswith(prefix):
            remote[setting] = relation[len(prefix) :].strip()
    return remote
