"""EM's steps for items that bend: see engine/bends.py."""

from dataclasses import replace

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.bends import narrowed, wide_density, wide_kernel, wide_state
from sqlirt.engine.extras import Extras
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.methods.em.parabola import AlongParabola
from sqlirt.engine.methods.em.propagation import Propagation
from sqlirt.engine.priors import Density


class BentItems:
    def __init__(self, side: ItemSide, state: Array, extras: Extras, density: Density) -> None:
        self._kernel, self._link, self._extras = wide_kernel(side), side.problem.link, extras
        self._state, self._density = wide_state(state, extras), wide_density(density, extras.hypers)

    def over_votes(self, final: bool, slack: float) -> AlongParabola:
        kernel = self._kernel
        width = kernel.final_sums_size if final else kernel.sums_size
        return AlongParabola(
            Propagation(self._link, kernel.records(self._state), width, final, slack)
        )

    def stepped(self, sums: Array) -> tuple[Array, Array, Array, Extras]:
        """What the kernel's `newton` gives, and the extras."""
        mean, covariance, turned = self._kernel.newton(sums, self._state, *self._density)
        mean, covariance, extras = _parted(self._extras, narrowed(mean), _narrowed(covariance))
        return mean, covariance, narrowed(turned)[:, :-1].copy(), extras

    def covariance(self, final_sums: Array) -> tuple[Array, Extras]:
        kernel = self._kernel
        sums = final_sums[:, : kernel.sums_size].copy()
        covariance = kernel.newton(sums, self._state, *self._density, kept=0)[1]
        kernel.widen(final_sums, self._state, covariance)
        return self._extras.of_joint(_narrowed(covariance))


def carried(
    scale: Affine, mask: Array, mean: Array, covariance: Array, extras: Extras
) -> tuple[Array, Array, Extras]:
    """Items on another scale, which has a first axis for the item. `mask` has their parameters."""
    values = scale.items(np.c_[mean, extras.mean][:, None], extras.blocks)[:, 0]
    joint = scale.item_covariance(extras.joint(covariance), extras.blocks)
    return _parted(extras, values * mask, joint * mask[:, None] * mask[:, :, None])


def _narrowed(covariance: Array) -> Array:
    return narrowed(narrowed(covariance), 1)


def _parted(extras: Extras, values: Array, joint: Array) -> tuple[Array, Array, Extras]:
    size = values.shape[1] - extras.count
    covariance, extras = replace(extras, mean=values[:, size:]).of_joint(joint)
    return values[:, :size].copy(), covariance, extras
