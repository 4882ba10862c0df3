"""Anderson acceleration (Anderson 1965), over a vector that is spread across the shards.

Each holder of a part keeps a `History` of it. Only inner products come together, and only the
weights of the extrapolation go back.
"""

from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import history

# These change the path of the sweeps and not where they end. They were set by trial on random
# models in up to three dimensions, and tests/engine/test_contract.py holds such models to
# converging.
DEPTH = 8  # sweeps remembered
_PATIENCE, _COAST = 8, 20  # sweeps without the change halving, and sweeps of momentum after that
_DAMPING, _MOMENTUM = 0.5, 0.9
_MOST_DAMPED, _MOST_COASTS = 9, 4  # each stall damps more and coasts longer, up to these counts
_MUCH_WORSE = 4  # times the last squared change
_RIDGE = 1e-4  # as a share of the diagonal
_LONGEST_LEAP = 0.25  # of a slope under quadrature, as a share of 1 + its size


@dataclass(frozen=True)
class History:
    """The last sweeps' results, oldest first, and how far each had moved from its start."""

    results: tuple[Array, ...] = ()
    changes: tuple[Array, ...] = ()

    def with_sweep(self, result: Array, change: Array) -> "History":
        return History((*self.results[1 - DEPTH :], result), (*self.changes[1 - DEPTH :], change))

    def part(self, at: slice) -> "History":
        return History(*(tuple(x[at] for x in past) for past in (self.results, self.changes)))

    def products(self) -> Array:
        return history.products_with_last(self.changes)

    def extrapolated(self, weights: Array) -> Array:
        """The weights sum to one, and belong to the newest results."""
        if not self.results[-1].size:
            return self.results[-1]
        count = min(len(weights), len(self.results))
        return history.weighted_sum(self.results[-count:], weights[-count:])


class Accelerator:
    """Finds the combination of past results whose changes come closest to cancelling.

    That search is drawn to saddles as much as to the answer, and weak dimensions have many. Where
    it stalls, it coasts for a while on damped sweeps with momentum, and tries again.
    """

    def __init__(self) -> None:
        self.damping = 1.0
        self._gram = np.zeros((0, 0))
        self._best, self._waited, self._coasting, self._stalls = np.inf, 0, 0, 0
        self._since_offset = DEPTH  # sweeps

    def offset(self) -> None:
        """The sweeps from here on end a little elsewhere. The differences among those before still
        tell how a sweep responds, so they are kept with weights that sum to zero."""
        self._best, self._waited, self._since_offset = np.inf, 0, 0

    def forget(self) -> None:
        self._gram = np.zeros((0, 0))
        self._best, self._waited = np.inf, 0

    def weights(self, products: Array) -> Array:
        """`products` are those of the newest change with each in the history."""
        self._waited += 1
        self._since_offset += 1
        if products[-1] < self._best / 2:
            self._best, self._waited = products[-1], 0
        if self._waited > _PATIENCE:
            self._stalls += 1
            self.damping = _DAMPING / min(self._stalls, _MOST_DAMPED) ** 0.5
            self._coasting = _COAST * min(self._stalls, _MOST_COASTS)
            self.forget()
        if self._coasting:
            self._coasting, self._waited = self._coasting - 1, 0
            self._best = np.inf
            onward = products[-2] > 0  # momentum would feed an oscillation
            return np.array([-_MOMENTUM, 1 + _MOMENTUM]) if onward else np.ones(1)
        return self._cancelling(products)

    def _cancelling(self, products: Array) -> Array:
        kept = min(len(self._gram), DEPTH - 1)
        # A sweep that got much worse has left the region where the past ones say anything.
        if kept and self._since_offset > 1 and products[-1] > _MUCH_WORSE * self._gram[-1, -1]:
            kept = 0
        gram = np.empty((kept + 1, kept + 1))
        gram[:kept, :kept] = self._gram[len(self._gram) - kept :, len(self._gram) - kept :]
        gram[kept] = gram[:, kept] = products[-kept - 1 :]
        self._gram = gram
        steadied = gram + np.diag(_RIDGE * np.diag(gram) + 1e-30)
        is_recent = np.arange(kept, -1, -1) < self._since_offset
        if is_recent.all():
            weights = np.linalg.solve(steadied, np.ones(kept + 1))
            return weights / weights.sum()
        sides = np.array([is_recent, ~is_recent], float)
        each = np.linalg.solve(steadied, sides.T)
        return each @ np.linalg.solve(sides @ each, [1.0, 0.0])


def uphill(items: History, weights: Array, size: int) -> Array:
    """A few items leave a long ridge, with a saddle on the way to a runaway slope. A sweep of
    quadrature climbs, so an extrapolation that goes against it is turned round, and none leaps
    far."""
    plain, result = np.eye(len(weights))[-1], items.results[-1][:, :size]
    leap = items.extrapolated(weights)[:, :size] - result
    sd = np.abs(items.results[-1][:, size :: size + 1]) + 1e-6
    change = items.changes[-1][:, :size]
    share = 1.0 if np.vdot(leap / sd + change, change) > 0 else -1.0
    longest = np.max(np.abs(leap[:, 0]) / (1 + np.abs(result[:, 0])))
    return plain + share * _LONGEST_LEAP / max(longest, _LONGEST_LEAP) * (weights - plain)


def damped(old: Array, new: Array, damping: float) -> Array:
    return new if damping == 1 else old + damping * (new - old)
