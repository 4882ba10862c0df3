"""A mixture's parameters with their intervals, from the normal at the mode or from chains."""

from dataclasses import dataclass, fields

import numpy as np
from scipy.special import betaincinv

from sqlirt.data import Estimates, Progress
from sqlirt.data.mixture import EarlierClasses
from sqlirt.engine.arrays import Array
from sqlirt.engine.methods.mcmc.diagnostics import summarise
from sqlirt.engine.methods.mcmc.sampling import Mixing, convergence_of, more_sweeps
from sqlirt.engine.mixtures.components import Components
from sqlirt.engine.mixtures.laplace import Laplace
from sqlirt.engine.mixtures.order import aligned, in_order
from sqlirt.engine.mixtures.sampling import Chains
from sqlirt.engine.summary import Z_95
from sqlirt.spec import EM, Gibbs

_NUDGE = 1e-5
_MOST_VALUES = 30_000_000  # of the draws that are kept; past it, sweeps are thinned
_VECTORS = 200  # draws over which each subject's posterior is averaged


@dataclass(frozen=True)
class Parameters:
    estimates: Estimates  # of what `Components.reported` gives
    centre: Array  # the vector that stands for them all
    vectors: Array  # those over which a subject's posterior is averaged
    item_covariance: Array  # [spatial items, 2, 2]
    method: str
    converged: bool
    convergence: str
    sweeps: int


def part_of(estimates: Estimates, part: slice | tuple[slice, int], *shape: int) -> Estimates:
    arrays = (getattr(estimates, field.name) for field in fields(estimates))
    return Estimates(*(a if a is None else a[part].reshape(shape) for a in arrays))  # type: ignore[arg-type]


def approximated(
    components: Components, laplace: Laplace, converged: bool, sweeps: int
) -> Parameters:
    """By the delta method. A probability has the interval of the beta with its mean and the
    curvature of its log odds, which is exact where every subject's class is certain."""
    mode, n_items = laplace.mode, len(laplace.mode) - components.n_logs
    mean = components.reported(mode[None])[0]
    nudged = components.reported(components.normalised(mode + _NUDGE * laplace.deviations))
    variance, p = np.square((nudged - mean) / _NUDGE).sum(0), mean[: len(mean) - n_items]
    lower, upper = mean - Z_95 * np.sqrt(variance), mean + Z_95 * np.sqrt(variance)
    free = np.flatnonzero(variance[: len(p)] > 0)
    size = p[free] * (1 - p[free]) / variance[free]
    lower[free], upper[free] = betaincinv(size * p[free], size * (1 - p[free]), [[0.025], [0.975]])
    variance[free] *= size / (size + 1)
    state = f"Converged in {sweeps:,} sweeps."
    if not converged:
        state = f"Not converged in {sweeps:,} sweeps. Raise max_sweeps, or fit fewer classes."
    return Parameters(
        Estimates(mean, np.sqrt(variance), lower, upper),
        mode,
        mode[None],
        _item_covariance(components, laplace.deviations),
        EM.name,
        converged,
        state,
        sweeps,
    )


def sampled(
    components: Components,
    chains: Chains,
    mode: Array,
    earlier: EarlierClasses | None,
    method: Gibbs,
    last_bars: Gibbs,
    progress: Progress,
) -> Parameters:
    """Chains that end short of the bars of `method` are judged by `last_bars`."""
    progress("Warming up", 0, method.warmup)
    chains.warm_up(method.warmup)
    affordable = _MOST_VALUES // (method.chains * len(mode))
    most_kept = max(method.draws, min(int(32 * method.min_ess / method.chains), affordable))
    kept: list[Array] = []
    done, wanted, thin = 0, method.draws, 1
    while True:
        while wanted > most_kept * thin:
            kept, thin = kept[::-2][::-1], 2 * thin
        while done + thin <= wanted:
            progress("Sampling", done, wanted)
            kept.append(aligned(components, [chains.sweep() for _ in range(thin)][-1], mode))
            done += thin
        x = in_order(components, np.stack(kept, axis=1).reshape(-1, len(mode)), earlier)
        estimates = summarise(components.reported(x).reshape(method.chains, len(kept), -1))
        mixing = Mixing.of((estimates, True))
        if (shortfall := mixing.shortfall(method)) <= 1 or wanted >= method.draw_cap:
            break
        wanted = more_sweeps(wanted, shortfall, method)
    if shortfall > 1:
        method, shortfall = last_bars, mixing.shortfall(last_bars)
    centre, logs = x.mean(0), slice(components.n_logs)
    centre[logs] = np.log(estimates.mean[logs])
    return Parameters(
        estimates,
        components.normalised(centre[None])[0],
        x[np.linspace(0, len(x) - 1, min(_VECTORS, len(x))).astype(int)],
        _item_covariance(components, (x - x.mean(0)) / np.sqrt(len(x) - 1)),
        Gibbs.name,
        shortfall <= 1,
        convergence_of(mixing, method, done, shortfall <= 1),
        method.warmup + done,
    )


def _item_covariance(components: Components, deviations: Array) -> Array:
    items = components.items(deviations)
    return np.einsum("sja,sjb->jab", items, items)
