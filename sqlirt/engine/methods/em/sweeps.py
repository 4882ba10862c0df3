"""The loop of `EM()`. A sweep updates the rows, the items, the gauge and the hyperparameters."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sqlirt.data import Progress
from sqlirt.engine.arrays import Array, nearest_rotation
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import gauge
from sqlirt.engine.methods.em import rows
from sqlirt.engine.methods.em.grid import Grid, Nodes, suits_grid
from sqlirt.engine.methods.em.mixing import History, Mixer, damped
from sqlirt.engine.methods.em.term_scales import TermScales, by_item
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.priors import blocs
from sqlirt.engine.walk_tables import WalkTables

_GAUGE_SCANS = 3
_MOST_SHARP_SWEEPS = 5  # then the items really are too sharp for the grid, which is given up
_LONGEST_LEAP = 0.25  # of a slope, as a share of 1 + its size
_SWEEPS_BEFORE_BLOCS = 2  # those of a cold start that are not mixed
_NEARLY_STILL = 0.05  # in posterior SDs a sweep
# A hyperparameter's change is measured against the first. Those of the default prior of the items
# are not reported, and matter only through the items, so they have the second.
_HYPER_SD, _UNREPORTED_SD = 0.1, 1.0
_LARGEST = 5  # one ideal point may move this many times the tolerance of their average


@dataclass(frozen=True)
class Marginals:
    """The Gaussians at which the sweeps ended, on the scale of the prior."""

    theta: Array
    squares: Array  # [3, rows, dims, dims]: covariance, that with the row before, curvature
    items: Array
    item_covariance: Array
    row_tables: Array  # by term, as the gauge sees them
    excess_force: Array | float
    subject_hypers: Array
    item_hypers: Array
    divided: blocs.Blocs | None
    row_state: Array
    item_state: Array


def _still_to_go(steps: list[float]) -> float:
    """The sum of the steps to come, if they shrink as the slower of the last two did. Mixing keeps
    that sum within about one step even where they shrink slowly."""
    if len(steps) < 3:  # the first steps shrink quickly even where a slow direction is left
        return np.inf
    rate = max(b / (a + 1e-300) for a, b in pairwise(steps[-3:]))
    return steps[-1] * max(rate / (1 - rate), 0.3) if rate < 0.5 else steps[-1]


class Sweeps:
    def __init__(
        self, side: ItemSide, executor: Executor, state: Array, hypers: Array, progress: Progress
    ) -> None:
        self.side, self.executor, self.progress = side, executor, progress
        self.state, self.hypers = state, hypers
        self.count, self.distance = 0, np.inf
        self._n_subject_hypers = len(side.problem.subjects.start())
        self._is_member: Array | None = None  # then the subjects' hyperparameters are the blocs'
        self._mixing: Array | None = None
        self._slack, self._steadying = rows.SLACK, side.steadying_moments()
        self._grid, self._sharp_sweeps = Grid(side) if suits_grid(side) else None, 0

    @property
    def subject_hypers(self) -> Array:
        return self.hypers[: self._n_subject_hypers]

    @property
    def item_hypers(self) -> Array:
        return self.hypers[self._n_subject_hypers :]

    @property
    def _blocs(self) -> blocs.Blocs | None:
        is_member = self._is_member
        return None if is_member is None else blocs.Blocs(self.subject_hypers, is_member)

    def run(self, tolerance: float, most_sweeps: int, warm: bool) -> bool:
        """Sweep until the estimates stand still. A cold start's first sweeps are not mixed."""
        mixer, items, hypers = Mixer(), History(), History()
        steps: list[float] = []
        is_reviewed = False
        for number in range(most_sweeps):
            is_due = number == (0 if warm else _SWEEPS_BEFORE_BLOCS)
            if not is_reviewed and steps and steps[-1] < max(_NEARLY_STILL, tolerance):
                is_due = is_reviewed = True  # so that the start does not decide who is in a bloc
            if is_due and (self._review_members() if self._blocs else self._find_blocs()):
                mixer, items, hypers, steps = Mixer(), History(), History(), []
            state, change, learned, movements, mirrored = self._sweep(mixer.damping, warm)
            items = items.with_sweep(state, change)
            hypers = hypers.with_sweep(learned, (learned - self.hypers) / self._hyper_units())
            products = items.products() + (hypers.products() if len(learned) else 0)
            products += sum(movement.products[-len(products) :] for movement in movements)
            self.count += 1
            steps.append(self._distance(movements, change, hypers.changes[-1]))
            self.distance = steps[-1]
            if not np.isfinite(products).all():
                return False
            if mirrored or number <= (not warm):
                mixer.forget()
            self._mixing = mixer.weights(products)
            if self._grid:
                self._mixing = self._uphill(items, self._mixing)
            # Where many votes are alike, the slack in their cavities adds up to a jitter.
            self._slack = rows.SLACK * min(tolerance / 0.005, 1 if mixer.damping == 1 else 0.005)
            self.state = self._in_order(items.mixed(self._mixing), state)
            self.hypers = hypers.mixed(self._mixing)
            self.progress("Fitting", self.count, None)
            if _still_to_go(steps) < tolerance:
                return True
        return False

    def _uphill(self, items: History, weights: Array) -> Array:
        """A few items leave a long ridge, with a saddle on the way to a runaway slope. A sweep on
        the grid climbs, so a mixture that goes against it is turned round, and none leaps far."""
        size, plain = self.side.problem.item_size, np.eye(len(weights))[-1]
        result = items.results[-1][:, :size]
        leap = items.mixed(weights)[:, :size] - result
        sd = np.abs(items.results[-1][:, size :: size + 1]) + 1e-6
        change = items.changes[-1][:, :size]
        share = 1.0 if np.vdot(leap / sd + change, change) > 0 else -1.0
        longest = np.max(np.abs(leap[:, 0]) / (1 + np.abs(result[:, 0])))
        return plain + share * _LONGEST_LEAP / max(longest, _LONGEST_LEAP) * (weights - plain)

    def _hyper_units(self) -> Array:
        units = np.full(len(self.hypers), _HYPER_SD)
        if not self.side.problem.items.sets_scale:
            units[self._n_subject_hypers :] = _UNREPORTED_SD
        return units

    def _find_blocs(self) -> bool:
        """If the rows fall into two blocs, go on under that prior, and on its scale."""
        side, size = self.side, self.side.problem.item_size
        if not side.problem.may_have_blocs or self._grid:
            return False
        theta, sd = np.concatenate(self.executor.each(rows.states)).astype(float).T
        if (centres := blocs.find_centres(theta, sd**2, side.counts.sum() / len(sd))) is None:
            return False
        stretch = 2 / np.diff(centres)
        scale = Affine(stretch[None], -stretch * centres.mean())
        state = np.c_[scale.rows(theta[:, None]), sd * stretch]
        self.executor.each(rows.with_state, by_row=[state])
        self._is_member = blocs.find_members(*state.T)
        factors = self.state[:, size:].reshape(-1, size, size)
        mean, factors = scale.items(self.state[:, :size]), scale.items(factors.swapaxes(1, 2))
        self.state = np.c_[mean, factors.swapaxes(1, 2).reshape(len(mean), -1)]
        self.hypers = np.r_[blocs.start(), side.fitted_hypers(self.state, self.item_hypers)]
        self._n_subject_hypers, self._mixing = len(blocs.start()), None
        return True

    def _review_members(self) -> bool:
        """Whether that changed them."""
        assert self._blocs
        state, before = np.concatenate(self.executor.each(rows.states)), self._blocs.is_member
        self._is_member = blocs.find_members(*blocs.under_the_normal(*self._blocs, state))
        return bool((self._is_member != before).any())

    def _pass(self, final: bool) -> tuple[Array, Array, WalkTables, Nodes | None]:
        """The sums by slot, those for the blocs, the rows' tables, and the grid if one is used."""
        side, kernel = self.side, self.side.kernel
        nodes = self._grid.at(self.state, self.subject_hypers) if self._grid else None
        if self._grid and nodes is None:
            self._sharp_sweeps += 1
            self._grid = self._grid if self._sharp_sweeps < _MOST_SHARP_SWEEPS else None
        width = kernel.final_sums_size if final else kernel.sums_size
        inputs = rows.SweepInputs(
            side.problem.link, kernel.records(self.state), width, self.subject_hypers,
            side.timeline.n_terms, self._slack, self._mixing, final, nodes.table if nodes else None,
            self._blocs,
        )  # fmt: skip
        sums, bloc_sums, *walk = self.executor.total(rows.sweep, inputs)
        sums = nodes.item_sums(sums) if nodes else sums
        return sums, bloc_sums, WalkTables(*walk), nodes

    def _sweep(
        self, damping: float, linked: bool
    ) -> tuple[Array, Array, Array, list[rows.Movement], bool]:
        side, problem = self.side, self.side.problem
        sums, bloc_sums, walk, _ = self._pass(final=False)
        density = problem.items.density(self.item_hypers)
        mean, covariance, turned = side.kernel.newton(sums, self.state, *density)
        item_moments = side.moments(mean, turned, covariance)
        hyperprior = problem.items.hyperprior(self.item_hypers)
        edges = side.timeline.edges
        may_mirror = not (problem.signs.any() or (problem.shared_slope and len(edges) > 2))
        maps, mirrored = gauge.find_maps(
            self._gauge_tables(walk)[0], item_moments, density.forms, hyperprior, edges,
            problem.shared_slope, may_mirror, _GAUGE_SCANS,
        )  # fmt: skip
        if problem.dims > 1:
            self._undo_rotation(maps, item_moments, mean)
        subjects = self.subject_hypers
        if len(side.timeline.recurring) and not mirrored:
            subjects = self._move_terms(walk, mean, covariance, maps)
        state, change = gauge.advance_items(
            self.state, mean, covariance, problem.n_levels, maps, side.terms
        )
        movements = self.executor.each(rows.settle, maps, subjects, damping, linked)
        if self._blocs:
            subjects = blocs.update(bloc_sums, None)
        elif len(subjects):
            statistics = np.sum([movement.statistics for movement in movements], axis=0)
            subjects = problem.subjects.update(subjects, statistics, None, self._fitted_steps())
        items = self.item_hypers
        if len(items):
            items = problem.items.update(items, item_moments + self._steadying, hyperprior)
            items = problem.items.with_directions(items, turned[:, -1])
            if mirrored and len(edges) > 2:  # the eras no longer agree on the first direction
                items = side.fitted_hypers(state, problem.items.start())
            elif side.timeline.n_terms > 1:
                gauge.map_items(turned, problem.n_levels, maps, side.terms)
                means = side.moments(state[:, : problem.item_size].copy(), turned)
                items = problem.items.pool(items, item_moments, means)
        learned = np.concatenate([subjects, items])
        return damped(self.state, state, damping), change, learned, movements, mirrored

    def _gauge_tables(self, walk: WalkTables) -> tuple[Array, Array | float]:
        if not self.side.has_free_scale:
            return walk.as_stated(), 0.0
        excess = walk.excess_force(self.side.timeline)
        return walk.as_realised(excess), excess

    def _fitted_steps(self) -> float:
        problem, timeline = self.side.problem, self.side.timeline
        drift = problem.subjects.drift
        maps = (timeline.n_eras - 1) * problem.dims * (problem.dims + 1)
        return maps + (drift.size - 1 if drift else 0)

    def _move_terms(self, walk: WalkTables, mean: Array, covariance: Array, maps: Array) -> Array:
        """Add the moves of single terms to the items' `mean` and the rows' maps. Returns the
        subjects' hyperparameters, whose drift goes with them."""
        side, dims, tables = self.side, self.side.problem.dims, walk.as_stated()
        kept, drift = np.split(self.subject_hypers, [side.problem.subjects.n_reported])
        scales = TermScales.of(side, tables, mean, covariance, self.item_hypers)
        steps, drift = scales.step(tables, mean - self.state[:, : mean.shape[1]], covariance, drift)
        undone = np.einsum("jk,jka->ja", mean[:, :dims], by_item(side, steps))
        mean[:, :dims] -= undone[:, :dims]
        mean[:, dims:] += undone[:, dims:]
        maps[:, 0] += maps[:, 0, :, :dims] @ steps[side.timeline.blocks]
        return np.concatenate([kept, drift])

    def _undo_rotation(self, maps: Array, item_moments: Array, mean: Array) -> None:
        """No prior resists a rotation of everything, and a slow spin would never look still."""
        dims = self.side.problem.dims
        slopes = np.einsum("jab,jb->ja", maps[self.side.terms, 1, :dims, :dims], mean[:, :dims])
        turn = np.eye(dims + 2)
        turn[:dims, :dims] = nearest_rotation(slopes.T @ self.state[:, :dims]).T
        maps[:] = turn[:-1, :-1] @ maps
        item_moments[:] = turn @ item_moments @ turn.T

    def _in_order(self, mixed: Array, unmixed: Array) -> Array:
        """An item whose thresholds the mixing would cross keeps its plain update."""
        problem = self.side.problem
        if problem.levels > 2:
            gaps = [np.diff(s[:, problem.dims : problem.item_size]) for s in (mixed, unmixed)]
            crossed = (gaps[0] < 0.2 * gaps[1]) & problem.item_mask[:, problem.dims + 1 :]
            mixed[crossed.any(1)] = unmixed[crossed.any(1)]
        return mixed

    def _distance(self, movements: list[rows.Movement], items: Array, hypers: Array) -> float:
        problem = self.side.problem
        squared = sum(movement.squared for movement in movements)
        if regressions := [m.regression for m in movements if m.regression is not None]:
            # A link undoes any shift or stretch of everything, so that part is no movement.
            products = np.sum(regressions, axis=0)
            fitted = np.linalg.pinv(products[:, :-1, :-1]) @ products[:, :-1, -1:]
            squared = max(squared - float((fitted * products[:, :-1, -1:]).sum()), 0)
        return max(
            np.sqrt(squared / (len(problem.terms) * problem.dims)),
            max(movement.largest for movement in movements) / _LARGEST,
            np.sqrt(np.einsum("ja,ja->", items, items) / (problem.n_items * problem.item_size)),
            np.abs(hypers).max(initial=0) / _LARGEST,
        )

    def finish(self) -> Marginals:
        """One more pass, which measures the information that is reported."""
        side, problem = self.side, self.side.problem
        sums, _, walk, nodes = self._pass(final=True)
        density = problem.items.density(self.item_hypers)
        covariance = side.covariance(sums[:, : side.kernel.sums_size].copy(), self.state, density)
        if nodes:
            covariance = nodes.item_covariance(
                self.executor, self.subject_hypers, density, covariance
            )
        else:
            side.kernel.widen(sums, self.state, covariance)
        parts = zip(*self.executor.each(rows.collect), strict=True)
        theta, squares, row_state = (np.concatenate(part) for part in parts)
        return Marginals(
            theta, squares.swapaxes(0, 1), self.state[:, : problem.item_size].copy(), covariance,
            *self._gauge_tables(walk), self.subject_hypers[: 0 if self._blocs else None],
            self.item_hypers, self._blocs, row_state,
            self.state,
        )  # fmt: skip
