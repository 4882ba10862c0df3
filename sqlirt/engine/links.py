"""Link functions, in the form that the passes over votes read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Link:
    """The distribution of a vote's noise.

    EM averages it over an uncertain predictor, which has a closed form for a scale mixture of
    normals: `variances` (widest first) and `weights`. Gibbs and the fit statistics use it exactly.
    """

    variances: tuple[float, ...]
    weights: tuple[float, ...]
    reach: float  # below -reach the log likelihood is a straight line, which no mixture is
    spread: float  # the variance of the one normal that is most like it
    least_variance: float  # 1 / the greatest curvature of a vote's log likelihood
    logistic: bool


LINKS = {
    "probit": Link((1.0,), (1.0,), reach=1e6, spread=1.0, least_variance=1.0, logistic=False),
    # Fitted to the logistic's score function, which it matches to 0.003 above -4 and 0.008 below.
    "logit": Link(
        (7.64628826, 3.16011821, 1.3106376),
        (0.15133275, 0.54906217, 0.29960508),
        reach=6.0,
        spread=2.9,
        least_variance=2.0,
        logistic=True,
    ),
}
