"""The macros' answers for published versions, in plain types, for a copy in another database.

The copy holds answers and no formulas, so that both databases give the same numbers.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import duckdb
import polars as pl

from sqlirt.database import history
from sqlirt.database.cells import FILTERS, Cells, protected
from sqlirt.database.history import VersionRecord
from sqlirt.database.privacy import model_settings, resolved, shareable_runs
from sqlirt.database.schema import Schema
from sqlirt.database.session import identifier, literal
from sqlirt.errors import DatabaseError

# Those that fail for a version without their label, terms or parties.
SUMMARIES = (
    *("scores_by", "scores_by_party", "scores_by_ideology", "scores_by_term"),
    *("polarization", "ranks"),
)
MACROS = ("scores", "items", *SUMMARIES)
_NEEDED = {f"scores_by_{label}": label for label in FILTERS} | {"polarization": "party"}

# What the filters of those macros look things up in.
_LOOKUPS = {
    "term_labels": (
        "SELECT subject, name, term, party, ideology, n_votes, weight, attributes, "
        "try_cast(term AS DOUBLE) AS term_number, try_cast(term AS TIMESTAMP) AS term_date "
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
PLAIN = MACROS  # what a copy without functions holds
PERSONAL = ("scores", "ranks", "term_labels", "value_labels")

# The column that says whom a row is for: 'all', or else the 'readers' of a model's individuals, or
# the 'others', who get a rounded row in place of one that would give a small group away.
SHOWN_TO = "shown_to"

# Each column's name, and its type: bigint, double precision, boolean, json or text.
Columns = dict[str, str]
TYPES = {
    "bigint": pl.Int64(),
    "double precision": pl.Float64(),
    "boolean": pl.Boolean(),
    "json": pl.String(),
    "text": pl.String(),
}


@dataclass(frozen=True)
class Publication:
    record: VersionRecord
    individuals: bool
    revision: str  # changes with anything that changes the version's answers or their audience

    @property
    def key(self) -> tuple[str, int]:
        return self.record.model, self.record.number


@dataclass(frozen=True)
class Answers:
    frames: dict[str, pl.DataFrame]
    refusals: dict[str, str]  # the message of each macro that does not apply to this version


def publications(db: Schema, models: Iterable[str]) -> list[Publication]:
    """Every version of these models that has been published at some time."""
    told = set(db.rows("SELECT model, version FROM {irt}.publications"))
    macros = db.value("SELECT definitions_hash FROM {irt}.store")
    found = []
    for model in sorted(models):
        setting = model_settings(db, model).get("individuals")
        for record in (r for r in history.records(db, model) if (model, r.number) in told):
            individuals = resolved(setting, record)
            revision = f"{record.fit_id} {record.n_rows} {individuals} {macros}"
            found.append(Publication(record, individuals, revision))
    return sorted(found, key=lambda one: one.record.serial)


def logs(db: Schema, chosen: list[Publication]) -> dict[str, pl.DataFrame]:
    """The lines of `publications` and `runs` for these versions' models."""
    models = sorted({one.record.model for one in chosen})
    closed = sorted({one.record.model for one in chosen if not one.individuals})
    frames = {
        "publications": db.frame(
            "FROM {irt}.publications WHERE list_contains(?::VARCHAR[], model) ORDER BY sequence",
            [models],
        ),
        "runs": shareable_runs(db, models, closed),
    }
    text, time = pl.col(pl.String), pl.selectors.datetime()
    plain = text.str.replace_all("\0", "\ufffd"), time.dt.convert_time_zone("UTC")
    return {name: f.with_columns(*plain).cast({pl.Int32: pl.Int64}) for name, f in frames.items()}


def layouts(db: Schema, names: Collection[str]) -> dict[str, Columns]:
    """The columns of each macro and lookup, which are the same for all models."""
    queries = {macro: _call(macro, "", 1, 1, "") for macro in MACROS} | _lookups(0)
    return {
        name: {column: _plain_type(kind) for column, kind, *_ in db.rows(f"DESCRIBE {query}")}
        for name, query in queries.items()
        if name in names
    }


def keys_of(name: str, columns: Columns) -> Columns:
    """The columns that stand before a macro's own in its frame, and say which call gave a row."""
    keys = {"model": "text", "version": "bigint", "position": "bigint"}
    keys |= {"dim": "bigint"} if name in MACROS else {}
    keys |= {"attribute": "text"} if name == "scores_by" else {}
    return {key: kind for key, kind in keys.items() if key not in columns}


def answers(db: Schema, layout: dict[str, Columns], one: Publication) -> Answers:
    record, (model, version), serial = one.record, one.key, one.record.serial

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
    lookups = _lookups(serial)
    frames = {name: frame(name, query) for name, query in lookups.items() if name in layout}
    labels, refusals = db.frame(lookups["label_names"])["label"].unique().sort(), {}
    for macro in MACROS:
        needed = _NEEDED.get(macro)
        if needed and needed not in labels:
            refusals[macro] = (
                f"This version has no attribute '{needed}'. Name the column when you fit."
            )
        elif needed and macro != "polarization":
            # Planning a summary takes longer than running it, so none is asked for twice.
            lines = frames["scores_by"].filter(attribute=needed).rename({"value": needed})
            lines = lines.with_columns(pooled=not record.dynamic)
            frames[macro] = lines.select(*keys_of(macro, layout[macro]), *layout[macro])
        else:
            try:
                parts = [
                    frame(macro, _call(macro, model, version, dim, label), dim=dim, attribute=label)
                    for dim in range(1, record.dims + 1)
                    for label in (labels if macro == "scores_by" else [""])
                ]
                frames |= {macro: pl.concat(parts)} if parts else {}
            except DatabaseError as error:
                is_refusal = isinstance(error.__cause__, duckdb.InvalidInputException)
                if not (is_refusal and macro in ("polarization", "ranks")):
                    raise
                refusals[macro] = str(error)
    if not one.individuals:
        cells = Cells.of(db, record)
        frames = {name: _for_whom(name, frame, cells) for name, frame in frames.items()}
    return Answers(frames, refusals)


def _for_whom(name: str, frame: pl.DataFrame, cells: Cells) -> pl.DataFrame:
    if name in PERSONAL:
        return frame.with_columns(pl.lit("readers").alias(SHOWN_TO))
    if name == "polarization":
        steps = cells.steps_of_gaps(frame)
    elif name == "scores_by":
        groups = frame.select("attribute", "value").rows()
        steps = pl.Series([cells.step(group) for group in groups], dtype=pl.Float64)
    elif name in SUMMARIES:
        steps = cells.steps_of_groups(frame[_NEEDED[name]], _NEEDED[name])
    else:
        return frame
    is_open = (steps == 0).fill_null(False)
    parts = {
        "all": frame.filter(is_open),
        "readers": frame.filter(~is_open),
        "others": protected(frame.filter(~is_open), steps.filter(~is_open)),
    }
    return pl.concat(part.with_columns(pl.lit(who).alias(SHOWN_TO)) for who, part in parts.items())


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
