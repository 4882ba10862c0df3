"""Sets a fit of simulated votes beside the truth."""

import numpy as np
import polars as pl
from scipy.linalg import orthogonal_procrustes

from sqlirt import EM, Gibbs
from sqlirt.engine.arrays import inverse_root

# Short chains, for tests that are not about convergence.
SHORT_GIBBS = Gibbs(chains=2, draws=300, warmup=100, min_ess=10, max_rhat=1.3, max_draws=2400)
METHODS = {"em": EM(), "gibbs": SHORT_GIBBS}


def labelled(truth, *labels):
    """The votes with these columns of their subjects."""
    keys = [key for key in ("subject", "term") if key in truth.votes.columns]
    return truth.votes.join(truth.subjects.select(*keys, *labels), keys)


def beside_truth(scores, truth):
    """`scores` with the column `true`: standardised, and turned to the fit's axes."""
    keys = ["subject", "term"] if scores["term"].null_count() == 0 else ["subject"]
    true = truth.subjects.with_columns(pl.col(keys).cast(pl.String)).unique(keys)
    dims = scores["dim"].max()
    scores = scores.sort(*keys, "dim")
    true = scores.gather_every(dims).select(keys).join(true, keys, maintain_order="left")
    theta = true.select("^theta.*$").to_numpy()
    theta = theta - theta.mean(0)
    theta = theta @ inverse_root(theta.T @ theta / len(theta))
    turn, _ = orthogonal_procrustes(theta, scores["theta"].to_numpy().reshape(-1, dims))
    return scores.with_columns(true=(theta @ turn).ravel())


def coverage(scores):
    return scores.select(pl.col("true").is_between("lower", "upper").mean()).item()


def distance(one, other):
    """The largest difference between two fits' ideal points, in posterior SDs."""
    return float(np.abs((one["theta"] - other["theta"]) / other["sd"]).max())
