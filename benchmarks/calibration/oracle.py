"""Scores from fits that are told how the votes were made. They share no code with sqlirt.

Neither is told the parties, as a subject's score rests on its own votes. In a dynamic design the
rows are sorted by subject and term, with no gap in a career.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse, special, stats

from benchmarks.calibration.truth import Floats, Truth

_NODES = 201


def score_with_true_items(truth: Truth) -> Floats:
    """Posterior means on a grid, given the items, the newcomers' density and each term's steps.

    No fit knows the items, so this is an upper bound, and a close one where items have many votes.
    Careers are smoothed by the forward-backward algorithm.
    """
    theta, terms, stays = truth.theta, truth.terms, _stays(truth)
    grid = np.linspace(theta.min() - 1, theta.max() + 1, _NODES)
    likelihood = _likelihood(truth, grid)
    forward, backward, walks = likelihood.copy(), np.ones_like(likelihood), []
    for term in np.unique(terms):
        new, old = (np.flatnonzero((terms == term) & which) for which in (~stays, stays))
        if len(new):
            peers = theta[~stays] if truth.dynamic else theta[new]
            forward[new] *= stats.gaussian_kde(peers, 0.15)(grid)
        if len(old):
            steps = theta[old] - theta[old - 1]
            walk = stats.norm.pdf(grid - grid[:, None], steps.mean(), steps.std())
            forward[old] *= _normalised(forward[old - 1]) @ walk
            walks.append((old, walk))
    for old, walk in reversed(walks):
        backward[old - 1] = _normalised(likelihood[old] * backward[old]) @ walk.T
    return _normalised(forward * backward) @ grid


def sample_with_true_prior(truth: Truth, sweeps: int = 1500) -> Floats:
    """Posterior means by Albert and Chib's sampler, under normal priors with the true moments.

    It starts at the truth, so that it finds the right mode, and discards a third of its sweeps.
    """
    rng = np.random.default_rng(0)
    row, item, side = truth.row, truth.item, np.where(truth.yes, 1, -1)
    theta, items = truth.theta, np.column_stack([truth.beta, -truth.tau])
    item_precision = np.linalg.inv(np.cov(items.T))
    item_shift = item_precision @ items.mean(0)
    bands, shift = _career_prior(truth)
    total = np.zeros(len(theta))

    def by_item(values: Floats) -> Floats:
        return np.bincount(item, values, len(items))

    counts = by_item(np.ones(len(item)))
    for sweep in range(sweeps):
        x = theta[row]
        mean = items[item, 0] * x + items[item, 1]
        tail = np.maximum(rng.random(len(row)) * special.ndtr(side * mean), 1e-300)
        utility = mean - side * special.ndtri(tail)

        sums = by_item(x)
        precision = np.stack([by_item(x * x), sums, sums, counts], 1).reshape(-1, 2, 2)
        precision += item_precision
        linear = np.stack([by_item(x * utility), by_item(utility)], 1) + item_shift
        noise = np.linalg.cholesky(precision) @ rng.normal(size=(len(items), 2, 1))
        items = np.linalg.solve(precision, linear[..., None] + noise)[..., 0]

        beta, posterior = items[item, 0], bands.copy()
        posterior[1] += np.bincount(row, beta**2, len(theta))
        linear = shift + np.bincount(row, beta * (utility - items[item, 1]), len(theta))
        root = linalg.cholesky_banded(posterior)
        theta = linalg.cho_solve_banded((root, False), linear)
        theta += linalg.solve_banded((0, 1), root, rng.normal(size=len(theta)))

        if sweep >= sweeps // 3:
            standard = stats.zscore(theta)
            total += standard if standard @ total >= 0 else -standard
    return total / (sweeps - sweeps // 3)


def _career_prior(truth: Truth) -> tuple[Floats, Floats]:
    """The tridiagonal precision, in upper banded form, and the precision times the mean."""
    theta, stays = truth.theta, _stays(truth)
    first = np.where(stays, 0, 1 / theta[~stays].var())
    walk = stays / np.mean(np.diff(theta)[stays[1:]] ** 2) if stays.any() else np.zeros(len(theta))
    return np.stack([-walk, first + walk + np.roll(walk, -1)]), first * theta[~stays].mean()


def _stays(truth: Truth) -> NDArray[np.bool_]:
    """Whether a row continues the career of the row before it."""
    return np.diff(truth.rows["subject"].to_numpy(), prepend=-1) == 0


def _likelihood(truth: Truth, grid: Floats) -> Floats:
    predictor = truth.beta[:, None] * grid - truth.tau[:, None]
    table = special.log_ndtr(np.concatenate([-predictor, predictor]))
    cells = (truth.row, truth.item + len(truth.beta) * truth.yes)
    chosen = sparse.csr_array((np.ones(len(truth.row)), cells), (len(truth.rows), len(table)))
    return special.softmax(chosen @ table, axis=1)


def _normalised(weights: Floats) -> Floats:
    return weights / weights.sum(1, keepdims=True)
