"""The points at which `irt.score_new` weighs a posterior, in units of its curvature at the mode.

They are spread evenly in asinh(z), so as to reach the long tail of a one-sided record.
"""

from itertools import product

import numpy as np
import polars as pl

_STRETCH = 1.5

# By dimensions: the trapezoid rule's points on each axis, and how many SDs out they reach.
_GRIDS = {1: (21, 9.0), 2: (13, 6.5), 3: (9, 5.0)}
_SOBOL_PAIRS = 2048


def nodes(dims: int) -> pl.DataFrame:
    if dims in _GRIDS:
        count, reach = _GRIDS[dims]
        axis = np.linspace(-1, 1, count) * np.arcsinh(reach / _STRETCH)
        points = np.array(list(product(axis, repeat=dims)))
        log_density = np.zeros(len(points))
    else:
        from scipy.stats import qmc

        half = qmc.MultivariateNormalQMC(np.zeros(dims), seed=0).random(_SOBOL_PAIRS)
        points = np.concatenate([half, -half]) / _STRETCH
        log_density = -((_STRETCH * points) ** 2).sum(axis=1) / 2
    columns = {
        "offsets": _STRETCH * np.sinh(points),
        "log_weight": np.log(np.cosh(points)).sum(axis=1) - log_density,
    }
    return pl.DataFrame(columns).with_row_index("node")
