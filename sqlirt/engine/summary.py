"""What any method hands back, before the items are parted into their blocks."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import polars as pl

from sqlirt.data import Draws, Estimates
from sqlirt.engine.arrays import Array
from sqlirt.engine.priors import Line

Z_95 = 1.959963984540054

_LABELS = {"name": pl.String, "covariate": pl.String, "level": pl.String, "dim": pl.Int32}


@dataclass(frozen=True)
class Summary:
    theta: Estimates
    items: Estimates  # [items, parameters], block after block
    item_covariance: Array
    hyperparameters: pl.DataFrame
    draws: Draws | None
    converged: bool
    convergence: str
    sweeps: int
    method: str

    # In a dynamic model, draws [draws, terms, dims, dims + 1] of the error that all the rows of a
    # term share, from its tie to the others: a row at theta lies at theta + errors @ (theta, 1).
    # They are on the reported scale, have mean zero, and are part of each row's SD.
    term_errors: Array | None = None


def columns_of(estimates: Estimates, part: slice, mask: Array) -> Estimates:
    arrays: list[Any] = [getattr(estimates, field.name) for field in fields(estimates)]
    arrays = [a if a is None else np.where(mask, a, np.nan)[:, part] for a in arrays]
    return Estimates(*arrays)


def hyperparameter_table(lines: list[Line], estimates: Estimates) -> pl.DataFrame:
    labels = {name: [getattr(line, name) for line in lines] for name in _LABELS}
    numbers = {
        field.name: np.full(len(lines), np.nan) if values is None else values
        for field in fields(estimates)
        for values in [getattr(estimates, field.name)]
    }
    schema = _LABELS | dict.fromkeys(numbers, pl.Float64)
    return pl.DataFrame(labels | numbers, schema, nan_to_null=True)
