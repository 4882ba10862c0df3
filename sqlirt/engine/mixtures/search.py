"""The search for the highest of a mixture's many maxima."""

from dataclasses import dataclass, replace

import numpy as np

from sqlirt.data import Previous, Progress
from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import passes
from sqlirt.engine.mixtures.climbing import Summits, climb
from sqlirt.engine.mixtures.components import FAINT, Components
from sqlirt.engine.mixtures.surface import Surface

# Starts come in rounds, until so many have met at the best height or the last round is done. The
# published maxima in tests/mixtures/test_real_data.py guard these.
_ROUND, _MOST_ROUNDS, _ENOUGH_AT_BEST = 2 * passes.MIXTURES_AT_ONCE, 4, 4
_ROUGH_TOLERANCE, _ROUGH_SWEEPS = 0.03, 600  # of a start, which need only show where it is going
_SAME_HEIGHT = 0.05
_CLOSER = 0.1  # for the highest, since EM crawls toward a rate of zero
# A maximum this close to the best is a rival: the votes hardly choose between the two. A refresh
# then stays at the one that was published.
RIVAL_HEIGHT = 3.0
_DISTINCT_SHARE = 0.01  # by which some share must differ, or the two are one ridge


@dataclass(frozen=True)
class Search:
    surface: Surface  # with nodes that are fine enough for the items found
    start: Array  # the maximum from which to go on
    log_likelihood: float
    starts: int
    starts_at_best: int
    rival_gap: float | None
    sweeps: int


@dataclass(frozen=True)
class Searcher:
    surface: Surface
    marginal: Array  # each answer's log share of its item's votes
    record_length: float  # a typical subject's votes
    tolerance: float
    max_sweeps: int
    rng: np.random.Generator

    def run(self, starts: int | None, previous: Previous | None, progress: Progress) -> Search:
        components, items = self.surface.components, self._spatial_start()
        most = starts or _ROUND * _MOST_ROUNDS
        found: list[Summits] = []
        while (done := sum(len(each.x) for each in found)) < most:
            progress("Trying starts", done, starts)
            x = self._random(min(_ROUND, most - done), items)
            if len(found) % 2 and components.n_latent > 1:
                x[::2] = self._resplit(_best(found), x[::2])
            found.append(self._rough(self.surface, x))
            heights = np.concatenate([each.heights for each in found])
            at_best = int((heights > heights.max() - _SAME_HEIGHT).sum())
            if not starts and at_best >= _ENOUGH_AT_BEST:
                break
        best, surface = _best(found), self.surface
        if components.spatial:
            answered = self.record_length / len(components.n_levels)
            spatial = components.spatial.fine_enough(components.items(best)[0], answered)
            surface = replace(surface, components=replace(components, spatial=spatial))
        if previous and previous.overlaps:
            best = np.vstack([best, self._resumed(previous, best)])
        last = climb(surface, best, FAINT, self.tolerance * _CLOSER, self.max_sweeps)
        log_likelihoods = last.heights - components.log_prior(last.x, FAINT)
        is_resumed = log_likelihoods[-1] > log_likelihoods[0] - RIVAL_HEIGHT
        return Search(
            surface,
            last.x[-1 if is_resumed else 0],
            float(log_likelihoods.max()),
            len(heights),
            at_best,
            _rival_gap(components, found),
            last.sweeps + sum(each.sweeps for each in found),
        )

    def _rough(self, surface: Surface, x: Array) -> Summits:
        tolerance = max(self.tolerance, _ROUGH_TOLERANCE)
        return climb(surface, x, FAINT, tolerance, min(self.max_sweeps, _ROUGH_SWEEPS))

    def _spatial_start(self) -> Array:
        """The items as they are where everybody is spatial. From small slopes, EM's first sweeps
        are the power method."""
        components = self.surface.components
        if not components.spatial:
            return np.zeros(0)
        alone = replace(components, n_latent=0, inattentive=False)
        slopes = self.rng.normal(0, self.record_length**-0.5, len(alone.n_levels))
        thresholds = components.spatial.link.quantile(np.exp(self.marginal[::2]))
        x = alone.joined(np.zeros((1, 1)), np.column_stack([slopes, thresholds])[None])
        surface = replace(self.surface, components=alone)
        return climb(surface, x, 1.0, 1.0, min(self.max_sweeps, _ROUGH_SWEEPS)).x[0, 1:]

    def _random(self, count: int, items: Array) -> Array:
        """Around the marginal rates, and never from the rows, whose order must not matter. On long
        records a wide start would settle every membership at the first sweep."""
        components, rng = self.surface.components, self.rng
        spread = rng.uniform(1, 4, (count, 1, 1)) / max(self.record_length, 4) ** 0.5
        noise = rng.standard_normal((count, components.n_latent, components.n_answers))
        shares = rng.normal(0, 0.5, (count, len(components.kinds)))
        items = np.tile(items, (count, 1))
        if components.spatial:
            shares[:, components.n_latent] += 1
            # Everybody's main direction may be a class's, so half of the starts find their own.
            items[1::2, ::2] = rng.normal(0, self.record_length**-0.5, items[1::2, ::2].shape)
        return components.joined(shares, self.marginal + spread * noise, items)

    def _resplit(self, best: Array, fresh: Array) -> Array:
        """The best so far, with one class given up to split another (Ueda and others 2000)."""
        components, each = self.surface.components, np.arange(len(fresh))
        x = best.repeat(len(fresh), axis=0)
        shares = components.log_shares(x)
        rates = np.logaddexp(components.log_rates(x), self.marginal - 4)  # off the boundary
        gone = self.rng.integers(components.n_latent, size=len(x))
        split = (gone + self.rng.integers(1, components.n_latent, len(x))) % components.n_latent
        noise = components.log_rates(fresh)[:, 0] - self.marginal
        rates[each, gone] = rates[each, split] + noise
        shares[each, gone] = shares[each, split] = shares[each, split] - np.log(2)
        return components.joined(shares, rates, x[:, components.n_logs :])

    def _resumed(self, previous: Previous, best: Array) -> Array:
        """The earlier version, in which a new item tells the classes nothing."""
        components, earlier = self.surface.components, previous.classes
        assert earlier is not None
        rates = np.log(earlier.rates[: components.n_latent])
        parts = [np.log(earlier.shares), np.where(np.isnan(rates), self.marginal, rates)]
        if components.spatial:
            old, new = np.hstack([previous.beta, previous.tau]), components.items(best)[0]
            sign = -1 if np.nansum(old[:, 0] * new[:, 0]) < 0 else 1
            parts.append(np.where(np.isnan(old), new * (sign, 1), old))
        return components.joined(*(part[None] for part in parts))


def _best(found: list[Summits]) -> Array:
    top = max(found, key=lambda each: each.heights.max())
    return top.x[[top.heights.argmax()]]


def _rival_gap(components: Components, found: list[Summits]) -> float | None:
    """How far below the best the next maximum lies, where that is a rival."""
    x, heights, converged = (np.concatenate([each[part] for each in found]) for part in range(3))
    shares, gaps = np.sort(np.exp(components.log_shares(x))), heights.max() - heights
    is_distinct = np.abs(shares - shares[gaps.argmin()]).max(1) > _DISTINCT_SHARE
    rivals = gaps[converged & is_distinct & (gaps > _SAME_HEIGHT) & (gaps < RIVAL_HEIGHT)]
    return float(rivals.min()) if len(rivals) else None
