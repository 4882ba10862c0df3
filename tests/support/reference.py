"""The reference in docs/sql.md, made from sql/help. Run this file to write it."""

import re
from itertools import groupby
from pathlib import Path

import duckdb

from sqlirt.database.comments import ANY, column_sections, entries
from sqlirt.database.schema import Schema
from sqlirt.database.session import Session

PAGE = Path(__file__).parents[2] / "docs/sql.md"
PLACE = re.compile(r"(?<=<!-- begin reference -->\n).*(?=<!-- end reference -->)", re.DOTALL)
SHARED = ("version", "as_of")


def empty_store():
    connection = duckdb.connect(config={"threads": 1})
    with Schema(Session(connection)).transaction():
        connection.execute("CREATE TABLE votes (subject INT, item INT, response INT)")
    return connection


def example_columns(store):
    """By kind and name. An example that does not bind raises."""
    return {key: store.sql(entry.example).columns for key, entry in entries().items()}


def reference(store, columns):
    query = "SELECT name, arguments FROM irt.help() WHERE kind = 'macro'"
    arguments, parts = dict(store.sql(query).fetchall()), []

    def call(entry):
        if entry.kind != "macro":
            return f"`{entry.name}`"
        each = [
            text.replace(" NULL", "").replace('"', "") for text in arguments[entry.name].split(", ")
        ]
        return f"`{entry.name}({', '.join(x for x in each if x.split()[0] not in SHARED)})`"

    for section, listed in groupby(entries().values(), lambda entry: entry.section):
        rows = [(call(e), e.description, f"`{', '.join(columns[e[:2]])}`") for e in listed]
        parts += [f"### {section}", table(["name", "what it is", "columns"], rows)]
    parts.append("### Columns")
    for owners, texts in column_sections().items():
        where = "Wherever no later table says otherwise" if owners == (ANY,) else None
        where = where or f"In {', '.join(f'`{owner}`' for owner in owners)}"
        rows = [(f"`{column}`", text) for column, text in texts.items()]
        parts += [f"{where}:", table(["column", "meaning"], rows)]
    return "\n\n".join(parts) + "\n"


def table(header, rows):
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


if __name__ == "__main__":
    store = empty_store()
    text = reference(store, example_columns(store))
    PAGE.write_text(PLACE.sub(lambda _: text, PAGE.read_text("utf-8")), "utf-8")
