"""Simulated follows and word counts, of which only the pairs above zero are kept."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.errors import SqlirtError
from sqlirt.likelihoods import Occurrence
from sqlirt.limits import MAX_SIMULATED_PAIRS, MAX_SIMULATED_VOTES
from sqlirt.spec.values import positive_number

Floats = NDArray[np.float64]

_PAIRS_A_BLOCK = 1 << 18
_SAMPLE, _STEPS = 500, 12  # subjects, and Newton steps, that set the mean length
_CLOSENESS = 0.8  # the weight of the squared distance, as among followers of American politicians


def occurrences(
    likelihood: Occurrence,
    theta: Floats,
    n_items: int,
    length: float,
    dispersion: float,
    rng: np.random.Generator,
) -> tuple[pl.DataFrame, Floats, pl.DataFrame]:
    """The votes, the subjects' intercepts and the items, whose slopes and thresholds average 0."""
    if likelihood.is_count:
        beta = 0.3 * rng.standard_t(8, n_items)
        level = -np.log(np.arange(1, n_items + 1)) - beta**2 / 2  # Zipf's law
        intercept, extras = rng.normal(0, 0.5, len(theta)), {}
    else:
        position = rng.normal(rng.choice([-1, 1], n_items), 0.6)
        beta, extras = 2 * _CLOSENESS * position, {"position": position}
        level = rng.standard_normal(n_items) - _CLOSENESS * position**2
        intercept = rng.normal(-_CLOSENESS * theta**2, 0.7)
    intercept += beta.mean() * theta
    beta, level = beta - beta.mean(), level - level.mean()

    def predictors(rows: slice) -> NDArray[np.floating]:
        by_row = np.array([theta[rows], intercept[rows], np.ones(len(theta[rows]))], np.float32)
        return by_row.T @ np.array([beta, np.ones(n_items), level], np.float32)

    size = max(_PAIRS_A_BLOCK // n_items, 1)
    for _ in range(_STEPS):
        mean = likelihood.derivatives(predictors(slice(min(_SAMPLE, 16 * size))))[0]
        intercept += np.log(length / mean.sum(1).mean())
    blocks = []
    for first in range(0, len(theta), size):
        drawn = likelihood.simulate(predictors(slice(first, first + size)), dispersion, rng)
        subjects, items = (keys.astype(np.int32) + 1 for keys in np.nonzero(drawn))
        block = {"subject": subjects + first, "item": items, "response": drawn[drawn > 0]}
        blocks.append(pl.DataFrame(block))
    keys = {"item": np.arange(1, n_items + 1, dtype=np.int32), "n_levels": np.full(n_items, 2)}
    return pl.concat(blocks), intercept, pl.DataFrame(keys | {"beta": beta, "tau": -level} | extras)


def checked_length(
    likelihood: Occurrence, n_subjects: int, n_items: int, length: float | None, dispersion: float
) -> float:
    """It also refuses the other settings where they are past their limits."""
    if length is None:
        length = 500 if likelihood.is_count else min(20, n_items / 4)
    length = positive_number("length", length)
    if positive_number("dispersion", dispersion) < 1 or (
        dispersion > 1 and not likelihood.is_count
    ):
        raise SqlirtError(f"dispersion is {dispersion!r}. Give 1, or more for counts.")
    if length > (most := 1e6 if likelihood.is_count else n_items / 2):
        raise SqlirtError(f"length is {length:g}. Give at most {most:g} here.")
    n_pairs, n_votes = n_subjects * n_items, n_subjects * min(length, n_items)
    if n_pairs > MAX_SIMULATED_PAIRS or n_votes > MAX_SIMULATED_VOTES:
        raise SqlirtError(
            f"That is {n_pairs:,} pairs and about {n_votes:,.0f} votes, and simulate makes at most "
            f"{MAX_SIMULATED_PAIRS:,} and {MAX_SIMULATED_VOTES:,}. Lower subjects, items or length."
        )
    return length
