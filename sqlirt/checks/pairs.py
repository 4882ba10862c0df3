"""Local independence: each pair's correlation, against that in data replicated from the posterior.

Items are taken in blocks, and two blocks make a tile. A tile's correlations are a few sums
of products over the subjects whom both blocks share, so memory depends on the tile alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from sqlirt.checks.kernels._replicates import NOISES, draw_levels
from sqlirt.checks.tiles import COLUMNS, Tile, severity
from sqlirt.data import Dataset, Progress, SparseVotes
from sqlirt.data.posterior import Floats
from sqlirt.data.summary import PosteriorSummary
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.pipeline import map_ahead
from sqlirt.likelihoods import Link
from sqlirt.limits import KEPT_PAIRS, MAX_PAIR_WORK, MAX_PAIRED_ITEMS
from sqlirt.spec.values import key_text, whole_number

Indices = NDArray[np.integer]

# With 40 k replicates, the interval runs from the k-th lowest to the k-th highest. A value that is
# exchangeable with them falls outside with a chance just under 5%, whatever k is. So k is as large
# as `_AMPLE_WORK` allows, in comparisons of two votes: about a second of one core.
_REPLICATES_A_RANK, _MOST_RANKS, _AMPLE_WORK = 40, 5, 1e10

# Without joint draws, an ideal point is drawn from a normal. A short record's posterior is skewed,
# which puts a replicated correlation off by about this much. Only a very large sample can see that,
# and it must not take it for dependence. tests/checks/test_misfit.py measures the error, and holds
# this to it.
_NORMAL_POSTERIOR_ERROR = 0.0075

_TIE_STEPS = 20
_BLOCK = 256
_MOST_THREADS = 4  # a third of a tile's time holds the GIL, so more would only take memory
_TILE_CELLS = 1 << 23  # a tile with more takes a random sample of its subjects
# In comparisons of two votes: a pair's own arithmetic, and drawing one response.
_WORK_A_PAIR, _WORK_A_CELL = 150, 80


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
    threads: int = 1,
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
    blocks = _blocks(chosen, dataset.items["term"])
    voters = [np.flatnonzero(np.bincount(codes[:, block].indices)) for block in blocks]
    tiles, work = _tiles(voters, max(map(len, blocks)), votes.n_rows)
    rank = int(np.clip(_AMPLE_WORK / (_REPLICATES_A_RANK * work + 1), 1, _MOST_RANKS))
    weights = dataset.rows["weight"].fill_null(1).to_numpy()
    weights = weights / weights.max()
    error = _NORMAL_POSTERIOR_ERROR if summary.item_draws is None else 0.0
    top_levels = dataset.items["n_levels"].to_numpy() - 1

    kept, n_pairs, n_outside = [pl.DataFrame(schema=COLUMNS)], 0, 0
    least = 0  # severity, for a pair to be kept

    def judged(pair: Sequence[int]) -> tuple[pl.DataFrame, int, int]:
        """`least` may lag behind on threads, which only keeps lines that are dropped later."""
        a, b = pair
        rng = np.random.default_rng([a, b])
        columns = blocks[a] if a == b else np.concatenate([blocks[a], blocks[b]])
        rows = np.intersect1d(voters[a], voters[b], assume_unique=True)
        if len(rows) > (room := _TILE_CELLS // len(columns)):
            rows = np.sort(rng.choice(rows, room, replace=False))
        seen = codes[:, columns][rows].T.toarray(order="C")
        tile = Tile(seen, weights[rows], top_levels[columns], len(blocks[a]))
        replicates = _replicates(summary, rows, columns, rank * _REPLICATES_A_RANK, rng)
        return tile.judged(replicates, rank, columns, error, least)

    report = partial(progress or (lambda *_: None), "Checking pairs of items")
    report(0, len(tiles))
    results = map_ahead(judged, tiles, min(threads, _MOST_THREADS))
    for done, (lines, checked, outside) in enumerate(results, 1):
        report(done, len(tiles))
        n_pairs, n_outside = n_pairs + checked, n_outside + outside
        kept.append(lines)
        if limit and sum(map(len, kept)) > 2 * limit:
            kept = [_worst(kept, limit)]
            least = int(_severities(kept[0][-1:])[0])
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


def _blocks(chosen: Indices, terms: pl.Series) -> list[Indices]:
    """Where terms are long, no block spans two: its tiles would hold pairs that never met."""
    runs = np.split(chosen, np.flatnonzero(np.diff(terms.gather(chosen).rle_id())) + 1)
    runs = runs if len(chosen) >= len(runs) * _BLOCK / 2 else [chosen]
    return [block for run in runs for block in np.array_split(run, -(-len(run) // _BLOCK))]


def _tiles(voters: Sequence[Indices], size: int, n_rows: int) -> tuple[list[list[int]], int]:
    """The pairs of blocks that share at least two subjects, and the work of one replicate."""
    starts = np.cumsum([0, *map(len, voters)])
    ones = np.ones(starts[-1], np.int32)
    present = sparse.csr_array((ones, np.concatenate(voters), starts), (len(voters), n_rows))
    shared = np.triu((present @ present.T).toarray()).astype(np.int64)
    rows = np.minimum(shared[shared > 1], _TILE_CELLS // (2 * size))
    if (work := int((rows + _WORK_A_PAIR).sum()) * size**2) > MAX_PAIR_WORK:
        raise _too_large(f"{work:,} comparisons of two votes", MAX_PAIR_WORK)
    return np.argwhere(shared > 1).tolist(), work + int(rows.sum()) * size * _WORK_A_CELL


def _too_large(amount: str, limit: int) -> SqlirtError:
    return SqlirtError(
        f"Checking all pairs of items takes {amount}, and the limit is {limit:,}. Check some of "
        "them with item_pairs(term=...) or item_pairs(items=[...]), or leave the pairs out."
    )


def _severities(lines: pl.DataFrame) -> NDArray[np.uint32]:
    return severity(lines["z"].to_numpy(), lines["outside"].to_numpy())


def _worst(parts: list[pl.DataFrame], limit: int | None) -> pl.DataFrame:
    """Equals keep their order, by the low half of a key that is far quicker to sort than lines."""
    lines = pl.concat(parts, rechunk=True)
    keys = (~_severities(lines)).astype(np.uint64) << 32 | np.arange(len(lines), dtype=np.uint64)
    return lines[np.sort(keys)[:limit].astype(np.uint32)]


@cache
def _noise(link: Link) -> Floats:
    """Quantiles of the link's distribution. To look one up is far quicker than to draw it."""
    return link.quantile((np.arange(NOISES) + 0.5) / NOISES).astype(np.float32)


def _parameters(
    summary: PosteriorSummary, rows: Indices, columns: Indices, count: int, rng: Generator
) -> Iterator[tuple[Floats, Floats]]:
    """The ideal points and the items of each replicate."""
    if summary.theta_draws is not None and summary.item_draws is not None:
        for draw in np.arange(count) * len(summary.item_draws) // count:
            yield summary.theta_draws[draw, rows], summary.item_draws[draw, columns]
        return
    theta, sd = (part[rows].astype(np.float32) for part in (summary.theta, summary.theta_sd))
    values, vectors = np.linalg.eigh(summary.item_covariance[columns])
    roots = vectors * np.sqrt(np.maximum(values, 0))[:, None]
    ties = _error_ties(summary)
    for _ in range(count):
        errors = np.einsum("jab,jb->ja", roots, rng.standard_normal(values.shape))
        yield (
            theta + sd * (rng.standard_normal(sd.shape, np.float32) @ ties),
            summary.items[columns] + errors,
        )


def _error_ties(summary: PosteriorSummary) -> Floats:
    """A root of the correlations of a typical row's errors, from the precision that votes add."""
    if summary.covariance is None:
        return np.eye(summary.dims, dtype=np.float32)
    wanted, precision = np.mean(summary.theta_sd**2, axis=0), np.linalg.inv(summary.covariance)
    for _ in range(_TIE_STEPS):
        precision += np.diag(1 / wanted - 1 / np.diag(np.linalg.inv(precision)))
    root = np.linalg.cholesky(np.linalg.inv(precision))
    return (root / np.linalg.norm(root, axis=1, keepdims=True)).T.astype(np.float32)


def _replicates(
    summary: PosteriorSummary, rows: Indices, columns: Indices, count: int, rng: Generator
) -> Iterator[Indices]:
    """Levels [items, subjects], as if everyone had answered. Each overwrites the one before."""
    likelihood, shape = summary.likelihood, (len(columns), len(rows))
    latent, levels = np.empty(shape, np.float32), np.empty(shape, np.uint8)
    seeds = rng.integers(1 << 63, size=count).tolist()
    for seed, (theta, drawn) in zip(
        seeds, _parameters(summary, rows, columns, count, rng), strict=True
    ):
        beta, tau, extras = likelihood.split(drawn.astype(np.float32), summary.dims)
        if likelihood.bends:
            beta, theta = np.c_[beta, extras], np.c_[theta, theta**2 - 1]
        np.dot(beta, theta.T.astype(np.float32), out=latent)
        draw_levels(latent, np.ascontiguousarray(tau), _noise(likelihood.link), seed, levels)
        yield likelihood.simulate(levels, extras[:, None], rng)
