"""The posterior predictive probability of every response, for votes that a fit has not seen."""

import numpy as np
from numpy.typing import NDArray

from sqlirt.data import SparseVotes
from sqlirt.data.mixture import NodeTable
from sqlirt.data.posterior import Floats
from sqlirt.data.summary import PosteriorSummary

Indices = NDArray[np.integer]


def predicted(summary: PosteriorSummary, rows: Indices, items: Indices) -> Floats:
    """[votes, most levels], averaged over the ideal points and the items."""
    probabilities = summary.likelihood.probabilities
    if summary.theta_draws is None or summary.item_draws is None:
        variance = _predictor_variance(summary, rows, items)
        return probabilities(summary.theta[rows], summary.items[items], variance)
    draws = zip(summary.theta_draws, summary.item_draws, strict=True)
    total = sum(probabilities(theta[rows], drawn[items]) for theta, drawn in draws)
    return np.asarray(total) / len(summary.item_draws)


def node_posteriors(table: NodeTable, votes: SparseVotes) -> Floats:
    """[rows, nodes] of a mixture."""
    from scipy import sparse, special  # SciPy is slow to import

    n_items, levels, nodes = table.log_p.shape
    entries = np.ones(votes.n_votes), votes.items * levels + votes.values, votes.offsets
    answers = sparse.csr_array(entries, (votes.n_rows, n_items * levels))
    heights = answers @ table.log_p.reshape(-1, nodes) + table.log_weights
    return np.asarray(special.softmax(heights, axis=1))


def _predictor_variance(summary: PosteriorSummary, rows: Indices, items: Indices) -> Floats:
    """An ordinal item's thresholds are taken to move together, as their mean does."""
    likelihood, dims = summary.likelihood, summary.dims
    used, items = np.unique(items, return_inverse=True)
    slopes, tau, extras = likelihood.split(summary.items[used], dims)
    own, theta, variance = np.isfinite(tau), summary.theta[rows], summary.theta_sd[rows] ** 2
    # Takes an item's parameters to its slopes, minus its mean threshold, and any bend.
    fold = np.zeros((len(used), dims + 1 + likelihood.bends, summary.items.shape[1]))
    fold[:, :dims, :dims] = np.eye(dims)
    fold[:, dims, dims : dims + own.shape[1]] = own / -own.sum(1, keepdims=True)
    x, slopes, from_bend = np.c_[theta, np.ones(len(rows))], slopes[items], 0 * variance
    if likelihood.bends:
        fold[:, -1, -1], x, bend = 1, np.c_[x, theta**2 - 1], extras[items]
        slopes, from_bend = slopes + 2 * bend * theta, 2 * (bend * variance) ** 2
    covariance = (fold @ summary.item_covariance[used] @ fold.swapaxes(1, 2))[items]
    squares = slopes**2 + covariance.diagonal(0, 1, 2)[:, :dims]
    from_item = np.einsum("va,vab,vb->v", x, covariance, x)
    return np.maximum(from_item + (squares * variance + from_bend).sum(1), 0)
