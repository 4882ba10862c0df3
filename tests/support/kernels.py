"""A small random problem in the form that the engine's kernels take, with dense twins."""

import numpy as np
from scipy import stats

from sqlirt.engine.kernels import items as item_kernels
from sqlirt.likelihoods import LINKS

NOISES = {"probit": stats.norm, "logit": stats.logistic}


class Toy:
    """Rows of every length from none to all, so that vectors overhang them in every way."""

    def __init__(
        self, passes, link="probit", levels=2, dims=1, rows=45, items=37, seed=0, fewest=0
    ):
        rng = self.rng = np.random.default_rng(seed)
        self.link, self.noise, self.levels, self.dims = LINKS[link], NOISES[link], levels, dims
        self.n_levels = np.resize(np.arange(levels, 1, -1), items).astype(np.int32)
        self.theta = rng.normal(size=(rows, dims))
        tau = np.cumsum(rng.uniform(0.3, 1, (items, levels - 1)), axis=1) - 1
        tau *= np.arange(levels - 1) < self.n_levels[:, None] - 1
        self.values = np.hstack([rng.normal(size=(items, dims)) / dims**0.5, tau])
        voted = rng.random((rows, items)) < np.linspace(fewest, 1, rows)[:, None]
        self.row, self.item = np.nonzero(voted)
        self.response = rng.integers(self.n_levels[self.item]).astype(np.uint8)
        self.slot = self.item * levels + self.response
        self.offsets = np.r_[0, np.cumsum(voted.sum(1))]
        self.follows = np.r_[False, rng.random(rows - 1) < 0.6]
        self.careers = np.r_[np.flatnonzero(~self.follows), rows]
        self.subject = np.cumsum(~self.follows) - 1
        self.prior_precision, self.weights = rng.uniform(0.5, 3, (2, rows))
        self.prior_mean = rng.normal(size=(rows, dims))
        votes = self.offsets, self.item.astype(np.int32), self.response
        self.block_arguments = (*votes, self.careers, items, levels)
        self.block = passes.Block(*self.block_arguments)
        counts = self.by_slot(self.weights[self.row]).reshape(items, levels)
        medians, signs = (self.n_levels - 1) // 2, np.zeros(items, np.int8)
        self.terms = np.arange(items, dtype=np.int32) % 3
        self.item_arguments = (self.n_levels, medians, signs, self.terms, counts, dims, False)
        self.kernel = item_kernels.Items(*self.item_arguments)

    def log_p(self, theta=None, values=None):
        """Of each vote."""
        theta = self.theta if theta is None else theta
        values = self.values if values is None else values
        ends = np.pad(values[:, self.dims :], ((0, 0), (1, 1)), constant_values=-np.inf)
        ends[np.arange(len(ends)), self.n_levels] = np.inf
        predictor = (theta[self.row] * values[self.item, : self.dims]).sum(1)
        low, high = (ends[self.item, self.response + k] - predictor for k in (0, 1))
        cdf = self.noise.cdf
        return np.log(np.where(low > 0, cdf(-low) - cdf(-high), cdf(high) - cdf(low)))

    def by_row(self, by_vote):
        return np.bincount(self.row, by_vote, len(self.theta))

    def by_slot(self, by_vote):
        return np.bincount(self.slot, by_vote, len(self.values) * self.levels)

    def joint_precision(self):
        """Of all ideal points, flattened."""
        steps = np.eye(len(self.theta)) - np.diag(self.follows[1:], -1)
        return np.kron(steps.T @ np.diag(self.prior_precision) @ steps, np.eye(self.dims))


def gradient(function, at, step=1e-5):
    """Central differences of a function that gives one number for each line of `at`."""
    nudges = step * np.eye(at.shape[1])
    return np.column_stack([(function(at + h) - function(at - h)) / (2 * step) for h in nudges])
