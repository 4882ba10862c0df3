"""Under items that bend, a long record can fit both the middle and an end, and no sweep crosses
from one to the other. So each subject's votes are weighed at places all along the scale."""

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.bends import row_log_likelihoods
from sqlirt.engine.methods.em.rows import Work
from sqlirt.engine.parallel.shards import Shard
from sqlirt.likelihoods import Link

LONG_RECORD = 30  # votes. A shorter one's posterior is wide enough to reach any second mode.
_PLACES = np.linspace(-3, 3, 25)  # on the prior's scale
_FAR = 0.5  # nearer than this, the sweeps get there themselves
_LEAST_GAIN = 2.0  # in the log posterior


def relocate(shard: Shard, link: Link, records: Array, hypers: Array) -> tuple[Shard, int]:
    """Move each career as a whole to the best place that is far from its own, if that is better.
    Returns how many moved."""
    block, careers, state = shard.block(), shard.prior.careers, shard.held(Work).state
    firsts, lengths = careers.starts[:-1], np.diff(careers.starts)
    mean, precision = (part[firsts].ravel() for part in shard.prior.gaussian(hypers))

    def height(theta: Array) -> Array:
        votes = np.add.reduceat(row_log_likelihoods(block, link, records, theta), firsts)
        return votes - precision * np.square(theta[firsts] - mean) / 2

    theta = state[:, 0].astype(float)
    centres = np.add.reduceat(theta, firsts) / lengths
    gains = np.array([height(np.full(len(theta), place)) for place in _PLACES]) - height(theta)
    gains[np.abs(_PLACES[:, None] - centres) < _FAR] = -np.inf
    moves = gains.max(0) > _LEAST_GAIN
    state, rows = state.copy(), moves.repeat(lengths)
    state[rows, 0] = _PLACES[gains.argmax(0)].repeat(lengths)[rows]
    return (shard.holding(Work(state)) if moves.any() else shard), int(moves.sum())
