"""What a likelihood is, and what follows from it for every one.

A vote has the predictor beta . theta. With the link's noise added, that falls between two of the
item's thresholds tau, which it does with the probability q. A likelihood says what becomes of that:
the probability of the response, given q and any further parameters of the item. The methods and
the macros differentiate it numerically, so it needs no derivative.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from sqlirt.errors import SqlirtError
from sqlirt.likelihoods.links import Array, Link
from sqlirt.limits import MAX_DIMS, MAX_LEVELS


@dataclass(frozen=True)
class Block:
    """One further parameter of each item, with a normal prior on its free scale.

    A *share* is fitted as log odds, and the prior's mean is learned from all items. Its SD is not:
    the likelihood is flat on one side, and a learned SD came out at half the truth. A *bend* is the
    weight of theta^2 - 1 in the predictor. Its prior's SD is learned, and it is the only kind that
    changes with the scale. Of any other *number*, both are learned.
    """

    name: str
    description: str
    kind: Literal["share", "bend", "number"]
    usual_mean: float
    usual_sd: float

    def reported(self, free: Array) -> Array:
        return np.exp(-np.logaddexp(0, -free)) if self.kind == "share" else free


@dataclass(frozen=True)
class Likelihood(ABC):
    """An item's parameters stand in one vector: its slopes, its thresholds, then its `extras`."""

    link: Link

    name: ClassVar[str]
    extras: ClassVar[tuple[Block, ...]] = ()
    most_dims: ClassVar[int] = MAX_DIMS
    most_levels: ClassVar[int] = MAX_LEVELS

    # Whether the compiled passes compute it. Any other is tabulated over one dimension.
    is_compiled: ClassVar[bool] = False

    # `log_probability` in SQL, of the same three names. `extras` is a list.
    sql: ClassVar[str]

    @abstractmethod
    def log_probability(self, log_q: Array, level: Array, extras: Array) -> Array:
        """Of the response `level`. The arguments broadcast, but for the last axis of `extras`."""

    @abstractmethod
    def simulate(self, level: Array, extras: Array, rng: np.random.Generator) -> Array:
        """Responses, given the levels in which predictor and noise fell."""

    @property
    def usual_extras(self) -> Array:
        """[2, extras]: their usual means and SDs, on the free scale."""
        return np.reshape([(b.usual_mean, b.usual_sd) for b in self.extras], (-1, 2)).T

    @property
    def bends(self) -> bool:
        """Whether the predictor is a parabola. A bend is its likelihood's only extra."""
        return any(block.kind == "bend" for block in self.extras)

    def predictor(self, theta: Array, beta: Array, extras: Array) -> Array:
        """By vote."""
        straight = np.einsum("va,va->v", theta, beta, dtype=float)
        return straight + extras[:, 0] * (theta[:, 0] ** 2 - 1) if self.bends else straight

    def split(self, items: Array, dims: int) -> tuple[Array, Array, Array]:
        """Slopes, thresholds and extras."""
        end = items.shape[-1] - len(self.extras)
        return items[..., :dims], items[..., dims:end], items[..., end:]

    def blocks(self, dims: int, levels: int) -> dict[str, slice]:
        """Where each named block stands among an item's parameters."""
        end = dims + levels - 1
        extras = {block.name: slice(end + k, end + k + 1) for k, block in enumerate(self.extras)}
        return {"beta": slice(dims), "tau": slice(dims, end)} | extras

    def reported(self, free: Array) -> Array:
        """Extras, from their free scale."""
        reported = free.copy()
        for k, block in enumerate(self.extras):
            reported[..., k] = block.reported(free[..., k])
        return reported

    def probabilities(self, theta: Array, items: Array, variance: Array | None = None) -> Array:
        """[votes, levels], averaged over a predictor with this `variance`. An item with fewer
        levels has its thresholds padded with infinity."""
        beta, tau, extras = self.split(items, theta.shape[-1])
        ends = np.pad(tau.astype(float), [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        ends -= self.predictor(theta, beta, extras)[:, None]
        variance = None if variance is None else variance[:, None]
        log_q = self.link.log_interval(ends[:, :-1], ends[:, 1:], variance)
        return np.exp(self.log_probability(log_q, np.arange(log_q.shape[1]), extras[:, None]))

    def check_shape(self, dims: int, levels: int = 2) -> None:
        if dims > self.most_dims:
            raise SqlirtError(
                f"The likelihood {self.name!r} is built for {self.most_dims} dimension(s), and "
                f'dims is {dims}. Lower dims, or use likelihood="cumulative".'
            )
        if levels > self.most_levels:
            raise SqlirtError(
                f"The likelihood {self.name!r} takes items of {self.most_levels} levels, and one "
                f'has {levels}. Code the responses with yes and no, or use likelihood="cumulative".'
            )
