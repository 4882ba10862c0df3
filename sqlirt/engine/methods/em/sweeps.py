"""The loop of `EM()`. A sweep updates the rows, the items, the gauge and the hyperparameters."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sqlirt.data import Progress
from sqlirt.engine.arrays import Array, nearest_rotation
from sqlirt.engine.bends import wide_kernel, widened
from sqlirt.engine.extras import Extras
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import gauge
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.methods.em import information, rows, stopping
from sqlirt.engine.methods.em.acceleration import Accelerator, History, damped, uphill
from sqlirt.engine.methods.em.bent_items import BentItems, carried
from sqlirt.engine.methods.em.propagation import SLACK, Propagation
from sqlirt.engine.methods.em.quadrature import AveragedTable, Quadrature, Tabulator
from sqlirt.engine.methods.em.relocation import LONG_RECORD, relocate
from sqlirt.engine.parallel.executor import Executor
from sqlirt.engine.priors import Density
from sqlirt.engine.priors.blocs import Blocs, updated_hypers
from sqlirt.engine.priors.division import find_blocs, reviewed
from sqlirt.engine.term_scales import TermScales, by_item
from sqlirt.engine.walk_tables import WalkTables
from sqlirt.spec import EM

# These change the path of the sweeps and not where they end. They were set by trial, for the fewest
# sweeps on the references, whose counts tests/engine/test_references.py bounds.
_GAUGE_SCANS = 3
_SWEEPS_BEFORE_BLOCS = 2  # those of a cold start that are not extrapolated
_NEARLY_STILL, _STILL_ENOUGH_TO_REVIEW = 0.05, 0.15  # in posterior SDs a sweep
_LEAST_GAP_KEPT = 0.2  # the share of a gap between thresholds that extrapolation must leave
_DAMPED_SLACK = 0.005  # as a share of the usual: a stalled fit may be stuck on its cavities' jitter
_SWEEPS_BEFORE_RELOCATING, _MOST_RELOCATIONS = (6, 12), 6

# A hyperparameter's change is measured against the first, which is about the least SD that a
# reported one has. The default prior of the items matters only through them, and has the second.
_HYPER_SD, _UNREPORTED_SD = 0.1, 1.0


@dataclass(frozen=True)
class Learned:
    """All that a sweep updates beside the rows' and the items' states."""

    subjects: Array
    items: Array
    extras: Extras
    blocs: Blocs | None = None

    def parts(self) -> list[Array]:
        blocs = self.blocs.hypers if self.blocs else np.zeros(0)
        return [self.subjects, self.items, self.extras.vector, blocs]

    def vector(self) -> Array:
        return np.concatenate(self.parts())

    def at(self, vector: Array) -> "Learned":
        old, new, start = self.parts(), [], 0
        for part in old:
            new.append(vector[start : start + len(part)])
            start += len(part)
        subjects, items, extras, blocs = new
        moved = self.blocs and replace(self.blocs, hypers=blocs)
        return Learned(subjects, items, self.extras.at(extras), moved)


class Sweeps:
    def __init__(
        self, side: ItemSide, executor: Executor, state: Array, learned: Learned, progress: Progress
    ) -> None:
        self.side, self.executor, self.progress = side, executor, progress
        self.state, self.learned = state, learned
        self.count, self.distance = 0, np.inf
        self._extrapolation: Array | None = None
        self._slack, self._steadying = SLACK, side.steadying_moments()
        self._tabulator = Tabulator(side)
        self._is_on_parabola = side.problem.likelihood.bends and not self._tabulator.is_used
        has_modes = self._is_on_parabola and side.counts.sum() > LONG_RECORD * side.n_rows
        self._relocations = _MOST_RELOCATIONS * has_modes

    def run(self, tolerance: float, most_sweeps: int, warm: bool) -> bool:
        """Sweep until the estimates stand still. A cold start's first sweeps are plain."""
        accelerator, items, others = Accelerator(), History(), History()
        steps: list[float] = []
        is_reviewed, problem = False, self.side.problem
        for number in range(most_sweeps):
            is_due = number == (0 if warm else _SWEEPS_BEFORE_BLOCS)
            if not is_reviewed and steps and steps[-1] < max(_STILL_ENOUGH_TO_REVIEW, tolerance):
                is_due = is_reviewed = True  # so that the start does not decide who is in a bloc
            had_blocs = self.learned.blocs is not None
            is_revised = is_due and self._revise_blocs()
            if is_revised and had_blocs:
                accelerator.offset()
                steps = []
            elif is_revised or self._relocate(number, steps, tolerance):
                accelerator, items, others, steps = Accelerator(), History(), History(), []
            state, change, learned, movements, mirrored = self._sweep(accelerator.damping, warm)
            items, vector = items.with_sweep(state, change), learned.vector()
            others = others.with_sweep(vector, (vector - self.learned.vector()) / self._units())
            of_items = self._products(items)
            products = of_items + (others.products() if len(vector) else 0)
            products += sum(movement.products[-len(products) :] for movement in movements)
            self.count += 1
            steps.append(stopping.distance(problem, movements, of_items[-1], others.changes[-1]))
            self.distance = steps[-1]
            if not np.isfinite(products).all():
                return False
            if mirrored or number <= (not warm):
                accelerator.forget()
            weights = accelerator.weights(products)
            if self._tabulator.is_used:
                weights = uphill(items, weights, problem.item_size)
            # Where many votes are alike, the slack in their cavities adds up to a jitter.
            damped_share = 1 if accelerator.damping == 1 else _DAMPED_SLACK
            self._slack = SLACK * min(tolerance / EM.tolerance, damped_share)
            self.state = self._in_order(self._extrapolated(items, weights), state)
            self.learned, self._extrapolation = learned.at(others.extrapolated(weights)), weights
            self.progress("Fitting", self.count, None)
            if stopping.still_to_go(steps) < tolerance:
                return True
        return False

    def _products(self, items: History) -> Array:
        parts = self.executor.in_parts(lambda at: items.part(at).products(), len(self.state))
        return sum(parts[1:], parts[0])

    def _extrapolated(self, items: History, weights: Array) -> Array:
        count = len(self.state)
        return self.executor.by_item(lambda at: [items.part(at).extrapolated(weights)], count)[0]

    def _units(self) -> Array:
        """In which the change of each entry of `Learned.vector` is measured."""
        subjects, items, _, blocs = self.learned.parts()
        item_sd = _HYPER_SD if self.side.problem.items.sets_scale else _UNREPORTED_SD
        units = [[_HYPER_SD] * len(subjects), [item_sd] * len(items), self.learned.extras.units]
        return np.concatenate([*units, [_HYPER_SD] * len(blocs)])

    def _relocate(self, number: int, steps: list[float], tolerance: float) -> bool:
        """Early on, and whenever the sweeps have all but stopped. Says whether anyone moved."""
        is_still = bool(steps) and steps[-1] < max(_NEARLY_STILL, tolerance)
        if not self._relocations or not (is_still or number in _SWEEPS_BEFORE_RELOCATING):
            return False
        side, learned = self.side, self.learned
        values = widened(np.c_[self.state[:, : side.problem.item_size], learned.extras.mean])
        arguments = side.problem.link, wide_kernel(side).records(values), learned.subjects
        if not sum(self.executor.each(relocate, *arguments)):
            self._relocations *= not is_still
            return False
        self._relocations, self._extrapolation = self._relocations - 1, None
        return True

    def _revise_blocs(self) -> bool:
        """If the rows fall into two blocs, go on under that prior. Says whether that is new."""
        side, before = self.side, self.learned.blocs
        if not side.problem.may_have_blocs or self._tabulator.is_used:
            return False
        state = np.concatenate(self.executor.each(rows.states)).astype(float)
        blocs: Blocs | None = None
        if before:
            blocs = reviewed(before, state, side.problem.subjects.gaussian(self.learned.subjects))
        elif found := find_blocs(state, side.counts.sum() / len(state)):
            blocs, scale = found
            self._rescale(state, scale)
        if blocs is None or blocs is before:
            return False
        self.learned = replace(self.learned, blocs=blocs)
        return True

    def _rescale(self, row_state: Array, scale: Affine) -> None:
        size = self.side.problem.item_size
        row_state = np.c_[scale.rows(row_state[:, :1]), row_state[:, 1:] * scale.matrix]
        self.executor.each(rows.with_state, by_row=[row_state])
        factors = self.state[:, size:].reshape(-1, size, size)
        extras, count = self.learned.extras, len(factors)
        each = Affine(np.tile(scale.matrix, (count, 1, 1)), np.tile(scale.shift, (count, 1)))
        mean, covariance, extras = carried(
            each, self.side.problem.parameter_mask, self.state[:, :size],
            factors @ factors.swapaxes(1, 2), extras,
        )  # fmt: skip
        self.state = self._advanced(mean, covariance, None)[0]
        hypers = self.side.fitted_hypers(self.state, self.learned.items)
        self.learned = replace(self.learned, items=hypers, extras=extras.relearned(covariance))
        self._extrapolation = None

    def _advanced(self, mean: Array, covariance: Array, maps: Array | None) -> tuple[Array, Array]:
        """The items' next state, through any maps of the gauge, and its change."""
        side = self.side
        if maps is None:
            maps = np.tile(np.eye(side.problem.dims + 1), (side.timeline.n_terms, 2, 1, 1))

        def advanced(part: ItemSide, at: slice) -> tuple[Array, Array]:
            values = self.state[at], mean[at], covariance[at]
            return gauge.advance_items(*values, part.problem.n_levels, maps, part.terms)

        state, change = side.by_item(self.executor, advanced)
        return state, change

    def _propagation(self, final: bool) -> Propagation:
        return Propagation.of(self.side, self.executor, self.state, final, self._slack)

    def _table(self) -> AveragedTable | None:
        return self._tabulator.at(self.state, self.learned.extras, self.learned.subjects)

    def _pass(self, over_votes: rows.Pass) -> tuple[Array, Array, WalkTables]:
        """The sums for the items, those for the blocs, and the rows' tables."""
        learned, n_terms = self.learned, self.side.timeline.n_terms
        inputs = rows.SweepInputs(
            over_votes, learned.subjects, n_terms, self._extrapolation, learned.blocs
        )
        sums, bloc_sums, *walk = self.executor.total(rows.sweep, inputs)
        return sums, bloc_sums, WalkTables(*walk)

    def _step_items(
        self, density: Density
    ) -> tuple[tuple[Array, Array, Array, Extras], Array, WalkTables]:
        """A pass over the votes, and the items' Newton step from it."""
        side, extras = self.side, self.learned.extras
        if self._is_on_parabola:
            bent = BentItems(side, self.state, extras, density)
            sums, bloc_sums, walk = self._pass(bent.over_votes(False, self._slack))
            return bent.stepped(sums), bloc_sums, walk
        if table := self._table():
            counts, bloc_sums, walk = self._pass(Quadrature(table.log_p, table.nodes))
            sums, extras = extras.eliminated(*table.system(counts))
        else:
            sums, bloc_sums, walk = self._pass(self._propagation(False))
        lines = len(sums) // len(self.state)  # by slot or by item

        def stepped(part: ItemSide, at: slice) -> tuple[Array, Array, Array]:
            own = sums[at.start * lines : at.stop * lines]
            return part.kernel.newton(own, self.state[at], *density)

        mean, covariance, turned = side.by_item(self.executor, stepped)
        if extras.count:
            extras = extras.following(mean - self.state[:, : side.problem.item_size])
        return (mean, covariance, turned, extras), bloc_sums, walk

    def _sweep(
        self, damping: float, is_matched: bool
    ) -> tuple[Array, Array, Learned, list[rows.Movement], bool]:
        side, problem, old = self.side, self.side.problem, self.learned
        density = problem.items.density(old.items)
        (mean, covariance, turned, extras), bloc_sums, walk = self._step_items(density)
        parts = self.executor.in_parts(partial(side.moments, mean, turned, covariance), len(mean))
        item_moments = sum(parts[1:], parts[0])
        hyperprior = problem.items.hyperprior(old.items)
        edges = side.timeline.edges
        may_mirror = not (problem.signs.any() or (problem.shared_slope and len(edges) > 2))
        maps, mirrored = gauge.find_maps(
            self._gauge_tables(walk)[0], item_moments, density.precisions, hyperprior, edges,
            problem.shared_slope, may_mirror, _GAUGE_SCANS,
        )  # fmt: skip
        if problem.dims > 1:
            self._undo_rotation(maps, item_moments, mean)
        subjects, item_maps = old.subjects, maps.copy()
        if len(side.timeline.recurring) and not mirrored:
            subjects = self._move_terms(walk, mean, covariance, maps)
        if is_bent := problem.likelihood.bends:
            scale = Affine(item_maps[side.terms, 0, :1, :1], item_maps[side.terms, 0, 0, 1:])
            mean, covariance, extras = carried(
                scale, problem.parameter_mask, mean, covariance, extras
            )
        state, change = self._advanced(mean, covariance, None if is_bent else item_maps)
        movements = self.executor.each(rows.end_sweep, maps, subjects, damping, is_matched)
        if len(subjects):
            statistics = np.sum([movement.statistics for movement in movements], axis=0)
            subjects = problem.subjects.update(subjects, statistics, None, self._fitted_steps())
        items = old.items
        if len(items):
            items = problem.items.update(items, item_moments + self._steadying, hyperprior)
            items = problem.items.with_directions(items, turned[:, -1])
            if mirrored and len(edges) > 2:  # the eras no longer agree on the first direction
                items = side.fitted_hypers(state, problem.items.start())
            elif side.timeline.n_terms > 1:
                gauge.map_items(turned, problem.n_levels, maps, side.terms)
                means = side.moments(state[:, : problem.item_size].copy(), turned)
                items = problem.items.pool(items, item_moments, means)
        blocs = old.blocs and replace(old.blocs, hypers=updated_hypers(bloc_sums, None))
        learned = Learned(subjects, items, extras.relearned(covariance), blocs)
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
        kept, drift = np.split(self.learned.subjects, [side.problem.subjects.n_reported])
        scales = TermScales.of(side, tables, mean, covariance, self.learned.items)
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

    def _in_order(self, extrapolated: Array, plain: Array) -> Array:
        """An item whose thresholds the extrapolation would cross keeps its plain update."""
        problem = self.side.problem
        if problem.levels > 2:
            gaps = [np.diff(s[:, problem.dims : problem.item_size]) for s in (extrapolated, plain)]
            is_gap = problem.item_mask[:, problem.dims + 1 :]
            crossed = ((gaps[0] < _LEAST_GAP_KEPT * gaps[1]) & is_gap).any(1)
            extrapolated[crossed] = plain[crossed]
        return extrapolated

    def _item_covariance(self, final_sums: Array, density: Density) -> Array:
        def measured(part: ItemSide, at: slice) -> list[Array]:
            sums, state = final_sums[self.side.slots(at)], self.state[at]
            covariance = part.covariance(sums[:, : part.kernel.sums_size].copy(), state, density)
            part.kernel.widen(sums, state, covariance)
            return [covariance]

        if self.side.problem.shared_slope:  # whose variance rests on all items
            return measured(self.side, slice(0, len(self.state)))[0]
        return self.side.by_item(self.executor, measured)[0]

    def finish(self) -> Marginals:
        """One more pass, which measures the information that is reported."""
        side, problem, learned = self.side, self.side.problem, self.learned
        density, extras = problem.items.density(learned.items), learned.extras
        items = self.state[:, : problem.item_size].copy()
        if self._is_on_parabola:
            bent = BentItems(side, self.state, extras, density)
            sums, _, walk = self._pass(bent.over_votes(True, self._slack))
            covariance, extras = bent.covariance(sums)
        elif table := self._table():
            is_joint = information.has_joint_information(side)
            counts, _, walk = self._pass(Quadrature(table.log_p, table.nodes, not is_joint))
            covariance, extras = information.apart(table, counts, extras, self.state, density)
            if is_joint:
                joint = information.together(
                    table, self.executor, learned.subjects, extras, items, density
                )
                covariance, extras = extras.of_joint(_at_least(joint, extras.joint(covariance)))
        else:
            sums, _, walk = self._pass(self._propagation(True))
            covariance = self._item_covariance(sums, density)
        theta, row_covariance, lag, curvature, row_state = self.executor.stacked(rows.collect)
        row_tables, excess_force = self._gauge_tables(walk)
        return Marginals(
            theta=theta,
            covariance=row_covariance,
            lag_covariance=lag,
            curvature=curvature,
            items=items,
            item_covariance=covariance,
            extras=extras,
            row_tables=row_tables,
            excess_force=excess_force,
            subject_hypers=learned.subjects,
            item_hypers=learned.items,
            blocs=learned.blocs,
            row_state=row_state,
            item_state=self.state,
        )


def _at_least(covariance: Array, known: Array) -> Array:
    """No item is surer than `known` ideal points would make it. A sample's estimate can say so."""
    values, vectors = np.linalg.eigh(covariance - known)
    return known + vectors * np.maximum(values, 0)[:, None] @ vectors.swapaxes(1, 2)
