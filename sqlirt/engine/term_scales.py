"""The posterior of each term's location and scale, to second order.

A map g moves dimension k of a term's rows by (theta, 1) . g[k], and the items follow. What resists
is the subjects' prior, the items' prior, and the votes on items that recur in terms which move
differently. Those are the posterior's softest directions: sweeps crawl along them, and independent
marginals miss their variance.
"""

from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array, diagonal
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import gauge
from sqlirt.engine.priors.items import determined_shares
from sqlirt.engine.walk_tables import map_force

# The force is known only roughly, and the softest maps would magnify its error a thousandfold. On
# the General Assembly, sweeps diverged with no damping, and took 116 at 0.02 and 72 at this.
_DAMPING = 0.1
_FASTEST_FALL = 0.3  # of the log of the drift's variance, in a sweep
_LONGEST_STEP = 0.3  # of a map's entry; past it the second order no longer holds


@dataclass(frozen=True)
class TermScales:
    """Matrices are [dims, size, size], over the dims + 1 entries of each block of terms."""

    side: ItemSide
    beta: Array
    subjects: Array  # the precision from the subjects' prior, the same for each dimension
    free: Array  # from all that resists, where the items follow
    held: Array  # the same, where the items stand still

    @classmethod
    def of(
        cls, side: ItemSide, tables: Array, items: Array, covariance: Array, hypers: Array
    ) -> "TermScales":
        """`tables` are the rows' by term, and `hypers` the items' hyperparameters."""
        timeline, dims = side.timeline, side.problem.dims
        beta, information = items[:, :dims], _information(side, covariance, hypers)
        subjects = _subject_precision(tables, timeline.blocks)
        by_item = np.einsum("jk,jab->jkab", beta**2, information)
        votes = _by_block(side, by_item)
        shares, recurring = timeline.shares, by_item[timeline.recurring]
        own = _block_diagonal(np.einsum("jt,jkab->tkab", shares, recurring))
        tie = own - _tied(shares, recurring)
        if side.problem.shared_slope:  # which no term can stretch alone
            tie += _against_the_mean(votes * np.diag([1.0, 0.0]))
        counts = np.zeros_like(votes)  # the curvature of the Jacobian's log
        force = diagonal(tables[:, gauge.FORCE_TABLE])[:, :dims]
        counts[:, range(dims), range(dims), range(dims)] = _summed(force, timeline.blocks)
        prior = subjects + _block_diagonal(counts) + 1e-9 * np.eye(len(subjects))
        free = prior + tie + _item_precision(side, items, covariance, hypers)
        return cls(side, beta, subjects, free, free - tie + _block_diagonal(votes))

    def _with_drift(self, precision: Array, hypers: Array) -> Array:
        """The precision of the maps and the drift's shifts together."""
        if not (drift := self.side.problem.subjects.drift):
            return precision
        levels = self._levels()
        coupling = np.broadcast_to(-self.subjects @ levels, (len(precision), *levels.shape))
        own = -levels.T @ coupling + np.eye(levels.shape[1]) / drift.parts(hypers)[1]
        return np.block([[precision, coupling], [coupling.swapaxes(1, 2), own]])

    def _levels(self) -> Array:
        """[size, shifts]: each shift of the drift, as a map."""
        drift, blocks = self.side.problem.subjects.drift, self.side.timeline.blocks
        assert drift
        levels = np.zeros((blocks[-1] + 1, drift.dims + 1, drift.basis.shape[1]))
        levels[blocks, -1] = drift.basis
        return levels.reshape(-1, levels.shape[-1])

    def covariance(self, drift_hypers: Array) -> Array:
        """Of the maps, beyond what the rows would have if the items were known."""
        size = len(self.subjects)
        free, held = (
            np.linalg.inv(self._with_drift(precision, drift_hypers))[:, :size, :size]
            for precision in (self.free, self.held)
        )
        return free - held

    def step(
        self, tables: Array, moved: Array, covariance: Array, drift_hypers: Array
    ) -> tuple[Array, Array]:
        """A Newton step of the maps [blocks, dims, dims + 1] within each era, and the drift's
        new hyperparameters. It answers the force on the rows from the items having `moved`."""
        side, dims, size = self.side, self.beta.shape[1], len(self.subjects)
        timeline, drift = side.timeline, side.problem.subjects.drift
        square = covariance + np.eye(moved.shape[1]) * (diagonal(covariance) == 0)[:, None]
        gradient = np.linalg.solve(square, moved[..., None])[..., 0]
        pushed = np.c_[gradient[:, :dims], -gradient[:, dims:].sum(1)]
        force = -_by_block(side, self.beta[:, :, None] * pushed[:, None])
        force = force.swapaxes(0, 1).reshape(dims, size, 1)
        right = force
        if drift:
            shifts, variance = drift.parts(drift_hypers)
            on_shifts = -drift.basis.T @ map_force(tables)[..., -1] - shifts / variance
            right = np.concatenate([force, on_shifts.T[..., None]], axis=1)
        damped = self.free + _DAMPING * (self.held - self.free)
        step = np.linalg.solve(self._with_drift(damped, drift_hypers), right)
        # The gauge moves whole eras, so that part is taken out.
        era = np.r_[0, np.cumsum(~np.isin(np.unique(timeline.blocks, True)[1][1:],
                                          timeline.inner_starts))]  # fmt: skip
        eras = np.kron(np.eye(era[-1] + 1)[era], np.eye(dims + 1))
        step[:, :size] -= eras @ np.linalg.solve(eras.T @ damped @ eras, eras.T @ force)
        step *= _LONGEST_STEP / max(np.abs(step).max(), _LONGEST_STEP)
        maps = step[:, :size].reshape(dims, -1, dims + 1).swapaxes(0, 1)
        if side.problem.shared_slope:
            maps[..., 0] = 0
        if drift:
            unknown = diagonal(np.linalg.inv(self._with_drift(self.free, drift_hypers)))[:, size:]
            determined = (1 - unknown / variance).sum()
            new = drift.with_variance(shifts + step[:, size:, 0].T, determined, None)
            # Shifts that are still on their way would pass for small ones.
            drift_hypers = np.r_[new[:-1], max(new[-1], drift_hypers[-1] - _FASTEST_FALL)]
        return maps, drift_hypers


def by_item(side: ItemSide, by_block: Array) -> Array:
    """Each item's mean, over its votes, of a quantity by block."""
    timeline = side.timeline
    values = by_block[timeline.blocks[side.terms]]
    values[timeline.recurring] = np.tensordot(timeline.shares, by_block, 1)
    return values


def _by_block(side: ItemSide, values: Array) -> Array:
    """Sums of a quantity by item, shared out as the item's votes are."""
    timeline, own = side.timeline, values.copy()
    own[timeline.recurring] = 0
    sums = _summed(own, timeline.blocks[side.terms], timeline.shares.shape[1])
    return sums + np.tensordot(timeline.shares.T, values[timeline.recurring], 1)


def _summed(values: Array, groups: Array, count: int = 0) -> Array:
    columns = [np.bincount(groups, column, count) for column in values.reshape(len(values), -1).T]
    return np.transpose(columns).reshape(-1, *values.shape[1:])


def _block_diagonal(blocks: Array) -> Array:
    """From [blocks, dims, dims + 1, dims + 1]."""
    count, dims, n, _ = blocks.shape
    square = np.zeros((dims, count, n, count, n))
    square[:, range(count), :, range(count)] = blocks
    return square.reshape(dims, count * n, count * n)


def _tied(shares: Array, weights: Array) -> Array:
    """The sum over items of (shares shares') x weights."""
    count, (_, dims, n, _) = shares.shape[1], weights.shape
    square = np.empty((dims, count, n, count, n))
    for k, a, b in np.ndindex(dims, n, n):
        square[k, :, a, :, b] = shares.T * weights[:, k, a, b] @ shares
    return square.reshape(dims, count * n, count * n)


def _against_the_mean(blocks: Array) -> Array:
    """The precision of maps that are each drawn, by their block, toward a free common map."""
    stacked = blocks.swapaxes(0, 1).reshape(blocks.shape[1], -1, blocks.shape[-1])
    common = stacked @ np.linalg.pinv(blocks.sum(0)) @ stacked.swapaxes(1, 2)
    return _block_diagonal(blocks) - common


def _subject_precision(tables: Array, blocks: Array) -> Array:
    count, n = blocks[-1] + 1, tables.shape[-1]
    half = np.zeros((count, count, n, n))
    np.add.at(half, (blocks, blocks), tables[:, gauge.OWN_TABLE] / 2)
    np.subtract.at(half, (blocks[1:], blocks[:-1]), tables[1:, gauge.CROSS_TABLE])
    half = half.swapaxes(1, 2).reshape(count * n, count * n)
    return half + half.T


def _information(side: ItemSide, covariance: Array, hypers: Array) -> Array:
    problem, dims = side.problem, side.problem.dims
    picked = np.c_[np.tile(np.arange(dims), (len(covariance), 1)), dims + side.medians]
    square = covariance[np.arange(len(picked))[:, None, None], picked[:, :, None], picked[:, None]]
    if problem.shared_slope:  # taken to be as well known from each item as its threshold is
        square = square[:, 1:, 1:] * np.eye(2)
    prior = problem.items.precisions(hypers).sum(1)[side.terms, :-1, :-1]
    sign = np.r_[np.ones(dims), -1]
    values, vectors = np.linalg.eigh((np.linalg.inv(square) - prior) * np.outer(sign, sign))
    return vectors * np.maximum(values, 0)[:, None] @ vectors.swapaxes(1, 2)


def _item_precision(side: ItemSide, items: Array, covariance: Array, hypers: Array) -> Array:
    """What the items' prior adds, once uncertain items and a learned prior have given way."""
    prior, dims, blocks = side.problem.items, side.problem.dims, side.timeline.blocks
    precisions, (moments, mean_moments) = (
        prior.precisions(hypers),
        side.both_moments(items, covariance, hypers),
    )
    count, diagonals = moments[:, :, -1, -1], diagonal(precisions)[..., : dims + 1]
    stiffness = np.einsum("twk,twl->tkl", diagonal(moments)[..., :dims], diagonals)
    # A stretch also feels the curvature of 1 / s and of log s.
    pressure = np.einsum("twkb,twkb->tk", precisions[:, :, :dims], moments[:, :, :dims])
    diagonal(stiffness[..., :dims])[:] += np.maximum(2 * pressure - count[:, :1], 0)
    shares = determined_shares(precisions, moments, mean_moments) ** (2, 1)
    if not prior.sets_scale:  # the pseudo-items act in series with the items
        pseudo = prior.hyperprior(hypers).degrees / np.maximum(count, 1e-9)
        shares = shares * pseudo / (shares + pseudo)
    stiffness *= shares.repeat([dims, 1], axis=1)[:, None]
    by_block = _summed(stiffness, blocks)[..., None] * np.eye(dims + 1)
    return _block_diagonal(by_block) if prior.sets_scale else _against_the_mean(by_block)
