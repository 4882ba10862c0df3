"""Samples the items of a job a batch at a time, with all else as EM's Gaussians.

A batch's rows get their cavity as prior: their marginal, less what the batch's votes gave it. The
draws then replace the marginals of those rows and items. That is expectation propagation with the
batch as one factor (Vehtari and others 2020).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import zip_longest
from math import ceil
from threading import Event
from typing import Any

import numpy as np

from sqlirt.data import Progress, SparseVotes
from sqlirt.engine.arrays import Array, diagonal, with_one
from sqlirt.engine.extras import Extras
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.item_side import ItemSide, count_votes
from sqlirt.engine.kernels import passes
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.methods.auto.moments import STRETCHES, estimate_moments
from sqlirt.engine.methods.em.propagation import Propagation
from sqlirt.engine.methods.em.solution import Solution
from sqlirt.engine.methods.mcmc.chain import Chain
from sqlirt.engine.methods.mcmc.hamiltonian import HamiltonianChain
from sqlirt.engine.methods.mcmc.kinds import new_chains
from sqlirt.engine.methods.mcmc.sampling import workers
from sqlirt.engine.parallel.executor import local_executor
from sqlirt.engine.parallel.shards import Shard, cut, joined, whole_block
from sqlirt.engine.priors import Density, ItemPrior, SubjectPrior
from sqlirt.engine.priors.careers import Careers
from sqlirt.spec import Resources

_BATCH_VOTES = 300_000  # as many as a job that is sampled whole
_CHAINS = 2
_MOST_THREADS = 4  # as for `Gibbs()`: a seventh of a sweep holds the GIL
# The chains draw until their error is an eighth of the accuracy bar, which
# tests/engine/test_auto.py holds a mended fit to. Counts are multiples of STRETCHES.
_MOST_ERROR, _FEWEST_DRAWS, _MOST_DRAWS = 0.03, 80, 400
_SPARE = 1.1  # times the draws that seem to be needed
# Sweeps of warm-up, and for each draw. Trajectories have one step size to tune, and local moves
# have one for each block.
_ON_TRAJECTORIES, _BY_LOCAL_MOVES = (40, 1), (200, 3)
_LEAST_PRECISION = 0.5  # of a cavity, which is the difference of two large numbers


@dataclass(frozen=True)
class _GivenPrior(ItemPrior):
    given: Density

    def precisions(self, hypers: Array) -> Array:
        return self.given.precisions

    def density(self, hypers: Array) -> Density:
        return self.given


def mend(
    solution: Solution, terms: Array, seed: int, resources: Resources, progress: Progress
) -> Marginals:
    side, old = solution.side, solution.marginals
    is_chosen = np.isin(side.terms, terms)
    is_chosen[side.timeline.recurring] = False  # their rows are tied by careers as well
    votes = joined(solution.executor.each(_votes_on, is_chosen))
    votes = votes.take(np.arange(votes.n_rows)[solution.patterns.of_row])
    copied = ("theta", "covariance", "items", "item_covariance")
    new = replace(old, **{name: getattr(old, name).copy() for name in copied})
    chosen_terms = np.unique(side.terms[is_chosen])
    by_term = [_batches(side, is_chosen & (side.terms == t)) for t in chosen_terms]
    total, done, rng = sum(map(len, by_term)), 0, np.random.default_rng(seed)
    threads = min(resources.n_threads, _MOST_THREADS)

    def sample(items: Array, rng: np.random.Generator) -> None:
        rows, own = _narrowed(votes, items, side.problem.n_items)
        if len(rows) > 2 * (side.problem.dims + 1):
            _sample_batch(side, new, rows, items, own, rng, run, stop)

    # Terms share no rows, so one's chains run while another's draws are summed up.
    with workers(threads // _CHAINS + 1) as (side_by_side, _), workers(threads) as (run, stop):
        progress("Mending", done, total)
        for turn in zip_longest(*by_term):
            batches = [items for items in turn if items is not None]
            for _ in side_by_side(sample, batches, rng.spawn(len(batches))):
                progress("Mending", done := done + 1, total)
    return new


def _votes_on(shard: Shard, items: Array) -> tuple[Shard, SparseVotes]:
    no_rows = np.zeros(len(shard.terms), bool)
    return shard, SparseVotes(*passes.votes_among(shard.block(), no_rows, items))


def _batches(side: ItemSide, is_chosen: Array) -> list[Array]:
    items = np.flatnonzero(is_chosen)
    return np.array_split(items, min(-(-side.counts[items].sum() // _BATCH_VOTES), len(items)))


def _narrowed(votes: SparseVotes, items: Array, n_items: int) -> tuple[Array, SparseVotes]:
    """The rows that voted on these items, and those votes."""
    place = np.full(n_items, -1, np.int32)
    place[items] = np.arange(len(items))
    kept = np.flatnonzero(place[votes.items] >= 0)
    offsets = np.searchsorted(kept, votes.offsets)
    rows = np.flatnonzero(np.diff(offsets))
    offsets = np.append(offsets[rows], len(kept))
    return rows, SparseVotes(offsets, place[votes.items[kept]], votes.values[kept])


def _sample_batch(
    whole: ItemSide,
    marginals: Marginals,
    rows: Array,
    items: Array,
    votes: SparseVotes,
    rng: np.random.Generator,
    run: Callable[..., Iterable[Any]],
    stop: Event,
) -> None:
    side, start = _batch(whole, marginals, rows, items, votes)
    chains = new_chains(side, start, rng.spawn(_CHAINS))
    has_gradients = isinstance(chains[0], HamiltonianChain)
    warm_up, thin = _ON_TRAJECTORIES if has_gradients else _BY_LOCAL_MOVES
    kept: list[Array] = []
    count, wanted = 0, _FEWEST_DRAWS

    def draw(chain: Chain) -> list[Array]:
        chain.warm_up(0, 0 if count else warm_up, stop)
        theta, values, *_ = chain.draw(wanted - count, thin, stop)
        return [] if stop.is_set() else _on_ems_scale(chain, start, theta, values)

    while count < wanted:
        new = map(np.stack, zip(*run(draw, chains), strict=True))
        kept = [np.hstack(both) for both in zip(kept, new, strict=True)] if kept else list(new)
        theta, values, *gradients = kept
        on_rows, on_items = gradients or (None, None)
        of_rows = estimate_moments(theta, on_rows, start.theta, start.covariance)
        of_items = estimate_moments(values, on_items, start.items, start.item_covariance)
        count, shortfall = wanted, (max(of_rows.error, of_items.error) / _MOST_ERROR) ** 2
        if shortfall > 1:
            wanted = min(STRETCHES * ceil(_SPARE * shortfall * count / STRETCHES), _MOST_DRAWS)
    marginals.theta[rows], marginals.covariance[rows], _ = of_rows
    marginals.items[items], marginals.item_covariance[items], _ = of_items


def _on_ems_scale(chain: Chain, start: Marginals, theta: Array, items: Array) -> list[Array]:
    """The draws, and after them any gradients. The term's location and scale stay EM's, which
    reports their error apart."""
    x = with_one(start.theta)
    lines = np.linalg.pinv(x) @ theta
    scale = Affine(lines[:, :-1], lines[:, -1]).inverse
    draws = [scale.rows(theta), scale.items(items) * chain.side.problem.item_mask]
    if not isinstance(chain, HamiltonianChain):
        return draws
    on_rows, on_items = chain.gradients(theta, items)
    stretch, shift = lines[:, 0], lines[:, 1]
    on_items[..., 0] = (on_items[..., 0] + shift * on_items[..., 1]) / stretch
    # A row can move only if the others keep the location and scale. Each gives way by its variance.
    loose = start.covariance[:, 0] * x
    giving = np.linalg.solve(x.T @ loose, loose.T)
    along = stretch * on_rows[..., 0]
    along = (along - along @ giving.T @ x.T) / (1 - np.einsum("ra,ar->r", x, giving))
    return [*draws, along[..., None], on_items]


def _batch(
    whole: ItemSide, marginals: Marginals, rows: Array, items: Array, votes: SparseVotes
) -> tuple[ItemSide, Marginals]:
    """The batch as a static problem, and EM's solution of it."""
    problem, term, dims = whole.problem, whole.terms[items[0]], whole.problem.dims
    precisions, log_odds = problem.items.density(marginals.item_hypers)
    given = Density(precisions[term : term + 1], log_odds)
    prior = _GivenPrior(dims, problem.items.sd, problem.shared_slope, 0 * whole.terms, 1, given)
    theta, ones, nobody = marginals.theta[rows], np.ones(len(rows)), np.zeros(len(rows), bool)
    careers = Careers(nobody, ones, theta, problem.subjects.careers.weights[rows], ~nobody)
    problem = replace(
        problem, votes=votes, n_levels=problem.n_levels[items], signs=problem.signs[items],
        subjects=SubjectPrior(careers, False, None), items=prior,
        terms=np.zeros(len(rows), np.int32),
    )  # fmt: skip
    item_state, row_state = marginals.item_state[items], marginals.row_state[rows]
    with local_executor(cut(problem, most=1), 1) as executor:
        side = count_votes(problem, executor)
        final = Propagation.of(side, executor, item_state, final=True)

    # One step under a unit prior at the mean shows the votes' gradient and information.
    unit_prior = row_state[:, :dims].astype(float), ones
    stepped, matrices, _ = final(whole_block(problem), row_state, unit_prior, ones)
    step, curvature = stepped - unit_prior[0], matrices[passes.CURVATURE_AT]
    gradient = step + np.einsum("rab,rb->ra", curvature, step)
    covariance = marginals.covariance[rows]
    cavity = np.linalg.inv(covariance) - np.linalg.inv(matrices[passes.COVARIANCE_AT])
    precision = np.maximum(diagonal(cavity).mean(1) + 1, _LEAST_PRECISION)
    careers = replace(
        careers, prior_precision=precision, prior_mean=theta - gradient / precision[:, None]
    )
    side = replace(side, problem=replace(side.problem, subjects=SubjectPrior(careers, False, None)))
    start = replace(
        marginals, theta=theta, covariance=covariance, lag_covariance=0 * covariance,
        curvature=curvature, items=marginals.items[items],
        item_covariance=marginals.item_covariance[items], subject_hypers=np.zeros(0),
        item_hypers=np.zeros(0), blocs=None, row_state=row_state, item_state=item_state,
        extras=Extras.start(problem),
    )  # fmt: skip
    return side, start
