"""Turns labels of the rows into the columns of a regression."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from sqlirt.data.pages import Array, by_rows, row_slices, stacked, summed
from sqlirt.errors import SqlirtError, listed
from sqlirt.limits import MAX_COEFFICIENTS

# For some rows: which of a covariate's own columns each has, and its value there.
Entries = Callable[[slice], tuple[Array, Array]]


@dataclass(frozen=True)
class Column:
    covariate: str
    level: str | None  # None for a numeric covariate's own slope
    unit: float  # of the covariate as given, in one unit of the column


@dataclass(frozen=True)
class Covariate:
    name: str
    label: pl.Series  # as text
    is_numeric: bool
    texts: Mapping[str, str]  # its value labels, by code and in order


@dataclass(frozen=True)
class Design:
    """A sparse matrix [rows, width]. A row has one entry for each covariate, which may be zero, so
    any run of rows is a view."""

    places: Array  # [rows, entries]: the column of each
    values: Array
    width: int

    def take(self, rows: slice | Array) -> "Design":
        return Design(self.places[rows], self.values[rows], self.width)

    def matrix(self) -> sparse.csr_array:
        count, entries = self.places.shape
        parts = self.values.flatten(), self.places.flatten(), entries * np.arange(count + 1)
        matrix = sparse.csr_array(parts, shape=(count, self.width))
        matrix.eliminate_zeros()
        return matrix

    def times(self, by_column: Array) -> Array:
        def product(places: Array, values: Array) -> Array:
            return np.einsum("re,rea->ra", values, by_column.take(places, axis=0))

        return by_rows(None, product, self.places, self.values)

    def transposed_times(self, by_row: Array) -> Array:
        places = self.places.ravel()
        products = ((self.values * column[:, None]).ravel() for column in by_row.T)
        return np.column_stack([np.bincount(places, each, self.width) for each in products])


def design(covariates: list[Covariate], folder: Path | None = None) -> tuple[Design, list[Column]]:
    """Numbers are standardised. Categories are set against their first level. A missing value
    has a coefficient of its own, so that no subject is lost to it. With a `folder`, it is paged."""
    entries: list[list[Array]] = []
    columns: list[Column] = []
    for covariate in covariates:
        name, label = covariate.name, covariate.label
        if not any(label[rows].ne_missing(label[0]).any() for rows in row_slices(len(label))):
            raise SqlirtError(f"The covariate {name!r} is the same for all subjects. Leave it out.")
        kind = _numeric if covariate.is_numeric else _categorical
        own, of_rows = kind(covariate, folder)
        own += [Column(name, "(missing)", 1.0)] * label.has_nulls()
        if len(columns) + len(own) > MAX_COEFFICIENTS:
            raise SqlirtError(
                f"The covariate {name!r} has {label.n_unique():,} values, and a model takes "
                f"{MAX_COEFFICIENTS} coefficients in all. Group its values or, if it is a number, "
                f'say so: covariates={{"{name}": "numeric"}}.'
            )
        found = map(of_rows, row_slices(len(label)))
        entries.append(
            stacked(folder, ((len(columns) + at.astype(np.int32), x) for at, x in found))
        )
        columns += own
    places, values = (
        by_rows(folder, lambda *each: np.column_stack(each), *parts)
        for parts in zip(*entries, strict=True)
    )
    return Design(places, values, len(columns)), columns


def _numeric(covariate: Covariate, folder: Path | None) -> tuple[list[Column], Entries]:
    values = by_rows(folder, lambda part: numbers(replace(covariate, label=part)), covariate.label)
    count = len(values) - covariate.label.null_count()
    mean = summed(np.nansum, values) / count
    unit = float(summed(lambda part: np.nansum((part - mean) ** 2), values) / count) ** 0.5 or 1.0

    def entries(rows: slice) -> tuple[Array, Array]:
        is_missing = np.isnan(values[rows])
        return is_missing, np.where(is_missing, 1, (values[rows] - mean) / unit)

    return [Column(covariate.name, None, unit)], entries


def _categorical(covariate: Covariate, folder: Path | None) -> tuple[list[Column], Entries]:
    others = levels(covariate)[1:]
    old = pl.Series([*others, None], dtype=pl.String)

    def entries(rows: slice) -> tuple[Array, Array]:
        place = covariate.label[rows].replace_strict(old, list(range(len(old))), default=-1)
        return np.maximum(at := place.to_numpy(), 0), (at >= 0).astype(float)

    return [Column(covariate.name, level, 1.0) for level in others], entries


def numbers(covariate: Covariate) -> np.ndarray:
    """Its codes, where it has value labels. A missing one is NaN."""
    name, label = covariate.name, covariate.label
    if covariate.texts:
        label = label.replace({text: code for code, text in covariate.texts.items()})
    values = label.str.strip_chars().cast(pl.Float64, strict=False)
    if bad := label.filter(~values.is_finite().fill_null(False)).drop_nulls().to_list():
        raise SqlirtError(
            f"The covariate {name!r} is numeric, but holds {listed(dict.fromkeys(bad))}. "
            f'Make those NULL, or use covariates={{"{name}": "categorical"}}.'
        )
    return values.to_numpy()


def levels(covariate: Covariate) -> list[str]:
    """In the order of their value labels, else numbers by size before words by spelling."""
    parts = [covariate.label[rows].unique().to_list() for rows in row_slices(len(covariate.label))]
    present = pl.DataFrame({"level": list(set().union(*parts) - {None})}, {"level": pl.String})
    by_size = pl.col("level").cast(pl.Float64, strict=False)
    found = present.sort(by_size, "level", nulls_last=True)["level"].to_list()
    order = {text: k for k, text in enumerate(covariate.texts.values())}
    return sorted(found, key=lambda level: order.get(level, len(order)))
