"""The pass of expectation propagation, which takes each ideal point for a normal. It is the fast
path of a compiled likelihood: see cython/engine/passes/propagate.pxi."""

from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import passes
from sqlirt.engine.parallel.executor import Executor
from sqlirt.likelihoods import Link

SLACK = 2e-3  # in each vote's cavity; it moves an ideal point by about 0.001 posterior SD


@dataclass(frozen=True)
class Propagation:
    link: Link
    records: Array
    sums_size: int
    final: bool
    slack: float

    @classmethod
    def of(
        cls,
        side: ItemSide,
        executor: Executor,
        state: Array,
        final: bool = False,
        slack: float = SLACK,
    ) -> "Propagation":
        width = side.kernel.final_sums_size if final else side.kernel.sums_size
        (records,) = side.by_item(executor, lambda part, at: [part.kernel.records(state[at])])
        return cls(side.problem.link, records, width, final, slack)

    def __call__(
        self, block: passes.Block, state: Array, prior: tuple[Array, Array], weights: Array
    ) -> tuple[Array, Array, Array]:
        """The rows' new means and their matrices, and the sums by slot."""
        count, dims = prior[0].shape
        mean = np.empty((count, dims))
        matrices = np.empty((passes.N_ROW_MATRICES, count, dims, dims))
        sums = passes.cleared((len(self.records), self.sums_size))
        passes.propagate(
            block, self.link, self.records, state, *prior, weights, self.final, self.slack, mean,
            matrices, sums,
        )  # fmt: skip
        return mean, matrices, sums
