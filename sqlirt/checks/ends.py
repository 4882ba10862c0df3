"""Extremists who are scored as moderates: those who move to an end once items may bend."""

import numpy as np
import polars as pl

from sqlirt import engine
from sqlirt.data import Dataset, Progress
from sqlirt.data.summary import PosteriorSummary
from sqlirt.limits import FEWEST_RESCORED
from sqlirt.spec import EM, Model

_OUTER = 0.15  # the share of a term that counts as one end
_FLAGGED_Z = 3  # as in the other checks

COLUMNS = dict.fromkeys(("percentile", "robust_theta", "robust_percentile", "z"), pl.Float64)


def rescored(
    dataset: Dataset, summary: PosteriorSummary, model: Model, method: EM, progress: Progress | None
) -> pl.DataFrame:
    """`point`, the `COLUMNS` and `flagged`, for the rows with enough votes.

    Unfolding is set against a monotone fit that is like it in all else, since the version may have
    other priors. A score is carried from one scale to another by its rank.
    """
    if not (dataset.rows["n_votes"] >= FEWEST_RESCORED).any():
        return pl.DataFrame(schema={"point": pl.Int32, **COLUMNS, "flagged": pl.Boolean})
    rows = dataset.rows.select("point", "term", "n_votes").with_columns(own=summary.theta[:, 0])
    for name, likelihood in {"straight": "cumulative", "bent": "unfolding"}.items():
        plain = Model(likelihood=likelihood, link=model.link, walk_variance=model.walk_variance)
        theta = engine.fit(dataset, plain, method, progress=progress).theta
        sign = np.copysign(1, np.cov(rows["own"], theta.mean[:, 0])[0, 1])
        rows = rows.with_columns(**{name: sign * theta.mean[:, 0], f"{name}_sd": theta.sd[:, 0]})

    def rank(name: str) -> pl.Expr:
        return pl.col(name).rank("ordinal").cast(pl.Int64) - 1

    def at_rank_of(name: str, values: str) -> pl.Expr:
        return pl.col(values).sort().gather(rank(name))

    last = pl.max_horizontal(pl.len() - 1, 1)
    moved = (pl.col("bent") - at_rank_of("straight", "bent")) * (2 * rank("bent") - last).sign()
    by_term = {
        "percentile": rank("own") / last,
        "robust_theta": at_rank_of("bent", "own"),
        "robust_percentile": rank("bent") / last,
        "z": moved / (pl.col("bent_sd") ** 2 + pl.col("straight_sd") ** 2).sqrt(),
    }
    found = rows.filter(pl.col("n_votes") > 0).with_columns(
        each.over("term").cast(pl.Float64).alias(name) for name, each in by_term.items()
    )
    outward, was = (pl.col(name) - 0.5 for name in ("robust_percentile", "percentile"))
    is_outer = (outward.abs() >= 0.5 - _OUTER) & ((outward - was) * outward > 0)
    return found.filter(pl.col("n_votes") >= FEWEST_RESCORED).select(
        "point", *COLUMNS, flagged=is_outer & (pl.col("z") > _FLAGGED_Z)
    )
