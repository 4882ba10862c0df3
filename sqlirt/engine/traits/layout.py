"""Where the parameters of each trait's items stand among those of a model of all the traits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sqlirt.data import Estimates
from sqlirt.engine.arrays import Array


@dataclass(frozen=True)
class Layout:
    """An item has a slope of zero on every trait but its own."""

    members: list[Array]
    n_levels: Array

    @property
    def mask(self) -> Array:
        dims = len(self.members)
        return np.arange(dims + self.n_levels.max() - 1) < (dims + self.n_levels - 1)[:, None]

    def _places(self, parts: Sequence[Array]) -> Iterator[tuple[Array, Array, Array]]:
        dims = len(self.members)
        for dim, (items, part) in enumerate(zip(self.members, parts, strict=True)):
            yield items[:, None], np.r_[dim, dims : dims + part.shape[-1] - 1], part

    def values(self, parts: Sequence[Array], other: float) -> Array:
        """[..., items, parameters], from the same of each trait."""
        values = np.full((*parts[0].shape[:-2], *self.mask.shape), other, parts[0].dtype)
        for items, places, part in self._places(parts):
            values[..., items, places] = part
        return values

    def estimates(self, parts: Sequence[Estimates]) -> Estimates:
        names = "mean", "sd", "lower", "upper"
        return Estimates(*(self.values([getattr(p, name) for p in parts], 0.0) for name in names))

    def covariance(self, parts: Sequence[Array]) -> Array:
        covariance = np.zeros((*self.mask.shape, self.mask.shape[1]))
        for items, places, part in self._places(parts):
            covariance[items[:, None], places[:, None], places] = part
        return covariance

    def by_item(self, parts: Sequence[Array]) -> Array:
        return np.concatenate(parts)[np.argsort(np.concatenate(self.members))]
