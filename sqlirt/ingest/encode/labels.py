"""Gives each subject, or item, one value of each label."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from sqlirt.data.pages import row_slices
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.encode.columns import find
from sqlirt.ingest.encode.encoding import Column, Counts, DictionaryEncoding, Indices
from sqlirt.ingest.encode.keys import mapped, spell, take, take_paged
from sqlirt.ingest.text.numbers import read_numbers
from sqlirt.limits import MAX_WEIGHT_UNITS
from sqlirt.spec import Model, Votes

# Names the owner at a place, for a message.
Describe = Callable[[int], str]


def with_labels_read(
    encoding: DictionaryEncoding, votes: Votes, model: Model
) -> DictionaryEncoding:
    """User-missing codes become null, and covariates with a decimal comma become numbers."""
    declared, covariates = votes.user_missing or {}, model.covariates or ()
    kinds = covariates if isinstance(covariates, Mapping) else dict.fromkeys(covariates, "auto")

    def read(column: Column, kind: str = "categorical") -> Column:
        name, values = column
        if key := find(name, declared):
            is_missing = spell(values).is_in(list(declared[key])).fill_null(False)
            values = pl.select(pl.when(~is_missing).then(values)).to_series()
        if kind != "categorical" and values.dtype == pl.String and values.str.contains(",").any():
            numbers = read_numbers(values)
            values = numbers if numbers.null_count() == values.null_count() else values
        return Column(name, values)

    voters, answers = encoding.voters, encoding.answers
    labels = {n: read(column, kinds.get(n, "categorical")) for n, column in voters.labels.items()}
    return replace(
        encoding,
        voters=replace(voters, labels=labels, weight=voters.weight and read(voters.weight)),
        answers=replace(answers, labels={n: read(column) for n, column in answers.labels.items()}),
    )


def value_labels(labels: Mapping[str, Column], votes: Votes) -> dict[str, dict[str, str]]:
    """The texts of each label's codes, in order. An enum brings its own order."""
    given = votes.value_labels or {}
    texts = {}
    for label, (name, values) in labels.items():
        if key := find(name, given) or find(label, given):
            texts[label] = dict(given[key])
        elif isinstance(values.dtype, pl.Enum):
            texts[label] = {text: text for text in spell(values.dtype.categories) if text}
    return texts


def label_texts(
    column: Column, texts: Mapping[str, str] | None, folder: Path | None = None
) -> Column:
    def spelt(values: pl.Series) -> pl.Series:
        return spell(values).replace(dict(texts)) if texts else spell(values)

    return Column(column.name, mapped(folder, spelt, column.values))


def in_one_case(texts: pl.Series, counts: Counts) -> pl.Series:
    """Texts that differ only in letter case or width take the spelling that has the most votes."""
    parts = [texts[rows].drop_nulls().unique() for rows in row_slices(len(texts))]
    distinct = pl.concat(parts).unique() if parts[1:] else parts[0]
    folded = pl.col("text").str.normalize("NFKC").str.to_lowercase()
    if pl.DataFrame({"text": distinct}).select(folded).n_unique() == len(distinct):
        return texts
    spellings = (
        pl.DataFrame({"text": texts, "votes": counts})
        .group_by("text")
        .agg(pl.sum("votes"))
        .drop_nulls()
        .sort("votes", "text")
        .with_columns(usual=pl.col("text").last().over(folded))
    )
    return texts.replace(spellings["text"], spellings["usual"])


def one_each(
    column: Column,
    counts: Counts,
    owners: Indices,
    n_owners: int,
    describe: Describe,
    remedy: str,
    folder: Path | None = None,
) -> pl.Series:
    """The value of each owner. Owner -1 is ignored, and neither null nor letter case conflicts."""
    name, values = column

    def holders() -> Iterator[Counts]:
        for rows in row_slices(len(values)):
            has_value = values[rows].is_not_null().to_numpy()
            yield rows.start + np.flatnonzero((owners[rows] >= 0) & has_value)

    chosen, n_holders = np.full(n_owners, len(values), np.int32), 0
    for some in holders():
        chosen[owners[some]] = some
        n_holders += len(some)

    def in_conflict(values: pl.Series) -> Indices:
        torn = [
            owners[some[(take(values, some) != take(values, chosen[owners[some]])).to_numpy()]]
            for some in holders()
        ]
        return np.unique(np.concatenate(torn))

    if n_holders > np.count_nonzero(chosen < len(values)) and len(torn := in_conflict(values)):
        if values.dtype == pl.String:
            values = in_one_case(values, counts)
            torn = in_conflict(values)
        if len(torn):
            both = values.filter(owners == torn[0]).drop_nulls().unique().sort()
            others = f", and so it does for {len(torn) - 1:,} more" if len(torn) > 1 else ""
            raise SqlirtError(
                f"The column {name!r} conflicts for {describe(int(torn[0]))}: "
                f"it holds {listed(both)}{others}. {remedy}"
            )
    return take_paged(folder, pl.concat([values, values.clear(1)]), chosen)


def weights_as_numbers(weight: Column, owners: Indices, describe: Describe) -> Column:
    name, values = weight
    if values.dtype.is_numeric():
        return Column(name, values.cast(pl.Float64).fill_nan(None))
    texts = spell(values)
    numbers = read_numbers(texts)
    is_unread = (numbers.is_null() & texts.is_not_null()).to_numpy() & (owners >= 0)
    if len(unread := np.flatnonzero(is_unread)):
        first = int(unread[np.argmin(owners[unread])])
        raise SqlirtError(
            f"The weight {name!r} is {texts[first]!r} for {describe(int(owners[first]))}, which is "
            "no plain number. Correct it, or leave that subject out with where."
        )
    return Column(name, numbers)


def in_one_unit(weights: pl.Series, terms: Indices) -> pl.Series:
    """A term whose weights are in another unit than the usual one is brought to that.

    It would otherwise outweigh the rest in any summary over terms. The usual unit is the median of
    the terms' mean weights, and of two middle ones that of the earlier term.
    """
    means = np.bincount(terms, weights.to_numpy()) / np.maximum(np.bincount(terms), 1)
    ranked = np.argsort(means, kind="stable")[np.count_nonzero(means == 0) :]
    usual = means[min(ranked[(len(ranked) - 1) // 2], ranked[len(ranked) // 2])]
    ratios = np.where(means > 0, means / usual, 1)
    is_other = (ratios > MAX_WEIGHT_UNITS) | (ratios < 1 / MAX_WEIGHT_UNITS)
    return weights / np.where(is_other, ratios, 1)[terms] if is_other.any() else weights


def check_weights(name: str, weights: pl.Series, describe: Describe) -> None:
    numbers = weights.to_numpy()
    bad = np.flatnonzero(~(np.isfinite(numbers) & (numbers >= 0)))
    if len(bad):
        first = weights[int(bad[0])]
        raise SqlirtError(
            f"The weight {name!r} is NULL, negative or no finite number for {len(bad):,} "
            f"subject(s): it is {'NULL' if first is None else first} for {describe(int(bad[0]))}. "
            "Give each subject a weight, or leave those out with where."
        )
    if not numbers.any():
        raise SqlirtError(f"Every weight in {name!r} is zero. Name another column.")
