"""Turns labels of the rows into the columns of a regression."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from sqlirt.data import Dataset
from sqlirt.engine.arrays import Array
from sqlirt.engine.naming import label_of
from sqlirt.errors import SqlirtError, listed
from sqlirt.limits import MAX_COEFFICIENTS
from sqlirt.spec import Model


@dataclass(frozen=True)
class Column:
    covariate: str
    level: str | None  # None for a numeric covariate's own slope
    unit: float  # of the covariate as given, in one unit of the column


def design_of(dataset: Dataset, model: Model) -> tuple[sparse.csr_array, list[Column]]:
    """Numbers are standardised. Categories are set against their first level. A missing value
    has a coefficient of its own, so that no subject is lost to it."""
    given = model.covariates or ()
    kinds = given if isinstance(given, dict) else dict.fromkeys(given, "auto")
    blocks, columns = [], []
    for name, kind in kinds.items():
        label = _carried_over_gaps(label_of(dataset, name, "covariates"), dataset.rows)
        if label.n_unique() < 2:
            raise SqlirtError(f"The covariate {name!r} is the same for all subjects. Leave it out.")
        is_coded = label.name in ("party", "ideology", *dataset.value_labels)
        if kind == "numeric" or (
            kind == "auto" and label.name in dataset.numeric_attributes and not is_coded
        ):
            values, unit = _standardised(_as_codes(label, dataset), name)
            blocks.append(sparse.csr_array(values[:, None]))
            columns.append(Column(name, None, unit))
            levels: list[str | None] = []
        else:
            levels = list(_levels(label, dataset)[1:])
        levels += [None] * label.has_nulls()
        if len(columns) + len(levels) > MAX_COEFFICIENTS:
            raise SqlirtError(
                f"The covariate {name!r} has {label.n_unique():,} values, and a model takes "
                f"{MAX_COEFFICIENTS} coefficients in all. Group its values or, if it is a number, "
                f'say so: covariates={{"{name}": "numeric"}}.'
            )
        if levels:
            blocks.append(_indicators(label, levels))
            columns += [Column(name, "(missing)" if v is None else v, 1.0) for v in levels]
    return sparse.hstack(blocks, format="csr"), columns


def _carried_over_gaps(label: pl.Series, rows: pl.DataFrame) -> pl.Series:
    last_with_votes = np.where(rows["n_votes"].to_numpy() > 0, np.arange(len(rows)), 0)
    return label.gather(np.maximum.accumulate(last_with_votes))


def _as_codes(label: pl.Series, dataset: Dataset) -> pl.Series:
    texts = dataset.value_labels.get(label.name)
    return label.replace({text: code for code, text in texts.items()}) if texts else label


def _standardised(label: pl.Series, name: str) -> tuple[Array, float]:
    numbers = label.str.strip_chars().cast(pl.Float64, strict=False)
    if bad := label.filter(~numbers.is_finite().fill_null(False)).drop_nulls().to_list():
        raise SqlirtError(
            f"The covariate {name!r} is numeric, but holds {listed(dict.fromkeys(bad))}. "
            f'Make those NULL, or use covariates={{"{name}": "categorical"}}.'
        )
    values = numbers.to_numpy()
    unit = float(np.nanstd(values)) or 1.0
    return np.nan_to_num((values - np.nanmean(values)) / unit), unit


def _levels(label: pl.Series, dataset: Dataset) -> list[str]:
    """In the order of their value labels, else numbers by size before words by spelling."""
    present = label.drop_nulls().unique().rename("level").to_frame()
    by_size = pl.col("level").cast(pl.Float64, strict=False)
    levels = present.sort(by_size, "level", nulls_last=True)["level"].to_list()
    order = {text: k for k, text in enumerate(dataset.value_labels.get(label.name, {}).values())}
    return sorted(levels, key=lambda level: order.get(level, len(order)))


def _indicators(label: pl.Series, levels: list[str | None]) -> sparse.csr_array:
    old = pl.Series(levels, dtype=pl.String)
    place = label.replace_strict(old, list(range(len(levels))), default=-1).to_numpy()
    rows = np.flatnonzero(place >= 0)
    shape = (len(label), len(levels))
    return sparse.csr_array((np.ones(len(rows)), (rows, place[rows])), shape=shape)
