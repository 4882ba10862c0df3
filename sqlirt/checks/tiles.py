"""The correlations between two blocks of items, each among the subjects who answered both."""

from collections.abc import Iterator
from typing import Any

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


class _Products:
    """Sums over the subjects who answered both of two items, as products of matrices."""

    def __init__(self, counted: NDArray[np.bool_], weights: Floats, a: slice, b: slice) -> None:
        self.a, self.b = a, b
        # With the root of its weight on each side, a product of two sides has the weight.
        self._roots = counted * np.sqrt(weights).astype(np.float32)
        self.seen = self._roots[a], self._roots[b]
        self._scaled = np.empty_like(self._roots)

    def sides(self, values: Indices) -> tuple[Any, Any]:
        """Of the first block and of the second, until the next call."""
        np.multiply(values, self._roots, out=self._scaled)
        return self._scaled[self.a], self._scaled[self.b]

    def sum(self, first: Any, second: Any, out: Floats) -> None:
        np.matmul(first, second.T, out=out)


class _Bits:
    """The same for yes and no without weights, 64 subjects at a time."""

    def __init__(self, counted: NDArray[np.bool_], a: slice, b: slice) -> None:
        self.a, self.b = a, b
        self._packed = np.zeros((len(counted), -(-counted.shape[1] // 64)), np.uint64)
        self.seen = self._words(counted)

    def _words(self, values: NDArray[Any]) -> tuple[Any, ...]:
        octets = np.packbits(values, axis=1)
        self._packed.view(np.uint8)[:, : octets.shape[1]] = octets
        found = []
        for block in (self._packed[self.a], self._packed[self.b]):
            padded = len(block) + -len(block) % _replicates.LANES
            found.append(np.zeros((block.shape[1], padded), np.uint64))
            found[-1][:, : len(block)] = block.T
        return tuple(found)

    def sides(self, values: Indices) -> tuple[Any, Any]:
        first, second = self._words(values)
        return first & self.seen[0], second & self.seen[1]

    def sum(self, first: Any, second: Any, out: Floats) -> None:
        _replicates.overlaps(first, second, out)


class Tile:
    """`codes` is [items, subjects]: the first block's items, then the second's if it is another."""

    def __init__(self, codes: Indices, weights: Floats, top_levels: Indices, first: int) -> None:
        self.is_square = first == len(codes)
        self.a, self.b = slice(first), slice(0 if self.is_square else first, None)
        self.top_levels = top_levels.astype(np.float32)
        self.levels = codes - (codes > 0)
        self._is_ordinal = top_levels.max() > 1
        counted = (codes > 0) & (weights > 0)
        shape = first, len(codes[self.b])
        self.n, self.mass, *self._moments = np.empty((7, *shape), np.float32)
        bits = _Bits(counted, self.a, self.b)
        is_plain = not self._is_ordinal and (weights == 1).all()
        self._sums = bits if is_plain else _Products(counted, weights, self.a, self.b)
        bits.sum(bits.seen[0], bits.seen[1], self.n)
        self._sums.sum(self._sums.seen[0], self._sums.seen[1], self.mass)

    def _sum(self, sides: tuple[Any, Any], first: Floats, second: Floats) -> tuple[Floats, Floats]:
        """Of each pair's first and second item, among those who answered both."""
        self._sums.sum(sides[0], self._sums.seen[1], first)
        if self.is_square:
            second[:] = first.T
        else:
            self._sums.sum(self._sums.seen[0], sides[1], second)
        return first, second

    def _correlated(self, levels: Indices) -> tuple[Floats, ...]:
        """Both items' sums, their sums of squares, and the correlations, until the next call."""
        a, b, aa, bb, ab = self._moments
        sides = self._sums.sides(levels)
        sums = squares = self._sum(sides, a, b)
        self._sums.sum(*sides, ab)
        if self._is_ordinal:
            squares = self._sum((sides[0] * levels[self.a], sides[1] * levels[self.b]), aa, bb)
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
