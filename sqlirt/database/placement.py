"""Where and under what names the written definitions are stored.

Private macros go into a schema of their own, out of a user's autocomplete, and each name starts
with its place, as in `"#irt"."004_find"`. EXPORT DATABASE writes macros schema by schema, in the
order of their names, and IMPORT DATABASE fails at a call of what comes later. DuckDB can record
the calls as dependencies, but a restored database has lost them, and its own backup would fail.
So helpers sort before their callers, no macro calls a public one, and no view reads another.
DuckDB 1.4 writes a CROSS JOIN back as a comma, which binds more loosely, so macros join ON true.

A macro's body resolves in the caller's database, so only the public macro itself can tell which
copy of a store it belongs to. It carries the store's stamp, and must be defined again when that
changes. It is therefore stored as one line, which hands the stamp to a private body.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from sqlirt.database.definitions import Statement, Statements
from sqlirt.database.session import identifier
from sqlirt.database.tokens import Tokens, renamed

STAMP = "{stamp}"

# DuckDB plans a macro when it is defined, which would slow every write. While this variable
# is set, a public one reads its arguments in place of its body. Where a failure leaves it set, the
# macros that know its name are rolled back, since each definition follows a new stamp.
_DEFINING = f"defining_{STAMP}"
_PRIVATE_MARK = "#"
# The parameters that stay constants: the names of tables, and the model, by which an export plans.
_CONSTANTS = ("m", "source", "labels")
# On an attached store the call of the body fails first, and DuckDB's error shows only its name.
_REMEDY = " (to call it on an attached store, first run USE with the name of that database)"


@dataclass(frozen=True)
class Placed:
    kind: str
    name: str
    text: str


def private_schema(schema: str) -> str:
    """The store's own in the odd case that the other would not sort first."""
    return _PRIVATE_MARK + schema if schema[0] > _PRIVATE_MARK else schema


def qualified(schema: str, stored_name: str) -> str:
    return identifier(private_schema(schema) if stored_name[0].isdigit() else schema, stored_name)


@cache
def placed(written: Statements, schema: str, stamped_only: bool = False) -> tuple[Placed, ...]:
    """With `stamped_only`, just what must run again when the stamp changes."""
    private = [s.name for s in written if s.is_macro and s.name.startswith("_")]
    names = {name: f"{place:03}{name}" for place, name in enumerate(private)}
    stamped = {s.name for s in written if s.is_macro and STAMP in s.text}

    def parts(entry: Statement) -> Iterator[Placed]:
        if entry.name in stamped and entry.is_public_macro:
            body = f"{len(private):03}_{entry.name}{_REMEDY}"
            if not stamped_only:
                yield Placed(entry.kind, body, _body(entry, body, schema, names))
            text = f"{_text(entry.signature, schema, names)} AS TABLE {_call(entry, schema, body)}"
            yield Placed(entry.kind, entry.name, text)
            return
        is_stamped = STAMP in entry.text or (entry.is_comment_on_macro and entry.target in stamped)
        if is_stamped or not stamped_only:
            name = names.get(entry.name, entry.name) if entry.is_macro else entry.name
            yield Placed(entry.kind, name, _text(entry.tokens, schema, names))

    return tuple(part for entry in written for part in parts(entry))


def script(texts: Iterable[str], stamp: str) -> str:
    """What runs these statements, and gives them the stamp."""
    whole = f"SET VARIABLE {_DEFINING} = '_arguments'", *texts, f"RESET VARIABLE {_DEFINING}"
    return ";\n".join(whole).replace(STAMP, stamp)


def _body(macro: Statement, name: str, schema: str, names: Mapping[str, str]) -> str:
    opening = f"{qualified(schema, name)}({', '.join(map(identifier, macro.entries))}"
    body = tuple("_own_stamp " if t.rstrip() == f"'{STAMP}'" else t for t in macro.body)
    return f"CREATE OR REPLACE MACRO {opening}, _own_stamp) {_text(body, schema, names)}"


def _call(macro: Statement, schema: str, body: str) -> str:
    """The arguments are bound first, since DuckDB refuses a macro within its own expansion.

    That is where `_find` would be, were an argument a subquery that calls another public macro.
    """
    values = {name: f"_{name}" for name in macro.entries if name not in _CONSTANTS}
    bound = ", ".join(f"{identifier(name)} AS {alias}" for name, alias in values.items())
    handed = (
        f"(SELECT {values[name]} FROM _arguments)" if name in values else name
        for name in macro.entries
    )
    return (
        f"WITH _arguments AS MATERIALIZED (SELECT {bound}), _answer AS NOT MATERIALIZED "
        f"(FROM {qualified(schema, body)}({', '.join(handed)}, '{STAMP}')) "
        f"FROM query_table(coalesce(getvariable('{_DEFINING}'), '_answer'))"
    )


def _text(sql: Tokens, schema: str, private: Mapping[str, str]) -> str:
    def stored(name: str, is_called: bool) -> str:
        return qualified(schema, private.get(name, name) if is_called else name)

    if schema != "irt":
        sql = tuple(_prose(token, schema) if token.startswith("'") else token for token in sql)
    return "".join(renamed(sql, "irt", stored)).strip()


def _prose(string: str, schema: str) -> str:
    """A message or an example names a macro as its user must type it."""
    shown = identifier(schema).replace("'", "''")
    first, *rest = string.split("irt.")
    for part in rest:
        first += ("irt." if first[-1].isalnum() else f"{shown}.") + part
    return first
