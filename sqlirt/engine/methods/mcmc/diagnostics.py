"""Summaries and convergence diagnostics of draws, as pure functions of arrays."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np

from sqlirt.data import Estimates
from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import diagnostics

_BLOCK_VALUES = 250_000  # parameters are taken in blocks that stay in cache


def summarise(draws: Array, run: Callable[..., Iterable[Any]] = map) -> Estimates:
    """`draws` is [chains, draws, ...], and `run` maps a function over blocks of parameters."""
    chains, count, *shape = draws.shape
    flat = draws.reshape(chains * count, int(np.prod(shape)))
    step = max(_BLOCK_VALUES // len(flat), 16)
    blocks = (flat[:, first : first + step] for first in range(0, flat.shape[1], step))
    tables = [np.zeros((0, 7)), *run(lambda block: _summarise_block(block, chains), blocks)]
    return Estimates(*np.concatenate(tables).T.reshape(7, *shape))


def _summarise_block(block: Array, chains: int) -> Array:
    values = np.ascontiguousarray(block.T, np.float32)
    ordered = np.sort(values, axis=1)
    places = np.array([0.025, 0.975, 0.05, 0.95]) * (values.shape[1] - 1)
    below = places.astype(int)
    quantiles = ordered[:, below] + (ordered[:, below + 1] - ordered[:, below]) * (places - below)
    halves, count = values, values.shape[1] // chains
    if count % 2:  # the middle draw belongs to neither half
        by_chain = values.reshape(len(values), chains, count)
        halves = np.delete(by_chain, count // 2, axis=2).reshape(len(values), -1).copy()
    scores = _normal_scores(halves.shape[1])
    tails = quantiles[:, 2:].copy()
    mixing = diagnostics.diagnose(halves, np.argsort(halves, axis=1), tails, scores, 2 * chains)
    mean = values.mean(1, dtype=float)
    centred = values - mean[:, None].astype(np.float32)
    sd = np.sqrt(np.einsum("ps,ps->p", centred, centred) / (values.shape[1] - 1))
    return np.column_stack([mean, sd, quantiles[:, :2], mixing])


@lru_cache(maxsize=1)
def _normal_scores(count: int) -> Array:
    """Blom's scores for the ranks 1, 1.5, 2 and so on."""
    shares = (np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4)
    return np.array([*map(NormalDist().inv_cdf, shares.tolist())])
