"""The loop of `Gibbs()`: warm up, draw, and draw on until every ideal point has mixed."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import psutil

from sqlirt.data import Draws, Estimates, Progress
from sqlirt.engine.arrays import Array
from sqlirt.engine.identify.conventions import Frame
from sqlirt.engine.methods.em.report import term_errors
from sqlirt.engine.methods.em.solution import Solution
from sqlirt.engine.methods.em.spread import SharedErrors
from sqlirt.engine.methods.mcmc.bending import Bending
from sqlirt.engine.methods.mcmc.chain import Chain
from sqlirt.engine.methods.mcmc.curvature import Curvature
from sqlirt.engine.methods.mcmc.diagnostics import summarise
from sqlirt.engine.parallel.shards import cut, open_votes
from sqlirt.engine.priors import Line
from sqlirt.engine.problem import Problem
from sqlirt.engine.summary import Summary, hyperparameter_table
from sqlirt.errors import SqlirtError
from sqlirt.spec import Gibbs
from sqlirt.threads import available_threads

_BATCH_VOTES = 50_000_000  # a chain reports back after about this much work
_SPARE_BYTES = 1_000_000_000  # for draws beyond those asked for; past it, sweeps are thinned
_PEAK_COPIES = 2.5  # of the draws, while they are joined and summarised


def check_memory(problem: Problem, method: Gibbs) -> None:
    needed = _PEAK_COPIES * _bytes_a_draw(problem, method) * method.draws
    if needed > (available := psutil.virtual_memory().available):
        raise SqlirtError(
            f"{method.chains} chains of {method.draws:,} draws need {needed / 1e9:,.1f} GB here, "
            f"and {available / 1e9:,.1f} GB are free. Keep fewer draws, or use EM()."
        )


def _bytes_a_draw(problem: Problem, method: Gibbs) -> int:
    values = len(problem.terms) * problem.dims + problem.n_items * problem.item_size
    return 4 * method.chains * values


def sample(solution: Solution, frame: Frame, method: Gibbs, progress: Progress) -> Summary:
    problem = solution.side.problem
    wanted = max(2 * method.draws, int(16 * method.min_ess / method.chains))
    most_kept = max(method.draws, min(wanted, _SPARE_BYTES // _bytes_a_draw(problem, method)))
    with _workers(min(method.threads or available_threads(), method.chains)) as (run, stop):
        chains = Chains(solution, frame, method, run, stop, progress)
        chains.warm_up(method.warmup)
        sweeps = method.draws
        while True:
            chains.draw_until(sweeps, most_kept)
            theta = summarise(chains.theta, run)
            shortfall = _shortfall(theta, method)
            if shortfall <= 1 or sweeps >= method.draw_cap:
                break
            sweeps = min(int(sweeps * np.clip(1.2 * shortfall, 1.3, 3)), method.draw_cap)
        items = summarise(chains.items, run)
    dims = problem.dims
    shared = SharedErrors.of(solution.side, solution.marginals, not frame.conventions.standard)
    chains.items[..., ~problem.item_mask] = np.nan
    return Summary(
        theta=theta,
        items=items,
        item_covariance=_covariance(chains.items, items.mean),
        hyperparameters=hyperparameter_table(chains.lines, summarise(chains.hypers)),
        draws=Draws(
            chains.theta, chains.items[..., :dims], chains.items[..., dims:], chains.hypers
        ),
        converged=shortfall <= 1,
        convergence=_convergence(theta, method, chains.sweeps, shortfall <= 1),
        sweeps=method.warmup + chains.sweeps,
        method=Gibbs.name,
        term_errors=term_errors(shared, frame),
    )


@contextmanager
def _workers(threads: int) -> Iterator[tuple[Callable[..., Iterable[Any]], threading.Event]]:
    """A `map`, and the signal that stops the chains if the caller is interrupted."""
    stop = threading.Event()
    pool = ThreadPoolExecutor(threads, "sqlirt")
    try:
        yield (pool.map if threads > 1 else map), stop
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


class Chains:
    """The chains and their aligned draws so far, each array [chains, draws, ...]."""

    theta: Array
    items: Array
    hypers: Array

    def __init__(
        self,
        solution: Solution,
        frame: Frame,
        method: Gibbs,
        run: Callable[..., Iterable[Any]],
        stop: threading.Event,
        progress: Progress,
    ) -> None:
        self._problem = problem = solution.side.problem
        self._frame, self._run, self._stop, self._progress = frame, run, stop, progress
        block = open_votes(cut(problem, most=1)[0], keep_slices=True)[0].block()
        curvature = Curvature.of(solution.side, solution.marginals)
        bending = Bending.of(solution.side, solution.marginals)
        self._chains = [
            Chain(solution.side, block, solution.marginals, curvature, bending, rng)
            for rng in np.random.default_rng(method.seed).spawn(method.chains)
        ]
        self._batch = max(_BATCH_VOTES // int(solution.side.counts.sum() + 20_000), 1)
        self._thin, self.sweeps = 1, 0
        self.lines: list[Line] = []

    def warm_up(self, count: int) -> None:
        for first in range(0, count, self._batch):
            self._progress("Warming up", first, count)
            size = min(self._batch, count - first)
            self._each(Chain.warm_up, first, size, self._stop)

    def _each(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        return list(self._run(lambda chain: work(chain, *arguments), self._chains))

    def draw_until(self, sweeps: int, most_kept: int) -> None:
        kept = [[self.theta, self.items, self.hypers]] if self.sweeps else []
        while sweeps > most_kept * self._thin:
            self._thin *= 2
            kept = [[draws[:, ::-2][:, ::-1] for draws in kept[0]]]
        while count := min(max(self._batch // self._thin, 1), (sweeps - self.sweeps) // self._thin):
            self._progress("Sampling", self.sweeps, sweeps)
            kept.append([np.stack(p) for p in zip(*self._each(self._aligned, count), strict=True)])
            self.sweeps += count * self._thin
        parts = zip(*kept, strict=True)
        self.theta, self.items, self.hypers = (np.concatenate(part, axis=1) for part in parts)

    def _aligned(self, chain: Chain, count: int) -> tuple[Array, Array, Array]:
        theta, items, subject_hypers, item_hypers = chain.draw(count, self._thin, self._stop)
        if self._stop.is_set():
            return theta, items, item_hypers
        scale, problem = self._frame.align(theta), self._problem
        lines = problem.subjects.report(subject_hypers, scale)
        lines += problem.items.report(item_hypers, scale, scale)
        self.lines = lines
        hypers = np.array([line.draws for line in lines], np.float32).reshape(len(lines), count)
        return scale.rows(theta), scale.items(items), hypers.T


def _worst(theta: Estimates) -> tuple[float, float]:
    """The highest R-hat and the lowest ESS. A constant, as two standardised points are, passes."""
    assert theta.rhat is not None and theta.ess_bulk is not None and theta.ess_tail is not None
    moving = theta.sd > 1e-5
    ess = np.minimum(theta.ess_bulk, theta.ess_tail)
    return theta.rhat[moving].max(initial=1.0), ess[moving].min(initial=np.inf)


def _shortfall(theta: Estimates, method: Gibbs) -> float:
    """About how many times as many sweeps are needed."""
    rhat, ess = _worst(theta)
    return float(max(method.min_ess / ess, (rhat - 1) / (method.max_rhat - 1)))


def _covariance(items: Array, mean: Array) -> Array:
    total = np.zeros((*mean.shape, mean.shape[1]))
    for chain in items:
        centred = np.nan_to_num(chain - mean.astype(np.float32)).transpose(1, 2, 0).copy()
        total += centred @ centred.swapaxes(1, 2)
    return total / (items.shape[0] * items.shape[1] - 1)


def _convergence(theta: Estimates, method: Gibbs, sweeps: int, converged: bool) -> str:
    rhat, ess = _worst(theta)
    state = (
        f"{sweeps:,} sweeps a chain, the worst ideal point has R-hat {rhat:.3f} and ESS {ess:,.0f}"
    )
    if converged:
        return f"Converged: after {state}."
    return (
        f"Not converged: after {state}, where {method.max_rhat} and {method.min_ess:,.0f} are "
        "asked for. Raise max_draws, or fit a simpler model."
    )
