"""What a copy in another database holds of the published versions, in plain types.

The copy holds answers and no formulas, so that both databases give the same numbers.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import polars as pl

from sqlirt.database import history
from sqlirt.database.history import VersionRecord
from sqlirt.database.privacy import model_settings, resolved, shareable_runs
from sqlirt.database.schema import Schema
from sqlirt.database.session import identifier
from sqlirt.database.side_by_side import side_by_side

# The macros whose answers have a table, as they answer with no filter.
OF_GROUPS = ("scores_by", "scores_by_party", "scores_by_ideology", "scores_by_term")
# What a table of items calls an account's `position`, since it has its rows' order under that name.
ACCOUNT_POSITION = "account_position"

OF_SCALES = ("scores", "items", *OF_GROUPS, "polarization", "ranks")
OF_CLASSES = ("classes", "class_items", "information_criteria", "memberships", "classes_by")
MACROS = (*OF_SCALES, *OF_CLASSES)

# The query that has the columns of each other table.
_SHAPES = {
    "crosstabs": "SELECT *, true AS pooled FROM {irt}.scores_by('', '')",
    "ranks_within": "SELECT MAP {'': ''} AS filters, * FROM {irt}.ranks('')",
    "gaps": "FROM {irt}.polarization('')",
    "own_votes": (
        "SELECT subject, term, own_votes, everything_else, n_added, n_removed, n_corrected "
        "FROM {irt}.changes('')"
    ),
    "item_terms": "SELECT item, term FROM {irt}.items('')",
    "term_labels": (
        "SELECT subject, name, term, party, ideology, n_votes, weight, attributes, term_number, "
        "term_date FROM {irt}.scores('')"
    ),
    "value_labels": "SELECT label, code, value FROM {irt}.value_labels",
    "label_names": "SELECT spelling, label FROM {irt}._label_names",
    # The calls that the copy can answer, each by its macro and its labels or parties.
    "calls": "SELECT '' AS macro, [''] AS names",
}
TABLES = (*MACROS, *_SHAPES)

# The column that says whom a row is for: 'all', or else the 'readers' of a model's individuals, or
# the 'others', who get a rounded row in place of one that would give a small group away.
SHOWN_TO = "shown_to"

TIMESTAMP = "timestamp without time zone"
TYPES: dict[str, pl.DataType] = {
    "bigint": pl.Int64(),
    "double precision": pl.Float64(),
    "boolean": pl.Boolean(),
    "json": pl.String(),
    "text": pl.String(),
    TIMESTAMP: pl.Datetime("us"),
}

# Each column's name, and its type as `TYPES` spells it.
Columns = dict[str, str]


@dataclass(frozen=True)
class Publication:
    """`since` is the published version that its `own_votes` are counted from."""

    record: VersionRecord
    individuals: bool
    since: VersionRecord | None
    revision: str  # changes with anything that changes the version's answers or their audience
    dimensions: tuple[str, ...]

    @property
    def key(self) -> tuple[str, int]:
        return self.record.model, self.record.number


def publications(db: Schema, models: Iterable[str]) -> list[Publication]:
    """Every version of these models that has been published at some time."""
    macros = db.value("SELECT definitions_hash FROM {irt}.store")
    found = []
    for model in sorted(models):
        setting = model_settings(db, model).get("individuals")
        earlier: dict[int | None, VersionRecord] = {}
        for record in history.ever_published(db, model):
            individuals = resolved(setting, record)
            since = earlier.get(record.linked_to) or next(reversed(earlier.values()), None)
            revision = f"{record.fit_id} {record.n_rows} {individuals} {macros}"
            revision += f" {since.number}" if since else ""
            names = history.dimensions(db, record)
            found.append(Publication(record, individuals, since, revision, names))
            earlier[record.number] = record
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
    """The columns of tables or macros, which are the same for all models."""
    return dict(zip(names, side_by_side(db, _layout, [*names]), strict=True))


def _layout(db: Schema, name: str) -> Columns:
    renamed = {"position": ACCOUNT_POSITION} if name == "items" else {}
    described = db.rows(f"DESCRIBE {_SHAPES.get(name) or _any_call(name)}")
    return {renamed.get(column, column): _plain_type(kind) for column, kind, *_ in described}


def keys_of(name: str, columns: Columns) -> Columns:
    """The columns that stand before a table's own, and say which call gave a row."""
    keys = {"model": "text", "version": "bigint", "position": "bigint"}
    is_by_dim = name in (*OF_SCALES, "crosstabs", "ranks_within", "gaps", "own_votes")
    keys |= {"dim": "bigint"} if is_by_dim else {}
    keys |= {"attribute": "text"} if name in ("scores_by", "classes_by") else {}
    return {key: kind for key, kind in keys.items() if key not in columns}


def as_plain(columns: Columns) -> str:
    """The select list that gives these columns their types. PostgreSQL's text cannot hold a NUL."""
    selected = []
    for column, kind in columns.items():
        name = identifier("position" if column == ACCOUNT_POSITION else column)
        text = {
            "json": f"replace(to_json({name})::VARCHAR, '\\u0000', '\\ufffd')",
            "text": f"replace({name}::VARCHAR, chr(0), chr(65533))",
        }
        selected.append(f"{text.get(kind, f'{name}::{kind}')} AS {identifier(column)}")
    return ", ".join(selected)


def _any_call(macro: str) -> str:
    arguments = "'', ''" if macro in ("scores_by", "classes_by", "trajectory") else "''"
    return f"FROM {{irt}}.{macro}({arguments})"


def _plain_type(kind: str) -> str:
    if kind.startswith(("MAP", "STRUCT")) or kind.endswith("]"):
        return "json"
    if kind.endswith(("INT", "INTEGER")):
        return "bigint"
    if kind.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
        return "double precision"
    return {"BOOLEAN": "boolean", "TIMESTAMP": TIMESTAMP}.get(kind, "text")
