"""How many classes the votes bear out: by information criteria, and by held-out votes."""

from dataclasses import replace

import polars as pl

from sqlirt import engine
from sqlirt.checks.held_out import Trial, gain_table, hold_out
from sqlirt.data import Dataset, Progress
from sqlirt.data.mixture import criteria_table
from sqlirt.errors import SqlirtError
from sqlirt.limits import MAX_CLASSES
from sqlirt.spec import EM, Auto, Model
from sqlirt.spec.values import whole_number


def by_class_count(model: Model, classes: int | None) -> list[Model]:
    """The model with one latent class and up to `classes`: by default, one more than it has."""
    if not model.is_mixture:
        raise SqlirtError(
            "This model has no classes to count. Fit one with classes, and check that one."
        )
    most = max(min((model.classes or 0) + 1, MAX_CLASSES), 2) if classes is None else classes
    counts = range(1, whole_number("classes", most, 2, MAX_CLASSES) + 1)
    return [replace(model, classes=count, positive=None) for count in counts]


def class_gain(
    dataset: Dataset, models: list[Model], trial: Trial, progress: Progress | None = None
) -> pl.DataFrame:
    """The criteria rest on the highest likelihood, and `Auto` would be slow on surplus classes."""
    method = trial.method
    modal = EM(**{name: getattr(method, name) for name in vars(EM()) if hasattr(method, name)})
    criteria = pl.concat(_criteria(dataset, model, modal, progress) for model in models)
    trial = replace(trial, method=modal) if isinstance(method, Auto) else trial
    gains = gain_table([hold_out(dataset, model, trial, progress) for model in models])
    return criteria.select(
        pl.exclude("converged"),
        gains["log_likelihood"].alias("held_out"),
        *gains["gain", "gain_se"],
        converged=pl.col("converged") & gains["converged"],
    )


def _criteria(
    dataset: Dataset, model: Model, method: EM, progress: Progress | None
) -> pl.DataFrame:
    posterior = engine.fit(dataset, model, method, progress=progress)
    assert posterior.mixture
    return criteria_table(posterior.mixture).select(
        pl.lit(model.classes, pl.Int64).alias("classes"),
        pl.exclude("^starts.*$"),
        pl.lit(posterior.mixture.shares.mean.min()).alias("smallest_share"),
        "^starts.*$",
        converged=posterior.converged,
    )
