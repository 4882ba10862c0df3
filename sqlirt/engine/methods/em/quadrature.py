"""The pass that integrates each ideal point over the nodes of a table, under any likelihood.

It also serves a compiled likelihood on a short survey. With few items and many respondents, the
small error of a normal ideal point adds up over all of them, and can carry a steep slope far off.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.extras import Extras
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import passes
from sqlirt.engine.methods.em.careers import along_careers
from sqlirt.engine.tables import Nodes, Table

# A short survey. Past the first, expectation propagation meets the accuracy bars and is quicker.
# Below the second, an item's mode is no longer near its mean. Both were set by trial on simulated
# surveys, and tests/engine/test_coverage.py guards them.
_MOST_PARAMETERS, _ROWS_A_PARAMETER = 128, 20
_LEAST_SD = (
    0.6  # of an ideal point, in nodes. A sharper survey has slopes that need their cavities.
)
_LONGEST_BENT_RECORD, _ROWS_A_BENT_ITEM = 200, 2  # between a long survey and a small chamber
_MOST_SHARP_SWEEPS = 5  # a single sharp iterate may be an extrapolation that overshot


def needs_table(side: ItemSide) -> bool:
    """Under items that bend, a respondent's posterior often has two modes, which no normal
    follows. A chamber's items rest on too few votes for a table, and its records are long."""
    if side.problem.likelihood.bends:
        is_short = side.counts.sum() <= _LONGEST_BENT_RECORD * side.n_rows
        return bool(is_short and side.n_rows >= _ROWS_A_BENT_ITEM * side.problem.n_items)
    return not side.problem.likelihood.is_compiled


class Tabulator:
    """Gives each sweep its table, or None where expectation propagation is to be used."""

    def __init__(self, side: ItemSide) -> None:
        self._side, self._size = side, passes.NODES_AT_ONCE
        self._is_needed = needs_table(side)
        self._chances = _MOST_SHARP_SWEEPS if self._is_needed or _is_short_survey(side) else 0

    @property
    def is_used(self) -> bool:
        return self._chances > 0

    def at(self, state: Array, extras: Extras, subject_hypers: Array) -> "AveragedTable | None":
        if not self.is_used:
            return None
        side, size = self._side, self._side.problem.item_size
        items = state[:, :size].copy()
        nodes = Nodes.covering(side, subject_hypers, self._size)
        if self._is_needed:  # their count never falls, or the sweeps could cycle between two
            nodes = nodes.fine_enough(side, items, extras.mean)
            self._size = nodes.size
            points = _sigma_points(items, state[:, size:].reshape(-1, size, size), extras)
            return AveragedTable([Table(side, nodes, *point) for point in points])
        if not _most_information(side, items) * (_LEAST_SD * nodes.spacing) ** 2 < 1:
            self._chances -= 1
            return None
        return AveragedTable([Table(side, nodes, items, extras.mean)])


class AveragedTable:
    """The mean of the tables at some points of the items' posterior.

    An item's mode lies off its mean where the posterior is skewed, as an asymptote's is, and a
    prior that is learned from many such modes follows them. Averaging the log probabilities, as
    variational Bayes does, removes that error to first order.
    """

    def __init__(self, tables: list[Table]) -> None:
        self.tables, self.side, self.nodes = tables, tables[0].side, tables[0].nodes
        self.log_p = _mean([table.log_p for table in tables])

    @property
    def scores(self) -> Array:
        return _mean([table.scores for table in self.tables])

    def system(self, counts: Array) -> tuple[Array, Array]:
        gradients, informations = zip(*(table.system(counts) for table in self.tables), strict=True)
        return _mean(gradients), _mean(informations)


def _mean(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else sum(arrays[1:], arrays[0]) / len(arrays)


def _sigma_points(items: Array, roots: Array, extras: Extras) -> Iterator[tuple[Array, Array]]:
    """Two along each of the n axes, sqrt(n) SDs out. Their mean of any cubic is the normal's."""
    axes = [
        (root, np.einsum("jea,ja->je", extras.regression, root)) for root in roots.T.swapaxes(1, 2)
    ]
    axes += [(0 * items, root) for root in np.linalg.cholesky(extras.residual).T.swapaxes(1, 2)]
    for own, other in axes:
        for length in np.sqrt(len(axes)) * np.array([-1, 1]):
            yield items + length * own, extras.mean + length * other


def _is_short_survey(side: ItemSide) -> bool:
    problem = side.problem
    parameters = int(problem.item_mask.sum())
    return (
        problem.dims == 1
        and not problem.likelihood.bends
        and not problem.subjects.careers.follows.any()
        and parameters <= _MOST_PARAMETERS
        and side.weighted_counts.sum(1).min() >= _ROWS_A_PARAMETER * problem.item_size
        and side.weighted_counts.sum() / problem.n_items >= _ROWS_A_PARAMETER * parameters
    )


def _most_information(side: ItemSide, items: Array) -> float:
    """That a full record can have. A binary probit vote has at most about 3/4 of the noise's."""
    problem = side.problem
    votes = items[:, 0] ** 2 @ np.where(problem.n_levels > 2, 1, 0.75) / problem.link.variance
    return float(votes) + 1


@dataclass(frozen=True)
class Quadrature:
    log_p: Array
    nodes: Nodes
    with_variances: bool = False

    def __call__(
        self, block: passes.Block, state: Array, prior: tuple[Array, Array], weights: Array
    ) -> tuple[Array, Array, Array]:
        """The rows' means and their matrices, and the expected counts by slot and node. With
        variances, those again with each vote weighed by its row's variance as well."""
        counts = np.zeros((1 + self.with_variances, *self.log_p.shape))

        def integrated(cavity: tuple[Array, Array]) -> tuple[Array, Array]:
            counts[:] = 0
            mean, variance, _ = self.integrate(block, cavity, weights, counts[0])
            if self.with_variances:
                self.integrate(block, cavity, weights * variance, counts[1])
            return mean, variance

        return *along_careers(block, prior, integrated), counts

    def integrate(
        self,
        block: passes.Block,
        prior: tuple[Array, Array],
        weights: Array,
        counts: Array,
        shares: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        first, spacing, _ = self.nodes
        return passes.integrate(block, self.log_p, first, spacing, *prior, weights, counts, shares)
