"""The items' parameters beyond slopes and thresholds, on their free scale.

The kernels over items never see them. With a for an item's slopes and thresholds and e for its
extras, a Newton step has the system

    | A  B | | da |   | g |
    | B' D | | de | = | h |        so that        de = D^-1 h - D^-1 B' da

and the kernels get what is left for a: the curvature A - B D^-1 B' and the gradient g - B D^-1 h.
"""

from dataclasses import dataclass, replace

import numpy as np

from sqlirt.engine.arrays import Array, diagonal
from sqlirt.engine.priors import ItemPrior
from sqlirt.engine.priors.learned import BASE_ITEMS
from sqlirt.engine.priors.lines import variance_update
from sqlirt.engine.problem import Problem
from sqlirt.likelihoods import Block

_LONGEST_STEP = 1.0  # in log odds: a share's log likelihood is far from quadratic beyond it
_FIRST_BEND_SD = 0.05  # a start whose variance is too large for its mean has no cavity


@dataclass(frozen=True)
class ExtraPrior:
    """A normal for each extra. Its hyperparameters [2, extras] are its mean and log SD, which are
    learned from the items and from a few pseudo-items with the `usual` mean and SD."""

    usual: Array
    is_learned: Array  # like the hyperparameters

    @classmethod
    def of(cls, problem: Problem) -> "ExtraPrior":
        """A fixed prior of the items holds for their bends too."""
        kinds = np.array([block.kind for block in problem.likelihood.extras], str)
        usual, is_fixed = problem.likelihood.usual_extras, type(problem.items) is ItemPrior
        usual[1, kinds == "bend"] = problem.items.sd if is_fixed else problem.link.variance**0.5
        learns_sd = (kinds == "number") | (kinds == "bend") & (not is_fixed)
        return cls(usual, np.array([kinds != "bend", learns_sd]))

    def start(self) -> Array:
        return np.array([self.usual[0], np.log(self.usual[1])])

    def update(self, values: Array, variances: Array, rng: np.random.Generator | None) -> Array:
        """EM's update from means and variances [items, extras], or a draw given values."""
        (usual_mean, usual_sd), count = self.usual, len(values) + BASE_ITEMS
        mean = (values.sum(0) + BASE_ITEMS * usual_mean) / count
        mean = np.where(self.is_learned[0], mean, usual_mean)
        squares = (np.square(values - mean) + variances).sum(0)
        squares += BASE_ITEMS * (usual_sd**2 + (usual_mean - mean) ** 2)
        # Two degrees fewer give EM the variance's posterior mean, which is far above its mode.
        degrees = count - (0 if rng else 2) - self.is_learned[0]
        sd = np.sqrt([variance_update(*each, rng) for each in zip(degrees, squares, strict=True)])
        sd = np.where(self.is_learned[1], sd, usual_sd)
        if rng:
            mean += self.is_learned[0] * sd * rng.standard_normal(len(sd)) / np.sqrt(count)
        return np.array([mean, np.log(sd)])

    def log_hyperprior(self, hypers: Array) -> float:
        """The log density of the pseudo-items, which is that of the mean and the log SD."""
        squares = self.usual[1] ** 2 + (self.usual[0] - hypers[0]) ** 2
        return -BASE_ITEMS * float((squares * np.exp(-2 * hypers[1]) / 2 + hypers[1]).sum())

    @staticmethod
    def log_density(hypers: Array, values: Array) -> Array:
        """By item, less a constant."""
        return -np.square((values - hypers[0]) * np.exp(-hypers[1])).sum(1) / 2


@dataclass(frozen=True)
class Extras:
    """Given a, they are normal about `mean` + `regression` (a - its mean)."""

    blocks: tuple[Block, ...]
    prior: ExtraPrior
    hypers: Array
    mean: Array  # [items, extras]
    regression: Array  # [items, extras, slopes and thresholds]
    residual: Array  # the covariance [items, extras, extras]

    @classmethod
    def start(cls, problem: Problem) -> "Extras":
        prior, count = ExtraPrior.of(problem), problem.n_items
        mean, sd = prior.usual
        sd = _FIRST_BEND_SD * np.ones(1) if problem.likelihood.bends else sd
        return cls(
            problem.likelihood.extras,
            prior,
            prior.start(),
            np.tile(mean, (count, 1)),
            np.zeros((count, len(mean), problem.item_size)),
            np.tile(np.diag(sd**2), (count, 1, 1)),
        )

    @property
    def count(self) -> int:
        return self.mean.shape[1]

    def _parts(self) -> list[Array]:
        return [self.mean, self.hypers, self.regression, np.linalg.cholesky(self.residual)]

    @property
    def vector(self) -> Array:
        """For extrapolation: any vector of this length gives valid extras."""
        return np.concatenate(self._parts(), axis=None) if self.count else np.zeros(0)

    @property
    def units(self) -> Array:
        """In which a change of the vector is measured."""
        if not self.count:
            return np.zeros(0)
        sd = np.sqrt(diagonal(self.residual))
        units = sd, np.ones_like(self.hypers), 1 + np.abs(self.regression), sd.repeat(self.count)
        return np.concatenate(units, axis=None)

    def at(self, vector: Array) -> "Extras":
        if not self.count:
            return self
        old = self._parts()
        parts = np.split(vector, np.cumsum([part.size for part in old[:-1]]))
        mean, hypers, regression, root = (
            a.reshape(b.shape) for a, b in zip(parts, old, strict=True)
        )
        return Extras(self.blocks, self.prior, hypers, mean, regression, root @ root.swapaxes(1, 2))

    @property
    def by_item(self) -> Array:
        """What a later fit starts from."""
        parts = self.mean, self.regression, self.residual
        return np.column_stack([part.reshape(len(part), part[0].size) for part in parts])

    def resumed(self, by_item: Array) -> "Extras":
        mean, regression, residual = np.split(by_item, [self.count, -(self.count**2)], axis=1)
        return replace(
            self,
            mean=mean,
            regression=regression.reshape(self.regression.shape),
            residual=residual.reshape(self.residual.shape),
        )

    @property
    def prior_precision(self) -> Array:
        return np.diag(np.exp(-2 * self.hypers[1]))

    def eliminated(self, gradient: Array, information: Array) -> tuple[Array, "Extras"]:
        """From the votes' system over all parameters: the kernels' sums by item, and the extras
        after a Newton step in which a stands still."""
        size, extras = self.regression.shape[-1], self
        own, curvature = gradient[:, :size], information[:, :size, :size]
        if self.count:
            cross = information[:, size:, :size]
            residual = np.linalg.inv(information[:, size:, size:] + self.prior_precision)
            force = gradient[:, size:] - (self.mean - self.hypers[0]) @ self.prior_precision
            step = np.einsum("jef,jf->je", residual, force).clip(-_LONGEST_STEP, _LONGEST_STEP)
            regression = -residual @ cross
            own = own - np.einsum("jea,je->ja", cross, step)
            curvature = curvature + cross.swapaxes(1, 2) @ regression
            extras = replace(self, mean=self.mean + step, regression=regression, residual=residual)
        return np.column_stack([own, curvature.reshape(len(own), -1)]), extras

    def following(self, step: Array) -> "Extras":
        """After this step of a."""
        if not self.count:
            return self
        move = np.einsum("jea,ja->je", self.regression, step).clip(-_LONGEST_STEP, _LONGEST_STEP)
        return replace(self, mean=self.mean + move)

    def relearned(self, covariance: Array) -> "Extras":
        if not self.count:
            return self
        return replace(self, hypers=self.prior.update(self.mean, self.variances(covariance), None))

    def joint(self, covariance: Array) -> Array:
        """The covariance of all of each item's parameters, given that of a."""
        if not self.count:
            return covariance
        cross = self.regression @ covariance
        own = self.residual + cross @ self.regression.swapaxes(1, 2)
        return np.block([[covariance, cross.swapaxes(1, 2)], [cross, own]])

    def variances(self, covariance: Array) -> Array:
        return diagonal(self.joint(covariance))[:, covariance.shape[-1] :]

    def with_unknown_mean(self, joint: Array) -> Array:
        """Add the error of their prior's mean, which each item follows as far as it leans on that
        prior (Kass and Steffey 1989)."""
        if not self.count:
            return joint
        size, precision = self.regression.shape[-1], self.prior_precision
        following = joint[:, :, size:] @ precision
        known = (len(joint) + BASE_ITEMS) * precision - precision @ following[:, size:].sum(0)
        least = BASE_ITEMS * np.diag(precision)
        variance = self.prior.is_learned[0] / np.maximum(np.diag(known), least)
        return joint + following * variance @ following.swapaxes(1, 2)

    def of_joint(self, joint: Array) -> tuple[Array, "Extras"]:
        """The reverse of `joint`."""
        size = self.regression.shape[-1]
        covariance, cross = joint[:, :size, :size].copy(), joint[:, size:, :size]
        if not self.count:
            return covariance, self
        held = np.eye(size) * (diagonal(covariance) == 0)[:, None]  # padding, and a shared slope
        regression = np.linalg.solve(covariance + held, cross.swapaxes(1, 2)).swapaxes(1, 2)
        residual = joint[:, size:, size:] - regression @ cross.swapaxes(1, 2)
        return covariance, replace(self, regression=regression, residual=residual)
