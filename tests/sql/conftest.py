import pytest
from support.made_up import made_up

from sqlirt.database.connection import Database

KINDS = {
    "plain": {"subjects": 30},
    "terms": {"subjects": 30, "terms": True, "draws": 400, "seed": 1},
    "weighted": {"subjects": 30, "weighted": True, "levels": 3, "link": "logit", "seed": 2},
    "everything": {
        "subjects": 30, "items": 30, "dynamic": True, "dims": 2, "levels": 4, "weighted": True,
        "draws": 400, "seed": 3,
    },
}  # fmt: skip


@pytest.fixture
def database():
    return Database(":memory:")


@pytest.fixture(scope="session")
def shelf():
    """One store, never changed, with a model of each kind: {name: (what was written, version)}."""
    database = Database(":memory:")
    fits = {name: made_up(**keywords) for name, keywords in KINDS.items()}
    return {name: (fit, fit.write(database, name)) for name, fit in fits.items()}


@pytest.fixture(params=list(KINDS))
def each_kind(request, shelf):
    return shelf[request.param]
