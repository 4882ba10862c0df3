"""The spatial type: binary items on one dimension, whose standard normal is kept on even nodes.

Its parameters are [..., items, 2], a slope and a threshold. `counts` are weighted votes
[..., items, 2, nodes], by response.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.likelihoods import Link

_REACH = 5.0  # prior SDs
# In posterior SDs. The trapezoid rule misses exp(-2 pi^2 (SD / spacing)^2) of a normal: 1e-6 here.
_WIDEST_SPACING = 1.2
_MOST_NODES = 800
_NUDGE = 1e-6  # of a forward difference
_LONGEST_STEP = 1.0  # of Fisher scoring, which overshoots where an item is steep


@dataclass(frozen=True)
class Spatial:
    link: Link
    sd: float  # of the prior of each slope and threshold
    n_nodes: int

    @staticmethod
    def nodes_for(information: float) -> int:
        """Enough for a record with this much information."""
        return min(int(2 * _REACH * np.sqrt(1 + information) / _WIDEST_SPACING) + 2, _MOST_NODES)

    def fine_enough(self, items: Array, answered: float) -> "Spatial":
        """For a subject who `answered` that share of the items."""
        scores = self._scores(items)[1]
        information = -(items[:, :1] ** 2 * scores[:, 0] * scores[:, 1]).sum(0).max()
        return replace(self, n_nodes=max(self.n_nodes, self.nodes_for(answered * information)))

    @cached_property
    def theta(self) -> Array:
        return np.linspace(-_REACH, _REACH, self.n_nodes)

    @cached_property
    def log_weights(self) -> Array:
        return -(self.theta**2) / 2 - np.logaddexp.reduce(-(self.theta**2) / 2)

    def log_p(self, items: Array, nudge: float = 0.0) -> Array:
        predictor = items[..., :1] * self.theta - items[..., 1:] + nudge
        return self.link.log_cdf(np.stack([-predictor, predictor], axis=-2))

    def _scores(self, items: Array) -> tuple[Array, Array]:
        """Log probabilities, and their gradients in the predictor."""
        log_p = self.log_p(items)
        return log_p, (self.log_p(items, _NUDGE) - log_p) / _NUDGE

    def system(self, items: Array, counts: Array, precision: float) -> tuple[Array, Array, Array]:
        """Each item's log posterior, its gradient, and its expected information."""
        log_p, scores = self._scores(items)
        design = np.column_stack([self.theta, -np.ones(self.n_nodes)])
        gradient = (counts * scores).sum(-2) @ design - precision * items
        weights = -counts.sum(-2) * scores[..., 0, :] * scores[..., 1, :]
        information = (weights[..., None, :] * design.T) @ design + precision * np.eye(2)
        height = (counts * log_p).sum((-1, -2)) - precision * np.square(items).sum(-1) / 2
        return height, gradient, information

    def drawn(self, items: Array, counts: Array, rng: np.random.Generator) -> Array:
        """One Metropolis step an item, proposed from the normal at the end of a scoring step."""

        def proposal(at: Array) -> tuple[Array, Array, Array]:
            height, gradient, information = self.system(at, counts, self.sd**-2)
            return height, at + scoring_step(gradient, information), information

        def log_density(at: Array, mean: Array, information: Array) -> Array:
            square = np.einsum("...a,...ab,...b->...", at - mean, information, at - mean)
            return (np.log(np.linalg.det(information)) - square) / 2

        height, *there = proposal(items)
        root = np.linalg.cholesky(np.linalg.inv(there[1]))
        moved = there[0] + np.einsum("...ab,...b->...a", root, rng.standard_normal(items.shape))
        new_height, *back = proposal(moved)
        ratio = new_height - height + log_density(items, *back) - log_density(moved, *there)
        return np.where((ratio > -rng.standard_exponential(ratio.shape))[..., None], moved, items)


def scoring_step(gradient: Array, information: Array) -> Array:
    step = np.linalg.solve(information, gradient[..., None])[..., 0]
    return step / np.maximum(np.abs(step).max(-1, keepdims=True) / _LONGEST_STEP, 1)
