"""The one place that fixes location, scale, rotation and sign."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sqlirt.data import Dataset, Previous, ScaleMap
from sqlirt.data.pages import mean_of, moments_of, summed
from sqlirt.engine.arrays import Array, inverse_root, nearest_rotation
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.identify.matching import map_to
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.naming import Side, find_side
from sqlirt.errors import SqlirtError
from sqlirt.spec import Model

_CLEAR = 1.645  # posterior SDs from the centre: the side is then right 19 times in 20
_LEAST_LEAN = 0.05  # in SDs of the ideal points: less could change sides at the next refresh
_BENT_MATCHES = 8


class UnclearSide(SqlirtError):
    """The side that the model names is too near the centre to fix a sign."""


@dataclass(frozen=True)
class Conventions:
    """What the model says about its scale, checked against the data before any work is done."""

    standard: bool
    sides: list[Side]
    anchored: bool
    sign_is_fixed: bool  # by the priors, so that the mirror image is another model

    @classmethod
    def of(cls, dataset: Dataset, model: Model, previous: Previous | None) -> "Conventions":
        option = "anchors" if model.anchors else "positive"
        try:
            sides = [find_side(dataset, selector, option) for selector in model.selectors]
        except SqlirtError:
            if previous is None or not previous.overlaps:
                raise
            sides = []  # whoever marked the side has left, and the earlier version keeps it
        return cls(
            standard=model.scale == "standard",
            sides=sides,
            anchored=bool(model.anchors),
            sign_is_fixed=bool(model.signs) or model.has_sided_prior,
        )


class StraightNormals(NamedTuple):
    """All that `identify` reads of `Marginals`, for a fit that has none."""

    theta: Array
    covariance: Array
    items: Array
    item_covariance: Array

    def items_on(self, scale: Affine) -> Array:
        return scale.items(self.items)


@dataclass(frozen=True)
class Frame:
    """The reported scale, for the Gaussian marginals and for any draw."""

    conventions: Conventions
    own: Affine
    theta: Array  # of the marginals
    scale_map: ScaleMap | None

    @cached_property
    def reference(self) -> Array:
        """The marginals' ideal points on their own scale, centred."""
        return (self.theta - self.theta.mean(0)) @ self.own.matrix

    @property
    def scale(self) -> Affine:
        return self._matched(self.own)

    def _matched(self, own: Affine) -> Affine:
        onward = self.scale_map
        return own.then(Affine(onward.matrix, onward.shift)) if onward else own

    def align(self, theta: Array) -> Affine:
        """A map for each of these draws [draws, rows, dims]: standardised, then turned to match."""
        dims = theta.shape[-1]
        scale = Affine.linear(np.tile(np.eye(dims), (len(theta), 1, 1)))
        if self.conventions.standard:
            mean = theta.mean(1, dtype=float)
            centred = theta - mean[:, None].astype(theta.dtype)
            scale = _standardising(mean, np.einsum("sra,srb->sab", centred, centred, dtype=float)
                                   / theta.shape[1])  # fmt: skip
        if not self.conventions.sign_is_fixed:
            cross = scale.matrix.swapaxes(1, 2) @ np.einsum("sra,rb->sab", theta, self.reference)
            scale = scale.then(Affine.linear(nearest_rotation(cross)))
        return self._matched(scale)


def identify(
    conventions: Conventions, marginals: Marginals | StraightNormals, previous: Previous | None
) -> Frame:
    theta, covariance = marginals.theta, marginals.covariance
    count, dims = theta.shape
    own = Affine.linear(np.eye(dims))
    if conventions.standard:
        mean, spread = moments_of(theta)
        own = _standardising(mean, spread + mean_of(covariance) * (1 - 1 / count))
    # An earlier version decides the sign, so a side that has reached the centre stops no refresh.
    own = own.then(Affine.linear(_axes(conventions, marginals, own, strict=previous is None)))
    scale_map = _map_to(previous, marginals, own) if previous and previous.overlaps else None
    return Frame(conventions, own, theta, scale_map)


def _map_to(previous: Previous, marginals: Marginals | StraightNormals, own: Affine) -> ScaleMap:
    """The match takes items for straight, so where they bend it is repeated on what is left."""
    onward = Affine.linear(np.eye(len(own.shift)))
    blocks = marginals.extras.blocks if isinstance(marginals, Marginals) else ()
    bends = any(block.kind == "bend" for block in blocks)
    for _ in range(_BENT_MATCHES if bends else 1):
        scale = own.then(onward)
        items = marginals.items_on(scale)[:, : marginals.items.shape[1]]
        step = map_to(previous, marginals.theta, scale, items)
        onward = onward.then(Affine(step.matrix, step.shift))
    return replace(step, matrix=onward.matrix, shift=onward.shift)


def _standardising(mean: Array, covariance: Array) -> Affine:
    matrix = inverse_root(covariance)
    return Affine(matrix, -np.einsum("...a,...ab->...b", mean, matrix))


def _axes(
    conventions: Conventions, marginals: Marginals | StraightNormals, scale: Affine, strict: bool
) -> Array:
    """The reported axes as columns: toward the anchors, then the slopes' principal axes."""
    dims = len(scale.shift)
    beta = scale.items(marginals.items)[:, :dims]
    leanings = [_leaning(side, marginals, scale) for side in conventions.sides]
    axes = np.eye(dims)
    anchored = len(leanings) if conventions.anchored else 0
    if anchored:
        axes = np.linalg.qr(np.array([vector for vector, *_ in leanings]).T, "complete")[0]
    if dims > anchored + 1:
        free = beta @ axes[:, anchored:]
        axes[:, anchored:] = axes[:, anchored:] @ np.linalg.eigh(free.T @ free)[1][:, ::-1]
    for dim in range(dims):
        axis = axes[:, dim]
        if dim >= len(leanings):
            axis *= 1 if conventions.sign_is_fixed else _default_sign(beta @ axis)
            continue
        vector, covariance, least = leanings[dim]
        lean, side = float(vector @ axis), conventions.sides[dim]
        if strict and abs(lean) < max(_CLEAR * float(axis @ covariance @ axis) ** 0.5, least):
            where = "the centre" if dims == 1 else f"the centre of dimension {dim + 1}"
            raise UnclearSide(
                f"{side.description} sits at {where} ({abs(lean):.2f} from it), so it cannot "
                "say which side is positive. Name a subject, group or item that is clearly on one."
            )
        if conventions.sign_is_fixed and lean < 0:
            raise SqlirtError(
                f"{side.description} is on the negative side of the scale that signs or "
                "subject_priors fix. Leave one of them out, or make them agree."
            )
        axis *= 1 if lean >= 0 else -1
    return axes


def _leaning(
    side: Side, marginals: Marginals | StraightNormals, scale: Affine
) -> tuple[Array, Array, float]:
    """Where a side lies from the centre, with its covariance and the least length that counts."""
    dims, matrix = len(scale.shift), scale.matrix
    if side.rows is None:
        to_slopes, item = scale.slope_matrix, side.item
        covariance = to_slopes.T @ marginals.item_covariance[item, :dims, :dims] @ to_slopes
        return marginals.items[item, :dims] @ to_slopes, covariance, 0.0
    centre, spread = moments_of(marginals.theta)
    own = marginals.theta, marginals.covariance
    mean, covariance = (
        summed(lambda rows, x=x: x[rows].sum(0), side.rows) / len(side.rows) for x in own
    )
    least = _LEAST_LEAN * float(np.sqrt(np.diag(matrix.T @ spread @ matrix)).mean())
    return (mean - centre) @ matrix, matrix.T @ covariance @ matrix / len(side.rows), least


def _default_sign(slopes: Array) -> float:
    """Yes is the positive side on balance. Without a clear balance, it is so on the first item
    of at least the average strength."""
    strengths = np.abs(slopes)
    if abs(slopes.sum()) > 0.05 * strengths.sum():
        return float(np.sign(slopes.sum()))
    return 1.0 if slopes[np.argmax(strengths >= 0.9 * strengths.mean())] >= 0 else -1.0
