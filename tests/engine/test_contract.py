"""What every combination of likelihood, prior, dimensions and method must do."""

import duckdb
import numpy as np
import pytest
from support.macros import check_every_macro
from support.recovery import METHODS, beside_truth, coverage, labelled

import sqlirt
from sqlirt import Model, Votes

LEVELS = {"binary": 2, "ordinal": 4, "mixed": [2, 4]}
PRIORS = {
    "dynamic": {"walk_variance": 0.05},
    "learned": {"walk_variance": "learned"},
    "covariates": {"covariates": ["party"]},
    "pooled": {"item_sd": "pooled"},
    "rasch": {"parameters": 1},
}
# Each prior meets both links, every kind of item and, where it can, two dimensions.
MODELS = [
    ("probit", "binary", 1, ""),
    ("logit", "ordinal", 2, "weights"),
    ("probit", "mixed", 1, "dynamic"),
    ("logit", "binary", 2, "dynamic covariates"),
    ("probit", "ordinal", 1, "covariates rasch"),
    ("logit", "mixed", 1, "pooled rasch learned"),
    ("logit", "binary", 1, "rasch weights"),
    ("probit", "binary", 2, "pooled"),
    ("probit", "mixed", 2, "covariates weights"),
    ("probit", "ordinal", 1, "learned pooled covariates weights"),
]


@pytest.fixture(scope="module")
def database():
    with duckdb.connect() as connection:
        yield connection, sqlirt.connect(connection)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("link", "kind", "dims", "priors"), MODELS)
def test_recovery_coverage_and_every_macro(database, link, kind, dims, priors, method):
    connection, store = database
    keywords = {k: v for prior in priors.split() for k, v in PRIORS.get(prior, {}).items()}
    model = Model(link=link, dims=dims, **keywords)
    truth = sqlirt.simulate(
        "survey", subjects=120, items=20 * dims, terms=3, levels=LEVELS[kind], link=link, dims=dims,
        parameters=model.parameters, walk_variance=0.05 if model.is_dynamic else None,
    )  # fmt: skip
    connection.register("given", labelled(truth, "party", "ideology", "weight"))
    connection.execute("CREATE OR REPLACE TABLE votes AS FROM given")
    connection.execute("CREATE OR REPLACE TABLE wave AS FROM votes WHERE term = 1 AND subject < 4")
    votes = Votes(
        "votes", term="term", party="party", ideology="ideology", levels=truth.levels,
        weight="weight" if "weights" in priors else None,
    )  # fmt: skip
    version = store.fit(f"{link} {kind} {dims} {priors} {method}".replace(" ", "_"), votes, model,
                        METHODS[method])  # fmt: skip
    assert version.converged
    scores = beside_truth(version.scores(dim=None), truth)
    assert np.corrcoef(scores["theta"], scores["true"])[0, 1] > 0.85
    assert 0.9 <= coverage(scores) <= 0.99  # of a few hundred; test_coverage.py has thousands
    assert version.coefficients(dim=None).height == 2 * dims * ("covariates" in priors)
    # Macros take most of the time, so the methods take turns.
    if method == list(METHODS)[MODELS.index((link, kind, dims, priors)) % 2]:
        check_every_macro(store, version)
