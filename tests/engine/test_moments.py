"""Moments from few draws, against a skewed distribution whose moments are known."""

import numpy as np
import pytest
from scipy.special import digamma, polygamma

from sqlirt.engine.methods.auto.moments import estimate_moments

BLOCKS, SHAPE = 400, 6
MEAN, SD = digamma(SHAPE), np.sqrt(polygamma(1, SHAPE))
PLAIN_ERROR = 200**-0.5


def errors(offsets, stretch, has_gradients=True):
    """Of the means and the SDs of log-gamma variables, where EM is off by so many SDs."""
    gammas = np.random.default_rng(2_000_000).gamma(SHAPE, size=(2, 100, BLOCKS, 1))
    mean = MEAN + SD * np.broadcast_to(offsets, BLOCKS)[:, None]
    covariance = np.full((BLOCKS, 1, 1), (stretch * SD) ** 2)
    gradients = SHAPE - gammas if has_gradients else None
    found = estimate_moments(np.log(gammas), gradients, mean, covariance)
    return (found.mean[:, 0] - MEAN) / SD, np.sqrt(found.covariance[:, 0, 0]) / SD - 1, found.error


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize(("has_gradients", "most"), [(False, 1.1), (True, 0.5)])
def test_where_em_is_wrong_the_draws_decide_and_know_their_error(has_gradients, most):
    means, sds, stated = errors(1.0, 0.6, has_gradients)
    assert max(rms(means), rms(sds)) < most * PLAIN_ERROR
    assert abs(means.mean()) < 0.01 and abs(sds.mean()) < 0.01
    assert stated == pytest.approx(max(rms(means), rms(sds)), rel=0.2)


def test_where_em_is_right_it_takes_the_noise_out():
    means, sds, _ = errors(0.0, 1.0, has_gradients=False)
    assert max(rms(means), rms(sds)) < 0.5 * PLAIN_ERROR


def test_a_block_on_which_em_fails_is_not_pulled_back_with_the_rest():
    means, _, _ = errors(0.8 * (np.arange(BLOCKS) == 0), 1.0, has_gradients=False)
    assert abs(means[0]) < 3 * PLAIN_ERROR
