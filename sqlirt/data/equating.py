"""Puts waves of new respondents on one scale, where they were not all asked the same items.

One prior for all draws each wave toward the centre, and an item that only some waves were asked
follows them there. Dividing out the prior then frees the respondents, but not that item. Freeing it
too is a two-way analysis of variance, of waves by items, once for locations and once for units.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.data.dataset import Dataset, SparseVotes
from sqlirt.data.evidence import Evidence, Floats
from sqlirt.data.posterior import Posterior

_PRIOR_SD = 0.5  # of a wave's move, in SDs of the population; it counts where few items recur
_LEAST_GAIN = 0.01  # below it, the waves differ in their items only by chance
# A move is one linear step. Of simulated drifts it left from a fifth to a half of itself undone, so
# its error has this share of it as a further SD.
_UNDONE = 0.5
_MOST_WAVES, _MOST_CELLS = 2_000, 50_000_000
_DRAWS = 400
_ROWS_AT_ONCE = 1 << 16


def equated(dataset: Dataset, posterior: Posterior, evidence: Evidence) -> Evidence:
    """For a static model in which each subject has one term. Other evidence is left as it is."""
    waves = _waves(dataset)
    if waves is None:
        return evidence
    weights = dataset.rows["weight"].fill_null(1).to_numpy()
    weights = weights * (weights.sum() / np.square(weights).sum())
    counts = _answers(dataset, waves, weights)
    shares = counts / np.maximum(counts.sum(0), 1e-300)
    size = np.bincount(waves, weights, len(counts)) + 1e-9
    beta, dims = posterior.beta, evidence.location.shape[1]
    location, errors = evidence.location.copy(), np.zeros((_DRAWS, len(counts), dims, dims + 1))
    rng = np.random.default_rng(0)
    for dim in range(dims):
        centre = posterior.population_mean[dim]
        unit = posterior.population_covariance[dim, dim] ** 0.5
        y, noise = (location[:, dim] - centre) / unit, evidence.noise[:, dim] / unit**2
        middle, forces, informations = _pulls(waves, weights, size, y, noise)
        # A wave's answers to an item fix its location and log unit as well as they fix the item's.
        sds = np.nanmin(posterior.tau.sd, axis=1) / unit, beta.sd[:, dim] + 1e-300
        shift, stretch = (
            _moves(shares * np.square(beta.mean[:, dim] / sd), force, information, size, rng)
            for sd, force, information in zip(sds, forces, informations, strict=True)
        )
        maps = np.stack([stretch, unit * shift - (centre + unit * middle) * stretch], axis=-1)
        location[:, dim] += maps[0, waves, 0] * location[:, dim] + maps[0, waves, 1]
        errors[:, :, dim, [dim, dims]] = maps[1:]
    if not errors.any():
        return evidence
    return replace(evidence, location=location, is_in_scores=False, equating_errors=errors)


def _waves(dataset: Dataset) -> NDArray[np.int32] | None:
    """Each row's term."""
    labels, terms = dataset.term_labels, dataset.terms
    if labels is None or terms is None or dataset.rows["term"].is_not_null().any():
        return None
    if len(labels) != len(dataset.rows) or not 1 < len(terms) <= _MOST_WAVES:
        return None
    if len(terms) * len(dataset.items) > _MOST_CELLS:
        return None
    waves = labels["term"].cast(pl.Enum(terms["term"])).to_physical()
    return waves.gather(labels["row"].arg_sort()).to_numpy()


def _answers(dataset: Dataset, waves: NDArray[np.int32], weights: Floats) -> Floats:
    """Weighted counts [waves, items]."""
    assert dataset.terms is not None
    shape = len(dataset.terms), len(dataset.items)
    counts, votes = np.zeros(shape[0] * shape[1]), dataset.votes
    parts = (
        [(0, votes)]
        if isinstance(votes, SparseVotes)
        else ((part.first_row, part.load()) for part in votes)
    )
    for first_row, part in parts:
        for first in range(0, part.n_rows, _ROWS_AT_ONCE):
            offsets = part.offsets[first : first + _ROWS_AT_ONCE + 1]
            rows = slice(first_row + first, first_row + first + len(offsets) - 1)
            lengths, starts = np.diff(offsets), waves[rows].astype(np.int64) * shape[1]
            cells = starts.repeat(lengths) + part.items[offsets[0] : offsets[-1]]
            np.add.at(counts, cells, weights[rows].repeat(lengths))
    return counts.reshape(shape)


def _pulls(
    waves: NDArray[np.int32], weights: Floats, size: Floats, y: Floats, noise: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each wave's mean score, then the votes' gradient and information [2, waves] for its location
    and its log unit, with the items held. The measurements `y` are in units of the prior.

    Known ideal points would give the prior the information n and 2 n. Where the share f of that is
    missing (Louis 1982), the votes have (1 - f) / f times as much.
    """

    def mean(values: Floats) -> Floats:
        return np.bincount(waves, weights * values, len(size)) / size

    score, variance = y / (1 + noise), noise / (1 + noise)
    middle = mean(score)
    squares = np.square(score - middle[waves])
    missing = np.clip([mean(variance), mean(variance**2 + 2 * squares * variance)], 1e-4, 0.99)
    gradients = size * np.array([middle, mean(squares + variance) - 1])
    return middle, gradients, np.outer([1, 2], size) * (1 / missing - 1)


def _moves(
    ties: Floats, force: Floats, information: Floats, size: Floats, rng: np.random.Generator
) -> Floats:
    """[1 + draws, waves]: how far the items would follow each wave, then draws of the error."""
    ties = ties + 1e-12
    gain, error = _gain(ties * (information / ties.sum(1))[:, None]), _gain(ties)
    move = gain @ (force @ gain)
    error = np.column_stack([error, _UNDONE * move])
    noise = rng.standard_normal((_DRAWS, error.shape[1]))
    noise /= np.sqrt(np.square(noise).mean(0))
    moves = np.vstack([move, noise @ error.T])
    return moves - np.average(moves, axis=1, weights=size)[:, None]


def _gain(ties: Floats) -> Floats:
    """A root of the covariance that freeing the items adds to the waves' means.

    With C the `ties` [waves, items], the precision falls from diag(row sums) to the Laplacian
    diag(row sums) - C diag(1 / column sums) C'.
    """
    information = ties.sum(1)
    scaled = ties / np.sqrt(np.outer(information, ties.sum(0)))
    shared, vectors = np.linalg.eigh(scaled @ scaled.T)
    # The last is a move of all waves together, which changes nothing.
    kept = np.flatnonzero(shared[:-1] > _LEAST_GAIN)
    vectors = vectors[:, kept] / np.sqrt(information)[:, None]
    precision = np.diag(1 / shared[kept] - 1) + vectors.T @ vectors / _PRIOR_SD**2
    return vectors @ np.linalg.cholesky(np.linalg.inv(precision))
