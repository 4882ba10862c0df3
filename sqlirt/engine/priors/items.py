"""Priors of the items, as quadratic forms in z = (beta, tau, 1).

Each has a precision matrix. The first counts once an item, and the second once a threshold.
They are learned from the matching sums of z z', which are called moments here. Both have a first
axis for the term in which an item was first asked; a static model has one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.priors.lines import Line

# Where a learned prior starts, as a share of its `sd`. On very sparse votes EM finds the signal
# only in a window: below it every slope goes to zero, and above it noise is taken for signal.
# It was set by trial on the sparse ratings of tests/calibration/test_modes.py, with other seeds.
FIRST_SD = 0.73


class Density(NamedTuple):
    """An item has these precisions with these log odds, and otherwise their mirror image, as one
    does whose yes and no are swapped."""

    precisions: Array
    log_odds: float


class Hyperprior(NamedTuple):
    """The prior of a prior that moves with the scale, as pseudo-items: see cython/engine/gauge."""

    learned: Array  # uint8 [2]: whether the slopes' prior moves so, and the thresholds'
    base: Array  # moments [terms, 2, dims + 2, dims + 2]
    common: Array
    degrees: Array  # [terms, 2]: how many slopes and thresholds both count for in a variance
    stretch_degrees: Array  # [terms, 2]: the power of a stretch in the density of each

    @classmethod
    def of_fixed(cls, precisions: Array) -> "Hyperprior":
        tables, degrees = np.zeros_like(precisions), np.zeros((len(precisions), 2))
        return cls(np.zeros(2, np.uint8), tables, tables, degrees, degrees)


@dataclass(frozen=True)
class ItemPrior:
    """Slopes and thresholds are independent normals about zero, and nothing is learned."""

    dims: int
    sd: float
    shared_slope: bool
    terms: Array  # by item
    n_terms: int

    @property
    def sets_scale(self) -> bool:
        """Whether it holds the ideal points' scale against the subjects' prior."""
        return True

    @property
    def n_stretches(self) -> int:
        return 0

    def stretch(
        self, hypers: Array, values: Array, which: int, amount: float
    ) -> tuple[Array, Array, float]:
        """Hyperparameters scaled by exp(amount), the items that keep their places under them,
        and the log ratio of the priors."""
        return hypers, values, 0.0

    def start(self) -> Array:
        return np.zeros(0)

    def precisions(self, hypers: Array) -> Array:
        return self._fixed_precisions

    def density(self, hypers: Array) -> Density:
        return Density(self.precisions(hypers), np.inf)

    def with_directions(self, hypers: Array, directions: Array) -> Array:
        """EM's update of the log odds, from each item's mean direction."""
        return hypers

    def hyperprior(self, hypers: Array) -> Hyperprior:
        return Hyperprior.of_fixed(self._fixed_precisions)

    def update(self, hypers: Array, moments: Array, hyperprior: Hyperprior) -> Array:
        """EM's."""
        return hypers

    def draw(self, hypers: Array, moments: Array, rng: np.random.Generator) -> Array:
        """The sampler's, for a prior with stretches. Any other stays as EM left it."""
        return hypers

    def pool(self, hypers: Array, moments: Array, mean_moments: Array) -> Array:
        """EM's update of how alike the terms are. `mean_moments` leave out the covariances."""
        return hypers

    def covariance(self, hypers: Array, moments: Array, mean_moments: Array) -> Array:
        """The uncertainty after EM of the hyperparameters that are reported."""
        return np.zeros((0, 0))

    def report(self, draws: Array, scale: Affine, population: Affine) -> list[Line]:
        return []

    @cached_property
    def _fixed_precisions(self) -> Array:
        return self._normal_precisions(
            np.zeros(self.dims), self.sd, 0.0, np.zeros(self.dims), self.sd
        )

    def _normal_precisions(
        self, slope_mean: Array, slope_sd: float, threshold_mean: float, tilt: Array, sd: float
    ) -> Array:
        slopes = np.eye(self.dims, self.dims + 2)
        slopes[:, -1] = -slope_mean
        threshold = np.concatenate([-tilt, (1, -threshold_mean)]) / sd
        precisions = np.array([[slopes.T @ slopes / slope_sd**2, np.outer(threshold, threshold)]])
        return precisions.repeat(self.n_terms, axis=0)


def determined_shares(precisions: Array, moments: Array, mean_moments: Array) -> Array:
    """[terms, 2]: the share of the slopes' and the thresholds' prior variance that votes remove."""
    counts = moments[:, :, -1, -1] * (precisions.shape[-1] - 2, 1)
    left = np.einsum("twab,twab->tw", precisions, moments - mean_moments) / np.maximum(counts, 1e-9)
    return np.clip(1 - left, 0.01, 1)
