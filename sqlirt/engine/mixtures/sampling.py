"""Chains over a mixture's parameters.

A sweep draws each subject's node and then the parameters, which mixes well where classes are clear
or subjects few. Among many subjects of unclear class its steps are short. There the posterior is
nearly normal, so a sweep adds a Hamiltonian move on the marginal posterior, shaped by that normal.
"""

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.mixtures.laplace import Laplace
from sqlirt.engine.mixtures.surface import Surface

_LEAPS = 5
_LEAST_INFLATION = 10  # below it, drawing nodes mixes at less cost
_ACCEPTANCE = 0.7
_SHORTEST_STEP = 0.05  # in posterior SDs; a move that needs a shorter one is dropped after warm-up


class Chains:
    """`draws` says how many subjects each row stands for."""

    def __init__(
        self, surface: Surface, laplace: Laplace, draws: Array, count: int, seed: int
    ) -> None:
        self._surface, self._root, self._draws = surface, laplace.deviations, draws
        self._rng = np.random.default_rng(seed)
        away = self._rng.standard_normal((count, len(self._root))) @ self._root
        self.x = surface.components.normalised(laplace.mode + np.clip(away, -2, 2))
        is_slow = laplace.is_whole and laplace.inflation > _LEAST_INFLATION
        self.step_size = len(self._root) ** -0.25 if is_slow else 0.0

    def warm_up(self, sweeps: int) -> None:
        for sweep in range(sweeps):
            self.draw_nodes()
            if self.step_size:
                self.step_size *= np.exp((self.glide() - _ACCEPTANCE) / (1 + sweep / 5) ** 0.6)
        if self.step_size < _SHORTEST_STEP:
            self.step_size = 0.0

    def sweep(self) -> Array:
        self.draw_nodes()
        if self.step_size:
            self.glide()
        return self.x

    def draw_nodes(self) -> None:
        counts = self._surface.drawn_counts(self.x, self._draws, self._rng)
        self.x = self._surface.components.drawn(self.x, counts, self._rng)

    def glide(self) -> float:
        """The Hamiltonian move. Returns its mean chance of acceptance."""
        surface, rng, root, x = self._surface, self._rng, self._root, self.x
        size = self.step_size * rng.uniform(0.6, 1.4, (len(x), 1))
        momentum = rng.standard_normal((len(x), len(root)))
        height, gradient = surface.slope(x)
        before = height - np.square(momentum).sum(1) / 2
        for _ in range(_LEAPS):
            momentum += size / 2 * (gradient @ root.T)
            # A bound on each step keeps a wild path finite, and leaves it reversible.
            x = surface.components.normalised(x + np.clip(size * (momentum @ root), -5, 5))
            height, gradient = surface.slope(x)
            momentum += size / 2 * (gradient @ root.T)
        chance = np.exp(np.minimum(height - np.square(momentum).sum(1) / 2 - before, 0))
        self.x = np.where((rng.random(len(x)) < chance)[:, None], x, self.x)
        return float(chance.mean())
