"""What `Auto()` does with EM's solution, and how it says why."""

from dataclasses import replace

import numpy as np

from sqlirt.data import Progress
from sqlirt.engine.arrays import Array
from sqlirt.engine.identify.conventions import Frame
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.methods.auto.mending import mend
from sqlirt.engine.methods.auto.strain import MOST_STRAIN, measure_strain
from sqlirt.engine.methods.em.solution import Solution
from sqlirt.engine.methods.mcmc.sampling import sample
from sqlirt.engine.summary import Summary
from sqlirt.spec import Gibbs, Resources

# A sweep costs about 10 ns for each unit of `_work`, as timed on courts, chambers and surveys.
_ROW_WORK, _ITEM_WORK, _SWEEP_WORK = 10, 20, 10_000
_TABLE_FACTOR = 8  # under a tabulated likelihood a sweep costs this much more, an item its square
_MOST_SAMPLED = 300_000  # a large state's house
_SERIES_FACTOR = 4  # a dynamic model takes about this many times the sweeps
_BLOCS_FACTOR = 4  # several sessions of a large house
_CHAIN_WORK = 1_000_000_000  # past it, a chain need only reach the second bars
_SECOND_ESS, _SECOND_RHAT, _SECOND_WORK = 100, 1.05, 3
_MOST_MENDED = 3_000_000  # votes

# A short record is held by its prior. A long one adds up the errors of all its items, and past
# this strain those came to half an SD and more.
_MISLEADING_STRAIN, _LONG_RECORD = 2.5, 50


def _work(side: ItemSide) -> int:
    problem = side.problem
    factor = 1 if problem.likelihood.is_compiled else _TABLE_FACTOR
    items = factor**2 * _ITEM_WORK * problem.item_mask.sum() / 2
    work = side.counts.sum() + _ROW_WORK * side.n_rows + items
    return int(work * problem.dims) + factor * _SWEEP_WORK


def needs_sampling(*solutions: Solution) -> bool:
    """False where EM holds, or where the job is too large to sample whole. A job has several
    solutions where it has named dimensions."""
    side, work = solutions[0].side, sum(_work(each.side) for each in solutions)
    is_series = side.timeline.n_terms > 1
    if work * (_SERIES_FACTOR if is_series else 1) <= _MOST_SAMPLED:
        return not solutions[0].converged or _most_strain(solutions) > MOST_STRAIN
    # Mending keeps the blocs' widths as EM found them, which in a split chamber are too small.
    has_blocs = bool(solutions[0].marginals.blocs) and side.problem.likelihood.is_compiled
    is_affordable = work <= _BLOCS_FACTOR * _MOST_SAMPLED
    return has_blocs and is_affordable and _most_strain(solutions) > _MISLEADING_STRAIN


def sampling_plan(seed: int, *solutions: Solution) -> tuple[list[Gibbs], str]:
    """The bars that the chains must reach in turn, and a sentence on why there are chains."""
    sweeps = min(_CHAIN_WORK // sum(_work(each.side) for each in solutions), 20_000)
    first = Gibbs(seed=seed, max_draws=sweeps)
    second = Gibbs(min_ess=_SECOND_ESS, max_rhat=_SECOND_RHAT, max_draws=_SECOND_WORK * sweeps)
    why = f"EM's approximation does not hold on these votes ({_shown(_most_strain(solutions))})"
    why = why if solutions[0].converged else "EM did not converge"
    return [first, second], f" It was sampled because {why}."


def sample_instead(
    solution: Solution, frame: Frame, seed: int, resources: Resources, progress: Progress
) -> Summary:
    plan, why = sampling_plan(seed, solution)
    start = solution.side, solution.marginals, frame
    summary = sample(*start, plan, resources, progress, is_mode=solution.converged)
    return replace(summary, convergence=summary.convergence + why)


def _most_strain(solutions: tuple[Solution, ...]) -> float:
    return max(measure_strain(each.side, each.marginals).max() for each in solutions)


def mended(solution: Solution, seed: int, resources: Resources, progress: Progress) -> Solution:
    """On a job too large to sample whole, the solution with its most strained terms sampled one
    by one. Its `verdict` says what was done."""
    side = solution.side
    strain = measure_strain(side, solution.marginals)
    if not solution.converged:
        return solution
    if strain.max() <= MOST_STRAIN:
        return replace(solution, verdict=f"Its approximation holds ({_shown(strain.max())}).")
    strained = np.argsort(-strain, kind="stable")[: np.count_nonzero(strain > MOST_STRAIN)]
    votes = np.bincount(side.terms, side.counts.sum(1), len(strain))[strained]
    is_mended = (np.cumsum(votes) <= _MOST_MENDED) & (not side.problem.likelihood.extras)
    verdict = f"Its approximation is strained ({_shown(strain.max())})."
    if is_mended.any():
        solution = replace(
            solution, marginals=mend(solution, strained[is_mended], seed, resources, progress)
        )
        verdict += f" {_part(strained[is_mended], len(strain))} were mended by sampling."
    left = strain[strained[~is_mended]]
    if not len(left):
        return replace(solution, verdict=verdict)
    verdict += f" {_part(left, len(strain))} are too many to sample"
    if side.problem.likelihood.bends:  # as on Senates 116 and 117, where mending did not help
        return replace(solution, verdict=f"{verdict}, and scores may be off by half an SD.")
    if left.max() < _MISLEADING_STRAIN or side.counts.sum() < _LONG_RECORD * side.n_rows:
        return replace(solution, verdict=f"{verdict}, and their error should be small.")
    verdict += ", and would mislead. Fit a part of them with where, or use Gibbs()."
    return replace(solution, verdict=verdict, misleads=True)


def _shown(strain: float) -> str:
    return f"strain {strain:.2f}, against a limit of {MOST_STRAIN:g}"


def _part(terms: Array, count: int) -> str:
    return "The votes" if count == 1 else f"The votes of {len(terms):,} of {count:,} terms"
