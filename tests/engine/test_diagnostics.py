"""R-hat and ESS are ArviZ's."""

import arviz
import numpy as np
import pytest
from scipy.signal import lfilter

from sqlirt.engine.methods.mcmc.diagnostics import summarise

CHAINS = {
    "independent": lambda x: x,
    "slow": lambda x: lfilter([1], [1, -0.95], x, axis=1),
    "antithetic": lambda x: lfilter([1], [1, 0.7], x, axis=1),
    "apart": lambda x: x + np.arange(len(x))[:, None, None],
    "unequal spreads": lambda x: x * (1 + np.arange(len(x)))[:, None, None],
    "tied": np.round,
    "often rejected": lambda x: x[:, np.arange(x.shape[1]) // 3],
    "one stuck": lambda x: np.concatenate([np.full_like(x[:1], 0.3), x[1:]]),
    "heavy tails": lambda x: x / x[:, ::-1, ::-1],
}


@pytest.mark.parametrize("kind", CHAINS)
@pytest.mark.parametrize(("chains", "draws"), [(4, 200), (3, 101), (2, 8), (4, 11), (2, 1001)])
def test_summaries_equal_those_of_arviz(kind, chains, draws):
    normals = np.random.default_rng(draws).standard_normal((chains, draws, 4))
    values = CHAINS[kind](normals).astype(np.float32)
    found = summarise(values)
    for k, x in enumerate(values.astype(float).transpose(2, 0, 1)):
        assert found.rhat[k] == pytest.approx(arviz.rhat(x), rel=1e-6)
        assert found.ess_bulk[k] == pytest.approx(arviz.ess(x, method="bulk"), rel=1e-6)
        tail = arviz.ess(x, method="tail", prob=(0.05, 0.95))
        assert found.ess_tail[k] == pytest.approx(tail, rel=1e-6)
        expected = x.mean(), x.std(ddof=1), *np.quantile(x, [0.025, 0.975])
        summary = found.mean[k], found.sd[k], found.lower[k], found.upper[k]
        assert summary == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_chains_stuck_apart_never_look_mixed():
    found = summarise(np.arange(4, dtype=np.float32)[:, None, None].repeat(500, axis=1))
    assert found.rhat[0] > 100
    assert found.ess_bulk[0] < 10
