"""The priors, all learned, and the moves that change no predictor. Rows and items alike have

    slope ~ N(0, slope_variance),  which for the ideal points is 1
    level ~ N(curve . (1, slope, slope^2), spread)

The curve is what a squared distance leaves in the level. Without it, whoever follows many accounts
or says many words would be taken for an extremist.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.occurrences.normals import Local, Normals
from sqlirt.engine.priors.lines import gaussian_update, variance_update

_FLATTEST = 0.3  # the curve may take the prior's curvature in the slope down to this share
_LEAST_GAIN = 0.1


@dataclass(frozen=True)
class Hyperprior:
    """Normal, and scaled inverse chi-squared."""

    curve_sds: tuple[float, float, float] = (10.0, 2.0, 1.0)
    degrees: float = 4.0
    level_squares: float = 2.0

    # Nearly flat in the slopes' log SD. With more squares, pure noise was given a scale.
    slope_degrees: float = 0.5
    slope_squares: float = 0.02


# Most words are too rare to show a bend, and would make one of the fact that they were seen at all.
OF_WORDS = Hyperprior(curve_sds=(10.0, 2.0, 0.01), slope_squares=0.002)


@dataclass(frozen=True)
class Prior:
    """With `is_bent`, levels are held less the curve's last term. A short record's posterior lies
    along the curve, and is then far nearer to a normal."""

    curve: Array = field(default_factory=lambda: np.zeros(3))
    spread: float = 1.0
    slope_variance: float = 1.0
    is_bent: bool = False
    hyperprior: Hyperprior = Hyperprior()

    @property
    def bend(self) -> float:
        """Of the coordinates."""
        return float(self.curve[2]) if self.is_bent else 0.0

    @property
    def held_curve(self) -> Array:
        return np.asarray(self.curve - [0, 0, self.bend])

    def local(self, side: Normals) -> Local:
        """Averaged over each normal."""
        (slope, level), (variance, both, _) = side.mean, side.covariance
        (origin, tilt, bend), precision = self.held_curve, 1 / self.spread
        rate, pull = tilt + 2 * bend * slope, slope / self.slope_variance
        residual = level - origin - slope * (tilt + bend * slope) - bend * variance
        force = precision * residual
        bending = 1 / self.slope_variance + 2 * bend * (2 * bend * precision * variance - force)
        bending = np.maximum(bending, _FLATTEST / self.slope_variance)
        along = force * rate + 2 * bend * precision * (both - rate * variance)
        return Local(
            np.array([along - pull, -force]),
            precision * np.array([bending * self.spread + rate * rate, -rate, np.ones(len(side))]),
            -(slope * pull + force * residual) / 2,
        )

    def given_levels(self, side: Normals, rng: np.random.Generator | None = None) -> "Prior":
        """The best curve and spread or, with `rng`, a draw."""
        (slope, level), (variance, both, own) = side.mean, side.covariance
        hyperprior, square = self.hyperprior, slope * slope
        x = np.array([np.ones(len(side)), slope, square + variance, level])
        gram, across = x @ x.T, slope @ variance
        gram[1:, 1:] += [
            [variance.sum(), 2 * across, both.sum()],
            [2 * across, (4 * square + 2 * variance) @ variance, 2 * slope @ both],
            [both.sum(), 2 * slope @ both, own.sum()],
        ]
        precision = gram[:3, :3] / self.spread + np.diag(np.power(hyperprior.curve_sds, -2.0))
        curve = gaussian_update(
            precision, (gram[:3, 3] + self.bend * gram[:3, 2]) / self.spread, rng
        )
        to_residual = np.array([*curve[:2], curve[2] - self.bend, -1])
        squares = to_residual @ gram @ to_residual + hyperprior.level_squares
        spread = variance_update(len(side) + hyperprior.degrees, squares, rng)
        return replace(self, curve=curve, spread=spread)

    def given_slopes(self, side: Normals, rng: np.random.Generator | None = None) -> "Prior":
        """Rare items mostly repeat the prior, so EM would creep toward the best variance. Fisher
        scoring takes its step over the mean squared reliability."""
        slope, own, hyperprior = side.mean[0], side.covariance[0], self.hyperprior
        squares = slope @ slope + own.sum() + hyperprior.slope_squares
        variance = variance_update(len(side) + hyperprior.slope_degrees, squares, rng)
        if rng is None:
            gain = np.square(np.maximum(1 - own / self.slope_variance, 0)).mean()
            step = np.log(variance / self.slope_variance)
            variance *= np.exp(np.clip(step / max(gain, _LEAST_GAIN) - step, -0.5, 0.5))
        return replace(self, slope_variance=variance)

    def mapped(self, stretch: float, shift: float, shear: float, rise: float) -> "Prior":
        """Its curve, for a side that `Normals.mapped` has moved."""
        origin, tilt, bend = self.curve + np.array([rise, shear, 0])
        back = -shift / stretch
        curve = origin + back * (tilt + back * bend), (tilt + 2 * back * bend) / stretch
        return replace(self, curve=np.array([*curve, bend / stretch**2]))

    def log_density(self, side: Normals) -> float:
        """Of points, with the curve and the variances, up to a constant."""
        (slope, level), (origin, tilt, bend), hyperprior = (
            side.mean,
            self.held_curve,
            self.hyperprior,
        )
        residual = level - origin - slope * (tilt + bend * slope)
        total = (residual @ residual + hyperprior.level_squares) / self.spread
        total += (slope @ slope + hyperprior.slope_squares) / self.slope_variance
        total += (len(side) + hyperprior.degrees + 2) * np.log(self.spread)
        total += (len(side) + hyperprior.slope_degrees + 2) * np.log(self.slope_variance)
        return -float(total + np.square(self.curve / hyperprior.curve_sds).sum()) / 2


@dataclass(frozen=True)
class State:
    rows: Normals
    items: Normals
    of_rows: Prior
    of_items: Prior

    @property
    def reported(self) -> Array:
        """The hyperparameters that a version keeps."""
        sds = np.sqrt([self.of_rows.spread, self.of_items.slope_variance])
        return np.concatenate([self.of_rows.curve, sds])

    @property
    def straight_rows(self) -> Normals:
        """With their whole intercepts."""
        return self.rows.bent(self.of_rows.bend)

    def with_row_prior(self, prior: Prior) -> "State":
        return replace(self, rows=self.rows.bent(self.of_rows.bend - prior.bend), of_rows=prior)

    def rescaled(self, stretch: float, shift: float) -> "State":
        """theta -> stretch x theta + shift."""
        back, bend = -shift / stretch, self.of_rows.bend
        of_items = self.of_items.mapped(1 / stretch, 0, back, 0)
        return State(
            self.rows.mapped(stretch, shift, 2 * bend * back, -bend * back**2),
            self.items.mapped(1 / stretch, 0, back, 0),
            self.of_rows.mapped(stretch, shift, 0, 0),
            replace(of_items, slope_variance=of_items.slope_variance / stretch**2),
        )

    def moved(self, slope: float, level: float) -> "State":
        """Take these from every item, and give them to the intercepts."""
        return State(
            self.rows.mapped(1, 0, slope, level),
            self.items.mapped(1, -slope, 0, -level),
            self.of_rows.mapped(1, 0, slope, level),
            self.of_items.mapped(1, -slope, 0, -level),
        )

    def centred(self) -> "State":
        return self.moved(*self.items.mean.mean(1))

    def standardised(self, like: Array | None = None) -> "State":
        theta = self.rows.mean[0]
        sd = np.sqrt(theta.var() + self.rows.covariance[0].mean())
        sd *= -1 if like is not None and (theta - theta.mean()) @ like < 0 else 1
        return self.rescaled(1 / sd, -theta.mean() / sd)

    def log_prior(self) -> float:
        return self.of_rows.log_density(self.rows) + self.of_items.log_density(self.items)
