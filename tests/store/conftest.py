import shutil

import pytest
from support.polls import POLL, STEADY, add_answers, wave
from support.stores import RIGHT, VOTES, make_congress

import sqlirt


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    shutil.copy(make_congress(folder / "bare.duckdb"), folder / "fitted.duckdb")
    sqlirt.connect(folder / "fitted.duckdb").fit("m", VOTES, RIGHT)
    return folder


@pytest.fixture
def bare(originals, tmp_path):
    """The path of a file with votes and no store."""
    return shutil.copy(originals / "bare.duckdb", tmp_path / "votes.duckdb")


@pytest.fixture
def path(originals, tmp_path):
    """The same, with version 1 of the model `m`."""
    return shutil.copy(originals / "fitted.duckdb", tmp_path / "votes.duckdb")


@pytest.fixture
def store(path):
    return sqlirt.connect(path, lock_timeout=0.1)


@pytest.fixture(scope="session")
def original_poll(tmp_path_factory):
    path = tmp_path_factory.mktemp("poll") / "poll.duckdb"
    sqlirt.connect(add_answers(path, wave(1, tiny=3), wave(2))).fit("poll", POLL, **STEADY)
    return path


@pytest.fixture
def poll(original_poll, tmp_path):
    """A store with version 1 of the model `poll`, of two waves."""
    return sqlirt.connect(shutil.copy(original_poll, tmp_path), lock_timeout=0.1)
