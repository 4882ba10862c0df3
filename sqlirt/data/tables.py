"""A posterior as labelled frames, with the columns of the macros of the same names."""

import numpy as np
import polars as pl

from sqlirt.data.cutpoints import cutpoints
from sqlirt.data.dataset import Dataset
from sqlirt.data.posterior import Estimates, Floats, Posterior
from sqlirt.likelihoods.sql import extra_columns


def score_table(dataset: Dataset, posterior: Posterior) -> pl.DataFrame:
    """One line for each row of the dataset and dimension."""
    theta = posterior.theta
    return _by_dim(dataset.rows, theta).select(
        pl.col("subject", "name", "term", "party", "ideology").cast(pl.String),
        "dim",
        *_summaries(theta, "theta", ""),
        pl.col("n_votes").cast(pl.Int64),
        pl.col("weight").cast(pl.Float64),
        *_diagnostics(theta),
        *_attributes(dataset.rows),
    )


def intercept_table(posterior: Posterior, rows: slice = slice(None)) -> pl.DataFrame:
    """One line for each of these rows, under follows or counts."""
    assert posterior.occurrences is not None
    found = posterior.occurrences.intercept
    return pl.DataFrame({"intercept": found.mean[rows, 0], "intercept_sd": found.sd[rows, 0]})


def with_intercepts(scores: pl.DataFrame, posterior: Posterior) -> pl.DataFrame:
    if posterior.occurrences:
        return scores.hstack(intercept_table(posterior))
    return scores.with_columns(
        pl.lit(None, pl.Float64).alias(n) for n in ("intercept", "intercept_sd")
    )


def item_table(dataset: Dataset, posterior: Posterior) -> pl.DataFrame:
    """One line for each item and dimension. An ordinal item's `tau` is in `threshold_table`."""
    beta, tau = posterior.beta, posterior.tau
    is_binary = dataset.items["n_levels"].to_numpy() == 2

    def only_threshold(name: str, values: Floats) -> pl.Series:
        return _column(
            name, np.repeat(np.where(is_binary, values[:, 0], np.nan), beta.mean.shape[1])
        )

    has_direction = (pl.col("beta_lower") > 0) | (pl.col("beta_upper") < 0)
    has_direction &= posterior.occurrences is None  # where the odds are even differs by subject
    cutpoint: pl.Expr | pl.Series = pl.when(has_direction).then(pl.col("tau") / pl.col("beta"))
    if "bend" in posterior.items:
        cutpoint = only_threshold("cutpoint", cutpoints(posterior)[0])
    return (
        _by_dim(dataset.items, beta)
        .select(
            pl.col("item", "term").cast(pl.String),
            "dim",
            *_summaries(beta, "beta", "beta_"),
            only_threshold("tau", tau.mean),
            only_threshold("tau_sd", tau.sd),
            only_threshold("tau_lower", tau.lower),
            only_threshold("tau_upper", tau.upper),
            pl.lit(None).alias("cutpoint"),
            pl.col("n_levels").cast(pl.Int32),
            pl.col("n_votes").cast(pl.Int64),
            *_diagnostics(beta),
            *_attributes(dataset.items),
        )
        .with_columns(cutpoint=cutpoint)
    )


def threshold_table(dataset: Dataset, posterior: Posterior) -> pl.DataFrame:
    """One line for each step between two levels of an item. `response` is the level above it."""
    tau = posterior.tau
    steps = dataset.items["n_levels"].to_numpy() - 1
    kept = np.arange(tau.mean.shape[1]) < steps[:, None]
    item, step = np.nonzero(kept)
    first_codes = dataset.items["codes"].list.slice(1).list.eval(pl.element().list.first())
    return (
        dataset.items.select("item", "term")
        .cast(pl.String)[item]
        .with_columns(
            pl.Series("threshold", step + 1, pl.Int32),
            first_codes.explode().alias("response"),
            *(column.filter(kept.ravel()) for column in _summaries(tau, "tau", "")),
            *(column.filter(kept.ravel()) for column in _diagnostics(tau)),
        )
    )


def extra_table(dataset: Dataset, posterior: Posterior) -> pl.DataFrame:
    """One line for each item and each parameter beyond its slopes and thresholds."""
    keys = dataset.items.select("item", "term").cast(pl.String).with_row_index("item_index")
    parts = [
        keys.with_columns(
            *_summaries(block, "mean", ""), *_diagnostics(block), name=pl.lit(name), position=place
        )
        for place, (name, block) in enumerate(posterior.extras.items(), 1)
    ]
    return pl.concat(parts) if parts else pl.DataFrame()


def cutpoint_table(posterior: Posterior) -> pl.DataFrame:
    """One line for each threshold of an item that bends."""
    if "bend" not in posterior.items:
        return pl.DataFrame()
    item, step = np.nonzero(~np.isnan(posterior.tau.mean))
    lower, upper = (each[item, step] for each in cutpoints(posterior))
    columns = {"item_index": item, "threshold": step + 1, "cutpoint": lower, "cutpoint_2": upper}
    return pl.DataFrame(columns, nan_to_null=True)


def with_extras(items: pl.DataFrame, extras: pl.DataFrame, cuts: pl.DataFrame) -> pl.DataFrame:
    """A table of items with the columns that only some likelihoods fill."""
    columns = extra_columns()
    if extras.is_empty():
        items = items.with_columns(pl.lit(None, pl.Float64).alias(column) for column in columns)
    else:
        by_item = extras.group_by("item").agg(
            pl.col(part).filter(name=name).first().alias(column)
            for column, (name, part) in columns.items()
        )
        items = items.join(by_item, on="item", how="left", maintain_order="left")
    upper = pl.lit(None, pl.Float64)
    if not cuts.is_empty():
        upper = pl.lit(cuts.group_by("item_index").max().sort("item_index")["cutpoint_2"])
    return items.with_columns(
        shape=pl.when(upper.is_null()).then(pl.lit("monotone")).otherwise(pl.lit("ends")),
        cutpoint_2=pl.when(n_levels=2).then(upper),
    )


def _by_dim(labels: pl.DataFrame, estimates: Estimates) -> pl.DataFrame:
    count, dims = estimates.mean.shape
    repeated = labels if dims == 1 else labels[np.repeat(np.arange(count), dims)]
    return repeated.with_columns(dim=np.tile(np.arange(1, dims + 1, dtype=np.int32), count))


def _column(name: str, values: Floats) -> pl.Series:
    return pl.Series(name, np.ravel(values).astype(np.float64, copy=False), nan_to_null=True)


def _summaries(estimates: Estimates, name: str, prefix: str) -> list[pl.Series]:
    spread = (_column(prefix + part, getattr(estimates, part)) for part in ("sd", "lower", "upper"))
    return [_column(name, estimates.mean), *spread]


def _diagnostics(estimates: Estimates) -> list[pl.Series]:
    parts = {"rhat": estimates.rhat, "ess": estimates.ess_bulk, "ess_tail": estimates.ess_tail}
    return [
        pl.Series(name, dtype=pl.Float64).clear(estimates.mean.size)
        if values is None
        else _column(name, values)
        for name, values in parts.items()
    ]


def _attributes(labels: pl.DataFrame) -> list[str]:
    return ["attributes"] if "attributes" in labels.columns else []
