"""Which draws a version keeps, as long frames."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.data import Draws, Estimates, Posterior
from sqlirt.data.posterior import Floats

# Budgets in values of four bytes. They give way to the fewest draws that still make an interval.
THETA_BUDGET = 2_000_000
ITEM_BUDGET = 1_000_000
FEWEST_DRAWS = 200
MOST_DRAWS = 10_000

# Where `Auto` chose to sample, the draws serve only the macros. A Senate then keeps as many as
# after EM, and no body fewer than the least here, as far as the budget above allows.
_SUMMARY_BUDGET, _FEWEST_FOR_SUMMARIES = 200_000, 1_000

# A rounded draw is mean + sd (steps + dither - 1/2) / 16, which `irt._stored_draws` works out.
# The dither, from 0 to 1, makes its error uniform and unrelated to the draw, with an SD of 0.018
# posterior SDs. It is the fractional part of `counter` times the golden ratio, in 16 bits.
_STEPS_IN_AN_SD, _GOLDEN = 16, 40503

# Where none are stored, the macros simulate draws as they need them.
_SIMULATED_BUDGET = 1_000_000
_MOST_SIMULATED = 4_000


@dataclass(frozen=True)
class Thinned:
    n_chains: int
    n_draws: int  # over all chains
    frames: dict[str, pl.DataFrame]  # by table


def thin(posterior: Posterior, exact: bool = True) -> Thinned:
    """Unless they are to be `exact`, the draws of the ideal points are rounded."""
    draws, width = posterior.draws, posterior.theta.mean.size
    if draws is None:
        return Thinned(1, min(max(_SIMULATED_BUDGET // width, FEWEST_DRAWS), _MOST_SIMULATED), {})
    chains, length = draws.theta.shape[:2]
    affordable = THETA_BUDGET // width
    if posterior.method != "em" and not exact:
        affordable = min(affordable, max(_SUMMARY_BUDGET // width, _FEWEST_FOR_SUMMARIES))
    kept = _spaced(length, chains, affordable)
    numbers = np.arange(1, chains * len(kept) + 1).reshape(chains, -1)
    thetas = draws.theta if len(kept) == length else draws.theta[:, kept]
    if exact:
        frames = {"_theta_draws": _long(thetas, numbers, "point", "dim", "theta")}
    else:
        frames = {"_rounded_draws": _rounded(thetas, posterior.theta)}
    if draws.hyperparameters is not None and draws.hyperparameters.size:
        values = draws.hyperparameters[:, kept, :, None]
        frames["_hyperparameter_draws"] = _long(values, numbers, "position").drop("part")
    return Thinned(chains, numbers.size, frames | _item_frames(draws, kept, numbers))


def _rounded(draws: Floats, theta: Estimates) -> pl.DataFrame:
    rows, dims = theta.mean.shape
    values = draws.reshape(-1, rows * dims).T.astype(np.float32, order="C")
    # An ideal point that is fixed has an SD of 0, and any count of steps gives its value.
    unit = np.where(theta.sd > 0, theta.sd, 1).reshape(-1, 1) / _STEPS_IN_AN_SD
    values -= theta.mean.reshape(-1, 1).astype(np.float32)
    values /= unit.astype(np.float32)
    dither = np.arange(1 << 16, dtype=np.uint16) * np.uint16(_GOLDEN) / np.float32(1 << 16)
    units = values.ravel()
    units += np.resize(1 - dither, len(units))
    return pl.DataFrame(
        {
            "point": np.arange(rows, dtype=np.int32).repeat(len(units) // rows),
            "dim": np.tile(np.arange(1, dims + 1, dtype=np.int8), rows).repeat(values.shape[1]),
            "counter": np.arange(len(units), dtype=np.int32),
            "steps": np.floor(units, out=units).astype(np.int16),
        }
    )


def _item_frames(
    draws: Draws, kept: NDArray[np.intp], numbers: NDArray[np.intp]
) -> dict[str, pl.DataFrame]:
    """Items keep some of the draws that the ideal points keep, so that they stay joint."""
    if draws.items is None:
        return {}
    width = np.count_nonzero(~np.isnan(draws.items[0, 0]))
    fewer = _spaced(len(kept), len(numbers), ITEM_BUDGET // int(width))
    frame = _long(draws.items[:, kept[fewer]], numbers[:, fewer], "item_index")
    return {"_item_draws": frame.filter(pl.col("value").is_not_nan())}


def _spaced(length: int, chains: int, affordable: int) -> NDArray[np.intp]:
    """Evenly spaced places in each chain."""
    count = min(max(min(affordable, MOST_DRAWS) // chains, -(-FEWEST_DRAWS // chains)), length)
    return np.arange(count) * length // count


def _long(
    values: Floats, numbers: NDArray[np.intp], index: str, part: str = "part", value: str = "value"
) -> pl.DataFrame:
    """[chains, draws, lines, parts] as one value a line, with each line's draws together."""
    lines, parts = values.shape[2:]
    return pl.DataFrame(
        {
            index: np.repeat(np.arange(lines, dtype=np.int32), parts * numbers.size),
            part: np.tile(np.repeat(np.arange(1, parts + 1, dtype=np.int8), numbers.size), lines),
            "draw": np.tile(numbers.ravel().astype(np.int16), lines * parts),
            value: values.transpose(2, 3, 0, 1).astype(np.float32, order="C").ravel(),
        }
    )
