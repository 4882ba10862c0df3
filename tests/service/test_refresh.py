import logging
import pickle

import duckdb
import numpy as np
import pytest
from polars.exceptions import PanicException
from support.stores import RIGHT, VOTES, add_items, make_congress, run_sql

import sqlirt
from sqlirt import Model, SqlirtError
from sqlirt.service import job
from sqlirt.store import IncompleteError

SHRINK = "DELETE FROM votes WHERE item > 30"
SCRAMBLE = "UPDATE votes SET response = 1 - response WHERE subject % 4 = 0"


def state(store, name="m"):
    return store.status(name)["state"].item()


def test_unchanged_votes_in_another_order_are_not_fitted(store, path, monkeypatch):
    run_sql(path, "CREATE OR REPLACE TABLE votes AS FROM votes ORDER BY hash(item, subject)")
    monkeypatch.delattr(sqlirt.engine, "fit")
    assert store.refresh("m") is None
    assert state(store) == "fresh"
    assert store.status()["last_run"].to_list() == ["unchanged"]


@pytest.mark.parametrize(
    "change",
    [
        "INSERT INTO votes FROM every_vote WHERE item = 61",
        "DELETE FROM votes WHERE rowid = 7",
        "UPDATE members SET party = 'Whig' WHERE subject = 3",
        "UPDATE votes SET response = 1 - response WHERE subject = 3",
    ],
)
def test_any_change_makes_an_equated_version_and_leaves_the_old_one(store, path, change):
    before = store.version("m").scores()
    run_sql(path, change)
    assert state(store) == "stale"
    version = store.refresh("m")
    assert (version.number, version.published, version.record.linked_to) == (2, True, 1)
    assert store.version("m", 1).scores().equals(before)
    assert store.refresh("m") is None


def test_a_one_sided_intake_does_not_shift_everybody_else(tmp_path):
    path = make_congress(tmp_path / "votes.duckdb", first_items=120, subjects=100)
    newcomers = "subject IN (SELECT subject FROM members WHERE party = 'Right' AND subject > 30)"
    run_sql(path, f"DELETE FROM votes WHERE {newcomers}")
    store = sqlirt.connect(path)
    store.fit("m", VOTES, RIGHT)
    run_sql(path, f"INSERT INTO votes FROM every_vote WHERE {newcomers}")

    def shift(version):
        both = version.scores().join(store.version("m", 1).scores(), on="subject")
        return abs((both["theta"] - both["theta_right"]).mean())

    assert shift(store.refresh("m")) < 0.05
    assert shift(store.fit("m")) > 0.3


@pytest.mark.parametrize(
    ("simulated", "settings"),
    [
        ({"terms": 2, "items": 40, "walk_variance": 0.05}, {"term": "term", "walk_variance": 0.05}),
        ({"dims": 2}, {"dims": 2}),
        ({"levels": 3}, {"levels": [0, 1, 2], "link": "logit"}),
    ],
    ids=["dynamic", "two dimensions", "ordinal"],
)
def test_every_kind_of_model_refreshes_steadily(tmp_path, simulated, settings):
    path = make_congress(tmp_path / "votes.duckdb", first_items=70, **simulated)
    store = sqlirt.connect(path)
    before = store.fit("m", VOTES, **settings).scores()
    add_items(path, 3)
    after = store.refresh("m")
    assert after.published
    assert np.corrcoef(before["theta"], after.scores()["theta"])[0, 1] > 0.97


@pytest.mark.parametrize(
    ("damage", "reason", "loosened"),
    [
        (SHRINK, "votes fell by", {"max_shrink": 0.9}),
        (SCRAMBLE, "moved implausibly", {"max_moved": 1}),
    ],
)
def test_a_gate_holds_until_it_is_loosened(store, path, damage, reason, loosened):
    run_sql(path, damage)
    for _ in range(2):
        held = store.refresh("m")
        assert (held.number, held.published) == (2, False)
        assert reason in held.held_reason
    assert (store.version("m").number, state(store)) == (1, "held")
    assert store.sql("SELECT count(*) FROM irt.runs WHERE outcome = 'held'").item() == 2
    store.configure("m", **loosened)
    assert store.refresh("m").published


def test_a_short_survey_with_shuffled_ids_is_held(tmp_path):
    path = make_congress(tmp_path / "votes.duckdb", kind="survey", subjects=499, items=8)
    store = sqlirt.connect(path)
    store.fit("m", "votes")
    run_sql(path, "UPDATE votes SET subject = subject * 37 % 499 + 1")
    assert "moved implausibly" in store.refresh("m").held_reason


def test_a_held_version_can_be_published_or_mended(store, path):
    run_sql(path, SHRINK)
    store.refresh("m")
    run_sql(path, "INSERT INTO votes FROM every_vote WHERE item BETWEEN 31 AND 60")
    [outcome] = store.try_refresh("m")
    assert (outcome.outcome, "2 stays held" in outcome.message) == ("unchanged", True)
    run_sql(path, SHRINK)
    store.publish("m", 2)
    assert store.refresh("m") is None


def test_votes_that_share_nothing_with_the_published_version_are_held(store, path):
    store.fit("m", "votes", subjects=None, name=None, party=None, positive=None)
    run_sql(path, "UPDATE votes SET subject = subject + 1000, item = item + 1000")
    assert "could not be equated" in store.refresh("m").held_reason


def test_thresholds_are_settings_of_the_model(store, path):
    store.fit("m", max_shrink=0.01)
    store.fit("m")
    assert store.configure("m")["m"].max_shrink == 0.01
    run_sql(path, "DELETE FROM votes WHERE item > 55")
    assert "max_shrink is 0.01" in store.refresh("m").held_reason


def test_a_refresh_does_not_undo_a_rollback(store, path):
    add_items(path)
    store.refresh("m")
    store.publish("m", 1)
    assert store.refresh("m") is None
    assert state(store) == "rolled back"
    add_items(path)
    assert store.refresh("m").record.linked_to == 1


def test_a_rollback_restores_the_specification(store, path):
    add_items(path)
    store.fit("m", link="logit")
    store.publish("m", 1)
    assert store.refresh("m").record.link == "probit"


def test_one_failure_does_not_stop_the_others_and_is_recorded(store, path, caplog):
    run_sql(path, "CREATE TABLE doomed AS FROM votes")
    store.fit("a", "doomed")
    run_sql(path, "DROP TABLE doomed")
    add_items(path)
    caplog.set_level(logging.INFO, "sqlirt")
    with pytest.raises(IncompleteError, match="1 of 2") as failure:
        store.refresh()
    assert [outcome.outcome for outcome in failure.value.outcomes] == ["failed", "published"]
    assert "doomed" in str(pickle.loads(pickle.dumps(failure.value)))
    assert "doomed" in store.sql("SELECT message FROM irt.runs WHERE outcome = 'failed'").item()
    assert "m: Version 2 is published" in caplog.text
    assert store.status()["state"].to_list() == ["broken", "fresh"]
    store.configure("a", paused=True)
    assert store.refresh() == {"a": None, "m": None}


@pytest.mark.parametrize("step", ["fingerprint", "read_dataset", "pack"])
def test_nor_does_a_panic(store, path, monkeypatch, step):
    # pytest's workers cannot send a logged traceback with this character.
    monkeypatch.setattr(logging.getLogger("sqlirt.service.outcome"), "disabled", True)
    store.fit("a", VOTES, method="em")
    add_items(path)
    usual, panics = getattr(job, step), [PanicException("\udc80 out of range")]

    def once(*arguments, **keywords):
        if panics:
            raise panics.pop()
        return usual(*arguments, **keywords)

    monkeypatch.setattr(job, step, once)
    with pytest.raises(IncompleteError, match="PanicException"):
        store.refresh()
    query = "SELECT model, outcome FROM irt.runs WHERE command = 'refresh' ORDER BY model"
    assert run_sql(path, query) == [("a", "failed"), ("m", "published")]


def test_nor_do_settings_that_cannot_be_read(store, path):
    store.fit("a", VOTES, method="em")
    run_sql(path, """UPDATE irt.settings SET settings = '{"max_move": -1}' WHERE model = 'a'""")
    outcomes = {outcome.model: outcome.outcome for outcome in store.try_refresh()}
    assert (outcomes["a"], outcomes["m"]) == ("failed", "unchanged")


def test_a_family_takes_in_new_groups(bare):
    run_sql(
        bare, "ALTER TABLE votes ADD COLUMN bloc TEXT; UPDATE votes SET bloc = 'b' || item // 31"
    )
    store = sqlirt.connect(bare)
    versions = store.fit("f", VOTES, RIGHT, by="bloc", max_shrink=0.5)
    assert list(versions) == ["f/b0", "f/b1"]
    run_sql(bare, "INSERT INTO votes SELECT *, 'new' FROM every_vote WHERE item > 80")
    assert store.status("f")["state"].to_list() == ["fresh", "fresh", "stale"]
    assert store.refresh("f/b0") is None
    refreshed = store.refresh("f")
    assert [name for name, version in refreshed.items() if version] == ["f/new"]
    assert store.configure("f")["f/new"].max_shrink == 0.5
    assert {version.record.link for version in store.fit("f", link="logit").values()} == {"logit"}
    assert store.fit("f/b0", model=Model()).number == 3
    assert len(store.refresh("f")) == 3
    with pytest.raises(SqlirtError, match="not one model"):
        store.publish("f", 1)


def test_one_model_does_not_become_a_family(store):
    with pytest.raises(SqlirtError, match="one model already"):
        store.fit("m", by="party")


def test_an_export_serves_a_reader_that_never_lets_go(store, path):
    store.configure("m", individuals=True)
    [copy] = store.export(path.with_name("dashboard.duckdb"))
    with duckdb.connect(copy, read_only=True) as dashboard:
        add_items(path)
        store.refresh("m")
        store.export(copy)
        assert dashboard.execute("SELECT DISTINCT version FROM irt.current_scores").fetchall() == [
            (1,)
        ]
    assert (
        sqlirt.connect(copy).sql("FROM irt.scores('m')").equals(store.sql("FROM irt.scores('m')"))
    )


@pytest.mark.parametrize("end", [0, -1])
def test_equating_keeps_the_sign_once_the_positive_subject_has_left(store, path, end):
    marker = store.version("m").scores().sort("theta")["subject"][end]
    before = store.fit("marked", VOTES, Model(positive={"subject": marker})).scores()
    run_sql(path, f"DELETE FROM votes WHERE subject = {marker}")
    both = store.refresh("marked").scores().join(before, on="subject")
    assert np.corrcoef(both["theta"], both["theta_right"])[0, 1] > 0.99
