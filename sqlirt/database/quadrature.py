"""The points at which `irt.score_new` weighs a posterior, in units of its curvature at the mode."""

from itertools import product

import numpy as np
import polars as pl

# By dimensions: the points on each axis, and how many SDs out they reach.
_GRIDS = {1: (21, 9.0), 2: (13, 6.5), 3: (9, 5.0)}
_RANDOM_PAIRS = 1024
_RANDOM_SPREAD = 1.15


def nodes(dims: int) -> pl.DataFrame:
    if dims in _GRIDS:
        # The trapezoid rule in asinh(z), which reaches the long tail of a one-sided record.
        count, reach = _GRIDS[dims]
        axis = np.linspace(-1, 1, count) * np.arcsinh(reach / 1.5)
        grid = np.array(list(product(axis, repeat=dims)))
        offsets, log_weight = 1.5 * np.sinh(grid), np.log(np.cosh(grid)).sum(axis=1)
    else:
        # Importance sampling from a normal whose first three moments are made exact.
        half = np.linalg.qr(np.random.default_rng(0).standard_normal((_RANDOM_PAIRS, dims))).Q
        standard = np.concatenate([half, -half]) * np.sqrt(_RANDOM_PAIRS)
        offsets, log_weight = _RANDOM_SPREAD * standard, (standard**2).sum(axis=1) / 2
    return pl.DataFrame({"offsets": offsets, "log_weight": log_weight}).with_row_index("node")
