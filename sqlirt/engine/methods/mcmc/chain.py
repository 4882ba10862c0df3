"""One Markov chain. It has its own random stream, so threads cannot change what it draws."""

import threading

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import gauge, passes
from sqlirt.engine.methods.em.sweeps import Marginals
from sqlirt.engine.methods.mcmc.curvature import Curvature
from sqlirt.engine.walk_tables import WalkTables

_DISPERSION = 1.5  # of the start, in posterior SDs
_TUNING_WINDOW = 9

# Sweeps take turns at these shares of the stride and of the curvature. The first two overrelax.
# The third is a wide random walk, which frees a block from a flat tail or the foot of a wall.
_PROPOSAL_SCHEDULE = [(1.0, 1.0), (1.0, 0.8), (0.3, 0.35)]


class StepSizes:
    """Each block's share of its Newton step. Warm-up lengthens it while moves are accepted:
    past 1 it overshoots the mode, which carries the chain along slow joint directions."""

    LONGEST, TARGET = 1.7, 0.6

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
        self,
        side: ItemSide,
        block: passes.Block,
        start: Marginals,
        curvature: Curvature,
        rng: np.random.Generator,
    ) -> None:
        self.side, self.block, self.curvature, self.rng = side, block, curvature, rng
        self.theta = _dispersed(start.theta, start.row_state, rng)
        self.items = self._allowed(_dispersed(start.items, start.item_state, rng), start.items)
        self.subject_hypers, self.item_hypers = start.subject_hypers, start.item_hypers
        self.row_steps, self.item_steps = StepSizes(block.n_subjects), StepSizes(len(self.items))
        self._gauge_noise = gauge.noise_needed(side.timeline.n_eras, side.problem.dims)
        self._hyperprior = side.problem.items.hyperprior(start.item_hypers, sampling=True)
        self._excess_force = start.excess_force
        self._sweeps, self._tuning = 0, True
        self._reaches = np.full(side.problem.items.n_stretches, 0.1)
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

    def _empty_sums(self) -> Array:
        return np.zeros((self.block.n_slots, self.side.kernel.exact_sums_size))

    def sweep(self) -> None:
        shares = _PROPOSAL_SCHEDULE[self._sweeps % len(_PROPOSAL_SCHEDULE)]
        self._sweeps += 1
        sums = self._move_subjects(*shares)
        if len(self._reaches):
            sums = self._stretch_items(sums)
        self._move_items(sums, *shares)
        item_moments = self._move_gauge()
        if len(self.subject_hypers) or len(self.item_hypers):
            self._move_hyperparameters(item_moments)

    def _move_subjects(self, share: float, looseness: float) -> Array:
        problem, strides, rng = self.side.problem, self.row_steps, self.rng
        sums = self._empty_sums()
        passes.sample_rows(
            self.block, problem.link, self.side.kernel.records(self.items), self.theta,
            looseness * self.curvature.of_rows(self.items), self._centre, self._pull,
            problem.subjects.careers.weights, share * strides.lengths,
            rng.standard_normal(self.theta.size), rng.standard_exponential(len(strides.lengths)),
            strides.accepted, sums,
        )  # fmt: skip
        return sums

    def _weigh(self, items: Array) -> Array:
        problem, sums = self.side.problem, self._empty_sums()
        records, weights = self.side.kernel.records(items), problem.subjects.careers.weights
        passes.weigh_items(self.block, problem.link, records, self.theta, weights, sums)
        return sums

    def _stretch_items(self, sums: Array) -> Array:
        """Move the items with their learned prior. Where votes say little of each item, the two
        otherwise hold each other in place."""
        problem, which = (
            self.side.problem,
            self._sweeps // len(_PROPOSAL_SCHEDULE) % len(self._reaches),
        )
        amount = self._reaches[which] * self.rng.standard_normal()
        hypers, items, log_ratio = problem.items.stretch(
            self.item_hypers, self.items, self._hyperprior, which, amount
        )
        proposed, log_p = self._weigh(items), problem.dims + 1
        log_ratio += proposed[:, log_p].sum() - sums[:, log_p].sum()
        accept = log_ratio > -self.rng.standard_exponential()
        accept = accept and (items[:, 0] * problem.signs >= 0).all()
        if self._tuning:
            self._reaches[which] = min(self._reaches[which] * np.exp(0.4 * (accept - 0.45)), 1)
        if not accept:
            return sums
        self.item_hypers, self.items = hypers, items * problem.item_mask
        self._forms = problem.items.forms(hypers)
        return proposed

    def _move_items(self, sums: Array, share: float, looseness: float) -> None:
        kernel, strides = self.side.kernel, self.item_steps
        normals = self.rng.standard_normal(self.items.size)
        curvature, lengths = (
            looseness * self.curvature.of_items(self.theta),
            share * strides.lengths,
        )
        proposal, memo = kernel.propose(sums, self.items, self._forms, curvature, lengths, normals)
        sums = self._weigh(proposal)
        kernel.accept(
            sums, self.items, self._forms, lengths, proposal, memo,
            self.rng.standard_exponential(len(proposal)), strides.accepted,
        )  # fmt: skip

    def _move_gauge(self) -> Array:
        side, problem = self.side, self.side.problem
        careers, item_moments = problem.subjects.careers, side.moments(self.items)
        timeline = side.timeline
        walk = WalkTables(*gauge.row_moments(
            self.theta, None, self._centre, self._pull, careers.weights, careers.follows,
            problem.terms, timeline.n_terms,
        ))  # fmt: skip
        if problem.items.sets_scale or timeline.n_terms == 1:
            tables = walk.as_stated()
        else:
            tables = walk.as_realised(self._excess_force, self.rng)
        maps, _ = gauge.find_maps(
            tables, item_moments, self._forms, self._hyperprior, timeline.edges,
            problem.shared_slope, False, 1, self.rng.standard_normal(self._gauge_noise),
            self.rng.standard_exponential(self._gauge_noise),
        )  # fmt: skip
        gauge.map_rows(self.theta, maps, problem.terms)
        gauge.map_items(self.items, problem.n_levels, maps, side.terms)
        return item_moments

    def _move_hyperparameters(self, item_moments: Array) -> None:
        subjects, items = self.side.problem.subjects, self.side.problem.items
        if len(self.subject_hypers):
            self.subject_hypers = subjects.draw(self.subject_hypers, self.theta, self.rng)
        self.item_hypers = items.update(self.item_hypers, item_moments, self._hyperprior, self.rng)
        self._set_priors()

    def warm_up(self, first: int, count: int, stop: threading.Event) -> None:
        for sweep in range(first, first + count):
            if stop.is_set():
                return
            self.sweep()
            self.row_steps.tune(sweep)
            self.item_steps.tune(sweep)

    def draw(self, count: int, thin: int, stop: threading.Event) -> list[Array]:
        """The ideal points, items and both sides' hyperparameters, after every `thin` sweeps."""
        self._tuning = False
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
