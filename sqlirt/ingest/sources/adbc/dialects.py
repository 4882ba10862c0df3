"""How to ask each kind of database for its columns, so that they arrive as its users see them."""

from dataclasses import dataclass, field

import pyarrow as pa

from sqlirt.database.server import Server

_KEPT_AS_IS = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_boolean,
    pa.types.is_date,
    pa.types.is_timestamp,
)


@dataclass(frozen=True)
class Reading:
    """`numbers` arrive as text, and so do `enums`, each of which has its labels in order."""

    query: str
    numbers: list[str] = field(default_factory=list)
    enums: dict[str, list[str]] = field(default_factory=dict)
    rows_to_skip: int = 0


class Dialect:
    """For a driver whose Arrow types are right as they come."""

    def __init__(self, server: Server) -> None:
        self.server = server

    def begin(self) -> None:
        """Make the transaction one read-only snapshot."""

    def reading(self, source: str, columns: list[pa.Field], keys: set[str]) -> Reading:
        """`keys` are the names, in lower case, of the columns that identify subjects and items."""
        selected = ", ".join(self.server.quoted(column.name) for column in columns)
        return Reading(f"SELECT {selected} FROM {source}")


class PostgreSQL(Dialect):
    """The driver gives NUMERIC as text, and UUIDs and other types as their raw bytes."""

    def begin(self) -> None:
        self.server.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def reading(self, source: str, columns: list[pa.Field], keys: set[str]) -> Reading:
        selected, numbers, enums = [], [], {}
        for column in columns:
            name = self.server.quoted(column.name)
            if any(is_plain(column.type) for is_plain in _KEPT_AS_IS):
                selected.append(name)
                continue
            selected.append(f"{name}::text AS {name}")
            if column.name.lower() in keys:
                continue
            if "numeric" in f"{column.type} {column.metadata}":
                numbers.append(column.name)
            elif labels := self._enum_labels(source, name):
                enums[column.name] = labels
        return Reading(f"SELECT {', '.join(selected)} FROM {source}", numbers, enums)

    def _enum_labels(self, source: str, name: str) -> list[str]:
        # With an untyped NULL, `coalesce` gives the base type of a domain.
        kind = f"pg_typeof(coalesce((SELECT {name} FROM {source} LIMIT 0), NULL))"
        query = (
            f"SELECT enumlabel::text FROM pg_enum WHERE enumtypid = {kind} ORDER BY enumsortorder"
        )
        return [label for (label,) in self.server.rows(query)]


class SQLite(Dialect):
    """Types belong to values, and the driver takes each column's from the first rows alone."""

    def begin(self) -> None:
        self.server.execute("PRAGMA query_only = true")

    def reading(self, source: str, columns: list[pa.Field], keys: set[str]) -> Reading:
        names = [self.server.quoted(column.name) for column in columns]
        widest = "max(CASE typeof({}) WHEN 'null' THEN 0 WHEN 'integer' THEN 0 WHEN 'real' THEN 1 "
        found = ", ".join(f"{widest.format(name)}ELSE 2 END)" for name in names)
        [ranks] = self.server.rows(f"SELECT {found} FROM {source}")
        casts = [f"CAST({{}} AS {('INTEGER', 'REAL', 'TEXT')[rank or 0]})" for rank in ranks]
        pairs = list(zip(casts, names, strict=True))
        example = ", ".join(f"{cast.format(0)} AS {name}" for cast, name in pairs)
        values = ", ".join(cast.format(name) for cast, name in pairs)
        return Reading(f"SELECT {example} UNION ALL SELECT {values} FROM {source}", rows_to_skip=1)


DIALECTS: dict[str, type[Dialect]] = {"postgresql": PostgreSQL, "sqlite": SQLite}
