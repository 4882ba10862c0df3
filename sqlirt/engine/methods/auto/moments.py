"""Means and covariances from few draws, with the help of their gradients and of EM's answer.

Draws are [chains, draws, blocks, size], where a block is a row or an item. Errors are in posterior
SDs for a mean, and relative for an SD.
"""

from typing import NamedTuple

import numpy as np

from sqlirt.engine.arrays import Array, diagonal

STRETCHES = 4  # of a chain, whose scatter measures the error

# Of the step that would be best for a normal. An item beside a wall has rare large gradients, and
# on chambers and courts this share left less error than the whole step.
_CONTROL_SHARE = 0.75


class Moments(NamedTuple):
    mean: Array
    covariance: Array
    error: float  # the RMS Monte Carlo error of the means or of the SDs, whichever is larger


def estimate_moments(
    draws: Array, gradients: Array | None, mean: Array, covariance: Array
) -> Moments:
    """`mean` and `covariance` are EM's.

    A gradient g of the log density has E[g] = 0 and E[g x'] = -I. So for any matrix C, y = x + C g
    has the mean of x, and Cov(x) = Cov(x, y) + C (Mira, Solgi and Imparato 2013). With C near
    1 / Cov(g), y is near the block's mean given all others, and varies far less than x.
    """
    x = y = _by_block(draws)
    x -= mean[..., None].astype(np.float32)
    count, step = x.shape[-1], np.zeros_like(covariance)
    if gradients is not None:
        g = _by_block(gradients)
        step = _CONTROL_SHARE * np.linalg.inv((g @ g.swapaxes(1, 2)).astype(float) / count)
        y = x + step.astype(np.float32) @ g
    shift = y.mean(-1)
    for values in (x, y):
        values -= values.mean(-1, keepdims=True)
    drawn = x @ y.swapaxes(1, 2) / (count - 1)
    drawn = (drawn + drawn.swapaxes(1, 2)) / 2 + step

    # A parameter that an item lacks, or that is held still, has no error.
    moves = (diagonal(drawn) > 0) & (diagonal(covariance) > 0)
    variance = np.where(moves, diagonal(drawn), np.inf)
    ratio = np.divide(diagonal(covariance), variance, out=np.ones_like(variance), where=moves)
    x, y = (values.reshape(*mean.shape, STRETCHES * len(draws), -1) for values in (x, y))
    sums = np.einsum("nasd->nas", y), np.einsum("nasd,nasd->nas", x, y) / 2
    noise = [each.var(-1, ddof=1) * each.shape[-1] / count**2 for each in sums]
    of_means, left = _trust(shift / np.sqrt(variance), noise[0] / variance, moves)
    of_spreads, other = _trust(np.log(ratio) / 2, noise[1] / variance**2, moves)
    return Moments(
        mean + of_means[:, None] * shift,
        covariance + of_spreads[:, None, None] * (drawn - covariance),
        max(left, other),
    )


def _by_block(draws: Array) -> Array:
    """[blocks, size, draws of one chain after another]"""
    return draws.reshape(-1, *draws.shape[2:]).transpose(1, 2, 0).astype(np.float32, order="C")


def _trust(differences: Array, noise: Array, moves: Array) -> tuple[Array, float]:
    """The share of its difference from EM that each block keeps, and the error that is left.

    Where the draws differ from EM by little more than their own noise, a point between the two is
    nearer the truth than either (James and Stein 1961). EM may fail on a few blocks alone, so none
    is moved from its draws by more than one error (Efron and Morris 1972).
    """
    squares, error = np.square(differences), noise[moves].mean()
    share = max(1 - error / squares[moves].mean(), 0)
    limit = 1 - np.sqrt(error / np.maximum(squares.max(1), error))
    return np.maximum(share, limit), float(np.sqrt(share * error))
