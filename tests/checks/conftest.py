import pytest

import sqlirt
from sqlirt import Gibbs, Model

QUICK_GIBBS = Gibbs(chains=2, draws=200, warmup=100, min_ess=20, max_rhat=1.3)

# Keywords of `simulate`, of the fit, and the method.
KINDS = {
    "legislature": ({"subjects": 60, "items": 80}, {"item_sd": 2.5}, None),
    "sampled": ({"subjects": 60, "items": 60, "levels": [2, 2, 3]}, {}, QUICK_GIBBS),
    "everything": (
        {
            "kind": "survey", "subjects": 200, "items": 24, "terms": 3, "levels": [2, 4],
            "dims": 2, "walk_variance": 0.05, "link": "logit",
        },
        {"dims": 2, "walk_variance": 0.05, "link": "logit", "covariates": ["party"]},
        None,
    ),
}  # fmt: skip


@pytest.fixture(scope="session")
def store():
    return sqlirt.connect(":memory:")


@pytest.fixture(scope="session")
def fitted(store):
    """A version of each kind, on data simulated from its model. None has stored checks."""
    versions = {}
    for name, (simulated, model, method) in KINDS.items():
        truth = sqlirt.simulate(**simulated)
        keys = [key for key in ("subject", "term") if key in truth.votes.columns]
        votes = truth.votes.join(truth.subjects, keys)
        versions[name] = store.fit(name, votes, Model(**model), method, levels=truth.levels)
    return versions


@pytest.fixture(params=list(KINDS))
def each_kind(request, fitted):
    return fitted[request.param]
