"""Members of a family are read and written together, and each fares as it would alone."""

import signal
from contextlib import ExitStack
from dataclasses import replace

import duckdb
import pytest
from polars.testing import assert_frame_equal
from support.stores import RIGHT, VOTES, check_versions_are_whole, held_open, run_sql

import sqlirt
from sqlirt.service import batches

MEMBERS = ["f/b0", "f/b1", "f/b2"]


@pytest.fixture
def blocs(bare):
    run_sql(bare, "ALTER TABLE votes ADD COLUMN bloc TEXT; UPDATE votes SET bloc = 'b' || item % 3")
    return sqlirt.connect(bare, lock_timeout=0.1)


@pytest.fixture(autouse=True)
def however_slow_the_machine(monkeypatch):
    monkeypatch.setattr(batches, "_MOST_SECONDS", 1000)


def fit(store, **more):
    return store.try_fit("f", VOTES, RIGHT, "em", by="bloc", **more)


def kinds(outcomes):
    assert [outcome.model for outcome in outcomes][:3] == MEMBERS
    return [outcome.outcome for outcome in outcomes]


def when_writing(model, action):
    return lambda stage, *_: stage == f"{model}: writing" and action()


@pytest.mark.parametrize(("most", "writes"), [(16, 1), (2, 2)])
def test_members_are_written_together_and_equal_those_fitted_alone(
    blocs, monkeypatch, most, writes
):
    blocs.init()
    monkeypatch.setattr(batches, "_MOST_JOBS", most)
    assert kinds(fit(blocs)) == ["published"] * 3
    assert len(blocs.sql("FROM irt._lineage")) == 1 + writes
    alone = blocs.fit("alone", replace(VOTES, where="bloc = 'b1'"), RIGHT, "em")
    assert_frame_equal(blocs.version("f/b1").scores(), alone.scores(), check_exact=True)
    check_versions_are_whole(blocs.database.path)


def test_the_file_is_free_while_any_member_is_fitted(blocs, monkeypatch):
    from sqlirt import engine

    def fit_and_write(*arguments, fit=engine.fit, **keywords):
        duckdb.connect(blocs.database.path).close()
        return fit(*arguments, **keywords)

    monkeypatch.setattr(engine, "fit", fit_and_write)
    assert kinds(fit(blocs)) == ["published"] * 3


def test_an_assertion_holds_its_own_member_alone(blocs):
    outcomes = fit(blocs, assertions=["SELECT $model <> 'f/b1'"])
    assert kinds(outcomes) == ["published", "held", "published"]
    assert blocs.sql("SELECT model, version, published FROM irt.history ORDER BY 1").rows() == [
        (model, 1, model != "f/b1") for model in MEMBERS
    ]


def test_a_member_that_fails_keeps_its_place_in_the_outcomes_and_runs(blocs):
    fit(blocs)
    run_sql(blocs.database.path, "UPDATE votes SET response = 1 WHERE bloc = 'b1'")
    assert kinds(blocs.try_refresh(force=True)) == ["published", "failed", "published"]
    runs = blocs.sql("FROM irt.runs WHERE command = 'refresh' AND started_at <= finished_at")
    assert sorted(runs["model"]) == MEMBERS


def test_all_wait_for_a_dashboard_and_are_written_later(blocs):
    with ExitStack() as stack:
        dashboard = held_open(blocs.database.path)
        outcomes = fit(blocs, progress=when_writing("f/b2", lambda: stack.enter_context(dashboard)))
    assert kinds(outcomes) == ["waiting"] * 3
    assert kinds(blocs.try_refresh("f")) == ["published"] * 3
    assert blocs.sql("FROM irt.versions")["version"].to_list() == [1, 1, 1]


def test_a_member_that_is_overtaken_is_looked_at_again(blocs):
    fit(blocs)
    run_sql(blocs.database.path, "DELETE FROM votes WHERE item IN (3, 4, 5)")
    other = sqlirt.connect(blocs.database.path)
    outcomes = blocs.try_refresh("f", progress=when_writing("f/b2", lambda: other.refresh("f/b1")))
    assert kinds(outcomes) == ["published", "unchanged", "published"]
    assert blocs.sql("FROM irt.models")["latest"].to_list() == [2, 2, 2]


def test_an_assertion_that_is_set_meanwhile_still_holds_its_member(blocs):
    fit(blocs)
    other = sqlirt.connect(blocs.database.path)
    setting = when_writing("f/b2", lambda: other.configure("f/b1", assertions=["SELECT false"]))
    assert kinds(fit(blocs, progress=setting)) == ["published", "held", "published"]
    assert blocs.sql("FROM irt.models ORDER BY 1")["published", "latest"].rows() == [
        (2, 2), (1, 2), (2, 2)
    ]  # fmt: skip


def test_ctrl_c_spares_the_members_that_are_finished(blocs):
    with pytest.raises(KeyboardInterrupt):
        fit(blocs, progress=when_writing("f/b2", lambda: signal.raise_signal(signal.SIGINT)))
    assert blocs.models() == MEMBERS[:2]


@pytest.mark.parametrize("why", ["size", "assertions"])
def test_a_member_does_not_wait_for_one_that_may_be_long(blocs, monkeypatch, why):
    settings, seen = {"assertions": ["SELECT true"]} if why == "assertions" else {}, []
    if why == "size":
        monkeypatch.setattr(batches, "_QUICK_VOTES", 100)
    other = sqlirt.connect(blocs.database.path)
    fit(blocs, progress=when_writing("f/b2", lambda: seen.extend(other.models())), **settings)
    assert seen == MEMBERS[:2]
