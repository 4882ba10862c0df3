"""An export as a DuckDB file: a store of the published versions, with the macros."""

import json
from pathlib import Path

import polars as pl

from sqlirt.database import history
from sqlirt.database.connection import Database
from sqlirt.database.definitions import Statement, Statements, definitions, statements
from sqlirt.database.schema import Schema
from sqlirt.database.session import literal
from sqlirt.database.tokens import renamed
from sqlirt.outputs.export.contents import Contents

# The macros that answer from the items alone. Any other is refused without individuals.
_ABOUT_ITEMS = frozenset(
    {"items", "thresholds", "hyperparameters", "coefficients", "dropped", "score_new"}
    | {"fit_statistics", "item_fit", "item_pairs", "held_out", "dimension_gain"}
    | {"classes", "class_items", "information_criteria", "class_gain", "classify_new"}
)
_OWN_VOTES = ("serial", "earlier", "dim", "subject", "term", "own_votes", "^n_.*$")


def write_database(contents: Contents, draft: Path) -> None:
    db, withheld = contents.db, contents.withheld
    written = _without_individuals([record.model for record in withheld]) if withheld else None
    with Database(draft, db.name).write(create=True) as session:
        copy = Schema(session, written)

        def fill(statement: str, lines: pl.DataFrame) -> None:
            with session.registered(lines) as source:
                copy.execute(f"{statement} FROM {source}")

        copy.execute("CREATE SCHEMA {irt}")
        for table, lines in contents.summaries.tables.items() if contents.summaries else ():
            fill(f"CREATE TABLE {{irt}}.{table} AS", lines)
        with copy.transaction():
            for table, columns in db.tables().items():
                for record in contents.published if "serial" in columns else ():
                    if len(lines := contents.lines(table, columns, record)):
                        fill(f"INSERT INTO {{irt}}.{table} BY NAME", lines)
            fill("INSERT INTO {irt}.publications", contents.publications())
            fill("INSERT INTO {irt}.runs", contents.runs())
            for now, earlier, changes in contents.changes():
                keyed = changes.with_columns(serial=now.serial, earlier=earlier.serial)
                fill("INSERT INTO {irt}._own_votes BY NAME", keyed.select(_OWN_VOTES))
            for record in (r for r in contents.earlier if not history.is_reduced(db, r)):
                copy.insert("_reduced", {"serial": record.serial, "lacks": "bulk"})
            for record in contents.current:
                settings = json.dumps({"individuals": record not in withheld})
                copy.insert("settings", {"model": record.model, "settings": settings})
            for record in withheld:
                copy.insert("_reduced", {"serial": record.serial, "lacks": "individuals"})
            copy.specialise()
            copy.execute("UPDATE {irt}.store SET is_export = true")
        session.execute("CHECKPOINT")


def _without_individuals(models: list[str]) -> Statements:
    """The usual definitions, with the group macros answering from stored lines for these models."""
    # In hexadecimal, since the texts in a definition are given the store's schema and stamp.
    names = ", ".join(f"decode(unhex({literal(model.encode().hex())}))" for model in models)
    own = [
        Statement(entry.text.replace("{withheld}", f"[{names}]"))
        for entry in statements("export/groups.sql")
    ]
    replaced = {entry.name for entry in own if entry.kind}
    helpers, guarded = [], []
    comments = [entry for entry in definitions() if entry.is_comment_on_macro]
    for entry in definitions():
        if entry.name in replaced:
            helpers.append(_calling(entry, entry.name, f"_live_{entry.name}"))
        elif entry.is_public_macro and entry.name not in _ABOUT_ITEMS:
            guarded.append(_calling(entry, "_find", "_find_individuals"))
        elif not entry.is_comment_on_macro:
            helpers.append(entry)
    return (*helpers, *own, *guarded, *comments)


def _calling(entry: Statement, old: str, new: str) -> Statement:
    changed = renamed(entry.tokens, "irt", lambda name, _: f"irt.{new}" if name == old else None)
    return Statement("".join(changed))
