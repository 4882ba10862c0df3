"""Likelihoods under which every absent pair of a subject and an item is a zero.

A pair has the predictor eta = intercept + beta theta - tau, where the intercept is the subject's.
Its response y is from a natural exponential family,

    log p(y) = y eta - b(eta) + c(y),    c(0) = 0.

So the stored responses enter only through sums that are linear in them, and the zeros only through
the sum of the cumulant b over all pairs.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from sqlirt.likelihoods.links import Array
from sqlirt.likelihoods.protocol import Block


class Occurrence(ABC):
    name: ClassVar[str]
    link: ClassVar[str]  # the canonical one, and the only one
    extras: ClassVar[tuple[Block, ...]] = ()  # these follow from the slopes, and are not fitted

    # Whether a response is a count, so that repeats add up and it may be overdispersed.
    is_count: ClassVar[bool]

    # b(eta), and the mean b'(eta), in SQL.
    cumulant_sql: ClassVar[str]
    mean_sql: ClassVar[str]

    @abstractmethod
    def derivatives(self, eta: Array) -> tuple[Array, Array]:
        """b' and b'': the response's mean and variance. It may overwrite `eta`."""

    @abstractmethod
    def cumulant(self, eta: Array) -> Array: ...

    @abstractmethod
    def log_base(self, response: Array) -> Array:
        """c(y)."""

    @abstractmethod
    def simulate(self, eta: Array, dispersion: float, rng: np.random.Generator) -> Array:
        """Responses with `dispersion` times the family's own variance. It may overwrite `eta`."""

    def log_probability(self, eta: Array, response: Array) -> Array:
        return np.asarray(response * eta - self.cumulant(eta) + self.log_base(response))
