"""A chain that moves all ideal points and items together, by Hamiltonian Monte Carlo (Neal 2011).

In a divided chamber the rows and the items hold each other in place, so that taking turns crawls.
A trajectory crosses such a direction in the root of the time, and its steps cost a tenth of a
pass each: see cython/engine/passes/hamilton.pxi.
"""

from functools import lru_cache

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.kernels import passes
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.methods.mcmc.chain import Chain
from sqlirt.engine.methods.mcmc.curvature import Curvature
from sqlirt.engine.methods.mcmc.votes import VoteDensity

# These change how fast a chain mixes and not what it draws, which simulation-based calibration
# guards in tests/engine/test_calibration.py. They were set by trial, for the least time to an R-hat
# of 1.01 on three chambers, a court and a survey.
_LEAST_FILL = 0.2  # the share of the panels' lanes that hold a vote
_FIRST_SWEEPS, _SWEEPS_A_LOCAL_MOVE = 18, 9
# Trajectories take turns at these ranges of length, in which a normal's period is 2 pi. A quarter
# of that leaves no trace of the start, and the longer ones cross the slow directions.
_LENGTHS = [(1.3, 2.2), (2.5, 6.5)]
_ROW_MASS = 0.5  # of their votes' curvature. Rows meet no walls, so they can move faster than items
_FIRST_STEP, _LONGEST_STEP, _STEP_JITTER, _MOST_STEPS = 0.2, 1.2, 0.2, 64
_ACCEPTANCE = 0.8

# Of a step's outer kicks, in the two-stage integrator of Blanes, Casas and Sanz-Serna (2014).
_OUTER_KICK = 0.211781


def panels_of(side: ItemSide, block: passes.Block) -> "passes.Panels | None":
    """None where trajectories do not apply. Weights leave rows and items without one joint density,
    a known sign is a wall, and a pooled prior would need steps of many lengths."""
    problem = side.problem
    if (
        (problem.item_size, problem.likelihood.is_compiled) != (2, True)
        or problem.likelihood.bends
        or problem.shared_slope
        or problem.signs.any()
        or problem.items.n_stretches
        or (problem.subjects.careers.weights != 1).any()
    ):
        return None
    # Items with the same first and last voter, and about as many, mostly share the others too.
    n_votes = side.counts.sum(1)
    spans = passes.item_spans(block, np.arange(block.n_rows, dtype=np.int32))
    order = np.lexsort([*spans.T, np.log2(n_votes / n_votes.max()).astype(int), side.terms])
    places = np.argsort(order).astype(np.int32)
    lanes = passes.PANEL_WIDTH * passes.panel_entries(block, places).sum()
    return passes.Panels(block, places) if n_votes.sum() >= _LEAST_FILL * lanes else None


class HamiltonianChain(Chain):
    """Now and then it also takes the local moves. Those free a single block from the foot of a
    wall, where it would stop every trajectory, and they turn items round."""

    SWEEPS_A_FLIP = 2

    def __init__(
        self,
        side: ItemSide,
        votes: VoteDensity,
        start: Marginals,
        curvature: Curvature,
        panels: passes.Panels,
        tilt: Array,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(side, votes, start, curvature, None, rng)
        self._panels, self._tilt, self._row_mass = panels, tilt, _ROW_MASS * curvature.rows
        self._step, self._trajectories = _FIRST_STEP, 0
        self._log_likelihood = np.nan  # where it is known; no move of the gauge changes it

    def _move(self) -> None:
        is_settling = self._sweeps <= _FIRST_SWEEPS
        is_stiff = self._step * _MOST_STEPS < _LENGTHS[0][1]
        if is_settling or is_stiff or self._sweeps % _SWEEPS_A_LOCAL_MOVE == 0:
            super()._move()
            self._log_likelihood = np.nan
        if not is_settling:
            self._follow_trajectory()

    def _follow_trajectory(self) -> None:
        rng, priors, theta, items = self.rng, self.priors, self.theta.copy(), self.items.copy()
        self._trajectories += 1
        (least, most), shares = _LENGTHS[self._trajectories % len(_LENGTHS)], rng.random(2).tolist()
        length = least + (most - least) * shares[0]
        step = self._step * (1 + _STEP_JITTER * (2 * shares[1] - 1))
        count = min(max(round(length / step), 1), _MOST_STEPS)
        log_ratio, log_likelihoods = passes.follow_path(
            self._panels, self.side.problem.link, theta, items, self._row_mass,
            *priors.without_spreads(), self.curvature.items, self.side.terms, *priors.density,
            self._tilt, rng.standard_normal(len(self._tilt)), step * _kicks_and_glides(count),
            self._log_likelihood,
        )  # fmt: skip
        if self._tuning:
            chance = np.exp(min(log_ratio, 0)) if np.isfinite(log_ratio) else 0
            gain = (self._trajectories + 5) ** -0.6
            self._step = min(self._step * np.exp(gain * (chance - _ACCEPTANCE)), _LONGEST_STEP)
        accept = bool(np.inf > log_ratio > -rng.standard_exponential())
        self._log_likelihood = log_likelihoods[accept]
        if accept:
            self.theta, self.items = theta, items
            priors.draw_blocs(theta[:, 0], with_members=False)

    def gradients(self, theta: Array, items: Array) -> tuple[Array, Array]:
        """Of the log posterior at each of these draws, for static rows under fixed priors."""
        side, (mean, precision) = self.side, self.priors.of_rows
        theta, items = theta.astype(float), items.astype(float)
        forces = (
            passes.exact_forces(
                self._panels, side.problem.link, own, values, side.terms, *self.priors.density
            )
            for own, values in zip(theta, items, strict=True)
        )
        on_rows, on_items = map(np.stack, zip(*forces, strict=True))
        return on_rows - precision[:, None] * (theta - mean), on_items


@lru_cache(_MOST_STEPS)
def _kicks_and_glides(count: int) -> Array:
    """Of so many steps of length 1. The last kick of one step and the first of the next are one."""
    lines = np.full((2 * count + 1, 2), 0.5)
    lines[::2, 0], lines[1::2, 0] = 2 * _OUTER_KICK, 1 - 2 * _OUTER_KICK
    lines[0, 0], lines[-1] = _OUTER_KICK, (_OUTER_KICK, 0)
    return lines
