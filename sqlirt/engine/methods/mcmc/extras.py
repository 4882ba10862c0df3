"""A chain's extras. An asymptote trades off against its item's slope and threshold, so a step of
one alone would be short. Each random-walk step takes those along, by their regression on it."""

import numpy as np

from sqlirt.engine.arrays import Array, diagonal
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.methods.mcmc.votes import VoteDensity
from sqlirt.engine.priors import Density
from sqlirt.engine.priors.learned import BASE_ITEMS

_STEP_LENGTH = 2.0  # in SDs. The best for a normal is about 2.4 (Gelman, Roberts and Gilks 1996).


class DrawnExtras:
    def __init__(self, side: ItemSide, start: Marginals, rng: np.random.Generator) -> None:
        problem, extras = side.problem, start.extras
        self._side, self._rng, self.prior = side, rng, extras.prior
        self.values, self.hypers = extras.mean.copy(), extras.hypers
        if not extras.count:
            return
        size, dims = problem.item_size, problem.dims
        roots = start.item_state[:, size:].reshape(-1, size, size)
        joint = extras.joint(roots @ roots.swapaxes(1, 2))
        self._root = np.linalg.cholesky(joint[:, size:, size:])
        following = joint[:, :size, size:] @ np.linalg.inv(joint[:, size:, size:])
        # Thresholds move together, which keeps their gaps.
        medians = following[np.arange(len(following)), dims + side.medians]
        following[:, dims:] = medians[:, None]
        self._following = following * problem.item_mask[..., None]
        # The SDs of a shift and of a log stretch of all items' extras, from the votes' information.
        variance = np.exp(2 * extras.hypers[1])
        information = np.maximum(1 / diagonal(joint)[:, size:] - 1 / variance, 0).sum(0)
        precisions = [information + BASE_ITEMS / variance, information * variance + 2 * BASE_ITEMS]
        self._common_sds, self._turn = np.power(precisions, -0.5), 0

    def log_density(self, values: Array) -> float:
        return float(self.prior.log_density(self.hypers, values).sum()) if values.size else 0.0

    def move(
        self, votes: VoteDensity, theta: Array, items: Array, sums: Array, density: Density
    ) -> None:
        """The `items`, and their `sums` by item, are kept up to date in place."""
        rng, prior, kernel = self._rng, self.prior, self._side.kernel

        def attempt(step: Array) -> tuple[Array, list[Array]]:
            """Each item's gain in log posterior, but for its extras' prior, and its new arrays."""
            moved, values = items + (self._following @ step[..., None])[..., 0], self.values + step
            proposed = votes.weigh(theta, moved, values)
            gain = kernel.log_posteriors(proposed, moved, *density)
            gain -= kernel.log_posteriors(sums, items, *density)
            is_allowed = moved[:, 0] * self._side.problem.signs >= 0
            return np.where(is_allowed, gain, -np.inf), [values, moved, proposed]

        def take(accept: Array | slice, new: list[Array]) -> None:
            for old, part in zip((self.values, items, sums), new, strict=True):
                old[accept] = part[accept]

        noise = rng.standard_normal((*self.values.shape, 1))
        gain, new = attempt(_STEP_LENGTH * (self._root @ noise)[..., 0])
        gain += prior.log_density(self.hypers, new[0]) - prior.log_density(self.hypers, self.values)
        take(gain > -rng.standard_exponential(len(gain)), new)

        # Where votes say little of each item, the items and their prior hold each other in place.
        # So all shift, or stretch, together with it, which leaves their density under it as it is.
        self._turn, change = 1 - self._turn, np.zeros_like(self.hypers)
        change[self._turn] = _STEP_LENGTH * rng.normal(0, self._common_sds[self._turn])
        change *= prior.is_learned
        gain, new = attempt(change[0] + np.expm1(change[1]) * (self.values - self.hypers[0]))
        total = gain.sum() + prior.log_hyperprior(self.hypers + change)
        if total - prior.log_hyperprior(self.hypers) > -rng.standard_exponential():
            take(slice(None), new)
        self.hypers = prior.update(self.values, 0 * self.values, rng)
