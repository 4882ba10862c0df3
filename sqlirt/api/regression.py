"""Regressions of a version's ideal points on labels, and draws for analyses elsewhere."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from scipy import sparse, special

from sqlirt.data.design import Column, Covariate, design, levels, numbers
from sqlirt.data.regression import LatentRegression, Measurements
from sqlirt.database.history import VersionRecord
from sqlirt.database.measurements import Label, measured_rows, term_errors
from sqlirt.database.schema import Schema
from sqlirt.spec import Model
from sqlirt.spec.values import whole_number

Names = str | Sequence[str] | Mapping[str, str]

_INTERCEPT = Column("(intercept)", None, 1.0)


class Regression:
    """`names` are as a model's `covariates`. `table` has further labels."""

    def __init__(
        self, db: Schema, record: VersionRecord, names: Names, dim: int | str, table: str | None
    ) -> None:
        given = Model(covariates=names).covariates or []
        kinds = given if isinstance(given, dict) else dict.fromkeys(given, "auto")
        self._rows, labels = measured_rows(db, record, list(kinds), dim, table)
        self._covariates = [
            Covariate(name, label.values, _is_numeric(label, kind), label.texts)
            for (name, kind), label in zip(kinds.items(), labels, strict=True)
        ]
        x, self._columns = sparse.csr_array(np.ones((len(self._rows), 1))), [_INTERCEPT]
        if self._covariates:
            others, columns = design(self._covariates)
            x = sparse.hstack([x, others.matrix()], format="csr")
            self._columns += columns
        self._fit = LatentRegression(x, Measurements(self._rows, term_errors(db, record, dim)))

    def coefficients(self) -> pl.DataFrame:
        means, errors = self._fit.coefficients()
        lines: list[tuple[str, str | None, float, float]] = []
        first = {c.name: levels(c)[0] for c in self._covariates if not c.is_numeric}
        for column, mean, error in zip(self._columns, means, errors, strict=True):
            if column.covariate in first:
                lines.append((column.covariate, first.pop(column.covariate), 0, 0))
            lines.append((column.covariate, column.level, mean / column.unit, error / column.unit))
        kinds = {"covariate": pl.String, "level": pl.String, "mean": pl.Float64, "se": pl.Float64}
        margin = special.ndtri(0.975) * pl.col("se")
        return pl.DataFrame(lines, kinds, orient="row").with_columns(
            lower=pl.col("mean") - margin, upper=pl.col("mean") + margin
        )

    def plausible_values(self, draws: int, seed: int) -> pl.DataFrame:
        rng = np.random.default_rng(whole_number("seed", seed, 0))
        values = self._fit.plausible_values(whole_number("draws", draws, 1), rng)
        own = ("subject", "term", "weight", "draw", "theta")
        labels = {
            c.name: pl.Series(numbers(c), nan_to_null=True) if c.is_numeric else c.label
            for c in self._covariates
            if c.name not in own
        }
        rows = self._rows.select(*own[:3]).with_columns(**labels)
        return pl.concat(
            rows.with_columns(draw=draw, theta=theta) for draw, theta in enumerate(values, 1)
        )


def _is_numeric(label: Label, kind: str) -> bool:
    if kind != "auto":
        return kind == "numeric"
    is_coded = label.name in ("party", "ideology", "term") or bool(label.texts)
    as_numbers = label.values.drop_nulls().cast(pl.Float64, strict=False)
    return not is_coded and not as_numbers.has_nulls()
