"""A chain for items that bend: see engine/bends.py. A bend moves with its item's slope."""

from functools import cached_property

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.bends import narrowed, row_log_likelihoods, wide_density, wide_kernel, widened
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.kernels import items as item_kernels
from sqlirt.engine.methods.mcmc.chain import Chain
from sqlirt.engine.priors import Density

_SWEEPS_A_LEAP = 5  # shares no factor with the other turns
_ERA_STEP = 2.4  # in SDs of the scale, given all else (Gelman, Roberts and Gilks 1996)
_STRETCH = 2.0  # in SDs of the log of the bends' spread, were the bends known


class BentChain(Chain):
    @cached_property
    def _kernel(self) -> item_kernels.Items:
        return wide_kernel(self.side)

    @property
    def _density(self) -> Density:
        return wide_density(self.priors.density, self.extras.hypers)

    def _joined(self, items: Array, extras: Array) -> Array:
        return widened(np.concatenate([items, extras], axis=1))

    def _parted(self, values: Array) -> tuple[Array, Array]:
        values = narrowed(values)
        return values[:, :-1].copy(), values[:, -1:]

    def _move_subjects(self, share: float, looseness: float) -> Array:
        if self._sweeps % _SWEEPS_A_LEAP == 0:
            self._leap()
        return super()._move_subjects(share, looseness)

    def _leap(self) -> None:
        """Shift whole careers by about the population's SD, since one can have a second mode."""
        careers, (mean, precision) = self.side.problem.subjects.careers, self.priors.of_rows
        firsts, lengths = careers.starts[:-1], np.diff(careers.starts)
        moved = self.theta + self.rng.standard_normal((len(firsts), 1)).repeat(lengths, axis=0)
        records = self._kernel.records(self._joined(self.items, self.extras.values))

        def log_posterior(theta: Array) -> Array:
            votes = row_log_likelihoods(self.votes.block, self.side.problem.link, records, theta)
            prior = precision[firsts] * np.square(theta - mean)[firsts, 0] / 2
            return np.add.reduceat(votes, firsts) - prior

        gain = log_posterior(moved) - log_posterior(self.theta)
        accept = (gain > -self.rng.standard_exponential(len(gain))).repeat(lengths)
        self.theta[accept] = moved[accept]

    def _move_extras(self, sums: Array) -> Array:
        """Draw the bends' spread. Where votes say little of them, they and their spread hold each
        other in place, so at times they stretch together."""
        extras, rng = self.extras, self.rng
        if not extras.prior.is_learned.any():
            return sums
        extras.hypers = extras.prior.update(extras.values, 0 * extras.values, rng)
        if self._sweeps % _SWEEPS_A_LEAP != 1:
            return sums
        amount = _STRETCH * rng.standard_normal() / np.sqrt(2 * len(extras.values))
        values, hypers = extras.values * np.exp(amount), extras.hypers + np.array([[0], [amount]])
        proposed = self.votes.weigh(self.theta, self.items, values)
        gain = self.votes.log_likelihood(proposed) + extras.prior.log_hyperprior(hypers)
        gain -= self.votes.log_likelihood(sums) + extras.prior.log_hyperprior(extras.hypers)
        if gain < -rng.standard_exponential():
            return sums
        extras.values, extras.hypers = values, hypers
        return proposed

    def _move_gauge_and_priors(self) -> None:
        self.priors.draw_directions(self.items)
        self._move_era(int(self.rng.integers(self.side.timeline.n_eras)))
        self.priors.draw_hyperparameters(self.theta, self.priors.draw_directions(self.items))

    def _move_era(self, era: int) -> None:
        """Stretch or shift it, which only the priors feel. The bends' prior is not closed under
        such maps, so this is a Metropolis step where a straight chain draws exactly."""
        side, rng, extras, size = self.side, self.rng, self.extras, self.items.shape[1]
        rows, items = (side.timeline.eras[t] == era for t in (side.problem.terms, side.terms))
        # A stretch by a has the Jacobian a for a row, 1 / a for a slope and 1 / a^2 for a bend.
        power, weight = rows.sum() - 3 * items.sum(), 2 * rows.sum() + 10 * items.sum()
        amounts = _ERA_STEP / np.sqrt(weight) * rng.standard_normal() * np.eye(2)[rng.integers(2)]
        scale = Affine(np.exp(amounts[None, :1]), amounts[1:])
        theta, values = self.theta.copy(), np.c_[self.items, extras.values]
        theta[rows] = scale.rows(theta[rows])
        values[items] = scale.items(values[items], side.problem.likelihood.extras)
        values *= side.problem.parameter_mask
        moved, bends = values[:, :size].copy(), values[:, size:]
        gain = self.priors.log_density(theta, moved) + extras.log_density(bends)
        gain -= self.priors.log_density(self.theta, self.items) + extras.log_density(extras.values)
        is_allowed = (moved[:, 0] * side.problem.signs >= 0).all()
        if is_allowed and gain + power * amounts[0] > -rng.standard_exponential():
            self.theta, self.items, extras.values = theta, moved, bends
            self.priors.draw_blocs(theta[:, 0], with_members=False)
