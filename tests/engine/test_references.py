"""Both methods, with their default settings, against exact posteriors of real votes."""

import numpy as np
import polars as pl
import pytest

import sqlirt
from benchmarks.accuracy import EM_BARS, GIBBS_BARS, compare
from benchmarks.datasets import REFERENCES
from sqlirt import EM, Gibbs

# The cap only ends a run that would never converge.
METHODS = {"em": (EM(), EM_BARS), "gibbs": (Gibbs(max_draws=40_000), GIBBS_BARS)}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", REFERENCES)
def test_the_accuracy_bars(public, name, method):
    case, (settings, bars) = REFERENCES[name](public), METHODS[method]
    fit = case.estimate(settings)
    assert fit.converged
    accuracy = compare(fit.scores(), case.reference)
    assert accuracy.meets(bars), accuracy
    if case.item_reference is not None:
        errors, ratios = item_accuracy(fit, case.item_reference)
        assert np.sqrt(np.mean(errors**2)) <= bars.rms_error
        assert bars.median_ratio[0] <= np.median(ratios) <= bars.median_ratio[1]


def item_accuracy(fit, reference):
    """The errors of slopes and thresholds in posterior SDs, and the ratios of their SDs."""
    exact = fit.dataset.items.select("item").join(reference, "item", maintain_order="left")
    assert len(exact) == len(reference)
    beta, tau = fit.posterior.beta, fit.posterior.tau
    mean, sd = np.hstack([beta.mean, tau.mean]), np.hstack([beta.sd, tau.sd])
    exact_mean = exact.select("beta", r"^tau(_\d)?$").to_numpy()
    given_sd = exact.select("^.*_sd$").to_numpy()  # an ordinal file has none for thresholds
    given = given_sd.shape[1]
    return (mean - exact_mean) / np.hstack([given_sd, sd[:, given:]]), sd[:, :given] / given_sd


def test_the_chances_of_each_rank_on_the_court(public):
    """The pooled model takes minutes to reach this ESS, and is left out."""
    case, store = REFERENCES["court2022_probit"](public), sqlirt.connect(":memory:")
    version = store.fit("m", case.votes, case.model, Gibbs(min_ess=4000, max_draws=100_000))
    assert version.converged
    both = version.ranks().join(case.reference, "subject", suffix="_exact")
    assert len(both) == 9
    for chance in ("p_lowest", "p_median", "p_highest"):
        assert both.select((pl.col(chance) - pl.col(f"{chance}_exact")).abs().max()).item() <= 0.03
