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

    The two fits have different scales, so a score is carried from one to the other by its rank.
    """
    if not (dataset.rows["n_votes"] >= FEWEST_RESCORED).any():
        return pl.DataFrame(schema={"point": pl.Int32, **COLUMNS, "flagged": pl.Boolean})
    unfolding = Model(likelihood="unfolding", link=model.link, walk_variance=model.walk_variance)
    bent = engine.fit(dataset, unfolding, method, progress=progress).theta
    own = summary.theta[:, 0]
    sign = np.copysign(1, np.cov(own, bent.mean[:, 0])[0, 1])
    rows = dataset.rows.select("point", "term", "n_votes").with_columns(
        own=own, own_sd=summary.theta_sd[:, 0], bent=sign * bent.mean[:, 0], sd=bent.sd[:, 0]
    )

    def rank(name: str) -> pl.Expr:
        return pl.col(name).rank("ordinal").cast(pl.Int64) - 1

    def at_rank_of(name: str, values: str) -> pl.Expr:
        return pl.col(values).sort().gather(rank(name))

    last = pl.max_horizontal(pl.len() - 1, 1)
    moved = (pl.col("bent") - at_rank_of("own", "bent")) * (2 * rank("bent") - last).sign()
    by_term = {
        "percentile": rank("own") / last,
        "robust_theta": at_rank_of("bent", "own"),
        "robust_percentile": rank("bent") / last,
        "z": moved / (pl.col("sd") ** 2 + pl.col("own_sd") ** 2).sqrt(),
    }
    found = rows.filter(pl.col("n_votes") > 0).with_columns(
        each.over("term").cast(pl.Float64).alias(name) for name, each in by_term.items()
    )
    is_outer = (pl.col("robust_percentile") - 0.5).abs() >= 0.5 - _OUTER
    return found.filter(pl.col("n_votes") >= FEWEST_RESCORED).select(
        "point", *COLUMNS, flagged=is_outer & (pl.col("z") > _FLAGGED_Z)
    )
