"""An approximation of the posterior: what is reported after EM, and where any sampler starts."""

from dataclasses import dataclass, replace

import numpy as np

from sqlirt.engine.arrays import Array, diagonal
from sqlirt.engine.extras import Extras
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.priors.blocs import Blocs
from sqlirt.engine.problem import Problem


@dataclass(frozen=True)
class Marginals:
    """A normal for each row and for each item, on the scale of the prior."""

    theta: Array  # [rows, dims]
    covariance: Array  # [rows, dims, dims], as are the next two
    lag_covariance: Array  # with the row before
    curvature: Array  # of the row's votes
    items: Array  # [items, slopes and thresholds]
    item_covariance: Array
    extras: Extras
    row_tables: Array  # by term, as the gauge sees them
    excess_force: Array | float
    subject_hypers: Array
    item_hypers: Array
    blocs: Blocs | None

    # Each mean with a root of the covariance that the sweeps iterate on: see `as_state`.
    row_state: Array
    item_state: Array

    @property
    def variances(self) -> tuple[Array, Array]:
        """[rows, dims]: each row's variance, and its covariance with the row before."""
        return diagonal(self.covariance), diagonal(self.lag_covariance)

    def of_rows(self, rows: Array | slice) -> "Marginals":
        return replace(
            self,
            theta=self.theta[rows],
            covariance=self.covariance[rows],
            lag_covariance=self.lag_covariance[rows],
            curvature=self.curvature[rows],
            row_state=self.row_state[rows],
            blocs=self.blocs and self.blocs.take(rows),
        )

    def items_on(self, scale: Affine) -> Array:
        """With their extras."""
        return scale.items(np.c_[self.items, self.extras.mean], self.extras.blocks)

    def row_prior(self, problem: Problem) -> tuple[Array, Array]:
        """The mean and precision of the normal that stood for each row's prior."""
        usual = problem.subjects.gaussian(self.subject_hypers)
        if not self.blocs:
            return usual
        return self.blocs.approximate(self.row_state, usual)[:2]
