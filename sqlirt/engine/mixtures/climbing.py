"""EM from many starts at once, by squared extrapolation (Varadhan and Roland 2008).

Unlike Anderson's, that leaps only along the path that EM takes, and is checked against the height.
So it leaves the saddles, of which a mixture has one wherever two classes are alike.
"""

from typing import NamedTuple

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.mixtures.surface import Surface

_ROUNDING = 2e-8  # of a log likelihood from single-precision tables, as a share of it
_LOWEST_LOG = -25.0  # a leap stops here, from where EM can still bring a rate back
_GROWTH = 4.0  # of the longest leap, when it succeeds, and its fall when it fails
_MEMORY = 0.9  # how much of the slowest direction's length a cycle remembers


class Summits(NamedTuple):
    """By start."""

    x: Array
    heights: Array
    converged: Array
    sweeps: int


def climb(surface: Surface, x: Array, prior: float, tolerance: float, max_sweeps: int) -> Summits:
    """`prior` is the share of the prior that counts, and `tolerance` is in posterior SDs."""
    components = surface.components

    def sweep(at: Array) -> tuple[Array, Array, Array]:
        counts = surface.counts(at)
        height = counts.log_likelihood + components.log_prior(at, prior)
        return height, *components.updated(at, counts, prior)

    x, count = x.copy(), len(x)
    heights, first, _ = sweep(x)
    longest, slowest = np.full(count, _GROWTH), np.full(count, _GROWTH)
    active, sweeps = np.arange(count), 1
    while len(active) and sweeps + 3 <= max_sweeps:
        start, once = x[active], first[active]
        height, twice, information = sweep(once)
        step, bend = once - start, twice - 2 * once + start
        # Where EM shrinks its steps by the factor r, this is 1 / (1 - r).
        length = np.sqrt((information * step**2).sum(1) / ((information * bend**2).sum(1) + 1e-30))
        length = np.clip(length, 1, longest[active])
        leap = start + length[:, None] * (2 * step + length[:, None] * bend)
        logs = leap[:, : components.n_logs]
        np.maximum(logs, np.minimum(twice[:, : components.n_logs], _LOWEST_LOG), out=logs)
        landed = sweep(components.normalised(leap))[1]
        new_height, onward, _ = sweep(landed)
        sweeps += 3

        rose = new_height >= height - _ROUNDING * np.abs(height)
        x[active] = np.where(rose[:, None], landed, once)
        first[active] = np.where(rose[:, None], onward, twice)
        heights[active] = np.where(rose, new_height, height)
        grown = np.maximum(longest[active], length * _GROWTH)
        longest[active] = np.where(rose, grown, np.maximum(length / _GROWTH, 2))
        slowest[active] = np.maximum(length, _MEMORY * slowest[active])
        # The way still to go is step / (1 - r), and the posterior's variance is as much inflated.
        distance = np.sqrt((information * step**2).max(1) * slowest[active])
        active = active[distance > tolerance]
    return Summits(x, heights, ~np.isin(np.arange(count), active), sweeps)
