"""The spatial type's ideal points and items, on the reported scale.

That is the standard normal of the spatial subjects alone, with the usual sign, or else the scale
of the version before.
"""

from dataclasses import dataclass, replace

import numpy as np

from sqlirt.data import Estimates, Previous, ScaleMap
from sqlirt.engine.arrays import Array, diagonal
from sqlirt.engine.identify.conventions import Conventions, StraightNormals, identify
from sqlirt.engine.identify.matching import map_to
from sqlirt.engine.mixtures.summaries import Parameters, part_of
from sqlirt.engine.summary import Z_95


@dataclass(frozen=True)
class Scale:
    theta: Estimates
    items: dict[str, Estimates]
    item_covariance: Array
    centre: Array
    variance: Array
    scale_map: ScaleMap | None = None

    @classmethod
    def absent(cls, n_rows: int, n_levels: Array) -> "Scale":
        def unknown(*shape: int) -> Estimates:
            return Estimates(*[np.full(shape, np.nan)] * 4)

        items = {
            "beta": unknown(len(n_levels), 1),
            "tau": unknown(len(n_levels), max(n_levels) - 1),
        }
        covariance = np.zeros((len(n_levels), 1, 1))
        return cls(unknown(n_rows, 1), items, covariance, np.zeros(1), np.ones((1, 1)))

    @classmethod
    def of(
        cls, found: Parameters, theta: Array, conventions: Conventions, previous: Previous | None
    ) -> "Scale":
        """`theta` has each row's mean and variance."""
        count = len(found.item_covariance)
        own = part_of(found.estimates, slice(-2 * count, None), count, 2)
        normals = StraightNormals(theta[:, :1], theta[:, 1:, None], own.mean, found.item_covariance)
        earlier = previous if previous and previous.overlaps else None
        sides = [] if earlier else conventions.sides  # an earlier version decides the sign
        conventions = replace(conventions, standard=False, sides=sides)
        frame = identify(conventions, normals, None)
        if earlier:
            onward = map_to(earlier, normals.theta, frame.own, frame.own.items(own.mean))
            frame = replace(frame, scale_map=onward)
        scale = frame.scale
        mean, sd = scale.rows(normals.theta), np.sqrt(theta[:, 1:]) * abs(scale.matrix.item())
        items, covariance = scale.items(own.mean), scale.item_covariance(found.item_covariance)
        # An interval keeps its skew, in units of its SD.
        ends = np.array([own.lower - own.mean, own.upper - own.mean]) / own.sd
        ends[:, :, 0] *= np.sign(scale.matrix.item())
        spread = np.sqrt(diagonal(covariance))
        lower, upper = items + spread * np.sort(ends, axis=0)
        moved = replace(own, mean=items, sd=spread, lower=lower, upper=upper)
        return cls(
            Estimates(mean, sd, mean - Z_95 * sd, mean + Z_95 * sd),
            {
                name: part_of(moved, np.s_[:, at], count, 1)
                for at, name in enumerate(("beta", "tau"))
            },
            covariance,
            scale.shift,
            scale.matrix**2,
            frame.scale_map,
        )
