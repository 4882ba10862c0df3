"""From moments on the reported scale to the estimates that a version keeps."""

from dataclasses import replace

import numpy as np
import polars as pl

from sqlirt.data import Draws, Estimates, FitCounts
from sqlirt.engine.arrays import Array
from sqlirt.engine.methods.mcmc.diagnostics import summarise
from sqlirt.engine.methods.mcmc.sampling import Sampled
from sqlirt.engine.occurrences.cells import Cells, CellShard, row_sums
from sqlirt.engine.occurrences.lattice import Lattice
from sqlirt.engine.occurrences.moments import HYPERPARAMETERS, Moments
from sqlirt.engine.occurrences.normals import Normals
from sqlirt.engine.priors import Line
from sqlirt.engine.summary import Z_95, hyperparameter_table
from sqlirt.likelihoods import Occurrence

_WIDEST_ACCOUNTS = 2.0  # their SD, over that of the users


def estimates(
    moments: Moments, sampled: Sampled | None, turn: float
) -> tuple[Estimates, Estimates, dict[str, Estimates]]:
    """Ideal points, intercepts and items. The scale has been mirrored where `turn` is negative."""
    rows, items = (sampled.theta, sampled.items) if sampled else (None, None)
    beta, tau = _column(moments.items, 0, items, turn), _column(moments.items, 1, items, 1)
    tau = replace(tau, mean=-tau.mean, lower=-tau.upper, upper=-tau.lower)
    theta, intercept = _column(moments.rows, 0, rows, turn), _column(moments.rows, 1, rows, 1)
    return theta, intercept, {"beta": beta, "tau": tau}


def _column(side: Normals, at: int, drawn: Estimates | None, turn: float) -> Estimates:
    """The slopes or the levels. Drawn ones keep the skew of their intervals."""
    mean, sd = side.mean[at][:, None], side.sd[at][:, None]
    if drawn is None:
        return Estimates(mean, sd, mean - Z_95 * sd, mean + Z_95 * sd)
    own = Estimates(**{name: values[:, at, None] for name, values in vars(drawn).items()})
    ends = np.array([own.lower - own.mean, own.upper - own.mean]) / own.sd
    lower, upper = mean + sd * np.sort(np.sign(turn) * ends, axis=0)
    return replace(own, mean=mean, sd=sd, lower=lower, upper=upper)


def joint_draws(sampled: Sampled, theta: Estimates, hypers: Array, turn: float) -> Draws:
    rate = np.sign(turn) * theta.sd[:, 0] / sampled.theta.sd[:, 0]
    draws = sampled.draws.theta[..., 0] * rate.astype(np.float32)
    draws += (theta.mean[:, 0] - rate * sampled.theta.mean[:, 0]).astype(np.float32)
    return Draws(draws[..., None], None, hypers.reshape(*draws.shape[:2], -1).astype(np.float32))


def hyperparameters(
    hypers: Array, sampled: Sampled | None, dispersion: float | None
) -> pl.DataFrame:
    lines = [Line(draws, name) for draws, name in zip(hypers.T, HYPERPARAMETERS, strict=True)]
    if sampled:
        found = summarise(hypers.reshape(len(sampled.draws.theta), -1, len(lines)))
    else:
        found = Estimates(hypers.mean(0), hypers.std(0), *np.quantile(hypers, [0.025, 0.975], 0))
    table = hyperparameter_table(lines, found)
    if dispersion is None:
        return table
    return pl.concat(
        [table, pl.DataFrame({"name": "dispersion", "mean": dispersion})], how="diagonal"
    )


def positions(moments: Moments) -> Estimates:
    """Where a user of the usual activity is likeliest to follow: the top of the parabola
    (beta + tilt) theta + bend theta^2. Where it has no top, or a very flat one, the accounts are
    spread as widely as is allowed."""
    beta, (_, tilt, bend, *_) = moments.items.mean[0], moments.hypers.T
    unit = np.square(moments.rows.mean[0].std()) + moments.rows.covariance[0].mean()
    rate = 1 / np.maximum(-2 * bend, (beta.std() + 1e-12) / (_WIDEST_ACCOUNTS * unit**0.5))
    (of_rate, both), (_, of_origin) = np.cov(rate, rate * tilt)
    variance = moments.items.covariance[0] * np.square(rate).mean()
    variance += beta * (beta * of_rate + 2 * both) + of_origin
    mean, sd = (beta * rate.mean() + (rate * tilt).mean())[:, None], np.sqrt(variance)[:, None]
    return Estimates(mean, sd, mean - Z_95 * sd, mean + Z_95 * sd)


def fit_counts(cells: Cells, moments: Moments, step: float) -> tuple[FitCounts, FitCounts]:
    """By row and by item: the log likelihood of all pairs, at the posterior means."""
    rows, items = moments.rows.points, moments.items.points
    zeros = cells.zeros(rows, step)
    table = zeros.over_items(items, np.ones((1, len(items))))[2]
    shared = zeros.lattice, table, items, cells.likelihood
    by_row, by_item, by_node = [], 0.0, 0.0
    for own, of_items, of_nodes in cells.executor.each(_log_likelihoods, *shared, by_row=[rows]):
        by_row.append(own)
        by_item, by_node = by_item + of_items, by_node + of_nodes
    by_item = by_item - zeros.over_nodes(items, np.asarray(by_node))[2, 2]
    return FitCounts(np.concatenate(by_row)), FitCounts(np.asarray(by_item))


def _log_likelihoods(
    shard: CellShard,
    rows: Normals,
    lattice: Lattice,
    table: Array,
    items: Normals,
    likelihood: Occurrence,
) -> tuple[CellShard, tuple[Array, Array, Array]]:
    """Each row's whole, each item's from the stored cells, and the rows by node."""
    cells = shard.cells()
    item, (theta, intercept) = (
        cells.items.astype(np.intp),
        rows.mean.repeat(np.diff(cells.offsets), 1),
    )
    eta = intercept + items.mean[0][item] * theta + items.mean[1][item]
    stored = cells.values * eta + likelihood.log_base(cells.values)
    by_row = row_sums(cells, stored) - lattice.average(table, rows)[0]
    by_node = lattice.spread(rows, np.ones(len(rows)))
    return shard, (by_row, np.bincount(item, stored, len(items)), by_node)
