"""The term for the zeros: the cumulant b(eta), summed over all pairs with no dense matrix.

Its sum over the items is a smooth function of a row's two numbers. So it is computed at the nodes
of a lattice, and interpolated. The transpose of that interpolation spreads the rows over the nodes,
which then stand for all of them in each item's sum. The work is nodes x items + rows.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.kernels import occurrences as kernel
from sqlirt.engine.occurrences.normals import Local, Normals, concave
from sqlirt.likelihoods import Occurrence

Map = Callable[..., Iterable[Any]]

# Six-point interpolation of exp(slope x) errs by a share of _ERROR (slope x step)^6. See
# tests/likelihoods/test_occurrence_kernels.py, which holds the sums to those over the dense matrix.
_ERROR = 0.005
WIDEST_STEP, _FINEST_STEP, _INTERCEPT_STEP = 0.5, 1 / 32, 0.5
STEEPEST = 1.5  # slope x step
_REACH = 1.74  # SDs, of the kernel's cubature
_CELLS_AT_ONCE = 1 << 16  # these stay in cache


def fine_enough(step: float, slopes: Array, totals: Array, most_error: float) -> float:
    """This step in theta, or a finer one. `most_error` is the mean share over all occurrences."""
    squares = slopes * slopes
    steepest, error = squares.max() ** 0.5, _ERROR * (totals * squares) @ (squares * squares)
    most_error *= totals.sum()
    while step > _FINEST_STEP and (step * steepest > STEEPEST or error * step**6 > most_error):
        step /= 2**0.5
    return step


@dataclass(frozen=True)
class Lattice:
    """A window on nodes that lie at whole multiples of the steps, so that its size changes no
    result. Under the log link an intercept only multiplies, and its one node has the step 0."""

    steps: Array
    thetas: Array
    intercepts: Array
    bend: float  # a node's whole intercept has this times theta^2 more: see `Prior`

    @classmethod
    def around(cls, rows: Normals, likelihood: Occurrence, step: float, bend: float) -> "Lattice":
        steps = np.array([step, 0.0 if likelihood.is_count else _INTERCEPT_STEP])
        reach = 0 if rows.is_point else _REACH * rows.sd
        ends = zip((rows.mean - reach).min(1), (rows.mean + reach).max(1), steps, strict=True)
        beside = kernel.NODES_BESIDE
        thetas, intercepts = (
            h * np.arange(np.floor(low / h) - beside, high / h + beside + 1) if h else np.zeros(1)
            for low, high, h in ends
        )
        return cls(steps, thetas, intercepts, bend)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.intercepts), len(self.thetas)

    def covers(self, other: "Lattice") -> bool:
        axes = (self.thetas, other.thetas), (self.intercepts, other.intercepts)
        return all(ours[0] <= theirs[0] and theirs[-1] <= ours[-1] for ours, theirs in axes)

    def average(self, table: Array, rows: Normals) -> Array:
        """From [intercepts, thetas, columns] to [columns, rows]."""
        by_row = np.zeros((table.shape[2], len(rows)))
        self._transfer(np.ascontiguousarray(table), rows, by_row, False)
        return by_row

    def spread(self, rows: Normals, weights: Array) -> Array:
        """Each node's share of the rows' weights."""
        table = np.zeros((*self.shape, 1))
        self._transfer(table, rows, np.array([weights], float), True)
        return table[..., 0]

    def _transfer(self, table: Array, rows: Normals, by_row: Array, is_transposed: bool) -> None:
        origins = np.array([self.thetas[0], self.intercepts[0]])
        kernel.transfer(table, origins, self.steps, rows.values, by_row, is_transposed)


@dataclass(frozen=True)
class Zeros:
    """Sums between the nodes and the items. `run` maps over blocks of items."""

    likelihood: Occurrence
    lattice: Lattice
    run: Map = map

    def over_items(self, items: Normals, columns: Array) -> Array:
        """[kinds, intercepts, thetas, columns]: for each of `_terms`, its sum times the columns."""

        def block(part: slice) -> Array:
            return self._products(items[part], lambda term: term @ columns[:, part].T)

        total = sum(self.run(block, self._blocks(items)))
        return np.reshape(total, (-1, *self.lattice.shape, len(columns)))

    def over_nodes(self, items: Normals, weights: Array) -> Array:
        """[kinds, 3, items]: for each of `_terms`, its weighted sum times theta^2, theta and 1."""
        powers = self.lattice.thetas ** np.array([2, 1, 0])[:, None, None]
        columns = (powers * weights).reshape(3, -1)

        def block(part: slice) -> Array:
            return self._products(items[part], lambda term: columns @ term)

        return np.concatenate(list(self.run(block, self._blocks(items))), axis=2)

    def row_table(self, items: Normals, weights: Array, is_net: bool = False) -> Array:
        """What `of_rows` takes. Where an item occurs, its slope leans by its covariance with eta.

        A curvature that `is_net` leaves out what the slopes' own variances add.
        """
        beta, (variance, both, _) = items.mean[0], items.covariance
        lean, theta = beta + both, self.lattice.thetas
        columns = [np.ones(len(items)), beta, lean, variance, lean * lean, lean * variance]
        first, second, *cumulant = self.over_items(items, weights * [*columns, variance**2])
        one, of_beta, of_lean, of_variance, squares, product, last = np.moveaxis(second, -1, 0)
        cross, turn = of_lean + theta * of_variance, 2 * self.lattice.bend * theta
        squares = squares + theta * (2 * product + theta * last) + (0 if is_net else of_variance)
        table = [
            first[..., 1] + cross - of_beta + turn * first[..., 0],
            first[..., 0],
            squares + turn * (2 * cross + turn * one),
            cross + turn * one,
            one,
        ]
        return np.stack([*table, *(sums[..., 0] for sums in cumulant)], axis=-1)

    def of_items(self, items: Normals, by_node: Array, observed: Array, weights: Array) -> Local:
        """`observed` is [2, items]: the sums of response x theta, and of the responses."""
        first, second, *cumulant = self.over_nodes(items, by_node)
        height = weights * ((observed * items.mean).sum(0) - cumulant[0][2]) if cumulant else 0.0
        return Local(weights * (observed - first[1:]), concave(weights * second), height)

    def _blocks(self, items: Normals) -> Iterator[slice]:
        size = max(_CELLS_AT_ONCE // int(np.prod(self.lattice.shape)), 16)
        return (slice(first, first + size) for first in range(0, len(items), size))

    def _products(self, items: Normals, product: Callable[[Array], Array]) -> Array:
        """Of the averages of b' and b'' over each item's normal, and for points also of b."""
        likelihood, n_kinds = self.likelihood, 2 + items.is_point
        powers = self.lattice.thetas[:, None] ** [2, 1, 0]
        if likelihood.is_count:  # b = b' = b''
            found = product(likelihood.derivatives(powers[:, ::-1].copy() @ items.log_rates)[0])
            return np.broadcast_to(found, (n_kinds, *found.shape))
        eta = powers[:, 1:] @ items.mean + self.lattice.bend * powers[:, :1]
        eta = self.lattice.intercepts[:, None, None] + eta
        if items.is_point:
            terms = [likelihood.cumulant(eta), *likelihood.derivatives(eta)]
            terms = [*terms[1:], terms[0]]
        else:
            sd = np.sqrt(np.abs(powers @ (items.covariance * [[1], [2], [1]])))
            ends = zip(
                likelihood.derivatives(eta + sd), likelihood.derivatives(eta - sd), strict=True
            )
            terms = [(above + below) / 2 for above, below in ends]
        return np.array([product(term.reshape(-1, len(items))) for term in terms])


def of_rows(lattice: Lattice, table: Array, rows: Normals, observed: Array) -> Local:
    """`observed` is [2, rows]: the weighted sums of response x beta, and of the responses."""
    sums, theta, bend = lattice.average(table, rows), rows.mean[0], lattice.bend
    gradient, height = observed - sums[:2], 0.0
    if len(sums) > 5:
        height = (observed * rows.mean).sum(0) + bend * observed[1] * theta * theta - sums[5]
    gradient[0] += 2 * bend * observed[1] * theta
    sums[2] -= 2 * bend * gradient[1]
    return Local(gradient, concave(sums[2:5]), height)
