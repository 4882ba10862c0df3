"""One Markov chain. It has its own random stream, so threads cannot change what it draws."""

import threading

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.em.sweeps import Marginals
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import gauge, passes

_DISPERSION = 1.5  # of the start, in posterior SDs
_TUNING_WINDOW = 10


class Strides:
    """Each block's share of its Newton step. Warm-up lengthens it while moves are accepted:
    past 1 it overshoots the mode, which carries the chain along slow joint directions."""

    LONGEST, TARGET = 1.8, 0.7

    def __init__(self, count: int) -> None:
        self.lengths = np.full(count, 0.9)
        self.accepted = np.zeros(count, np.uint8)
        self._tally = np.zeros(count, np.uint8)
        self._log_odds = np.zeros(count)

    def tune(self, sweep: int) -> None:
        self._tally += self.accepted
        if sweep % _TUNING_WINDOW == _TUNING_WINDOW - 1:
            gain = 3 / np.sqrt(1 + sweep // _TUNING_WINDOW)
            self._log_odds += gain * (self._tally / _TUNING_WINDOW - self.TARGET)
            self.lengths = self.LONGEST / (1 + np.exp(-self._log_odds.clip(-8, 8)))
            self._tally[:] = 0


class Chain:
    def __init__(
        self, side: ItemSide, block: passes.Block, start: Marginals, rng: np.random.Generator
    ) -> None:
        self.side, self.block, self.rng = side, block, rng
        self.theta = _dispersed(start.theta, start.row_state, rng)
        self.items = self._allowed(_dispersed(start.items, start.item_state, rng), start.items)
        self.subject_hypers, self.item_hypers = start.subject_hypers, start.item_hypers
        self.row_strides, self.item_strides = Strides(block.n_subjects), Strides(len(self.items))
        self._gauge_noise = gauge.noise_needed(side.n_eras, side.problem.dims)
        self._set_priors()

    def _allowed(self, items: Array, fallback: Array) -> Array:
        problem = self.side.problem
        crossed = (np.diff(items[:, problem.dims :]) <= 0) & problem.item_mask[
            :, problem.dims + 1 :
        ]
        refused = crossed.any(1) | (items[:, 0] * problem.signs < 0)
        items = np.where(refused[:, None], fallback, items)
        if problem.shared_slope:
            items[:, 0] = fallback[:, 0]
        elif (wrong := items[:, 0] * problem.signs < 0).any():
            items[wrong, 0] *= -1
        return items

    def _set_priors(self) -> None:
        problem = self.side.problem
        self._centre, self._pull = problem.subjects.gaussian(self.subject_hypers)
        self._forms = problem.items.forms(self.item_hypers)

    def sweep(self) -> None:
        self._move_items(self._move_subjects())
        item_moments = self._move_gauge()
        if len(self.subject_hypers) or len(self.item_hypers):
            self._move_hyperparameters(item_moments)

    def _move_subjects(self) -> Array:
        problem, strides, rng = self.side.problem, self.row_strides, self.rng
        sums = self.side.empty_sums()
        passes.sample_rows(
            self.block, problem.link, self.side.kernel.records(self.items), self.theta,
            self._centre, self._pull, problem.subjects.careers.weights, strides.lengths,
            rng.standard_normal(self.theta.size), rng.standard_exponential(len(strides.lengths)),
            strides.accepted, sums,
        )  # fmt: skip
        return sums

    def _move_items(self, sums: Array) -> None:
        problem, kernel, strides = self.side.problem, self.side.kernel, self.item_strides
        normals = self.rng.standard_normal(self.items.size)
        proposal, forward = kernel.propose(sums, self.items, self._forms, strides.lengths, normals)
        sums, weights = self.side.empty_sums(), problem.subjects.careers.weights
        passes.weigh_items(
            self.block, problem.link, kernel.records(proposal), self.theta, weights, sums
        )
        kernel.accept(
            sums, self.items, self._forms, strides.lengths, proposal, forward,
            self.rng.standard_exponential(len(proposal)), strides.accepted,
        )  # fmt: skip

    def _move_gauge(self) -> Array:
        side, problem = self.side, self.side.problem
        careers, item_moments = problem.subjects.careers, side.moments(self.items)
        row_moments = gauge.row_moments(
            self.theta, None, self._centre, self._pull, careers.weights, careers.follows,
            side.row_eras, side.n_eras,
        )  # fmt: skip
        maps, _ = gauge.find_maps(
            row_moments, item_moments, self._forms, problem.shared_slope, False, 1,
            self.rng.standard_normal(self._gauge_noise),
            self.rng.standard_exponential(self._gauge_noise),
        )  # fmt: skip
        gauge.map_rows(self.theta, maps, side.row_eras)
        gauge.map_items(self.items, problem.n_levels, maps, side.eras)
        return item_moments

    def _move_hyperparameters(self, item_moments: Array) -> None:
        subjects, items = self.side.problem.subjects, self.side.problem.items
        statistics = subjects.statistics(self.subject_hypers, self.theta)
        self.subject_hypers = subjects.update(self.subject_hypers, statistics, self.rng)
        self.item_hypers = items.update(self.item_hypers, item_moments.sum(0), self.rng)
        self._set_priors()

    def warm_up(self, first: int, count: int, stop: threading.Event) -> None:
        for sweep in range(first, first + count):
            if stop.is_set():
                return
            self.sweep()
            self.row_strides.tune(sweep)
            self.item_strides.tune(sweep)

    def draw(self, count: int, thin: int, stop: threading.Event) -> list[Array]:
        """The ideal points, items, and both vectors of hyperparameters, after every `thin` sweeps."""
        kept = [np.empty((count, *part.shape), np.float32) for part in self._parts()]
        for sweep in range(count * thin):
            if stop.is_set():
                break
            self.sweep()
            if sweep % thin == thin - 1:
                for draws, part in zip(kept, self._parts(), strict=True):
                    draws[sweep // thin] = part
        return kept

    def _parts(self) -> tuple[Array, ...]:
        return self.theta, self.items, self.subject_hypers, self.item_hypers


def _dispersed(mean: Array, state: Array, rng: np.random.Generator) -> Array:
    size = mean.shape[1]
    factors = state[:, size:].reshape(-1, size, size)
    return mean + _DISPERSION * np.einsum("nab,nb->na", factors, rng.standard_normal(mean.shape))
