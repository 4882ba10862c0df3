"""The default prior of the items: normals whose means and spreads are learned for each term.

    s beta ~ N(mean, covariance)        tau ~ N(tilt . beta, variance)

An item's direction s is 1 or -1, with learned odds. One normal over slopes of both signs would put
its mode where no item is, and hundreds of items then bend the scale of a divided chamber.

The family is closed under a shift or stretch of the ideal points, so a sharper agenda is not read
as subjects moving apart. Each term's parameters have a conjugate prior. It is that of a few `base`
pseudo-items, and of `common` ones that resemble all the terms' items. How many of those there are
is estimated from how alike the terms are (empirical Bayes), so a small bench pools its terms and
a chamber with a changing agenda does not. The sampler takes all this as EM found it.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import gauge
from sqlirt.engine.priors.items import FIRST_SD, Density, Hyperprior, ItemPrior, determined_shares

# The fewest pseudo-items that give a learned variance a finite mean.
BASE_ITEMS = 3.0
# Each count of common pseudo-items has a gamma prior with one degree of freedom and this mean:
# terms' spreads that differ by about a tenth.
_USUAL_STRENGTH = 50.0
_SLOPE_SPREAD, _SLOPE_MEAN, _LINE, _THRESHOLD_SPREAD = range(4)


@dataclass(frozen=True)
class LearnedItems(ItemPrior):
    """The hyperparameters are each term's root (see cython/engine/gauge/learning.pxi), the log
    odds of the first direction, and with several terms the logs of four counts of common
    pseudo-items: for the slopes' spread and mean, and for the thresholds' line and spread. A shared
    slope keeps the fixed prior."""

    @property
    def sets_scale(self) -> bool:
        return False

    @cached_property
    def _has_items(self) -> Array:
        return np.bincount(self.terms, minlength=self.n_terms) > 0

    @cached_property
    def _pools(self) -> bool:
        return bool(self._has_items.sum() > 1)

    @cached_property
    def _first_roots(self) -> Array:
        root = np.eye(self.dims + 1, self.dims + 2) / self.sd
        if not self.shared_slope:
            root *= 1 / FIRST_SD
            # Half of the mean square: a mean of zero would never part the two directions.
            root[0, 0], root[0, -1] = root[0, 0] * 2**0.5, -1
        return np.tile(root, (self.n_terms, 1, 1))

    def start(self) -> Array:
        # The terms start loosely tied, lest they be made alike before the votes are heard.
        return np.r_[self._first_roots.ravel(), 0, [math.log(self.dims + 2)] * (4 * self._pools)]

    def _roots(self, hypers: Array) -> Array:
        return hypers[: self._first_roots.size].reshape(self._first_roots.shape)

    def precisions(self, hypers: Array) -> Array:
        roots = self._roots(hypers)
        precisions = roots[:, -2:, :, None] * roots[:, -2:, None, :]
        if self.dims > 1:
            precisions[:, 0] = roots[:, :-1].swapaxes(1, 2) @ roots[:, :-1]
        return precisions

    def density(self, hypers: Array) -> Density:
        log_odds = np.inf if self.shared_slope else hypers[self._first_roots.size]
        return Density(self.precisions(hypers), log_odds)

    def with_directions(self, hypers: Array, directions: Array) -> Array:
        lead, hypers = directions.sum() / (len(directions) + 2), hypers.copy()
        hypers[self._first_roots.size] = 2 * math.atanh(lead)
        return hypers

    @cached_property
    def _unpooled(self) -> Hyperprior:
        has_items, has_slopes = self._has_items[:, None], not self.shared_slope
        share = BASE_ITEMS * has_items / has_items.sum()
        item = np.diag(np.r_[np.full(self.dims + 1, self.sd**2), 1])
        base = share[:, :, None, None] * np.array([item, item])
        learned = np.array([has_slopes, True], np.uint8)
        return Hyperprior(learned, base, 0 * base, share * [1, 1], share * [has_slopes, 0])

    def hyperprior(self, hypers: Array) -> Hyperprior:
        learned, base, common, degrees, stretch_degrees = self._unpooled
        common = common.copy()  # the gauge carries it through its maps, in place
        if not self._pools:
            return Hyperprior(learned, base, common, degrees, stretch_degrees)
        strengths = np.exp(hypers[-4:])
        parts = strengths[:, None, None] * self._common_item(hypers)
        common[self._has_items] = parts[::2] + parts[1::2]
        counts = strengths[[_SLOPE_SPREAD, _THRESHOLD_SPREAD]] * self._has_items[:, None]
        stretch_degrees = stretch_degrees + counts[:, :1] * [0, not self.shared_slope]
        return Hyperprior(learned, base, common, degrees + counts, stretch_degrees)

    def _common_item(self, hypers: Array) -> Array:
        """The moments of one item from the prior that is nearest to all the terms', in four
        parts, one for each count."""
        d = self.dims
        slopes, threshold = self.precisions(hypers)[self._has_items].mean(0)
        parts = np.zeros((4, d + 2, d + 2))
        parts[_SLOPE_SPREAD, :d, :d] = np.linalg.inv(slopes[:d, :d])
        mean = -parts[_SLOPE_SPREAD] @ slopes[:, -1]
        mean[-1] = 1
        parts[_SLOPE_MEAN] = np.outer(mean, mean)
        line = np.eye(d + 2)
        line[d] -= threshold[d] / threshold[d, d]
        parts[_LINE] = line @ (parts[_SLOPE_SPREAD] + parts[_SLOPE_MEAN]) @ line.T
        parts[_THRESHOLD_SPREAD, d, d] = 1 / threshold[d, d]
        return parts

    def update(self, hypers: Array, moments: Array, hyperprior: Hyperprior) -> Array:
        has_items = self._has_items
        degrees = (moments[:, :, -1, -1] + hyperprior.degrees)[has_items]
        tables = (moments + hyperprior.base + hyperprior.common)[has_items]
        hypers = hypers.copy()
        self._roots(hypers)[has_items] = gauge.solve_roots(tables, degrees)
        if self.shared_slope:
            self._roots(hypers)[:, 0] = self._first_roots[:, 0]
        return hypers

    def pool(self, hypers: Array, moments: Array, mean_moments: Array) -> Array:
        """A count times the term's divergence from the common prior is chi-squared. Only the
        share of a divergence that the votes determine is counted (MacKay 1992)."""
        if not self._pools:
            return hypers
        d, has_items = self.dims, self._has_items
        precisions, parts = self.precisions(hypers)[has_items], self._common_item(hypers)
        divergence = np.einsum("tpab,pab->tp", precisions.repeat(2, axis=1), parts)
        ratio = precisions[:, 0, :d, :d] @ parts[_SLOPE_SPREAD, :d, :d]
        divergence[:, _SLOPE_SPREAD] -= np.linalg.slogdet(ratio)[1] + d
        divergence[:, _THRESHOLD_SPREAD] -= np.log(divergence[:, _THRESHOLD_SPREAD]) + 1
        share = determined_shares(precisions, moments[has_items], mean_moments[has_items])
        known = moments[has_items, :, -1, -1].repeat(2, axis=1) * share.repeat(2, axis=1) ** (
            2, 1, 1, 2,
        )  # fmt: skip
        free = (known / (known + np.exp(hypers[-4:]))).mean(0) * (len(precisions) - 1)
        free *= (d * (d + 1) / 2, d, d, 1)
        strengths = (1 + free) / (1 / _USUAL_STRENGTH + divergence.sum(0))
        return np.r_[hypers[:-4], np.log(np.maximum(strengths, d))]
