"""Respondents whose ideal points are known, and the answers that they give."""

import duckdb
import numpy as np
import polars as pl

import sqlirt
from sqlirt import EM, Model

RIGHT = {"party": "Right"}


def public(rng, count):
    """Two parties of unequal size and spread, with heavier tails than a normal's."""
    right = rng.random(count) < 0.45
    theta = np.where(right, 0.8, -0.7) + rng.logistic(size=count) * np.where(right, 0.4, 0.35)
    return pl.DataFrame(
        {"subject": np.arange(count), "party": np.where(right, "Right", "Left"), "theta": theta}
    )


def cast(rng, rows, items, asked=True, cuts=(-1, 1)):
    beta = rng.uniform(0.7, 1.5, items) * rng.choice([-1, 1], items)
    utility = (rows["theta"].to_numpy()[:, None] - rng.uniform(*cuts, items)) * beta
    yes = utility + rng.normal(size=utility.shape) > 0
    row, item = np.nonzero(np.broadcast_to(asked, yes.shape))
    return rows.drop("theta")[row].with_columns(item=item, response=yes[row, item].astype(int))


def fit(votes, method=None, **model):
    store = sqlirt.connect(duckdb.connect(config={"threads": 1}))
    return store, store.fit("m", votes, Model(positive=RIGHT, **model), method or EM(threads=1))


def truth(rows, *labels):
    theta = (pl.col("theta") - pl.col("theta").mean()) / pl.col("theta").std(ddof=0)
    weight = pl.col("weight") if "weight" in rows.columns else pl.col("theta") * 0 + 1
    mean = (weight * pl.col("theta")).sum() / weight.sum()
    sd = ((weight * (pl.col("theta") - mean) ** 2).sum() / weight.sum()).sqrt()
    groups = rows.with_columns(theta).group_by(labels)
    return groups.agg(mean=mean, sd=sd, median=pl.median("theta")).sort(labels)


def true_gaps(rows, *labels):
    return np.diff(truth(rows, *labels, "party")["mean"].to_numpy().reshape(-1, 2))[:, 0]


def waves(rng, count, size, shift):
    term = np.arange(count).repeat(size)
    return public(rng, len(term)).with_columns(pl.col("theta") + shift * term, term=term)


def panel(rng, size=3000):
    first = public(rng, size).with_columns(age=rng.integers(20, 80, size))
    moved = (pl.col("theta") + 0.25 * term + rng.normal(0, 0.1, size) for term in range(3))
    rows = pl.concat(first.with_columns(theta, term=2 * term) for term, theta in enumerate(moved))
    return rows, cast(rng, rows, 8)
