"""Chains over all traits. Each trait's own chain sweeps in turn, given the others."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from sqlirt.data import Progress
from sqlirt.engine.arrays import Array
from sqlirt.engine.identify.conventions import Frame
from sqlirt.engine.methods.mcmc.chain import Chain
from sqlirt.engine.methods.mcmc.curvature import Curvature
from sqlirt.engine.methods.mcmc.sampling import Chains, sweeps_at_once
from sqlirt.engine.methods.mcmc.votes import vote_density
from sqlirt.engine.traits.approximation import Approximation
from sqlirt.engine.traits.correlations import conditional, drawn, step_sizes
from sqlirt.engine.traits.layout import Layout
from sqlirt.spec import Gibbs


class _Chain:
    def __init__(self, start: Approximation, parts: list[Chain], rng: np.random.Generator) -> None:
        self._start, self.parts, self._rng = start, parts, rng
        self.correlation = start.correlation
        self._sizes = step_sizes(start.correlation, start.sites.weights.sum())

    def sweep(self, move: Callable[[Chain], Any]) -> list[Any]:
        theta, is_free = np.column_stack([part.theta for part in self.parts]), self._start.is_free
        results = []
        for dim, part in enumerate(self.parts):
            mean, precision = conditional(self.correlation, theta, dim)
            own = part.side.problem.subjects.careers
            part.priors.set_row_prior(
                np.where(is_free, mean, own.prior_mean[:, 0])[:, None],
                np.where(is_free, precision, own.prior_precision),
            )
            results.append(move(part))
            theta[:, dim] = part.theta[:, 0]
        weights = self._start.sites.weights
        self.correlation = drawn(self.correlation, theta, weights, self._sizes, self._rng)
        return results

    def warm_up(self, first: int, count: int, stop: threading.Event) -> None:
        for sweep in range(first, first + count):
            if not stop.is_set():
                self.sweep(lambda part, sweep=sweep: part.warm_up(sweep, 1, stop))  # type: ignore[misc]


class TraitChains(Chains):
    def __init__(
        self,
        start: Approximation,
        frames: Sequence[Frame],
        layout: Layout,
        method: Gibbs,
        run: Callable[..., Iterable[Any]],
        stop: threading.Event,
        progress: Progress,
    ) -> None:
        self._frames, self._layout = frames, layout
        shared = [
            (side, vote_density(side, marginals), marginals, Curvature.of(side, marginals), None)
            for side, marginals in ((each.side, each.marginals) for each in start.solutions)
        ]
        chains = [
            _Chain(start, [Chain(*arguments, rng) for arguments in shared], rng)
            for rng in np.random.default_rng(method.seed).spawn(method.chains)
        ]
        batch = sweeps_at_once(*(each.side for each in start.solutions))
        super().__init__(chains, batch, run, stop, progress)

    def _aligned(self, chain: _Chain, count: int) -> tuple[Array, Array, Array]:
        kept, correlations = [], []
        for _ in range(count):
            for _ in range(self._thin):
                if self._stop.is_set():
                    return np.zeros(0), np.zeros(0), np.zeros(0)
                chain.sweep(Chain.sweep_on)
            kept.append(
                [(p.theta.astype(np.float32), p.items.astype(np.float32)) for p in chain.parts]
            )
            correlations.append(chain.correlation)
        thetas, items, signs = [], [], []
        for frame, draws in zip(self._frames, zip(*kept, strict=True), strict=True):
            theta, values = map(np.stack, zip(*draws, strict=True))
            scale = frame.align(theta)
            thetas.append(scale.rows(theta))
            items.append(scale.items(values))
            signs.append(np.sign(scale.matrix[:, 0, 0]))
        first, second = np.triu_indices(len(signs), 1)
        turned = (
            np.array(correlations)[:, first, second]
            * (np.array(signs)[first] * np.array(signs)[second]).T
        )
        return (
            np.concatenate(thetas, -1),
            self._layout.values(items, 0.0),
            turned.astype(np.float32),
        )
