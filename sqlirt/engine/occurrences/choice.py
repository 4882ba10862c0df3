"""What `Auto()` does with the approximation, and how it says why."""

import numpy as np

from sqlirt.engine.occurrences.sweeps import Approximation
from sqlirt.spec import Gibbs

# With fewer well-placed items the slopes' prior is itself in doubt. On small simulated networks and
# corpora, EM's SDs then fell to between a half and 0.8 of the sampler's.
_FEWEST_PLACED = 15
_MOST_ROWS, _MOST_ITEMS = 2_000, 200  # a sweep of a chain then takes a few milliseconds


def chains_instead(found: Approximation, seed: int) -> tuple[Gibbs | None, str]:
    """The chains to run, if any, and a sentence on the choice."""
    rows, items = found.state.rows, found.state.items
    reliability = np.maximum(1 - items.covariance[0] / found.state.of_items.slope_variance, 0)
    placed = np.sum(reliability**4)
    shown = (
        f"the items tell as much as {placed:,.0f} known ones, against a limit of {_FEWEST_PLACED}"
    )
    if found.converged and placed >= _FEWEST_PLACED:
        return None, f"Its approximation holds ({shown})."
    if len(rows) > _MOST_ROWS or len(items) > _MOST_ITEMS:
        strained = f"Its approximation is strained ({shown}), and Gibbs() would check it."
        return None, strained if found.converged else ""
    why = (
        f"EM's approximation does not hold ({shown})" if found.converged else "EM did not converge"
    )
    chains = Gibbs(seed=seed, draws=500, min_ess=100, max_rhat=1.05, max_draws=10_000)
    return chains, f"It was sampled because {why}."
