"""Gives each subject, or item, one value of each label."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.encode.columns import find
from sqlirt.ingest.encode.dictionary import Indices
from sqlirt.ingest.encode.keys import spell, take
from sqlirt.limits import MAX_WEIGHT_UNITS
from sqlirt.spec import Votes

# Names the owner at a place, for a message.
Describe = Callable[[int], str]


def value_labels(labels: Mapping[str, pl.Series], votes: Votes) -> dict[str, dict[str, str]]:
    """The texts of each label's codes, in order. An enum brings its own order."""
    given = votes.value_labels or {}
    texts = {}
    for label, values in labels.items():
        if key := find(values.name, given) or find(label, given):
            texts[label] = dict(given[key])
        elif isinstance(values.dtype, pl.Enum):
            texts[label] = {text: text for text in spell(values.dtype.categories) if text}
    return texts


def label_texts(values: pl.Series, texts: Mapping[str, str] | None) -> pl.Series:
    return spell(values).replace(dict(texts)) if texts else spell(values)


def one_each(
    values: pl.Series, owners: Indices, n_owners: int, describe: Describe, remedy: str
) -> pl.Series:
    """The value of each owner, where values of owner -1 are ignored and null is no conflict."""
    holders = np.flatnonzero((owners >= 0) & values.is_not_null().to_numpy())
    chosen = np.full(n_owners, len(values))
    chosen[owners[holders]] = holders
    if len(holders) > np.count_nonzero(chosen < len(values)):
        differs = take(values, holders) != take(values, chosen[owners[holders]])
        torn = np.unique(owners[holders[differs.to_numpy()]])
        if len(torn):
            both = values.filter(owners == torn[0]).drop_nulls().unique().sort()
            others = f", and so it does for {len(torn) - 1:,} more" if len(torn) > 1 else ""
            raise SqlirtError(
                f"The column {values.name!r} conflicts for {describe(int(torn[0]))}: "
                f"it holds {listed(both)}{others}. {remedy}"
            )
    return values.extend_constant(None, 1).gather(chosen)


def weights_as_numbers(values: pl.Series) -> pl.Series:
    """Null stands for whatever is no number."""
    if not values.dtype.is_numeric():
        values = spell(values).str.strip_chars().alias(values.name)
    return values.cast(pl.Float64, strict=False).fill_nan(None)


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


def check_weights(weights: pl.Series, describe: Describe) -> None:
    numbers = weights.to_numpy()
    bad = np.flatnonzero(~(np.isfinite(numbers) & (numbers >= 0)))
    if len(bad):
        first = weights[int(bad[0])]
        raise SqlirtError(
            f"The weight {weights.name!r} is NULL, negative or no finite number for {len(bad):,} "
            f"subject(s): it is {'NULL' if first is None else first} for {describe(int(bad[0]))}. "
            "Give each subject a weight, or leave those out with where."
        )
    if not numbers.any():
        raise SqlirtError(f"Every weight in {weights.name!r} is zero. Name another column.")
