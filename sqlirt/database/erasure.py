"""Erasing subjects from versions, and knowing them again without keeping their keys."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl

from sqlirt.database.contents import is_personal
from sqlirt.database.history import VersionRecord
from sqlirt.database.schema import Schema
from sqlirt.errors import SqlirtError

_FORGOTTEN = "(SELECT digest FROM {irt}._forgotten WHERE list_contains($owners, model))"


def remember(db: Schema, owner: str, keys: Sequence[str]) -> None:
    """Keep these subjects out of a model, or of every member of a family."""
    db.mark_changed()
    db.execute(
        "INSERT INTO {irt}._forgotten SELECT $owner, sha256(unnest($keys::VARCHAR[])) "
        "EXCEPT FROM {irt}._forgotten",
        {"owner": owner, "keys": list(keys)},
    )


def has_forgotten(db: Schema, owners: Sequence[str]) -> bool:
    query = f"FROM {_FORGOTTEN} LIMIT 1"
    return db.has_table("_forgotten") and bool(db.rows(query, {"owners": list(owners)}))


def forgotten_among(
    db: Schema, owners: Sequence[str], keys: Sequence[str] | pl.Series
) -> list[str]:
    with db.session.registered(pl.DataFrame({"key": keys}, {"key": pl.String})) as given:
        query = f"SELECT key FROM {given} WHERE sha256(key) IN {_FORGOTTEN}"
        return [key for (key,) in db.rows(query, {"owners": list(owners)})]


def subjects_of(db: Schema, record: VersionRecord) -> pl.Series:
    """The key of every subject that a version mentions."""
    parts = [
        f"SELECT subject FROM {{irt}}.{table} WHERE serial = {record.serial}"
        for table, columns in db.tables().items()
        if {"serial", "subject"} <= columns
    ]
    return db.frame(" UNION ".join(parts))["subject"].drop_nulls()


def erase(db: Schema, record: VersionRecord, keys: Sequence[str]) -> set[str]:
    """Remove every line about these subjects, and close the gaps in the numbers of the rest.

    Returns those that the version had.
    """
    mentioned = subjects_of(db, record)
    if not (found := set(mentioned.filter(mentioned.is_in(list(keys))))):
        return found
    db.mark_changed()
    here, named = f"serial = {record.serial}", {"keys": list(keys)}
    is_named = "subject IN (SELECT unnest($keys::VARCHAR[]))"
    gone = db.frame(
        "SELECT point, subject_index, n_votes FROM {irt}.ideal_points "
        f"WHERE {here} AND dim = 1 AND {is_named}",
        named,
    )
    if len(gone) == record.n_rows:
        raise SqlirtError(
            f"These are all the subjects of version {record.number} of {record.model!r}. "
            "Drop the model."
        )
    numbers = {index: gone[index].unique().sort() for index in ("point", "subject_index")}
    for table, columns in db.tables().items():
        if "serial" not in columns:
            continue
        target = f"{{irt}}.{table}"
        if "subject" in columns:
            db.execute(f"DELETE FROM {target} WHERE {here} AND {is_named}", named)
        for index in numbers.keys() & columns if is_personal(columns) and len(gone) else ():
            _close_up(db, target, here, index, numbers[index])
    db.execute(
        "UPDATE {irt}.versions SET n_rows = n_rows - ?, n_subjects = n_subjects - ?, "
        f"n_votes = n_votes - ?, specification = ? WHERE {here}",
        [
            *map(len, numbers.values()),
            gone["n_votes"].sum(),
            json.dumps(without_subjects(record.specification, keys)),
        ],
    )
    return found


def erase_mentions(db: Schema, model: str, keys: Sequence[str]) -> None:
    """The message of a failed run may quote a subject."""
    query = "SELECT DISTINCT message FROM {irt}.runs WHERE model = ? AND message LIKE '%ubject%'"
    for (message,) in db.rows(query, [model]):
        if any(repr(key) in message for key in keys):
            db.execute(
                "UPDATE {irt}.runs SET message = 'The message named a forgotten subject.' "
                "WHERE model = ? AND message = ?",
                [model, message],
            )


def without_subjects(
    specification: Mapping[str, Any], keys: Collection[str] | None = None
) -> dict[str, Any]:
    """Less the settings that name these subjects or, with None, that could name any."""

    def names(selector: Mapping[str, str]) -> bool:
        if keys is None:
            return not selector.keys() <= {"item", "party", "ideology", "term"}
        return selector.get("subject") in keys

    model, votes = dict(specification["model"]), dict(specification["votes"])
    for setting in ("subject_priors", "walk_variance"):
        if isinstance(given := model.get(setting), dict):
            kept = {key: value for key, value in given.items() if keys and key not in keys}
            model[setting] = kept or (None if setting == "subject_priors" else "learned")
    for setting in ("positive", "anchors"):
        given = model.get(setting) or []
        if any(map(names, [given] if isinstance(given, dict) else given)):
            model[setting] = None
    if keys is None:
        # SQL can list subjects, and the texts of codes can be their names.
        votes |= {"source": "withheld"} | dict.fromkeys(("subjects", "where", "value_labels"))
    scrubbed = dict(specification) | {"model": model, "votes": votes}
    if family := specification.get("family"):
        scrubbed["family"] = family | {"whole": without_subjects(family["whole"], keys)}
    return scrubbed


def _close_up(db: Schema, target: str, here: str, index: str, gone: pl.Series) -> None:
    spans = pl.DataFrame({"low": gone, "high": gone.shift(-1).fill_null(2**31 - 1)})
    with db.session.registered(spans.with_row_index("fewer", 1)) as shifts:
        db.execute(f"DELETE FROM {target} WHERE {here} AND {index} IN (SELECT low FROM {shifts})")
        db.execute(
            f"UPDATE {target} SET {index} = {index} - s.fewer FROM {shifts} s "
            f"WHERE {here} AND {index} > s.low AND {index} < s.high"
        )
