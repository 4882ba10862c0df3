"""The loop of `Gibbs()`: warm up, draw, and draw on until every parameter has mixed."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from sqlirt.data import Draws, Estimates, Progress
from sqlirt.engine.arrays import Array, diagonal
from sqlirt.engine.identify.conventions import Frame
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.methods.mcmc.chain import Chain
from sqlirt.engine.methods.mcmc.diagnostics import summarise
from sqlirt.engine.methods.mcmc.kinds import new_chains
from sqlirt.engine.priors import Line
from sqlirt.engine.problem import Problem
from sqlirt.engine.summary import Summary, hyperparameter_table
from sqlirt.engine.uncertainty.shared_errors import SharedErrors, term_errors
from sqlirt.errors import SqlirtError
from sqlirt.spec import Gibbs, Resources
from sqlirt.threads import available_memory

_BATCH_VOTES = 50_000_000  # a chain reports back after about this much work
_SPARE_BYTES = 1_000_000_000  # for draws beyond those asked for; past it, sweeps are thinned
_HOPELESS = 1.3  # an R-hat at the first cap that a few more sweeps will not mend
# A run that falls short is made this much longer than it seems to need, within these factors.
_SPARE, _GROWTH = 1.2, (1.3, 3)
# Chains that end this far from EM's answer have left its mode. They can agree with each other long
# before they have been back often enough to weigh it, so they run for at least so many sweeps. The
# distance is 3.2 on the Court of 1949, and under 0.4 on its other terms.
_ANOTHER_MODE, _SWEEPS_FOR_MODES = 2.5, 20_000
_PEAK_COPIES = 2.5  # of the draws, while they are joined and summarised


def check_memory(n_values: int, method: Gibbs) -> None:
    needed = _PEAK_COPIES * 4 * n_values * method.chains * method.draws
    if needed > (available := available_memory()):
        raise SqlirtError(
            f"{method.chains} chains of {method.draws:,} draws need {needed / 1e9:,.1f} GB here, "
            f"and {available / 1e9:,.1f} GB are free. Keep fewer draws, or use EM()."
        )


def values_a_draw(problem: Problem) -> int:
    return len(problem.terms) * problem.dims + problem.parameter_mask.size


class Mixing(NamedTuple):
    """The highest R-hat and the lowest ESS of any parameter."""

    rhat: float
    ess: float

    @classmethod
    def of(cls, *parts: tuple[Estimates, Array | bool]) -> "Mixing":
        """Each part has a mask of the parameters that exist. A constant passes, as two
        standardised points are."""
        rhat, ess = 1.0, np.inf
        for part, exists in parts:
            assert part.rhat is not None and part.ess_bulk is not None and part.ess_tail is not None
            moving = (part.sd > 1e-5) & exists
            rhat = part.rhat[moving].max(initial=rhat)
            ess = np.minimum(part.ess_bulk, part.ess_tail)[moving].min(initial=ess)
        return cls(rhat, ess)

    def shortfall(self, method: Gibbs) -> float:
        """About how many times as many sweeps are needed."""
        return float(max(method.min_ess / self.ess, (self.rhat - 1) / (method.max_rhat - 1)))


def sample(
    side: ItemSide,
    start: Marginals,
    frame: Frame,
    methods: Sequence[Gibbs],
    resources: Resources,
    progress: Progress,
    is_mode: bool = False,
) -> Summary:
    """From any approximation, which `is_mode` if it has converged. The first of `methods` sets up
    the chains. Where they reach its cap, the next one's bars and cap apply."""
    problem, first = side.problem, methods[0]

    def has_left(drawn: Estimates) -> bool:
        variance = diagonal(frame.scale.row_covariance(start.covariance)) + drawn.sd**2
        squares = (frame.scale.rows(start.theta) - drawn.mean) ** 2
        return is_mode and bool((squares > _ANOTHER_MODE**2 * variance).any())

    with workers(min(resources.n_threads, first.chains)) as (run, stop):
        chains = _VoteChains(side, start, frame, first, run, stop, progress)
        found = converge(chains, methods, values_a_draw(problem), problem.parameter_mask, has_left)
    shared = SharedErrors.of(side, start, not frame.conventions.standard)
    chains.items[..., ~problem.parameter_mask] = np.nan
    return Summary(
        theta=found.theta,
        items=found.items,
        item_covariance=item_covariance(chains.items, found.items.mean),
        hyperparameters=hyperparameter_table(chains.lines, found.hypers),
        draws=found.draws,
        converged=found.converged,
        convergence=found.convergence,
        sweeps=found.sweeps,
        method=Gibbs.name,
        term_errors=term_errors(shared, frame.scale),
    )


def more_sweeps(sweeps: int, shortfall: float, method: Gibbs) -> int:
    return min(int(sweeps * np.clip(_SPARE * shortfall, *_GROWTH)), method.draw_cap)


class Sampled(NamedTuple):
    theta: Estimates
    items: Estimates
    hypers: Estimates
    draws: Draws
    converged: bool
    convergence: str
    sweeps: int


def converge(
    chains: "Chains",
    methods: Sequence[Gibbs],
    n_values: int,
    item_mask: Array | bool = True,
    has_left: Callable[[Estimates], bool] = lambda theta: False,
) -> Sampled:
    first, run = methods[0], chains.run
    wanted = max(2 * first.draws, int(16 * first.min_ess / first.chains))
    most_kept = max(first.draws, min(wanted, _SPARE_BYTES // (4 * first.chains * n_values)))
    chains.warm_up(first.warmup)
    sweeps, (method, *later) = first.draws, methods
    for_modes, modes = min(first.draw_cap, _SWEEPS_FOR_MODES), ""
    while True:
        chains.draw_until(sweeps, most_kept)
        if sweeps >= method.draw_cap and later:
            method, *later = later
        is_capped = sweeps >= method.draw_cap
        theta, hypers = summarise(chains.theta, run), summarise(chains.hypers)
        mixing = Mixing.of((theta, True), (hypers, True))
        if mixing.shortfall(method) <= 1 or sweeps >= first.draw_cap:  # items take longest
            items = summarise(chains.items, run)
            mixing = Mixing.of((theta, True), (hypers, True), (items, item_mask))
        shortfall = mixing.shortfall(method)
        if shortfall <= 1 and sweeps < for_modes and has_left(theta):
            sweeps, modes = for_modes, " The posterior has a second mode, so the chains ran longer."
            continue
        if shortfall <= 1 or is_capped or (method is not first and mixing.rhat > _HOPELESS):
            break
        sweeps = more_sweeps(sweeps, shortfall, method)
    draws, converged = Draws(chains.theta, chains.items, chains.hypers), shortfall <= 1
    verdict = convergence_of(mixing, method, chains.sweeps, converged) + modes
    return Sampled(theta, items, hypers, draws, converged, verdict, first.warmup + chains.sweeps)


@contextmanager
def workers(threads: int) -> Iterator[tuple[Callable[..., Iterable[Any]], threading.Event]]:
    """A `map`, and the signal that stops the chains if the caller is interrupted."""
    stop = threading.Event()
    pool = ThreadPoolExecutor(threads, "sqlirt")
    try:
        yield (pool.map if threads > 1 else map), stop
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def sweeps_at_once(*sides: ItemSide) -> int:
    return max(_BATCH_VOTES // int(sum(side.counts.sum() + 20_000 for side in sides)), 1)


class Chains(ABC):
    """The chains and their aligned draws so far, each array [chains, draws, ...]."""

    theta: Array
    items: Array
    hypers: Array

    def __init__(
        self,
        chains: Sequence[Any],
        batch: int,
        run: Callable[..., Iterable[Any]],
        stop: threading.Event,
        progress: Progress,
    ) -> None:
        """A chain has `warm_up` and `draw`, and reports back after `batch` sweeps."""
        self._chains, self._batch, self.run = chains, batch, run
        self._stop, self._progress = stop, progress
        self._thin, self.sweeps = 1, 0

    def warm_up(self, count: int) -> None:
        for first in range(0, count, self._batch):
            self._progress("Warming up", first, count)
            size = min(self._batch, count - first)
            self._each(methodcaller("warm_up", first, size, self._stop))

    def _each(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        return list(self.run(lambda chain: work(chain, *arguments), self._chains))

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

    @abstractmethod
    def _aligned(self, chain: Any, count: int) -> tuple[Array, Array, Array]:
        """The chain's next draws of the rows, the items and the hyperparameters."""


class _VoteChains(Chains):
    def __init__(
        self,
        side: ItemSide,
        start: Marginals,
        frame: Frame,
        method: Gibbs,
        run: Callable[..., Iterable[Any]],
        stop: threading.Event,
        progress: Progress,
    ) -> None:
        self._problem = side.problem
        self._frame = frame
        chains = new_chains(side, start, np.random.default_rng(method.seed).spawn(method.chains))
        super().__init__(chains, sweeps_at_once(side), run, stop, progress)
        self.lines: list[Line] = []

    def _aligned(self, chain: Chain, count: int) -> tuple[Array, Array, Array]:
        theta, items, subject_hypers, item_hypers = chain.draw(count, self._thin, self._stop)
        if self._stop.is_set():
            return theta, items, item_hypers
        scale, problem = self._frame.align(theta), self._problem
        lines = problem.subjects.report(subject_hypers, scale)
        lines += problem.items.report(item_hypers, scale, scale)
        self.lines = lines
        hypers = np.array([line.draws for line in lines], np.float32).reshape(len(lines), count)
        return scale.rows(theta), scale.items(items, problem.likelihood.extras), hypers.T


def item_covariance(items: Array, mean: Array) -> Array:
    total = np.zeros((*mean.shape, mean.shape[1]))
    for chain in items:
        centred = np.nan_to_num(chain - mean.astype(np.float32)).transpose(1, 2, 0).copy()
        total += centred @ centred.swapaxes(1, 2)
    return total / (items.shape[0] * items.shape[1] - 1)


def convergence_of(mixing: Mixing, method: Gibbs, sweeps: int, converged: bool) -> str:
    state = (
        f"{sweeps:,} sweeps a chain, the worst parameter has R-hat {mixing.rhat:.3f} and ESS "
        f"{mixing.ess:,.0f}"
    )
    if converged:
        return f"Converged: after {state}."
    return (
        f"Not converged: after {state}, where {method.max_rhat} and {method.min_ess:,.0f} are "
        "asked for. Raise max_draws of Gibbs(), or fit a simpler model."
    )
