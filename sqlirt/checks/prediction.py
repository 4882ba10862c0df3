"""The posterior predictive probability of every response, for votes that a fit has not seen."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sqlirt.data.posterior import Floats
from sqlirt.data.summary import PosteriorSummary

Indices = NDArray[np.integer]

_NODES = 31


def chances(summary: PosteriorSummary, rows: Indices, items: Indices) -> Floats:
    """[votes, most levels], averaged over the ideal points and the items."""
    dims = summary.dims
    cdf = special.expit if summary.link == "logit" else special.ndtr
    if summary.theta_draws is not None and summary.item_draws is not None:
        total = np.zeros((len(rows), summary.items.shape[1] - dims + 1))
        for theta, drawn in zip(summary.theta_draws, summary.item_draws, strict=True):
            total += _masses(cdf, _distances(theta[rows], drawn[items]))
        return total / len(summary.item_draws)

    distances = _distances(summary.theta[rows], summary.items[items])
    sd = np.sqrt(_predictor_variance(summary, rows, items))[:, None]
    if summary.link == "probit":
        return _masses(cdf, distances / np.hypot(1, sd))
    nodes, weights = special.roots_hermitenorm(_NODES)
    shares = zip(nodes, weights / weights.sum(), strict=True)
    return np.asarray(sum(share * _masses(cdf, distances + node * sd) for node, share in shares))


def _distances(theta: Floats, items: Floats) -> Floats:
    """From the predictor up to each threshold."""
    dims = theta.shape[1]
    return items[:, dims:] - np.einsum("va,va->v", theta, items[:, :dims], dtype=float)[:, None]


def _predictor_variance(summary: PosteriorSummary, rows: Indices, items: Indices) -> Floats:
    """An ordinal item's thresholds are taken to move together, as their mean does."""
    dims = summary.dims
    used, items = np.unique(items, return_inverse=True)
    own = np.isfinite(summary.items[used, dims:])
    # Takes an item's parameters to its slopes and minus its mean threshold.
    fold = np.zeros((len(used), dims + 1, summary.items.shape[1]))
    fold[:, :dims, :dims] = np.eye(dims)
    fold[:, dims, dims:] = own / -own.sum(1, keepdims=True)
    covariance = (fold @ summary.item_covariance[used] @ fold.swapaxes(1, 2))[items]
    x = np.c_[summary.theta[rows], np.ones(len(rows))]
    squares = summary.items[used, :dims][items] ** 2 + covariance.diagonal(0, 1, 2)[:, :dims]
    from_item = np.einsum("va,vab,vb->v", x, covariance, x)
    return np.maximum(from_item + (squares * summary.theta_sd[rows] ** 2).sum(1), 0)


def _masses(cdf: Callable[[Floats], Floats], distances: Floats) -> Floats:
    """Differences of the smaller tails, which lose no digits far from the centre."""
    is_above = distances > 0
    tails = cdf(-np.abs(distances))
    signed = np.where(is_above, -tails, tails)
    return np.diff(signed, prepend=0, append=0) + np.diff(is_above, prepend=False, append=True)
