"""The highest likelihoods on public data. The benchmark `classes` repeats them under ten seeds."""

import numpy as np
import pytest
from scipy import special

import sqlirt
from benchmarks.classes import MAXIMA, TYPES, answers, rounding
from sqlirt import EM, Model


@pytest.mark.parametrize(("name", "model", "maximum"), MAXIMA)
def test_the_known_maximum_is_reached(public, name, model, maximum):
    frame, columns = answers(public / "data", name)
    fit = sqlirt.estimate(frame, model, EM(threads=1), **columns)
    found = fit.information_criteria().row(0, named=True)
    assert fit.converged
    assert found["log_likelihood"] > maximum - rounding(maximum)
    if model == TYPES:  # higher than the known ones, so it must be shown to be real
        at_mode = of_types(frame, fit)  # which the priors keep a little below the maximum
        assert max(maximum, found["log_likelihood"] - 2) < at_mode < found["log_likelihood"]
    else:
        assert found["log_likelihood"] < maximum + rounding(maximum)
    if (name, model.classes) == ("gss82", 2):  # as poLCA prints them
        assert (found["parameters"], found["aic"], found["bic"]) == pytest.approx(
            (13, 5592.536, 5658.729), abs=0.01
        )


def of_types(frame, fit):
    rates = fit.class_items().filter(level=1, **{"class": 1})["probability"]
    return log_likelihood(frame, fit.items(), fit.classes()["share"], rates)


def log_likelihood(frame, items, shares, rates):
    """Of one class, the spatial type and the inattentive one, by the midpoint rule."""
    counted = frame.select(items["item"].to_list()).group_by("^.*$").len()
    codes, theta = counted.drop("len").to_numpy(), np.linspace(-7, 7, 281)
    beta, tau = items["beta", "tau"].to_numpy().T
    chances = np.vstack([rates, special.expit(np.outer(theta, beta) - tau), 0 * tau + 0.5])
    latent, spatial, flipping = shares
    weights = np.r_[latent, spatial * special.softmax(-(theta**2) / 2), flipping]
    heights = (codes == 1) @ np.log(chances.T) + (codes == 2) @ np.log(1 - chances.T + 1e-300)
    return counted["len"].to_numpy() @ special.logsumexp(heights, 1, weights)


def test_the_plain_scale_lies_at_its_known_maximum(public):
    """-217,954.8, against which the types gain over 4,000."""
    frame, columns = answers(public / "data", "ces_2023")
    items = sqlirt.estimate(frame, Model(link="logit"), EM(threads=1), **columns).items()
    assert log_likelihood(frame, items, [0, 1, 0], items["tau"] * 0 + 0.5) == pytest.approx(
        -217_954.8, abs=2
    )
