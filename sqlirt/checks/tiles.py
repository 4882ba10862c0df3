"""The correlations between two blocks of items, each among the subjects who answered both."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.data.posterior import Floats

Indices = NDArray[np.integer]

COLUMNS = pl.Schema(
    {"index_a": pl.Int32, "index_b": pl.Int32, "n": pl.Int64}
    | dict.fromkeys(("observed", "expected", "lower", "upper", "z"), pl.Float64)
    | {"outside": pl.Boolean}
)

_ROUNDING = 1e-5  # of single precision, in a correlation or a relative variance
_LEAST_SDS = 1e-4  # a product of two, below which rounding would pass for a correlation


class _Moments(NamedTuple):
    """By pair. The sums are means times the pair's weight, and the rest have its square."""

    sums: tuple[Floats, Floats]
    variances: tuple[Floats, Floats]
    covariance: Floats


class Tile:
    """`codes` is [items, subjects]: the first block's items, then the second's if it is another."""

    def __init__(self, codes: Indices, weights: Floats, top_levels: Indices, first: int) -> None:
        self.is_square = first == len(codes)
        self.a, self.b = slice(first), slice(0 if self.is_square else first, None)
        self.top_levels = top_levels
        self.levels = codes.astype(np.float32) - 1
        counted = ((codes > 0) & (weights > 0)).astype(np.float32)
        self.n = counted[self.a] @ counted[self.b].T
        # With the root of its weight on each side, a product of two sides has the weight.
        self.seen = counted * np.sqrt(weights).astype(np.float32)
        self.mass = self.seen[self.a] @ self.seen[self.b].T
        self._floor = np.square(_LEAST_SDS * self.mass**2) + np.float32(1e-35)

    def _sums(self, scaled: Floats) -> tuple[Floats, Floats]:
        """Of each pair's first and second item, among those who answered both."""
        first = scaled[self.a] @ self.seen[self.b].T
        if self.is_square:
            return first, np.ascontiguousarray(first.T)
        return first, self.seen[self.a] @ scaled[self.b].T

    def _moments(self, levels: Floats) -> _Moments:
        scaled = levels * self.seen
        a, b = self._sums(scaled)
        if self.top_levels.max() > 1:
            squares = self._sums(scaled * levels)
            variances = self.mass * squares[0] - a * a, self.mass * squares[1] - b * b
        else:
            variances = (self.mass - a) * a, (self.mass - b) * b
        covariance = scaled[self.a] @ scaled[self.b].T
        covariance *= self.mass
        covariance -= a * b
        return _Moments((a, b), variances, covariance)

    def _correlations(self, moments: _Moments) -> Floats:
        """About 0 for a pair in which an item does not vary."""
        scale = moments.variances[0] * moments.variances[1]
        np.maximum(scale, self._floor, out=scale)
        return np.asarray(np.divide(moments.covariance, np.sqrt(scale, out=scale), out=scale))

    def _replicated(self, replicates: Iterator[Floats], rank: int, observed: Floats) -> Floats:
        """The mean and the SD of the correlations, and those of this rank from below and above."""
        sums = np.zeros((2, *observed.shape), np.float32)
        lowest = np.full((rank, *observed.shape), np.inf, np.float32)
        highest, count = -lowest, 0
        ends = (lowest, np.minimum, np.maximum), (highest, np.maximum, np.minimum)
        for levels in replicates:
            drawn, count = self._correlations(self._moments(levels)), count + 1
            # Each end is kept sorted, the most extreme first.
            for end, outer, inner in ends:
                for k in range(rank - 1, 0, -1):
                    outer(end[k], inner(end[k - 1], drawn), out=end[k])
                outer(end[0], drawn, out=end[0])
            drawn -= observed  # which keeps the digits of the squares
            sums[0] += drawn
            sums[1] += np.square(drawn, out=drawn)
        variance = np.maximum(sums[1] - sums[0] ** 2 / count, 0) / (count - 1)
        return np.stack([observed + sums[0] / count, np.sqrt(variance), lowest[-1], highest[-1]])

    def judged(
        self, replicates: Iterator[Floats], rank: int, columns: Indices, error: float
    ) -> pl.DataFrame:
        """A line for each pair that has a correlation. `error` is the replicates' own, as an SD."""
        moments = self._moments(self.levels)
        first, second = (
            variance > _ROUNDING * (variance + total * total)
            for total, variance in zip(moments.sums, moments.variances, strict=True)
        )
        varies = np.triu(first & second, 1) if self.is_square else first & second
        i, j = np.nonzero(varies)
        everywhere = self._correlations(moments)
        observed, mass = everywhere[varies], self.mass[varies]
        expected, sd, lower, upper = (
            part[varies] for part in self._replicated(replicates, rank, everywhere)
        )
        lower, upper = (
            end + side * (np.hypot(end - expected, 1.96 * error) - np.abs(end - expected))
            for side, end in ((-1, lower), (1, upper))
        )
        # Two lopsided items can agree by one chance vote that no replicate happens to repeat.
        # Half of the most that one subject can move the correlation therefore counts as noise.
        step, tops = 1 / self.n[varies], (self.top_levels[i], self.top_levels[self.b][j])
        for total, variance, top in zip(moments.sums, moments.variances, tops, strict=True):
            step *= np.maximum(total[varies], top * mass - total[varies]) / variance[varies] ** 0.5
        outside = (observed < lower - _ROUNDING) | (observed > upper + _ROUNDING)
        z = (observed - expected) / np.sqrt(sd**2 + (step / 2) ** 2 + error**2)
        # Ties are common, and rounding must not seem to break them.
        observed = np.where(outside, observed, np.clip(observed, lower, upper))
        values = (
            *(columns[i], columns[self.b][j], self.n[varies]),
            *(np.clip(part, -1, 1) for part in (observed, expected, lower, upper)),
            *(z, outside),
        )
        return pl.DataFrame(dict(zip(COLUMNS, values, strict=True))).cast(COLUMNS)
