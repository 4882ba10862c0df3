"""The macros' answers for published versions, in plain types, for a copy in another database.

The copy holds answers and no formulas, so that both databases give the same numbers.
"""

from dataclasses import dataclass

import duckdb
import polars as pl

from sqlirt.database import history
from sqlirt.database.schema import Schema
from sqlirt.database.session import identifier, literal
from sqlirt.errors import DatabaseError

# Those that fail for a version without their label, terms or parties.
SUMMARIES = (
    *("scores_by_party", "scores_by_ideology", "scores_by_term", "scores_by"),
    *("polarization", "ranks"),
)
MACROS = ("scores", "items", *SUMMARIES)

# What the filters of those macros look things up in.
_LOOKUPS = {
    "term_labels": (
        "SELECT subject, name, term, party, ideology, n_votes, weight, attributes "
        "FROM {irt}.term_labels WHERE serial = $serial ORDER BY point, term_order"
    ),
    "value_labels": "SELECT label, code, value FROM {irt}.value_labels WHERE serial = $serial",
    # Groups of one subject would only repeat the scores.
    "label_names": (
        "SELECT spelling, label FROM {irt}._label_names "
        "WHERE serial = $serial AND label NOT IN ('subject', 'name')"
    ),
}
NAMES = (*MACROS, *_LOOKUPS)

# Each column's name, and its type: bigint, double precision, boolean, json or text.
Columns = dict[str, str]


@dataclass(frozen=True)
class Publication:
    model: str
    version: int
    fit_id: str
    dims: int
    is_current: bool


@dataclass(frozen=True)
class Answers:
    frames: dict[str, pl.DataFrame]
    refusals: dict[str, str]  # the message of each macro that does not apply to this version


def identity(db: Schema) -> str | None:
    """The first line of the log of publications, which never changes. None before there is one."""
    return db.value(
        "SELECT md5(concat(model, '/', version, '/', epoch_us(published_at))) "
        "FROM {irt}.publications ORDER BY sequence LIMIT 1"
    )


def publications(db: Schema) -> list[Publication]:
    """Every version that has been published at some time, and is not pruned."""
    rows = db.rows(
        "SELECT h.model, h.version, h.fit_id, h.dims, h.published FROM {irt}.history h "
        "SEMI JOIN {irt}.publications p USING (model, version) ORDER BY h.serial"
    )
    return [Publication(*row) for row in rows]


def layouts(db: Schema) -> dict[str, Columns]:
    """The columns of each macro and lookup, which are the same for all models."""
    queries = {macro: _call(macro, "", 1, 1, "") for macro in MACROS} | _lookups(0)
    return {
        name: {column: _plain_type(kind) for column, kind, *_ in db.rows(f"DESCRIBE {query}")}
        for name, query in queries.items()
    }


def keys_of(name: str, columns: Columns) -> Columns:
    """The columns that stand before a macro's own in its frame, and say which call gave a row."""
    keys = {"model": "text", "version": "bigint", "position": "bigint"}
    keys |= {"dim": "bigint"} if name in MACROS else {}
    keys |= {"attribute": "text"} if name == "scores_by" else {}
    return {key: kind for key, kind in keys.items() if key not in columns}


def answers(db: Schema, layout: dict[str, Columns], model: str, version: int) -> Answers:
    record = history.record(db, model, version)
    serial = db.value("SELECT serial FROM {irt}.versions WHERE fit_id = ?", [record.fit_id])

    def frame(name: str, query: str, **call: int | str) -> pl.DataFrame:
        columns = ", ".join(_plain(column, kind) for column, kind in layout[name].items())
        rows = db.session.frame(f"SELECT {columns} FROM ({query})".replace("{irt}", home, 1))
        known = {
            "model": pl.lit(model),
            "version": pl.lit(version),
            "position": pl.int_range(pl.len()),
        }
        known |= {key: pl.lit(value) for key, value in call.items()}
        keys = {key: known[key] for key in keys_of(name, layout[name])}
        return rows.with_columns(**keys).select(*keys, *rows.columns).cast({pl.Int32: pl.Int64})

    home = identifier(db.name)
    frames = {name: frame(name, query) for name, query in _lookups(serial).items()}
    refusals = {}
    for macro in MACROS:
        labels = frames["label_names"]["label"].unique().sort() if macro == "scores_by" else [""]
        try:
            parts = [
                frame(macro, _call(macro, model, version, dim, label), dim=dim, attribute=label)
                for dim in range(1, record.dims + 1)
                for label in labels
            ]
        except DatabaseError as error:
            is_refusal = isinstance(error.__cause__, duckdb.InvalidInputException)
            if not (is_refusal and macro in SUMMARIES):
                raise
            parts, refusals[macro] = [], str(error)
        if parts:
            frames[macro] = pl.concat(parts)
    return Answers(frames, refusals)


def _call(macro: str, model: str, version: int, dim: int, label: str) -> str:
    given = [model, label] if macro == "scores_by" else [model]
    arguments = ", ".join(map(literal, given))
    return f"SELECT * FROM {{irt}}.{macro}({arguments}, version := {version}, dim := {dim})"


def _lookups(serial: int) -> dict[str, str]:
    return {name: query.replace("$serial", str(serial)) for name, query in _LOOKUPS.items()}


def _plain_type(kind: str) -> str:
    if kind.startswith(("MAP", "STRUCT")) or kind.endswith("]"):
        return "json"
    if kind.endswith(("INT", "INTEGER")):
        return "bigint"
    if kind.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
        return "double precision"
    return "boolean" if kind == "BOOLEAN" else "text"


def _plain(column: str, kind: str) -> str:
    """PostgreSQL's text cannot hold a NUL."""
    name = identifier(column)
    text = {
        "json": f"replace(to_json({name})::VARCHAR, '\\u0000', '\\ufffd')",
        "text": f"replace({name}::VARCHAR, chr(0), chr(65533))",
    }
    return f"{text.get(kind, f'{name}::{kind}')} AS {name}"
