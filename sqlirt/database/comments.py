"""What the public macros, views, tables and columns are, from the files of `sql/help`."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from sqlirt.database.session import identifier, literal
from sqlirt.likelihoods.sql import extra_meanings

ANY = "any"  # the owner of a column's usual meaning


class Entry(NamedTuple):
    kind: str  # macro, view or table
    name: str
    description: str
    example: str
    section: str


@cache
def entries() -> dict[tuple[str, str], Entry]:
    """By kind and name, in the order of the reference."""
    written = _read("names.toml")
    found = [
        Entry("macro", name, description, f"FROM {example}", section)
        for section, macros in written["macros"].items()
        for name, (description, example) in macros.items()
    ]
    found += [
        Entry(kind, name, description, f"FROM irt.{name}", f"{kind.title()}s")
        for kind in ("view", "table")
        for name, description in written[f"{kind}s"].items()
    ]
    return {(entry.kind, entry.name): entry for entry in found}


@cache
def column_sections() -> dict[tuple[str, ...], dict[str, str]]:
    """The meanings of columns, by the macros, views and tables in which they hold."""
    sections = {tuple(owners.split()): texts for owners, texts in _read("columns.toml").items()}
    extras = extra_meanings()
    sections["items", "current_items"] = {"position": extras.pop("position")}  # elsewhere an order
    sections[(ANY,)] |= extras
    return sections


def meaning(owner: str, column: str) -> str | None:
    sections = column_sections()
    own = (
        texts[column] for owners, texts in sections.items() if owner in owners and column in texts
    )
    return next(own, sections[(ANY,)].get(column))


def help_sources() -> list[str]:
    """All that the comments and the macro `help` are made from."""
    return [_text("names.toml"), _text("columns.toml"), *extra_meanings().values()]


def help_macro(parameters: Mapping[str, str]) -> str:
    """The macro `help`, where the public macros have these `parameters`."""
    parameters = {**parameters, "help": "topic := NULL"}
    lines: list[tuple[str | None, ...]] = [
        (name, kind, parameters[name] if kind == "macro" else None, description, example)
        for kind, name, description, example, _ in entries().values()
        if kind != "macro" or name in parameters
    ]
    lines += [
        (column if owners == (ANY,) else f"{owners[0]}.{column}", "column", None, text, None)
        for owners, texts in column_sections().items()
        for column, text in texts.items()
    ]
    values = ", ".join(f"({', '.join(map(literal, line))})" for line in lines)
    return f"""CREATE OR REPLACE MACRO irt.help(topic := NULL) AS TABLE
        SELECT h.* FROM (SELECT lower(topic::VARCHAR) AS _topic),
            (VALUES {values}) h(name, kind, arguments, description, example)
        WHERE coalesce(contains(lower(h.name || ' ' || h.description), _topic), kind <> 'column')"""


def macro_comments(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if entry := entries().get(("macro", name)):
            yield f"COMMENT ON MACRO TABLE irt.{name} IS {literal(entry.description)}"


def relation_comments(schema: str, columns: Mapping[str, Iterable[str]]) -> Iterator[str]:
    """The statements that comment on the store's views and tables, which have these `columns`."""
    for kind, name, description, *_ in entries().values():
        if kind != "macro" and name in columns:
            yield f"COMMENT ON {kind} {identifier(schema, name)} IS {literal(description)}"
            for column in columns[name]:
                if text := meaning(name, column):
                    yield f"COMMENT ON COLUMN {identifier(schema, name, column)} IS {literal(text)}"


def _read(file: str) -> dict[str, Any]:
    return tomllib.loads(_text(file))


def _text(file: str) -> str:
    return resources.files("sqlirt.sql").joinpath("help", file).read_text("utf-8")
