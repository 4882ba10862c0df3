"""Times the sampler of the sqlirt that this Python has, in a way that every release allows.

    python sampler.py FOLDER SEED DRAWS

The folder holds `votes.parquet` and `model.json`, the keywords of the model. It gets `theta.npy`,
which is [chains, draws, ideal points], and the seconds are printed.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import sqlirt

folder, seed, draws = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
votes = pl.read_parquet(folder / "votes.parquet")
model = sqlirt.Model(**json.loads((folder / "model.json").read_text()))
method = sqlirt.Gibbs(draws=draws, warmup=draws // 5, max_draws=draws, seed=seed, threads=1)
warnings.simplefilter("ignore")  # the chains stop at their length, converged or not
sqlirt.estimate(votes, model, sqlirt.EM(threads=1))  # so that no import is timed
started = time.perf_counter()
fit = sqlirt.estimate(votes, model, method)
print(time.perf_counter() - started)
np.save(folder / "theta.npy", fit.posterior.draws.theta[..., 0])
