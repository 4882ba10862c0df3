"""Differential item functioning: items that groups answer differently at the same ideal point.

`GroupRefit` gives each item an intercept for each group. Moving a group by c and its intercepts by
-beta . c changes no probability. Most items are taken to be sound, so c is that of a robust
regression of the intercepts on the slopes.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.checks.group_refit import PRIOR_SD, GroupRefit, Groups
from sqlirt.data import SparseVotes
from sqlirt.data.posterior import Floats
from sqlirt.data.summary import PosteriorSummary

FEWEST_ANSWERS = 10  # of a group to an item, for a shift to be reported

# A shift is flagged beyond this many errors, as in the other checks, and beyond this share of the
# noise's SD, which keeps a large survey from flagging what does not matter.
_FLAGGED_Z, _FLAGGED_SIZE = 3, 0.25
_SOUND_SD = 0.1  # of a sound item's shift, in noise SDs, since no model is exact
_MOST_SWEEPS, _TOLERANCE = 100, 2e-3


def item_shifts(votes: SparseVotes, summary: PosteriorSummary, groups: Groups) -> pl.DataFrame:
    """`item_index, group, n, shift, se, flagged`, the largest in errors first."""
    refit = GroupRefit(votes, summary, groups)
    for _ in range(_MOST_SWEEPS):
        if refit.sweep() < _TOLERANCE * refit.noise:
            break
    counts = refit.counts
    is_seen = counts >= FEWEST_ANSWERS
    is_seen &= is_seen.sum(1, keepdims=True) > 1
    shift, se = _aligned(refit, is_seen)
    item, group = np.nonzero(is_seen)
    found = pl.DataFrame(
        {"item_index": item, "group": group, "n": counts[is_seen]}
        | {
            "shift": shift[is_seen],
            "se": se[is_seen],
            "flagged": _flagged(shift, se, refit)[is_seen],
        }
    )
    return found.sort("flagged", pl.col("shift").abs() / pl.col("se"), descending=True)


def _aligned(refit: GroupRefit, is_seen: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """[items, groups]: each shift and its error, once the groups are placed by the sound items.

    The regression starts with least absolute deviations, and ends with Tukey's biweight.
    """
    slopes, covariance = refit.slopes, refit.covariance()
    intercepts = refit.intercepts.copy()
    ridge = np.eye(slopes.shape[1]) * np.mean(slopes**2) / (PRIOR_SD * refit.noise) ** 2
    for step in range(60):
        shift, se = _contrasts(intercepts, covariance, is_seen, refit)
        variance = se**2 + (_SOUND_SD * refit.noise) ** 2
        distance = np.abs(shift) / np.sqrt(variance)
        trust = 1 / np.maximum(4 * distance, 1)
        if step >= 30:
            trust = np.maximum(1 - (distance / 4.685) ** 2, 0) ** 2
        weights = is_seen * trust / variance
        inverse = np.linalg.inv(np.einsum("jg,ja,jb->gab", weights, slopes, slopes) + ridge)
        moves = np.einsum("gab,jg,jb->ga", inverse, weights * shift, slopes)
        intercepts -= slopes @ moves.T / 2  # by halves, since the others move too
    spread = np.einsum("jg,ja,jb->gab", (weights * se) ** 2, slopes, slopes) + ridge
    placing = np.einsum("ja,gab,jb->jg", slopes, inverse @ spread @ inverse, slopes)
    return shift, np.sqrt(se**2 + placing)


def _contrasts(
    intercepts: Floats, covariance: Floats, is_seen: NDArray[np.bool_], refit: GroupRefit
) -> tuple[Floats, Floats]:
    """Each group against the others, but for those that are flagged themselves. Two always stay."""
    pool, variances = is_seen.copy(), np.einsum("jgg->jg", covariance)
    while True:
        weights = pool * refit.counts
        others = np.maximum(weights.sum(1, keepdims=True) - weights, 1)
        own = 1 + weights / others
        shift = own * intercepts - (weights * intercepts).sum(1, keepdims=True) / others
        with_pool = np.einsum("jgh,jh->jg", covariance, weights)
        of_pool = (with_pool * weights).sum(1, keepdims=True)
        se = np.sqrt(
            own**2 * variances - 2 * own * with_pool / others + of_pool / others**2 + 1e-12
        )
        is_odd = pool & _flagged(shift, se, refit) & (pool.sum(1, keepdims=True) > 2)
        if not is_odd.any():
            return shift, se
        items = np.flatnonzero(is_odd.any(1))
        pool[items, np.argmax(is_odd * np.abs(shift) / se, axis=1)[items]] = False


def _flagged(shift: Floats, se: Floats, refit: GroupRefit) -> NDArray[np.bool_]:
    return np.abs(shift) > np.maximum(_FLAGGED_Z * se, _FLAGGED_SIZE * refit.noise)
