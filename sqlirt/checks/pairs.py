"""Local independence: each pair's correlation, against that in data replicated from the posterior.

Items are taken in blocks, and two blocks make a tile. A tile's correlations are a few matrix
products over the subjects whom both blocks share, so memory depends on the tile alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from sqlirt.data import Dataset, Progress, SparseVotes
from sqlirt.data.posterior import Floats
from sqlirt.data.summary import PosteriorSummary
from sqlirt.errors import SqlirtError, listed
from sqlirt.likelihoods import Link
from sqlirt.limits import KEPT_PAIRS, MAX_PAIR_WORK, MAX_PAIRED_ITEMS
from sqlirt.spec.values import key_text, whole_number

Indices = NDArray[np.integer]

# The interval runs from the 5th lowest replicate to the 5th highest. A value that is exchangeable
# with them falls outside with a chance of 10 in 201.
_REPLICATES, _TAIL = 200, 5

# EM's normal posteriors put a replicated correlation off by about this much where records are
# short. Only a very large sample can see that, and it must not take it for dependence.
_EM_ERROR = 0.0075

_BLOCK = 256
_TILE_CELLS = 1 << 23  # a tile with more takes a random sample of its subjects
_ROUNDING = 1e-5  # of single precision, in a correlation or a relative variance
_WORK_A_PAIR = 150  # a pair's own arithmetic costs about as much as this many subjects

_COLUMNS: dict[str, Any] = {"index_a": pl.Int32, "index_b": pl.Int32, "n": pl.Int64}
_COLUMNS |= dict.fromkeys(("observed", "expected", "lower", "upper", "z"), pl.Float64)


@dataclass(frozen=True)
class Pairs:
    worst: pl.DataFrame  # items by their places in the dataset
    n_pairs: int
    n_outside: int

    def table(self, dataset: Dataset) -> pl.DataFrame:
        keys = dataset.items["item"]
        return self.worst.select(
            keys.gather(self.worst["index_a"]).alias("item_a"),
            keys.gather(self.worst["index_b"]).alias("item_b"),
            pl.exclude("index_a", "index_b"),
        )


def check_pairs(
    dataset: Dataset,
    summary: PosteriorSummary,
    *,
    limit: int | None = KEPT_PAIRS,
    items: Iterable[Any] | None = None,
    term: Any = None,
    progress: Progress | None = None,
) -> Pairs:
    """Keep the worst `limit` pairs, of all items or of those named by key or by term."""
    if limit is not None:
        whole_number("limit", limit, 1)
    votes = dataset.votes
    assert isinstance(votes, SparseVotes)
    chosen = _chosen(dataset.items, items, term)
    shape = (votes.n_rows, len(dataset.items))
    # Levels count from 1 here, so that 0 is no vote.
    codes = sparse.csr_array((votes.values + 1, votes.items, votes.offsets), shape).tocsc()
    blocks = np.array_split(chosen, -(-len(chosen) // _BLOCK))
    voters = [np.flatnonzero(np.bincount(codes[:, block].indices)) for block in blocks]
    tiles = _tiles(voters, len(blocks[0]), votes.n_rows)
    weights = dataset.rows["weight"].fill_null(1).to_numpy()
    weights = weights / weights.max()
    error = _EM_ERROR if summary.item_draws is None else 0.0
    top_levels = dataset.items["n_levels"].to_numpy() - 1

    kept, n_pairs, n_outside = [pl.DataFrame(schema=_COLUMNS | {"outside": pl.Boolean})], 0, 0
    for done, (a, b) in enumerate(tiles):
        if progress:
            progress("Checking pairs of items", done, len(tiles))
        rng = np.random.default_rng([a, b])
        columns = blocks[a] if a == b else np.concatenate([blocks[a], blocks[b]])
        rows = np.intersect1d(voters[a], voters[b], assume_unique=True)
        if len(rows) > (room := _TILE_CELLS // len(columns)):
            rows = np.sort(rng.choice(rows, room, replace=False))
        seen = codes[:, columns][rows].T.toarray(order="C")
        tile = _Tile(seen, weights[rows], top_levels[columns], len(blocks[a]))
        lines = tile.judged(_replicates(summary, rows, columns, rng), columns, error)
        n_pairs, n_outside = n_pairs + len(lines), n_outside + int(lines["outside"].sum())
        kept.append(lines)
        if limit and sum(map(len, kept)) > 2 * limit:
            kept = [_worst(kept, limit)]
    return Pairs(_worst(kept, limit), n_pairs, n_outside)


def _chosen(table: pl.DataFrame, items: Iterable[Any] | None, term: Any) -> Indices:
    wanted = np.ones(len(table), bool)
    if items is not None:
        keys = [key_text(key) for key in ([items] if isinstance(items, str | int) else items)]
        if absent := sorted(set(keys) - set(table["item"])):
            raise SqlirtError(
                f"There is no item {listed(absent)}. Give keys from the items; dropped lists those "
                "left out."
            )
        wanted &= table["item"].is_in(keys).to_numpy()
    if term is not None:
        wanted &= table["term"].eq_missing(key_text(term)).to_numpy()
    if wanted.sum() < min(2, len(table)):
        raise SqlirtError(
            f"items and term leave {wanted.sum()} item(s), and a pair takes two. Choose more."
        )
    if wanted.sum() > MAX_PAIRED_ITEMS:
        raise _too_large(f"{wanted.sum():,} items", MAX_PAIRED_ITEMS)
    return np.flatnonzero(wanted)


def _tiles(voters: Sequence[Indices], size: int, n_rows: int) -> list[tuple[int, int]]:
    """The pairs of blocks that share at least two subjects."""
    starts = np.cumsum([0, *map(len, voters)])
    ones = np.ones(starts[-1], np.int32)
    present = sparse.csr_array((ones, np.concatenate(voters), starts), (len(voters), n_rows))
    shared = np.triu((present @ present.T).toarray()).astype(np.int64)
    rows = np.minimum(shared[shared > 1], _TILE_CELLS // (2 * size))
    if (work := int((rows + _WORK_A_PAIR).sum()) * size**2) > MAX_PAIR_WORK:
        raise _too_large(f"{work:,} comparisons of two votes", MAX_PAIR_WORK)
    return [(int(a), int(b)) for a, b in np.argwhere(shared > 1)]


def _too_large(amount: str, limit: int) -> SqlirtError:
    return SqlirtError(
        f"Checking all pairs of items takes {amount}, and the limit is {limit:,}. Check some of "
        "them with item_pairs(term=...) or item_pairs(items=[...]), or leave the pairs out."
    )


def _worst(parts: list[pl.DataFrame], limit: int | None) -> pl.DataFrame:
    ordered = pl.concat(parts).sort(~pl.col("outside"), -pl.col("z").abs(), "index_a", "index_b")
    return ordered if limit is None else ordered.head(limit)


@cache
def _noise(link: Link) -> Floats:
    """Quantiles of the link's distribution. To look one up is far quicker than to draw it."""
    return link.quantile((np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.float32)


def _parameters(
    summary: PosteriorSummary, rows: Indices, columns: Indices, rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    """The ideal points and the items of each replicate."""
    if summary.theta_draws is not None and summary.item_draws is not None:
        for draw in np.arange(_REPLICATES) * len(summary.item_draws) // _REPLICATES:
            yield summary.theta_draws[draw, rows], summary.item_draws[draw, columns]
        return
    theta, sd = (part[rows].astype(np.float32) for part in (summary.theta, summary.theta_sd))
    values, vectors = np.linalg.eigh(summary.item_covariance[columns])
    roots = vectors * np.sqrt(np.maximum(values, 0))[:, None]
    for _ in range(_REPLICATES):
        errors = np.einsum("jab,jb->ja", roots, rng.standard_normal(values.shape))
        yield (
            theta + sd * rng.standard_normal(sd.shape, np.float32),
            summary.items[columns] + errors,
        )


def _replicates(
    summary: PosteriorSummary, rows: Indices, columns: Indices, rng: np.random.Generator
) -> Iterator[Floats]:
    """Levels [items, subjects], as if everyone had answered."""
    likelihood = summary.likelihood
    for theta, drawn in _parameters(summary, rows, columns, rng):
        beta, tau, extras = likelihood.split(drawn.astype(np.float32), summary.dims)
        picks = rng.integers(1 << 16, size=(len(columns), len(rows)), dtype=np.uint16)
        latent = _noise(likelihood.link).take(picks, mode="wrap")
        for slopes, points in zip(beta.T, theta.T, strict=True):
            latent += slopes[:, None] * points
        levels = (latent > tau[:, :1]).view(np.uint8)
        for threshold in tau.T[1:]:
            levels += latent > threshold[:, None]
        yield likelihood.simulate(levels, extras[:, None], rng).astype(np.float32)


class _Tile:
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
        self.per_mass = 1 / np.where(self.mass > 0, self.mass, np.float32(np.inf))

    def _means(self, scaled: Floats) -> tuple[Floats, Floats]:
        """Of each pair's first and second item, among those who answered both."""
        first = scaled[self.a] @ self.seen[self.b].T * self.per_mass
        if self.is_square:
            return first, np.ascontiguousarray(first.T)
        return first, self.seen[self.a] @ scaled[self.b].T * self.per_mass

    def correlations(self, levels: Floats) -> tuple[Floats, Floats, tuple[Floats, Floats]]:
        """Also one over the product of the SDs, and the means. Both of the first are 0 for a pair
        in which an item does not vary."""
        scaled = levels * self.seen
        means = squares = self._means(scaled)
        if self.top_levels.max() > 1:
            squares = self._means(scaled * levels)
        first, second = (square - mean * mean for mean, square in zip(means, squares, strict=True))
        varies = (first > _ROUNDING * squares[0]) & (second > _ROUNDING * squares[1])
        scale = varies / np.sqrt(np.maximum(first * second, 1e-30))
        products = scaled[self.a] @ scaled[self.b].T * self.per_mass
        return (products - means[0] * means[1]) * scale, scale, means

    def judged(self, replicates: Iterator[Floats], columns: Indices, error: float) -> pl.DataFrame:
        """A line for each pair that has a correlation. `error` is the replicates' own, as an SD."""
        everywhere, scale, means = self.correlations(self.levels)
        i, j = np.nonzero(np.triu(scale, 1) if self.is_square else scale)
        places = np.ravel_multi_index((i, j), scale.shape)
        drawn = np.empty((_REPLICATES, len(places)), np.float32)
        for line, levels in zip(drawn, replicates, strict=True):
            self.correlations(levels)[0].take(places, out=line, mode="wrap")
        expected, sd = drawn.mean(0), drawn.std(0)
        drawn = np.ascontiguousarray(drawn.T)
        drawn.sort()
        observed, middle = everywhere[i, j], drawn[:, _REPLICATES // 2]
        lower = middle - np.hypot(middle - drawn[:, _TAIL - 1], 1.96 * error)
        upper = middle + np.hypot(drawn[:, -_TAIL] - middle, 1.96 * error)

        # Two lopsided items can agree by one chance vote that no replicate happens to repeat.
        # Half of the most that one subject can move the correlation therefore counts as noise.
        step = scale[i, j] / self.n[i, j]
        for mean, top in zip(means, (self.top_levels[i], self.top_levels[self.b][j]), strict=True):
            step *= np.maximum(mean[i, j], top - mean[i, j])
        values = (
            *(columns[i], columns[self.b][j], self.n[i, j]),
            *(np.clip(part, -1, 1) for part in (observed, expected, lower, upper)),
            (observed - expected) / np.sqrt(sd**2 + (step / 2) ** 2 + error**2),
        )
        outside = (observed < lower - _ROUNDING) | (observed > upper + _ROUNDING)
        frame = pl.DataFrame(dict(zip(_COLUMNS, values, strict=True)))
        return frame.cast(pl.Schema(_COLUMNS)).with_columns(
            # Ties are common, and rounding must not seem to break them.
            pl.when(~pl.Series(outside))
            .then(pl.col("observed").clip("lower", "upper"))
            .otherwise("observed"),
            outside=outside,
        )
