"""The sampler's draws, as the moments and shapes that the report takes."""

import numpy as np

from sqlirt.data import Progress
from sqlirt.engine.arrays import Array
from sqlirt.engine.methods.mcmc.sampling import Chains, Sampled, converge, item_covariance, workers
from sqlirt.engine.occurrences.cells import Cells
from sqlirt.engine.occurrences.chain import Chain, sampling_step
from sqlirt.engine.occurrences.moments import Moments
from sqlirt.engine.occurrences.normals import Normals
from sqlirt.engine.occurrences.priors import State
from sqlirt.spec import Gibbs

_SWEEPS_AT_ONCE = 50


def sample(
    cells: Cells, start: State, method: Gibbs, threads: int, progress: Progress
) -> tuple[Moments, Sampled]:
    step = sampling_step(cells, start)
    rngs = np.random.default_rng(method.seed).spawn(method.chains)
    with workers(min(threads, method.chains)) as (run, stop):
        chains = [Chain(cells, start, step, rng) for rng in rngs]
        aligned = _AlignedChains(chains, _SWEEPS_AT_ONCE, run, stop, progress)
        found = converge(aligned, [method], 2 * (len(start.rows) + len(start.items)))
    rows, items = (
        _normals(aligned.theta, found.theta.mean),
        _normals(aligned.items, found.items.mean),
    )
    return Moments(rows, items, np.concatenate(list(aligned.hypers), dtype=float)), found


class _AlignedChains(Chains):
    """Each draw is standardised, centred on the items' mean, and of the sign of the start."""

    def _aligned(self, chain: Chain, count: int) -> tuple[Array, Array, Array]:
        kept = []
        for _ in range(count):
            chain.advance(self._thin, self._stop)
            state = chain.state.standardised(like=chain.start.rows.mean[0]).centred()
            kept.append((state.straight_rows.mean.T, state.items.mean.T, state.reported))
        rows, items, hypers = (np.array(part, np.float32) for part in zip(*kept, strict=True))
        return rows, items, hypers


def _normals(draws: Array, mean: Array) -> Normals:
    covariance = item_covariance(draws, mean)[:, [0, 0, 1], [0, 1, 1]]
    return Normals(np.c_[mean, covariance].T.copy())
