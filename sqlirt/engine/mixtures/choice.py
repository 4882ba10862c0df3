"""Whether a mixture is sampled, and how `Auto()` says why."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sqlirt.engine.kernels import passes
from sqlirt.engine.mixtures.summaries import Parameters
from sqlirt.engine.mixtures.surface import Surface
from sqlirt.spec import EM, Gibbs, Method

# The normal at the mode holds while unknown classes add less than this SD to a share's log odds,
# and to a rate. In 450 simulated surveys its intervals covered 92% or more up to there, and 85% at
# three times that. tests/mixtures/test_coverage.py guards them, on other seeds.
_MOST_SHARE_SD, _MOST_RATE_SD = 0.18, 0.08

# A sweep of four chains costs about 25 ns for each vote and vector of nodes, and this many besides.
_SWEEP_WORK, _CHAIN_WORK, _FEWEST_SWEEPS = 25_000, 500_000_000, 1000
_FIRST_BARS = Gibbs(draws=500, min_ess=200, max_rhat=1.03)
_LAST_BARS = Gibbs(min_ess=100, max_rhat=1.05)


class Plan(NamedTuple):
    chains: Gibbs | None = None
    last_bars: Gibbs = _LAST_BARS
    reason: str = ""


def plan_for(method: Method, surface: Surface, found: Parameters, n_votes: float) -> Plan:
    """`n_votes` counts those of equal rows once."""
    if isinstance(method, Gibbs):
        return Plan(method, method)
    if isinstance(method, EM) or _normal_holds(surface, found):
        return Plan()
    vectors = -(-len(surface.components.node_classes) // passes.MIXTURES_AT_ONCE)
    sweeps = int(_CHAIN_WORK // (n_votes * vectors + _SWEEP_WORK))
    if sweeps < _FEWEST_SWEEPS:
        return Plan(
            reason="The votes hardly tell some classes apart, so their intervals may be too "
            "narrow. Fit fewer classes, or use Gibbs."
        )
    chains = replace(_FIRST_BARS, seed=method.seed, threads=method.threads, max_draws=sweeps)
    return Plan(chains, reason="It was sampled because the votes hardly tell some classes apart.")


def _normal_holds(surface: Surface, found: Parameters) -> bool:
    """It fails by what is unknown about the classes. With those known, all is beta."""
    components, x = surface.components, found.centre[None]
    logs, n_classes = slice(components.n_logs), len(components.kinds)
    if n_classes == 1:
        return True
    tallies = components.updated(x, surface.counts(x), 1.0)[1][:, logs]
    p, sd = found.estimates.mean[logs], found.estimates.sd[logs]
    if_known = p * (1 - p) / (components.simplex_totals(tallies)[0] + 1)
    excess = np.sqrt(np.maximum(sd**2 - if_known, 0))
    of_shares, of_rates = (excess / (p * (1 - p)))[:n_classes], excess[n_classes:]
    return bool(of_shares.max() <= _MOST_SHARE_SD and of_rates.max(initial=0) <= _MOST_RATE_SD)
