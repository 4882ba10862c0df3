"""What independent marginals miss of the posterior's spread, and what standardising takes away."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sqlirt.data.pages import by_rows, mean_of, moments_of, summed
from sqlirt.engine.arrays import Array, even_normals, with_one
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import gauge
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.term_scales import TermScales
from sqlirt.engine.uncertainty.warps import Warps

_WARPS, _WARP_ITEMS = 4, 400  # the softest warps, from a sample of the items
_TERM_DRAWS = 1000
_LEAST_LEFT = 0.01  # of a variance: standardising two ideal points would leave them none


@dataclass(frozen=True)
class SharedErrors:
    """The errors that all the rows of a term share: dimension k moves by (theta, 1) . map[k].

    `roots` [blocks, dims, dims + 1, normals] turns standard normals into maps.
    """

    side: ItemSide
    roots: Array
    followed: Array  # [rows, 1]: the share of its term's move that a row makes

    @classmethod
    def of(cls, side: ItemSide, marginals: Marginals, whole: bool) -> "SharedErrors | None":
        """Without `whole`, what all terms share is left out, as standardising removes it."""
        timeline, dims = side.timeline, side.problem.dims
        if timeline.n_terms == 1 and not whole:
            return None
        # A first row with a prior of its own, of precision q and posterior variance v, follows its
        # term by the share 1 - q v, and holds it back by that share of q.
        x, careers = with_one(marginals.theta), side.problem.subjects.careers
        prior_precision = careers.prior_precision * (careers.has_own_prior & ~careers.follows)
        held = np.minimum(prior_precision * marginals.covariance[:, 0, 0], 0.999)
        own, tables = np.flatnonzero(prior_precision), marginals.row_tables.copy()
        slack = np.einsum(
            "r,ra,rb->rab", (careers.weights * prior_precision * held)[own], x[own], x[own]
        )
        np.subtract.at(tables[:, gauge.OWN_TABLE], side.problem.terms[own], slack)
        scales = TermScales.of(
            side, tables, marginals.items, marginals.item_covariance,
            marginals.item_hypers,
        )  # fmt: skip
        covariance = scales.covariance(marginals.subject_hypers[side.problem.subjects.n_reported :])
        values, vectors = np.linalg.eigh(covariance)
        roots = vectors * np.sqrt(np.maximum(values, 0))[:, None]
        roots = roots.reshape(dims, -1, dims + 1, roots.shape[-1]).swapaxes(0, 1)
        if not whole:
            grams = np.zeros((len(roots), 1, dims + 1, dims + 1))
            np.add.at(grams[:, 0], timeline.blocks[side.problem.terms], x[:, :, None] * x[:, None])
            roots = roots - np.linalg.solve(grams.sum(0), (grams @ roots).sum(0))
        return cls(side, roots, 1 - held[:, None])

    def of_rows(self, theta: Array) -> Array:
        """[rows, dims]: the variance that they add."""
        x, blocks = with_one(theta), self.side.timeline.blocks[self.side.problem.terms]
        return self.followed**2 * np.einsum("ra,rkab,rb->rk", x, _squared(self.roots)[blocks], x)

    def of_items(self, items: Array) -> Array:
        """The covariance that they add to each item."""
        problem, timeline = self.side.problem, self.side.timeline
        dims, mask = problem.dims, problem.item_mask
        maps = _squared(self.roots)[timeline.blocks[self.side.terms]]
        maps[timeline.recurring] = _squared(np.tensordot(timeline.shares, self.roots, 1))
        by_item = np.einsum("jk,jkab->jab", items[:, :dims] ** 2, maps)
        by_item[:, dims, :dims] *= -1  # slopes shrink as ideal points stretch
        by_item[:, :dims, dims] *= -1
        places = np.minimum(np.arange(problem.item_size), dims)
        return by_item[:, places][:, :, places] * mask[:, :, None] * mask[:, None, :]

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Maps [draws, terms, dims, dims + 1]."""
        noise = even_normals(count, self.roots.shape[1], self.roots.shape[-1], rng=rng)
        maps = self.roots @ noise.transpose(1, 2, 0)
        return np.moveaxis(maps, -1, 0)[:, self.side.timeline.blocks]

    def reported(self, count: int, scale: Affine) -> Array:
        """Draws of the maps on the reported scale."""
        back = np.linalg.inv(np.block([[scale.matrix.T, scale.shift[:, None]],
                                       [np.zeros(len(scale.shift)), 1]]))  # fmt: skip
        return scale.matrix.T @ self.draws(count, np.random.default_rng(1)) @ back


def term_errors(shared: SharedErrors | None, scale: Affine) -> Array | None:
    if shared is None or shared.side.timeline.n_terms == 1:
        return None
    return shared.reported(_TERM_DRAWS, scale).astype(np.float32)


def warp_errors(side: ItemSide, marginals: Marginals) -> Array:
    """[warps, rows]: the errors that a body's members share because its items are uncertain, each
    one SD long. They hardly show in one score, and are most of the error of a party gap."""
    problem = side.problem
    warps = None
    if problem.is_body and not problem.shared_slope:
        sample = np.arange(0, problem.n_items, problem.n_items // _WARP_ITEMS + 1)
        warps = Warps.of(side, marginals, sample)
    if warps is None:
        return np.zeros((0, len(marginals.theta)))
    beyond = np.sqrt(np.maximum(1 - 1 / warps.softness, 0))
    return (beyond[:, None] * warps.at(marginals.theta[:, 0]))[:_WARPS]


def _squared(roots: Array) -> Array:
    return roots @ roots.swapaxes(-1, -2)


def once_standardised(variance: Array, theta: Array, folder: Path | None = None) -> Array:
    """Standardising a draw takes its errors' regression on (theta, 1) out of them."""
    count, (centre, covariance) = len(theta), moments_of(theta)
    unit = np.sqrt(np.diag(covariance) + mean_of(variance))

    def products(theta: Array) -> Array:
        """Of each two of (theta, 1), in a line for each pair."""
        x = np.vstack([((theta - centre) / unit).T, np.ones(len(theta))])
        return (x[:, None] * x).reshape(-1, len(theta))

    spread = summed(lambda own, at: np.einsum("pr,rk->pk", products(at), own), variance, theta)

    def left(variance: Array, theta: Array) -> Array:
        pairs = products(theta)
        leverage = pairs[:: len(unit) + 2].sum(0)[:, None] / count
        rest = variance * (1 - 2 * leverage) + np.einsum("pr,pk->rk", pairs, spread / count**2)
        return np.maximum(rest, _LEAST_LEFT * variance)

    return by_rows(folder, left, variance, theta)
