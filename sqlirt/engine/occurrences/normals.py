"""A normal over the slope and the level of each row, or of each item."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sqlirt.engine.arrays import Array

# Of a Newton step: the change of the slope, and the typical change of a predictor. An exponential
# outgrows its parabola beyond about this.
_LONGEST_STEP = 1.0


@dataclass(frozen=True)
class Normals:
    """`values` has five lines: the two means, then the covariance in the order slope, both, level.
    Points have the first two only."""

    values: Array

    def __getitem__(self, part: slice) -> "Normals":
        return Normals(np.ascontiguousarray(self.values[:, part]))

    def __len__(self) -> int:
        return int(self.values.shape[1])

    @property
    def mean(self) -> Array:
        return self.values[:2]

    @property
    def is_point(self) -> bool:
        return len(self.values) == 2

    @property
    def points(self) -> "Normals":
        return Normals(self.mean)

    @property
    def covariance(self) -> Array:
        return np.zeros((3, len(self))) if self.is_point else self.values[2:]

    @property
    def sd(self) -> Array:
        return np.sqrt(self.covariance[::2])

    @property
    def matrices(self) -> Array:
        """The covariances as [count, 2, 2]."""
        return self.covariance.T[:, [[0, 1], [1, 2]]]

    @property
    def log_rates(self) -> Array:
        """log E exp(level + slope x) is the parabola in x with these terms, the constant first."""
        (slope, level), (variance, both, own) = self.mean, self.covariance
        return np.array([level + own / 2, slope + both, variance / 2])

    def mapped(self, stretch: float, shift: float, shear: float, rise: float) -> "Normals":
        """(slope, level) -> (stretch x slope + shift, level + shear x slope + rise)."""
        matrix = np.array(
            [
                [stretch, 0, 0, 0, 0],
                [shear, 1, 0, 0, 0],
                [0, 0, stretch**2, 0, 0],
                [0, 0, stretch * shear, stretch, 0],
                [0, 0, shear**2, 2 * shear, 1],
            ]
        )
        values = matrix[: len(self.values), : len(self.values)] @ self.values
        values[:2] += [[shift], [rise]]
        return Normals(values)

    def bent(self, bend: float) -> "Normals":
        """level -> level + bend x slope^2, with the covariance to first order."""
        if not bend:
            return self
        values, slope = self.values.copy(), self.values[0]
        values[1] += bend * slope * slope
        if not self.is_point:
            (variance, both, _), rate = self.covariance, 2 * bend * slope
            values[1] += bend * variance
            values[3] += rate * variance
            values[4] += rate * (2 * both + rate * variance)
        return Normals(values)


class Local(NamedTuple):
    """A log density near each row or item: [2, count], and a curvature laid out as a covariance."""

    gradient: Array
    curvature: Array
    height: Array | float = 0.0  # at points only

    def plus(self, other: "Local") -> "Local":
        return Local(
            self.gradient + other.gradient,
            self.curvature + other.curvature,
            self.height + other.height,
        )

    @property
    def covariance(self) -> Array:
        slope, both, level = self.curvature
        return np.array([level, -both, slope]) / (slope * level - both * both)

    def step(self, covariance: Array) -> Array:
        """Newton's, cut short where it is long."""
        step = covariance[:2] * self.gradient[0] + covariance[1:] * self.gradient[1]
        typical = np.sqrt(np.abs((step * self.gradient).sum(0)) / self.curvature[2])
        return step / np.maximum(np.maximum(typical, np.abs(step[0])) / _LONGEST_STEP, 1)


def concave(curvature: Array) -> Array:
    """In place. An interpolated curvature can fall just short of a valid one."""
    slope, both, level = curvature
    np.maximum(level, 1e-100, out=level)
    np.maximum(slope, both * both / level, out=slope)
    return curvature


def improved(old: Normals, of_votes: Local, of_prior: Local) -> Normals:
    """One step toward the variational optimum, where the average gradient is zero and the
    precision is the average curvature (Opper and Archambeau 2009).

    A wider normal expects more occurrences. The level makes up for that, or the two would swing.
    From points it is a step toward the mode.
    """
    local = of_votes.plus(of_prior)
    covariance = local.covariance
    mean = old.mean + local.step(covariance)
    if not old.is_point:
        # A wide normal's curvature depends on its own width, so that it would overshoot.
        width = 4 * old.covariance[0] + old.covariance[2]  # about eta's, at a slope of 2
        covariance += (old.covariance - covariance) * (0.5 * width / (1 + width))
        widening = (covariance - old.covariance) * of_votes.curvature
        mean[1] -= (widening[0] / 2 + widening[1] + widening[2] / 2) / local.curvature[2]
    return Normals(np.concatenate([mean, covariance]))
