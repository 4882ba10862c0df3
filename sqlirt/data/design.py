"""Turns labels of the rows into the columns of a regression."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from sqlirt.errors import SqlirtError, listed
from sqlirt.limits import MAX_COEFFICIENTS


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


def design(covariates: list[Covariate]) -> tuple[sparse.csr_array, list[Column]]:
    """Numbers are standardised. Categories are set against their first level. A missing value
    has a coefficient of its own, so that no subject is lost to it."""
    blocks, columns = [], []
    for covariate in covariates:
        name, label = covariate.name, covariate.label
        if label.n_unique() < 2:
            raise SqlirtError(f"The covariate {name!r} is the same for all subjects. Leave it out.")
        if covariate.is_numeric:
            values = numbers(covariate)
            unit = float(np.nanstd(values)) or 1.0
            standard = np.nan_to_num((values - np.nanmean(values)) / unit)
            blocks.append(sparse.csr_array(standard[:, None]))
            columns.append(Column(name, None, unit))
            others: list[str | None] = []
        else:
            others = list(levels(covariate)[1:])
        others += [None] * label.has_nulls()
        if len(columns) + len(others) > MAX_COEFFICIENTS:
            raise SqlirtError(
                f"The covariate {name!r} has {label.n_unique():,} values, and a model takes "
                f"{MAX_COEFFICIENTS} coefficients in all. Group its values or, if it is a number, "
                f'say so: covariates={{"{name}": "numeric"}}.'
            )
        if others:
            blocks.append(_indicators(label, others))
            columns += [Column(name, "(missing)" if v is None else v, 1.0) for v in others]
    return sparse.hstack(blocks, format="csr"), columns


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
    present = covariate.label.drop_nulls().unique().rename("level").to_frame()
    by_size = pl.col("level").cast(pl.Float64, strict=False)
    found = present.sort(by_size, "level", nulls_last=True)["level"].to_list()
    order = {text: k for k, text in enumerate(covariate.texts.values())}
    return sorted(found, key=lambda level: order.get(level, len(order)))


def _indicators(label: pl.Series, levels: list[str | None]) -> sparse.csr_array:
    old = pl.Series(levels, dtype=pl.String)
    place = label.replace_strict(old, list(range(len(levels))), default=-1).to_numpy()
    rows = np.flatnonzero(place >= 0)
    shape = (len(label), len(levels))
    return sparse.csr_array((np.ones(len(rows)), (rows, place[rows])), shape=shape)
