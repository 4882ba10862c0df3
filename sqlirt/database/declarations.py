"""The rows of `irt.specifications`, as texts."""

from sqlirt.database.schema import Schema


def read(db: Schema) -> dict[str, str]:
    if not db.has_table("specifications"):
        return {}
    return dict(db.rows("SELECT model, specification FROM {irt}.specifications ORDER BY model"))


def write(db: Schema, name: str, text: str) -> None:
    db.execute("INSERT OR REPLACE INTO {irt}.specifications VALUES (?, ?)", [name, text])


def remove(db: Schema, name: str) -> None:
    db.execute("DELETE FROM {irt}.specifications WHERE model = ?", [name])


def models_without_row(db: Schema) -> list[str]:
    """The published models that could have a row, of their own or of their family, and lack it."""
    found = db.rows(
        "SELECT model FROM {irt}.history WHERE published AND (specification -> 'frames') IS NULL "
        "AND coalesce(specification ->> '$.family.name', model) NOT IN "
        "(SELECT model FROM {irt}.specifications) "
        "ORDER BY (specification ->> '$.family.defined_at') DESC, model"
    )
    return [model for (model,) in found]
