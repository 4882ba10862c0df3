"""One Markov chain. It has its own random stream, so threads cannot change what it draws."""

import threading
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import gauge
from sqlirt.engine.kernels import items as item_kernels
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.methods.mcmc.curvature import Curvature
from sqlirt.engine.methods.mcmc.extras import DrawnExtras
from sqlirt.engine.methods.mcmc.priors import DrawnPriors
from sqlirt.engine.methods.mcmc.votes import Proposal, VoteDensity
from sqlirt.engine.methods.mcmc.warping import Warping
from sqlirt.engine.priors import Density

_DISPERSION = 1.5  # of the start, in posterior SDs

# The rest change how fast a chain mixes and not what it draws, which simulation-based calibration
# guards in tests/engine/test_calibration.py. They were set by trial, for the highest least ESS on
# two chambers and two courts.
_TUNING_WINDOW, _FIRST_GAIN = 9, 3.0
_JOINT_ACCEPTANCE, _JOINT_GAIN = 0.35, 0.3
_JOINT_JITTER = 0.3
_WARP_SIZES, _STRETCH_SIZES = (2.0, 5.0), (0.1, 1.0)  # a joint move's first and greatest step size

# Sweeps take turns at these shares of the step size and of the curvature. The first overrelaxes.
# The last is a wide random walk, which frees a block from a flat tail or the foot of a wall.
_PROPOSAL_SCHEDULE = [(1.0, 0.8), (0.8, 0.45), (0.15, 0.06)]


class StepSizes:
    """Each block's share of its Newton step. Warm-up lengthens it while moves are accepted:
    past 1 it overshoots the mode, which carries the chain along slow joint directions."""

    FIRST, LONGEST, TARGET = 0.9, 1.7, 0.6

    def __init__(self, count: int) -> None:
        self.lengths = np.full(count, self.FIRST)
        self.accepted = np.zeros(count, np.uint8)
        self._tally = np.zeros(count, np.uint8)
        self._log_odds = np.zeros(count)

    def tune(self, sweep: int) -> None:
        self._tally += self.accepted
        if sweep % _TUNING_WINDOW == _TUNING_WINDOW - 1:
            gain = _FIRST_GAIN / np.sqrt(1 + sweep // _TUNING_WINDOW)
            self._log_odds += gain * (self._tally / _TUNING_WINDOW - self.TARGET)
            self.lengths = self.LONGEST / (1 + np.exp(-self._log_odds.clip(-8, 8)))
            self._tally[:] = 0


class _Turn(NamedTuple):
    """A move of many parameters at once: a warp of the scale, or a stretch of the items' prior."""

    warps: bool
    which: int

    @property
    def sizes(self) -> tuple[float, float]:
        return _WARP_SIZES if self.warps else _STRETCH_SIZES


def _turns(n_stretches: int, warping: Warping | None) -> list[_Turn]:
    """One costs a pass over the votes, so sweeps take turns. The softest warp has every other."""
    turns = [_Turn(False, which) for which in range(n_stretches)]
    if not warping:
        return turns
    turns += [_Turn(True, which) for which in range(1, len(warping))]
    return [turn for other in turns for turn in (_Turn(True, 0), other)] or [_Turn(True, 0)]


class Chain:
    SWEEPS_A_FLIP = 7  # shares no factor with the other turns

    def __init__(
        self,
        side: ItemSide,
        votes: VoteDensity,
        start: Marginals,
        curvature: Curvature,
        warping: Warping | None,
        rng: np.random.Generator,
    ) -> None:
        self.side, self.votes, self.curvature, self.rng = side, votes, curvature, rng
        self.theta = _dispersed(start.theta, start.row_state, rng)
        self.items = self._allowed(_dispersed(start.items, start.item_state, rng), start.items)
        self.extras = DrawnExtras(side, start, rng)
        self.row_steps = StepSizes(votes.block.n_subjects)
        self.item_steps = StepSizes(len(self.items))
        self._sweeps, self._local_moves, self._tuning = 0, 0, True
        self._warping, self._turns = warping, _turns(side.problem.items.n_stretches, warping)
        self._joint_sizes = {turn: turn.sizes[0] for turn in self._turns}
        self.priors = priors = DrawnPriors(side, start, rng)
        self._has_two_modes = side.problem.shared_slope or np.isfinite(priors.density.log_odds)
        priors.draw_hyperparameters(self.theta, priors.draw_directions(self.items))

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

    def sweep(self) -> None:
        self._sweeps += 1
        self._move()
        self._move_gauge_and_priors()

    def _move(self) -> None:
        """The local moves: each subject given the items, then each item given the subjects."""
        shares = _PROPOSAL_SCHEDULE[self._local_moves % len(_PROPOSAL_SCHEDULE)]
        self._local_moves += 1
        sums = self._move_subjects(*shares)
        sums = self._move_extras(sums)
        if self._turns:
            sums = self._move_jointly(sums, self._turns[self._sweeps % len(self._turns)])
        if self._local_moves % self.SWEEPS_A_FLIP == 0 and self._has_two_modes:
            self._flip_items(sums)
        else:
            self._move_items(sums, *shares)
        if self._tuning:
            self.row_steps.tune(self._local_moves - 1)
            self.item_steps.tune(self._local_moves - 1)

    def _move_subjects(self, share: float, looseness: float) -> Array:
        steps, rng = self.row_steps, self.rng
        proposal = Proposal(
            looseness * self.curvature.of_rows(self.items), *self.priors.of_rows,
            self.side.problem.subjects.careers.weights, share * steps.lengths,
            rng.standard_normal(self.theta.size), rng.standard_exponential(len(steps.lengths)),
            steps.accepted,
        )  # fmt: skip
        return self.votes.sample_rows(self.theta, self.items, self.extras.values, proposal)

    def _move_extras(self, sums: Array) -> Array:
        if self.extras.values.size:
            self.extras.move(self.votes, self.theta, self.items, sums, self.priors.density)
        return sums

    @cached_property
    def _kernel(self) -> item_kernels.Items:
        return self.side.kernel

    @property
    def _density(self) -> Density:
        """The items' prior, and with the next two their values, as the kernel takes them."""
        return self.priors.density

    def _joined(self, items: Array, extras: Array) -> Array:
        return items

    def _parted(self, values: Array) -> tuple[Array, Array]:
        return values, self.extras.values

    def _move_jointly(self, sums: Array, turn: _Turn) -> Array:
        """Where votes say little of each item, the items hold their learned prior and the rows
        in place, and are held by them. A Metropolis step moves them together."""
        problem, theta, hypers = self.side.problem, self.theta, self.priors.item_hypers
        # Steps of about one length cross a posterior faster than normal ones (Yang and Rodriguez
        # 2013).
        noise = self.rng.standard_normal(2)
        amount = self._joint_sizes[turn] * (np.sign(noise[0]) + _JOINT_JITTER * noise[1])
        extras = self.extras.values
        if turn.warps and self._warping:
            values = np.concatenate([self.items, extras], axis=1)
            theta, values, log_ratio = self._warping.moved(theta, values, turn.which, amount)
            items, extras = values[:, : problem.item_size].copy(), values[:, problem.item_size :]
            log_ratio += self.priors.log_density(theta, items) + self.extras.log_density(extras)
            log_ratio -= self.priors.log_density(self.theta, self.items)
            log_ratio -= self.extras.log_density(self.extras.values)
        else:
            hypers, items, log_ratio = problem.items.stretch(hypers, self.items, turn.which, amount)
        proposed = self.votes.weigh(theta, items, extras)
        log_ratio += self.votes.log_likelihood(proposed) - self.votes.log_likelihood(sums)
        accept = log_ratio > -self.rng.standard_exponential()
        accept = accept and bool((items[:, 0] * problem.signs >= 0).all())
        if self._tuning:
            size = self._joint_sizes[turn] * np.exp(_JOINT_GAIN * (accept - _JOINT_ACCEPTANCE))
            self._joint_sizes[turn] = min(size, turn.sizes[1])
        if not accept:
            return sums
        self.theta, self.items, self.extras.values = theta, items * problem.item_mask, extras
        if turn.warps:
            self.priors.draw_blocs(theta[:, 0], with_members=False)
        else:
            self.priors.set_item_hypers(hypers)
        return proposed

    def _move_items(self, sums: Array, share: float, looseness: float) -> None:
        kernel, density, steps = self._kernel, self._density, self.item_steps
        values, lengths = self._joined(self.items, self.extras.values), share * steps.lengths
        curvature = looseness * self.curvature.of_items(self.theta)
        normals = self.rng.standard_normal(values.size)
        proposal, memo = kernel.propose(sums, values, *density, curvature, lengths, normals)
        sums = self.votes.weigh(self.theta, *self._parted(proposal))
        kernel.accept(
            sums, values, *density, lengths, proposal, memo,
            self.rng.standard_exponential(len(proposal)), steps.accepted,
        )  # fmt: skip
        self.items, self.extras.values = self._parted(values)

    def _flip_items(self, sums: Array) -> None:
        """Propose that each item points the other way, with its predictor unchanged at the centre.
        Small steps seldom cross between the two modes of an item with few votes."""
        kernel, dims, extras = self._kernel, self.side.problem.dims, self.extras.values
        flipped = self.items.copy()
        flipped[:, :dims] *= -1
        flipped[:, dims:] += 2 * flipped[:, :dims] @ self.theta.mean(0)[:, None]
        flipped *= self.side.problem.item_mask
        proposed, density = self.votes.weigh(self.theta, flipped, extras), self._density
        gain = kernel.log_posteriors(proposed, self._joined(flipped, extras), *density)
        gain -= kernel.log_posteriors(sums, self._joined(self.items, extras), *density)
        accept = (gain > -self.rng.standard_exponential(len(gain))) & (self.side.problem.signs == 0)
        self.items[accept] = flipped[accept]

    def _move_gauge_and_priors(self) -> None:
        side, priors = self.side, self.priors
        item_moments = priors.draw_directions(self.items)
        maps = priors.draw_maps(self.theta, item_moments, self._sweeps)
        gauge.map_rows(self.theta, maps, side.problem.terms)
        gauge.map_items(self.items, side.problem.n_levels, maps, side.terms)
        priors.draw_hyperparameters(self.theta, item_moments)

    def warm_up(self, first: int, count: int, stop: threading.Event) -> None:
        for _ in range(first, first + count):
            if stop.is_set():
                return
            self.sweep()

    def sweep_on(self) -> None:
        """A sweep after the warm-up."""
        self._tuning = False
        self.sweep()

    def draw(self, count: int, thin: int, stop: threading.Event) -> list[Array]:
        """The ideal points, items and both sides' hyperparameters, after every `thin` sweeps."""
        kept = [np.empty((count, *part.shape), np.float32) for part in self._parts()]
        for sweep in range(count * thin):
            if stop.is_set():
                break
            self.sweep_on()
            if sweep % thin == thin - 1:
                for draws, part in zip(kept, self._parts(), strict=True):
                    draws[sweep // thin] = part
        return kept

    def _parts(self) -> tuple[Array, ...]:
        items = self.items
        if self.extras.values.size:
            items = np.c_[items, self.side.problem.likelihood.reported(self.extras.values)]
        return self.theta, items, self.priors.subject_hypers, self.priors.item_hypers


def _dispersed(mean: Array, state: Array, rng: np.random.Generator) -> Array:
    size = mean.shape[1]
    factors = state[:, size:].reshape(-1, size, size)
    return mean + _DISPERSION * np.einsum("nab,nb->na", factors, rng.standard_normal(mean.shape))
