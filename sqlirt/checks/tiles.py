"""The correlations between two blocks of items, each among the subjects who answered both."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.checks.kernels import _replicates
from sqlirt.data.posterior import Floats

Indices = NDArray[np.integer]

COLUMNS = pl.Schema(
    {"index_a": pl.Int32, "index_b": pl.Int32, "n": pl.Int64}
    | dict.fromkeys(("observed", "expected", "lower", "upper", "z"), pl.Float64)
    | {"outside": pl.Boolean}
)

_ROUNDING = 1e-5  # of single precision, in a correlation or a relative variance


class Tile:
    """`codes` is [items, subjects]: the first block's items, then the second's if it is another."""

    def __init__(self, codes: Indices, weights: Floats, top_levels: Indices, first: int) -> None:
        self.is_square = first == len(codes)
        self.a, self.b = slice(first), slice(0 if self.is_square else first, None)
        self.top_levels = top_levels.astype(np.float32)
        self.levels = codes.astype(np.float32) - 1
        counted = ((codes > 0) & (weights > 0)).astype(np.float32)
        self.n = counted[self.a] @ counted[self.b].T
        # With the root of its weight on each side, a product of two sides has the weight.
        self.seen = counted * np.sqrt(weights).astype(np.float32)
        self.mass = self.seen[self.a] @ self.seen[self.b].T
        self._is_ordinal = top_levels.max() > 1
        self._scaled = np.empty_like(self.seen)
        self._moments = np.empty((5, *self.mass.shape), np.float32)

    def _sum(self, scaled: Floats, first: Floats, second: Floats) -> tuple[Floats, Floats]:
        """Of each pair's first and second item, among those who answered both."""
        np.matmul(scaled[self.a], self.seen[self.b].T, out=first)
        if self.is_square:
            second[:] = first.T
        else:
            np.matmul(self.seen[self.a], scaled[self.b].T, out=second)
        return first, second

    def _correlated(self, levels: Floats | Indices) -> tuple[Floats, ...]:
        """Both items' sums, their sums of squares, and the correlations, until the next call."""
        scaled, (a, b, aa, bb, ab) = self._scaled, self._moments
        np.multiply(levels, self.seen, out=scaled)
        sums = self._sum(scaled, a, b)
        squares = self._sum(scaled * levels, aa, bb) if self._is_ordinal else sums
        np.matmul(scaled[self.a], scaled[self.b].T, out=ab)
        _replicates.correlate(self.mass, *sums, *squares, ab)
        return *sums, *squares, ab

    def _replicated(
        self, replicates: Iterator[Indices], rank: int, observed: Floats
    ) -> tuple[Floats, ...]:
        """The correlations' mean and variance, and those of this rank from below and above."""
        sums = np.zeros((2, observed.size), np.float32)
        lowest = np.full((rank, observed.size), np.inf, np.float32)
        highest, count = -lowest, 0
        for levels in replicates:
            drawn, count = self._correlated(levels)[-1], count + 1
            _replicates.tally(drawn.ravel(), observed.ravel(), sums, lowest, highest)
        variance = np.maximum(sums[1] - sums[0] ** 2 / count, 0) / (count - 1)
        found = observed.ravel() + sums[0] / count, variance, lowest[-1], highest[-1]
        return tuple(part.reshape(observed.shape) for part in found)

    def _observed(self) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """The correlations, the most that one subject can move each, and which of them exist."""
        a, b, aa, bb, correlations = self._correlated(self.levels)
        step, varies, mass = 1 / np.maximum(self.n, 1), self.n > 0, self.mass
        tops = self.top_levels[self.a, None], self.top_levels[self.b]
        for total, squares, top in zip((a, b), (aa, bb), tops, strict=True):
            variance = (mass - total) * total + mass * (squares - total)
            varies &= variance > _ROUNDING * (variance + total * total)
            step *= np.maximum(total, top * mass - total) / np.sqrt(np.where(varies, variance, 1))
        return correlations.copy(), step, np.triu(varies, 1) if self.is_square else varies

    def judged(
        self,
        replicates: Iterator[Indices],
        rank: int,
        columns: Indices,
        error: float,
        least_severity: int,
    ) -> tuple[pl.DataFrame, int, int]:
        """The pairs that are at least so severe, how many there are in all, and how many outside.

        `error` is the replicates' own, as an SD.
        """
        observed, step, varies = self._observed()
        expected, variance, lower, upper = self._replicated(replicates, rank, observed)
        for side, end in ((-1, lower), (1, upper)):
            reach = np.abs(end - expected)
            end += side * (np.sqrt(reach * reach + (1.96 * error) ** 2) - reach)
        outside = ((observed < lower - _ROUNDING) | (observed > upper + _ROUNDING)) & varies
        # Two lopsided items can agree by one chance vote that no replicate happens to repeat.
        # Half of the most that one subject can move the correlation therefore counts as noise.
        z: Floats = (observed - expected) / np.sqrt(
            np.where(varies, variance + (step / 2) ** 2 + error**2, 1)
        )
        kept = np.flatnonzero(varies & (severity(z, outside) >= least_severity))
        i, j = np.divmod(kept, observed.shape[1])
        is_outside = outside.take(kept)
        n, observed, expected, lower, upper, z = (
            part.take(kept) for part in (self.n, observed, expected, lower, upper, z)
        )
        # Ties are common, and rounding must not seem to break them.
        observed = np.where(is_outside, observed, np.clip(observed, lower, upper))
        values = (
            *(columns[i], columns[self.b][j], n),
            *(np.clip(part, -1, 1) for part in (observed, expected, lower, upper)),
            *(z, is_outside),
        )
        lines = pl.DataFrame(dict(zip(COLUMNS, values, strict=True))).cast(COLUMNS)
        return lines, int(varies.sum()), int(outside.sum())


def severity(z: Floats, outside: NDArray[np.bool_]) -> NDArray[np.uint32]:
    """It sorts as `outside` and then |z| do, since the bits of a positive float sort as it does."""
    return np.abs(z, dtype=np.float32).view(np.uint32) | outside.astype(np.uint32) << np.uint32(31)
