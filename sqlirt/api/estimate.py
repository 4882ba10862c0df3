"""Fits a frame or a matrix, with no database."""

import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from sqlirt import engine
from sqlirt.data import Dataset, Posterior, Progress, SparseVotes
from sqlirt.data.mixture import (
    Mixture,
    class_item_table,
    class_table,
    criteria_table,
    membership_table,
)
from sqlirt.data.summary import PosteriorSummary
from sqlirt.data.tables import (
    cutpoint_table,
    extra_table,
    item_table,
    score_table,
    with_extras,
    with_intercepts,
)
from sqlirt.errors import SqlirtError
from sqlirt.ingest.sources.frame.read import read_frame
from sqlirt.spec import Auto, Method, Model


@dataclass(frozen=True, repr=False)
class Estimate:
    """A fit that is stored nowhere. Where its votes were streamed, their slices are gone."""

    dataset: Dataset
    posterior: Posterior
    model: Model
    method: Method

    def scores(self) -> pl.DataFrame:
        self._need_scale()
        return with_intercepts(score_table(self.dataset, self.posterior), self.posterior)

    def items(self) -> pl.DataFrame:
        self._need_scale()
        fit = self.dataset, self.posterior
        return with_extras(item_table(*fit), extra_table(*fit), cutpoint_table(self.posterior))

    def hyperparameters(self) -> pl.DataFrame:
        return self.posterior.hyperparameters.rename({"ess_bulk": "ess"})

    def classes(self) -> pl.DataFrame:
        return class_table(self._mixture)

    def class_items(self) -> pl.DataFrame:
        return class_item_table(self.dataset, self._mixture).drop("item_index")

    def memberships(self) -> pl.DataFrame:
        lines = membership_table(self._mixture)
        subjects = self.dataset.rows["subject"].gather(lines["point"])
        return lines.select(subjects, "class", pl.col("probability").cast(pl.Float64))

    def information_criteria(self) -> pl.DataFrame:
        return criteria_table(self._mixture)

    @property
    def _mixture(self) -> Mixture:
        if not self.posterior.mixture:
            raise SqlirtError("This model has no classes. Use scores, or fit Model(classes=3).")
        return self.posterior.mixture

    def _need_scale(self) -> None:
        if not self.model.dims:
            raise SqlirtError(
                "Latent classes have no ideal points. Use classes, memberships or class_items."
            )

    def item_pairs(self, **keywords: Any) -> pl.DataFrame:
        """As `Version.item_pairs`."""
        from sqlirt.checks.pairs import check_pairs  # SciPy is slow to import

        self.model.need_plain_votes("item_pairs")
        summary = PosteriorSummary.of(self.posterior, self.model.response_function)
        return check_pairs(self._with_votes(), summary, **keywords).table(self.dataset)

    def held_out(self, **settings: Any) -> pl.DataFrame:
        """As `Version.held_out`."""
        from sqlirt.checks.held_out import Trial, hold_out

        return hold_out(self._with_votes(), self.model, Trial.of(self.method, **settings)).table()

    def dimension_gain(self, dims: int | None = None, **settings: Any) -> pl.DataFrame:
        """As `Version.dimension_gain`."""
        from sqlirt.checks.held_out import Trial, by_dimension, gain_table, hold_out

        dataset, trial = self._with_votes(), Trial.of(self.method, **settings)
        return gain_table([hold_out(dataset, m, trial) for m in by_dimension(self.model, dims)])

    def class_gain(self, classes: int | None = None, **settings: Any) -> pl.DataFrame:
        """As `Version.class_gain`."""
        from sqlirt.checks.class_counts import by_class_count, class_gain
        from sqlirt.checks.held_out import Trial

        models = by_class_count(self.model, classes)
        return class_gain(self._with_votes(), models, Trial.of(self.method, **settings))

    def _with_votes(self) -> Dataset:
        if not isinstance(self.dataset.votes, SparseVotes):
            raise SqlirtError(
                "The votes of this estimate were streamed, and a check needs them. "
                "Fit without memory_limit and cluster, or in a store."
            )
        return self.dataset

    @property
    def dropped(self) -> pl.DataFrame:
        assert self.dataset.dropped is not None
        return self.dataset.dropped

    @property
    def converged(self) -> bool:
        return self.posterior.converged

    @property
    def sweeps(self) -> int:
        return self.posterior.sweeps

    @property
    def engine_seconds(self) -> float:
        return self.posterior.engine_seconds

    def __repr__(self) -> str:
        rows, items = self.dataset.rows, self.dataset.items
        what = "ideal points" if self.model.dims else "subjects"
        return (
            f"<Estimate of {len(rows):,} {what} and {len(items):,} items from "
            f"{items['n_votes'].sum():,} votes. {self.posterior.convergence}>"
        )


def estimate(
    frame: Any,
    model: Model | None = None,
    method: Method | None = None,
    *,
    progress: Progress | None = None,
    **columns: Any,
) -> Estimate:
    """Fit a Polars, pandas or Arrow frame, or a NumPy or SciPy matrix of subjects by items.

    The keywords are those of `Votes`. Columns called `term`, `weight`, `name`, `party` and
    `ideology` take those roles unless the keyword says otherwise, as in `weight=None`.
    """
    model = Model() if model is None else model
    method = Auto() if method is None else method
    if not isinstance(model, Model) or not isinstance(method, Method):
        raise SqlirtError(
            f"estimate got a {type(model).__name__} and a {type(method).__name__} after the votes. "
            "Give a Model and then a method, or name one, as in method=Gibbs()."
        )
    with ExitStack() as cleanup:
        folder = None
        if method.resources.streams:
            folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="sqlirt-")))
        dataset = read_frame(
            frame,
            model,
            columns,
            slices_to=folder,
            memory_bytes=method.resources.memory_bytes,
            threads=method.resources.threads,
            progress=progress,
        )
        posterior = engine.fit(dataset, model, method, progress=progress)
    if not posterior.converged:
        warnings.warn(posterior.convergence, RuntimeWarning, stacklevel=2)
    return Estimate(dataset, posterior, model, method)
