"""A version read back as the engine's input, and as the posterior that predicts from it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from sqlirt.data import Dataset, SparseVotes, VoteSlice
from sqlirt.data.posterior import Floats
from sqlirt.data.summary import PosteriorSummary
from sqlirt.database import history
from sqlirt.database.history import VersionRecord
from sqlirt.database.numbering import Numbering
from sqlirt.database.results import labelled
from sqlirt.database.schema import Schema
from sqlirt.database.stored_points import read_points
from sqlirt.errors import SqlirtError
from sqlirt.ingest.text.dates import elapse_by_difference
from sqlirt.likelihoods import Likelihood
from sqlirt.spec import Model

_READERS = {
    "_votes": "_stored_votes",
    "_theta_draws": "_stored_draws",
    "_rounded_draws": "_stored_steps",
}


def _elapses_by_difference(record: VersionRecord, terms: pl.Series) -> bool:
    """Other terms elapse by one step each. The first release took 20220115 for a number."""
    numbers = terms.unique().cast(pl.Int64, strict=False)
    if record.sqlirt_version == history.FIRST_RELEASE:
        return numbers.drop_nulls().n_unique() == len(numbers)
    return not record.specification["votes"].get("term_order") and elapse_by_difference(numbers)


def sampled(share: float) -> str:
    """The bound on a subject's hash that keeps this share of them, the same in every model."""
    return "NULL" if share >= 1 else str(int(share * 2**64))


def stored_dataset(db: Schema, record: VersionRecord, share: float = 1) -> Dataset:
    """All that the engine reads of it. The user's tables may have changed since, or be gone.

    It has a `share` of the subjects, and each row has its `point` in the version.
    """
    history.record(db, record.model, record.number)
    if db.value("SELECT is_export FROM {irt}.store"):
        raise SqlirtError(
            "This file is an export, which holds no votes. Check the database that it came from."
        )
    if history.is_reduced(db, record):
        raise SqlirtError(
            f"Version {record.number} of {record.model!r} was pruned, and holds no votes. "
            "Check a newer one, and pin those that you will check later."
        )
    here = f"WHERE serial = {record.serial}"
    in_sample = "true" if share >= 1 else f"md5_number_lower(subject) < {sampled(share)}"
    rows = db.frame(
        "SELECT subject, term, name, party, ideology, term_order::DOUBLE AS time, weight, n_votes, "
        f"attributes, point FROM {{irt}}.ideal_points {here} AND dim = 1 AND {in_sample} "
        "ORDER BY point"
    )
    if record.dynamic and _elapses_by_difference(record, rows["term"]):
        rows = rows.with_columns(time=pl.col("term").cast(pl.Float64))
    items = db.frame(
        f"SELECT item, term, n_levels, n_votes, attributes FROM {{irt}}.item_estimates {here} "
        "AND dim = 1 ORDER BY item_index"
    )
    value_labels: dict[str, dict[str, str]] = {}
    for label, code, text in db.rows(
        f"SELECT label, code, value FROM {{irt}}.value_labels {here} ORDER BY position"
    ):
        value_labels.setdefault(label, {})[code] = text
    labels = dict(db.rows(f"SELECT spelling, label FROM {{irt}}._label_names {here}"))
    names = Model.from_dict(record.specification["model"]).label_names
    points = rows["point"]
    cells = _lines(db, record, points, "term, weight", "term_labels", "ORDER BY row, term_order")
    answers = _lines(db, record, points, "answer", "_votes", "ORDER BY row, answer")
    return Dataset(
        votes=_votes(answers, len(rows), _numbering(db, record)),
        rows=labelled(rows),
        items=labelled(items),
        term_labels=cells if len(cells) else None,  # weights count within their term
        dropped=db.frame(
            f"SELECT subject, item, term, reason, n_votes FROM {{irt}}.dropped {here}"
        ),
        roles={name: labels[name.lower()] for name in names if name.lower() in labels},
        value_labels=value_labels,
        # A covariate that was read as a number has a coefficient with no level.
        numeric_attributes=frozenset(
            name
            for (name,) in db.rows(
                f"SELECT covariate FROM {{irt}}.hyperparameters {here} "
                "AND covariate IS NOT NULL AND level IS NULL"
            )
        ),
    )


def holds_these_votes(db: Schema, record: VersionRecord, dataset: Dataset) -> bool:
    """Whether a version is of this very input. Unlike a fingerprint, it rests on no hash."""
    labels = "subject, term, name, party, ideology, weight, n_votes, attributes"
    of_items = db.frame(
        "SELECT item, term, n_levels, attributes FROM {irt}.item_estimates "
        f"WHERE serial = {record.serial} AND dim = 1 ORDER BY item_index"
    )
    sides = [
        (dataset.rows, labels, read_points(db, record, labels, "ideal_points", "point", "dim = 1")),
        (dataset.items, "item, term, n_levels, attributes", iter([labelled(of_items)])),
    ]
    if dataset.term_labels is not None and not record.dynamic:
        cells = read_points(db, record, labels, "term_labels", "point, term_order")
        sides.append((dataset.term_labels, labels, cells))
    for given, columns, slices in sides:
        rest = given.select(name for name in columns.split(", ") if name in given.columns)
        for found in slices:
            if not found.drop("point", "term_order", strict=False).equals(rest[: len(found)]):
                return False
            rest = rest[len(found) :]
        if len(rest):
            return False
    numbering = _numbering(db, record)
    for first_row, votes in in_slices(dataset.votes):
        span = f"point BETWEEN {first_row} AND {first_row + votes.n_rows - 1}"
        source = stored(db, record, "_votes")
        query = f"SELECT answer FROM {source} WHERE {span} ORDER BY point, answer"
        items, values = numbering.votes(db.frame(query)["answer"].to_numpy())
        if not (np.array_equal(items, votes.items) and np.array_equal(values, votes.values)):
            return False
    return True


def in_slices(votes: SparseVotes | tuple[VoteSlice, ...]) -> Iterator[tuple[int, SparseVotes]]:
    """Each slice's first row, and its votes."""
    if isinstance(votes, SparseVotes):
        yield 0, votes
    else:
        yield from ((part.first_row, part.load()) for part in votes)


def stored(db: Schema, record: VersionRecord, table: str) -> str:
    """A version's lines of a table, as a subquery. Format 1 has no compact form of any."""
    reader = _READERS.get(table)
    if not (reader and db.has_table("_vote_bases")):
        return f"(FROM {{irt}}.{table} WHERE serial = {record.serial})"
    fit = f"SELECT {record.serial} AS serial"
    return f"(WITH _fit AS MATERIALIZED ({fit}) FROM {db.helper(reader)}('_fit'))"


def _lines(
    db: Schema, record: VersionRecord, points: pl.Series, columns: str, table: str, rest: str
) -> pl.DataFrame:
    """A table's lines for these points. `row` is the place of each among them."""
    source = stored(db, record, table)
    rows = points.to_frame().with_columns(row=pl.int_range(pl.len(), dtype=pl.Int32))
    with db.session.registered(rows) as wanted:
        return db.frame(f"SELECT row, {columns} FROM {source} JOIN {wanted} USING (point) {rest}")


def _numbering(db: Schema, record: VersionRecord) -> Numbering:
    query = f"SELECT codes FROM {{irt}}._item_parameters WHERE serial = {record.serial}"
    return Numbering.of(db.frame(f"{query} ORDER BY item_index")["codes"], record.link == "log")


def _votes(frame: pl.DataFrame, n_rows: int, numbering: Numbering) -> SparseVotes:
    points, answers = (column.to_numpy() for column in frame)
    offsets = np.searchsorted(points, np.arange(n_rows + 1, dtype=np.int32)).astype(np.int64)
    return SparseVotes(offsets, *numbering.votes(answers))


def response_function(record: VersionRecord) -> Likelihood:
    return Model.from_dict(record.specification["model"]).response_function


def stored_items(db: Schema, record: VersionRecord) -> tuple[Floats, Floats]:
    """The items' means and covariances, as a `PosteriorSummary` holds them."""
    items = db.frame(
        "SELECT list_resize(slopes || thresholds, round(sqrt(len(covariance)))::INTEGER, "
        "'inf'::DOUBLE) AS means, covariance FROM {irt}._item_parameters "
        f"WHERE serial = {record.serial} ORDER BY item_index"
    )
    means = items["means"].explode().to_numpy(writable=True).reshape(len(items), -1)
    if not record.occurrence and (count := len(response_function(record).extras)):
        extras = db.frame(
            f"SELECT mean FROM {{irt}}.extra_parameters WHERE serial = {record.serial} "
            "ORDER BY item_index, position"
        )
        means[:, -count:] = extras["mean"].to_numpy().reshape(-1, count)
    covariance = items["covariance"].explode().cast(pl.Float64).to_numpy()
    return means, covariance.reshape(*means.shape, -1)


def stored_summary(db: Schema, record: VersionRecord, points: pl.Series) -> PosteriorSummary:
    here = f"WHERE serial = {record.serial}"
    scores = _lines(db, record, points, "theta, sd", "ideal_points", "ORDER BY row, dim")
    theta, sd = (column.to_numpy().reshape(-1, record.dims) for column in scores["theta", "sd"])
    means, covariance = stored_items(db, record)
    summary = PosteriorSummary(response_function(record), theta, sd, means, covariance)
    if history.dimensions(db, record):
        precision = db.value(f"SELECT prior_precision FROM {{irt}}._scoring {here}")
        summary = replace(
            summary, covariance=np.linalg.inv(np.reshape(precision, (record.dims, -1)))
        )

    kept = f"SELECT DISTINCT draw FROM {{irt}}._item_draws {here}"
    if not (numbers := db.frame(f"{kept} ORDER BY draw")["draw"]).len():
        return summary

    def draws(long: pl.DataFrame, shape: tuple[int, ...]) -> Floats:
        values = np.full((len(numbers), *shape), np.inf, np.float32)
        for batch in long.iter_slices(1 << 20):
            line, draw, part, value = (column.to_numpy() for column in batch)
            values[np.searchsorted(numbers.to_numpy(), draw), line, part - 1] = value
        return values

    with_items = f"WHERE draw IN ({kept})"
    of_rows = _lines(db, record, points, "draw, dim, theta", "_theta_draws", with_items)
    of_items = db.frame(f"SELECT item_index, draw, part, value FROM {{irt}}._item_draws {here}")
    return replace(
        summary, theta_draws=draws(of_rows, theta.shape), item_draws=draws(of_items, means.shape)
    )
