"""The priors as one chain has them now, with the latent draws that make them normal."""

from dataclasses import replace

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import gauge
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.priors import Hyperprior
from sqlirt.engine.priors.blocs import Members, updated_hypers
from sqlirt.engine.walk_tables import WalkTables


class DrawnPriors:
    of_rows: tuple[Array, Array]  # the mean and the precision

    def __init__(self, side: ItemSide, start: Marginals, rng: np.random.Generator) -> None:
        self._side, self._rng, self._excess_force = side, rng, start.excess_force
        self.subject_hypers, self.item_hypers = start.subject_hypers, start.item_hypers
        self.density = side.problem.items.density(start.item_hypers)
        self._hyperpriors = _hyperpriors(side, start.item_hypers)
        self._gauge_noise = gauge.noise_needed(side.timeline.n_eras, side.problem.dims)
        self._blocs = self._first_blocs = start.blocs
        self._members: Members | None = None
        self.of_rows = self._usual = side.problem.subjects.gaussian(self.subject_hypers)

    def draw_directions(self, items: Array) -> Array:
        """Returns the items' moments."""
        turned = self._side.kernel.turn(items, *self.density, self._rng.random(len(items)))
        self._directions = turned[:, -1:]
        return self._side.moments(items, turned)

    def draw_hyperparameters(self, theta: Array, item_moments: Array) -> None:
        subjects, items = self._side.problem.subjects, self._side.problem.items
        if len(self.subject_hypers):
            self.subject_hypers = subjects.draw(self.subject_hypers, theta, self._rng)
            self.of_rows = self._usual = subjects.gaussian(self.subject_hypers)
        if items.n_stretches:
            self.set_item_hypers(items.draw(self.item_hypers, item_moments, self._rng))
        self.draw_blocs(theta[:, 0], with_members=True)

    def set_row_prior(self, mean: Array, precision: Array) -> None:
        self.of_rows = self._usual = mean, precision

    def set_item_hypers(self, hypers: Array) -> None:
        self.item_hypers, self.density = hypers, self._side.problem.items.density(hypers)

    def draw_blocs(self, theta: Array, with_members: bool) -> None:
        if not (blocs := self._blocs):
            return
        y = theta[blocs.is_member]
        if with_members or self._members is None:
            self._members = Members.draw(blocs.hypers, y, self._rng)
        self._blocs = replace(blocs, hypers=updated_hypers(self._members.sums(y), self._rng))
        self.of_rows = blocs.among_others(*self._members.gaussian(self._blocs.hypers), self._usual)

    def without_spreads(self) -> tuple[Array, Array, Array | None, Array | None]:
        """The rows' prior, its groups and their pools, as `passes.follow_path` takes them. The
        blocs' spreads are integrated out, so draw them after a move. The first ones are units."""
        if not (self._first_blocs and self._members):
            return *self.of_rows, None, None
        blocs, members = self._first_blocs, self._members
        groups = np.zeros(len(blocs.is_member), np.int8)
        groups[blocs.is_member] = members.bloc + 1
        prior = blocs.among_others(*members.gaussian(blocs.hypers), self._usual)
        return *prior, groups, members.pools(blocs.hypers)

    def log_density(self, theta: Array, items: Array) -> float:
        """In one dimension, with the blocs' spreads integrated out: draw them after a move."""
        moments = self._side.moments(items, self._directions * items)
        steps = self._side.problem.subjects.careers.steps(theta - self._usual[0])[:, 0]
        log_p = -float(np.vdot(self.density.precisions, moments) + self._usual[1] @ steps**2) / 2
        if self._blocs and self._members:
            y = theta[self._blocs.is_member, 0]
            log_p += self._members.log_marginal(y) + y @ y / 2  # in place of the usual prior
        return log_p

    def draw_maps(self, theta: Array, item_moments: Array, turn: int) -> Array:
        """The gauge's maps. The moments, and a prior that follows, are carried through them."""
        problem, timeline, rng = self._side.problem, self._side.timeline, self._rng
        careers = problem.subjects.careers
        walk = WalkTables(*gauge.row_moments(
            theta, None, *self.of_rows, careers.weights, careers.follows, problem.terms,
            timeline.n_terms,
        ))  # fmt: skip
        is_free = self._side.has_free_scale
        return gauge.find_maps(
            walk.as_realised(self._excess_force, rng) if is_free else walk.as_stated(),
            item_moments, self.density.precisions, self._hyperpriors[turn % len(self._hyperpriors)],
            timeline.edges, problem.shared_slope, False, 1, rng.standard_normal(self._gauge_noise),
            rng.standard_exponential(self._gauge_noise),
        )[0]  # fmt: skip


def _hyperpriors(side: ItemSide, hypers: Array) -> list[Hyperprior]:
    """Those of the gauge moves, which take turns. The default prior stays as it was learned, but
    for each era's location and scale: there it also moves with the era's items."""
    prior = side.problem.items
    held = Hyperprior.of_fixed(prior.precisions(hypers))
    if prior.sets_scale or (side.timeline.n_eras == 1 and side.problem.is_standard):
        return [held]
    learned, base, common, degrees, powers = prior.hyperprior(hypers)
    # A tilt stretches with the ideal points, unless the common pseudo-items do so too.
    powers = powers.copy()
    powers[:, int(common.any())] += degrees[:, 1] > 0
    if side.problem.is_standard:  # the common prior stays as well, and steadies the sampler
        base, common, powers = base + common, 0 * common, powers @ [[1, 0], [1, 0]]
    return [held, Hyperprior(learned, base, common, degrees, powers)]
