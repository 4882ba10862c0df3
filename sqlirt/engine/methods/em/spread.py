"""What independent marginals miss of the posterior's spread, and what standardising takes away."""

from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array, diagonal, with_one
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.methods.em.sweeps import Marginals


@dataclass(frozen=True)
class Gauge:
    """The Gaussian of the maps that move each era: a row's dimension k moves by (theta, 1) . map.

    Its precision has `blocks` [eras, dims, dims + 1, dims + 1] on the diagonal and `-cross` below.
    """

    blocks: Array
    cross: Array
    followed: Array  # [rows, dims]: the share of its era's move that a row makes

    @classmethod
    def of(cls, side: ItemSide, marginals: Marginals) -> "Gauge":
        own, cross = marginals.row_moments[:, 0], marginals.row_moments[:, 1]
        blocks = np.repeat(own[:, None], side.problem.dims, axis=1)
        diagonal(blocks)[:] += _item_stiffness(side, marginals)
        # A first row that its own prior holds neither follows the gauge nor holds it back in full.
        x, careers = with_one(marginals.theta), side.problem.subjects.careers
        pull = careers.pull * ~careers.follows
        held = np.minimum(pull[:, None] * diagonal(marginals.squares[0]), 0.999)
        slack = np.einsum("r,rk,ra,rb->rkab", careers.weights * pull, held, x, x)
        np.subtract.at(blocks, side.row_eras, slack)
        return cls(blocks, cross, 1 - held)

    def shared(self) -> Array:
        """The covariance of one map for all eras."""
        return np.linalg.inv(self.blocks.sum(0) - (self.cross + self.cross.swapaxes(1, 2)).sum(0))

    def covariances(self) -> Array:
        blocks = self._given_the_next()
        for era in range(len(blocks) - 2, -1, -1):
            carried = blocks[era] @ self.cross[era + 1].T
            blocks[era] += carried @ blocks[era + 1] @ carried.swapaxes(1, 2)
        return blocks

    def draws(self, noise: Array, whole: bool) -> Array:
        """Maps [draws, eras, dims, dims + 1], from standard normals of that shape."""
        blocks, cross = self._given_the_next(), self.cross
        values, vectors = np.linalg.eigh(blocks)
        maps = vectors * np.sqrt(np.maximum(values, 0))[..., None, :] @ noise[..., None]
        for era in range(len(blocks) - 2, -1, -1):
            maps[:, era] += blocks[era] @ cross[era + 1].T @ maps[:, era + 1]
        if not whole:
            columns = self.blocks - cross.swapaxes(1, 2)[:, None]
            columns[:-1] -= cross[1:, None]
            maps -= self.shared() @ (columns @ maps).sum(1, keepdims=True)
        return maps[..., 0]

    def _given_the_next(self) -> Array:
        """Each era's covariance, given the map of the era after it."""
        blocks, cross = self.blocks.copy(), self.cross
        for era in range(len(blocks)):
            if era:
                blocks[era] -= cross[era] @ blocks[era - 1] @ cross[era].T
            blocks[era] = np.linalg.inv(blocks[era])
        return blocks


def with_gauge(side: ItemSide, marginals: Marginals, whole: bool) -> tuple[Array, Array]:
    """The covariances of rows and items, with the freedom of each era to shift and stretch.

    Without `whole`, the freedom that all eras share is left out, as standardising removes it.
    """
    rows, items = marginals.squares[0], marginals.item_covariance
    if side.n_eras == 1 and not whole:
        return rows, items
    dims, problem = side.problem.dims, side.problem
    gauge, x = Gauge.of(side, marginals), with_one(marginals.theta)
    freedom = gauge.covariances() - (0 if whole else gauge.shared())

    rows, carried = rows.copy(), np.einsum("ra,rkab,rb->rk", x, freedom[side.row_eras], x)
    diagonal(rows)[:] += gauge.followed**2 * np.maximum(carried, 0)
    by_item = np.einsum("jk,jkab->jab", marginals.items[:, :dims] ** 2, freedom[side.eras])
    by_item[:, dims, :dims] *= -1  # slopes shrink as ideal points stretch
    by_item[:, :dims, dims] *= -1
    places, mask = np.minimum(np.arange(problem.item_size), dims), problem.item_mask
    return rows, items + by_item[:, places][:, :, places] * mask[:, :, None] * mask[:, None, :]


def _item_stiffness(side: ItemSide, marginals: Marginals) -> Array:
    """[eras, dims, dims + 1]: the curvature that the items' prior gives each entry of a map."""
    dims = side.problem.dims
    forms = side.problem.items.forms(marginals.item_hypers)
    moments = side.moments(marginals.items, marginals.item_covariance)
    precisions = diagonal(forms)[:, : dims + 1]
    stiffness = np.einsum("ewk,wl->ekl", diagonal(moments)[..., :dims], precisions)
    # A stretch also feels the curvature of 1 / s and of log s.
    pressure = np.einsum("wkb,ewkb->ek", forms[:, :dims], moments[:, :, :dims])
    count = diagonal(marginals.row_moments[:, 3])[:, :dims] - moments[:, :1, -1, -1]
    diagonal(stiffness[..., :dims])[:] += np.maximum(2 * pressure + count, 0)
    if side.problem.shared_slope:
        return stiffness + 1e-9
    # Uncertain items give way: take off the variance of their force (Louis 1982).
    mean, covariance = (
        marginals.items[:, : dims + 1],
        marginals.item_covariance[:, :dims, : dims + 1],
    )
    variance = diagonal(marginals.item_covariance)[:, : dims + 1]
    unknown = (
        (mean[:, :dims, None] ** 2 + variance[:, :dims, None]) * variance[:, None]
        + variance[:, :dims, None] * mean[:, None] ** 2
        + covariance * (2 * mean[:, :dims, None] * mean[:, None] + covariance)
    ) * precisions.sum(0) ** 2
    missing = np.zeros_like(stiffness)
    np.add.at(missing, side.eras, unknown)
    return np.maximum(stiffness - missing, 0.1 * stiffness) + 1e-9


def once_standardised(variance: Array, centred: Array) -> Array:
    """Standardising a draw takes its errors' regression on (theta, 1) out of them."""
    x = with_one(centred / np.sqrt(centred.var(0) + variance.mean(0)))
    leverage = np.einsum("ra,ra->r", x, x)[:, None] / len(x)
    spread = np.einsum("rk,ra,rb->kab", variance, x, x) / len(x) ** 2
    left = variance * (1 - 2 * leverage) + np.einsum("ra,kab,rb->rk", x, spread, x)
    return np.maximum(left, 0.01 * variance)
