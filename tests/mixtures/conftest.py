import shutil

import duckdb
import numpy as np
import polars as pl
import pytest

import sqlirt
from benchmarks.classes import planted
from sqlirt import EM, Model, Votes


@pytest.fixture(scope="package")
def truth():
    return planted(np.random.default_rng(2_000_010), 1500, 12, 3)


@pytest.fixture(scope="package")
def kept(truth, tmp_path_factory):
    """A store that no test changes, with the models `classes`, `types` and `scale`."""
    path = tmp_path_factory.mktemp("mixtures") / "survey.duckdb"
    party = pl.when(pl.col("subject") < 3).then(pl.lit("tiny")).otherwise("party")
    with duckdb.connect(path) as connection:
        connection.from_arrow(truth.votes.with_columns(party=party).to_arrow()).create("votes")
    store, votes = sqlirt.connect(path), Votes("votes", weight="weight", party="party")
    store.fit("classes", votes, Model(classes=3, starts=16), EM(threads=1))
    store.fit("types", votes, Model(dims=1, classes=1, inattentive=True, starts=4), EM(threads=1))
    store.fit("scale", votes, Model(), EM(threads=1))
    return store


@pytest.fixture
def store(kept, tmp_path):
    return sqlirt.connect(shutil.copy(kept.database.path, tmp_path))
