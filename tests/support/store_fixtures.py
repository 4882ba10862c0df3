"""Fixtures that several folders import. Each original is fitted once, and then copied."""

import shutil
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import pytest
from support.polls import POLL, STEADY, add_answers, wave
from support.stores import RIGHT, VOTES, make_congress

import sqlirt

__all__ = ["bare", "original_poll", "originals", "path", "poll", "store"]


@cache
def _originals(base):
    folder = Path(mkdtemp(dir=base))
    shutil.copy(make_congress(folder / "bare.duckdb"), folder / "fitted.duckdb")
    sqlirt.connect(folder / "fitted.duckdb").fit("m", VOTES, RIGHT)
    return folder


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    return _originals(tmp_path_factory.getbasetemp())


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


@cache
def _original_poll(base):
    path = Path(mkdtemp(dir=base), "poll.duckdb")
    sqlirt.connect(add_answers(path, wave(1, tiny=3), wave(2))).fit("poll", POLL, **STEADY)
    return path


@pytest.fixture(scope="session")
def original_poll(tmp_path_factory):
    return _original_poll(tmp_path_factory.getbasetemp())


@pytest.fixture
def poll(original_poll, tmp_path):
    """A store with version 1 of the model `poll`, of two waves."""
    return sqlirt.connect(shutil.copy(original_poll, tmp_path), lock_timeout=0.1)
