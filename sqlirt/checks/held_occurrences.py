"""Held-out follows and words. A zero cannot be held out, since every absent pair is one.

So each follow, and each use of a word, is hidden by chance. A fit to the rest then says on which
item it lay. Under both likelihoods that chance is in proportion to exp(beta theta - tau), and under
follows it is among the accounts that the subject is not seen to follow.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp, softmax
from scipy.stats import binom

from sqlirt.checks.split import Split, check_enough, draw_lots
from sqlirt.data import Dataset, Posterior, SparseVotes
from sqlirt.data.posterior import Floats

_NODE_SPACING = 0.05
_GAUSS_HERMITE = ((-(3**0.5), 1 / 6), (0.0, 2 / 3), (3**0.5, 1 / 6))


def thinned(dataset: Dataset, share: float, seed: int) -> Split:
    """The `level` of a held line is how many of the pair's count were hidden."""
    votes = dataset.votes
    assert isinstance(votes, SparseVotes)
    rows, lots = draw_lots(dataset, seed)
    chance, counts = (lots + 0.5) / 2**32, votes.values
    is_held = chance > (1 - share) ** counts.astype(float)
    hidden = is_held.astype(counts.dtype)
    several = is_held & (counts > 1)
    hidden[several] = np.maximum(binom.ppf(chance[several], counts[several], share), 1)
    check_enough(int(is_held.sum()), votes.n_votes, share)
    stays = hidden < counts
    offsets = np.r_[0, np.bincount(rows[stays], minlength=votes.n_rows).cumsum()]
    held: dict[str, np.ndarray] = {"point": rows, "item_index": votes.items, "level": hidden}
    return Split(
        replace(dataset, votes=SparseVotes(offsets, votes.items[stays], (counts - hidden)[stays])),
        pl.DataFrame({name: values[is_held] for name, values in held.items()}),
    )


def log_chances(parts: Split, posterior: Posterior, is_count: bool) -> tuple[Floats, Floats]:
    """Of each held line's item: by the items' popularity alone, and by the fit."""
    seen, fit = parts.training.votes, posterior.occurrences
    assert isinstance(seen, SparseVotes) and fit is not None
    theta, sd = posterior.theta.mean[:, 0], posterior.theta.sd[:, 0]
    totals = np.bincount(seen.rows(), seen.values, seen.n_rows)
    uses = np.bincount(seen.items, seen.values, len(parts.training.items)) + 0.5
    raw = np.log(uses if is_count else uses / (seen.n_rows + 1 - uses))
    taken = None if is_count else seen
    # Raw rates suit common items, and the fit's shrunken ones suit rare items. The better counts.
    plain = [
        np.log(_chances(parts, np.outer([1, 0, 0], levels), 0 * theta, taken))
        for levels in (raw, _mean_log_shares(fit.log_rates, theta, totals))
    ]
    fitted = sum(
        weight * _chances(parts, fit.log_rates, theta + node * sd, taken)
        for node, weight in _GAUSS_HERMITE
    )
    return max(plain, key=parts.held["level"].to_numpy().dot), np.log(fitted)


def _mean_log_shares(log_rates: Floats, theta: Floats, totals: np.ndarray) -> Floats:
    nodes, places = np.unique(np.rint(theta / _NODE_SPACING) * _NODE_SPACING, return_inverse=True)
    pairs = zip(nodes, np.bincount(places, totals), strict=True)
    return np.log(sum(total * softmax([1, x, x * x] @ log_rates) for x, total in pairs) + 1e-300)


def _chances(parts: Split, log_rates: Floats, theta: Floats, taken: SparseVotes | None) -> Floats:
    nodes = np.arange(theta.min() - 1, theta.max() + 1, _NODE_SPACING)
    log_sums = CubicSpline(nodes, [logsumexp([1, x, x * x] @ log_rates) for x in nodes])(theta)

    def shares(rows: NDArray[np.integer], items: NDArray[np.integer]) -> Floats:
        (level, slope, bend), at = log_rates, theta[rows]
        return np.exp(level[items] + at * (slope[items] + at * bend[items]) - log_sums[rows])

    rows, items = parts.held["point"].to_numpy(), parts.held["item_index"].to_numpy()
    own = np.maximum(shares(rows, items), 1e-300)
    if taken is None:
        return own
    followers = np.arange(taken.n_rows).repeat(np.diff(taken.offsets))
    left = 1 - np.bincount(followers, shares(followers, taken.items), taken.n_rows)
    return np.asarray(own / np.maximum(left[rows], own))
