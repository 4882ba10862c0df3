"""The subjects' prior as quadratic forms by term, on which the terms' scales are moved."""

from typing import NamedTuple

import numpy as np

from sqlirt.engine.arrays import Array, diagonal
from sqlirt.engine.kernels import gauge
from sqlirt.engine.priors.lines import variance_update
from sqlirt.engine.timeline import Timeline

_STATED_STEPS = 2.0  # the stated variance counts as this many, where there are hardly any


class WalkTables(NamedTuple):
    """See cython/engine/gauge/moments.pxi."""

    tables: Array  # [2, terms, 4, dims + 1, dims + 1]: of first rows, and of the walk
    steps: Array  # [terms, 4]: the count and sum of squares, and those of products with the last

    def as_stated(self) -> Array:
        return self.tables[0] + self.tables[1]

    def as_realised(self, excess: Array | float, rng: np.random.Generator | None = None) -> Array:
        """With the variance that the steps really have.

        Where the items' prior does not hold the scale, a walk variance that is too large is met
        by stretching each term against the last, and one that is too small by shrinking them all.
        So the stated variance smooths the careers, and the realised one ties the terms. It is the
        variance at which the walk neither stretches nor shrinks the whole scale.
        """
        entropy = diagonal(self.tables[1, :, gauge.FORCE_TABLE]).sum()  # of a draw: the count
        squares = self.steps[:, gauge.SQUARES_AT].sum()
        ratio = variance_update(_STATED_STEPS + entropy, _STATED_STEPS + squares, rng)
        tables = self.tables[0] + self.tables[1] / ratio
        tables[:, gauge.FORCE_TABLE] = self.tables[:, :, gauge.FORCE_TABLE].sum(0)
        diagonal(tables[:, gauge.FORCE_TABLE])[:, :-1] -= excess
        return tables

    def excess_force(self, timeline: Timeline) -> Array:
        """[terms, 1]: what passing errors add to the force that stretches each term.

        The walk ties two eras where a step is uncorrelated with the ideal point that it leaves.
        An error that lasts one term, from noise or from that term's agenda, is undone by the next
        step, and would pass for growth. E[step * the step before] measures it, which makes the
        term before the last an instrument (Anderson and Hsiao 1981). It is pooled over the terms:
        within one, a wrong scale looks the same.
        """
        sums = self.steps.sum(0)
        count, squares, pairs = (
            sums[[gauge.STEPS_AT, gauge.SQUARES_AT, gauge.PAIRS_AT]] + _STATED_STEPS
        )
        # Passing errors alone give steps a correlation of -1/2, and nothing gives less.
        correlation = np.clip(sums[gauge.PRODUCTS_AT] / pairs / (squares / count), -0.5, 0.5)
        force, starts = np.zeros(timeline.n_terms + 1), timeline.edges[1:-1]
        force[starts] = (
            -correlation * self.steps[starts, gauge.STEPS_AT] / (self.tables.shape[-1] - 1)
        )
        return -np.diff(force)[:, None]


def map_force(tables: Array) -> Array:
    """[terms, dims, dims + 1]: the gradient of the rows' log prior in a map of one term's rows."""
    cross = tables[:, gauge.CROSS_TABLE]
    force = tables[:, gauge.LINEAR_TABLE] + tables[:, gauge.FORCE_TABLE] + cross.swapaxes(1, 2)
    force[:-1] += cross[1:]
    return (force - tables[:, gauge.OWN_TABLE])[:, :-1]
