"""Trial versions, and dropping, renaming and pruning."""

from contextlib import ExitStack
from datetime import UTC, datetime

import duckdb
import numpy as np
import pytest
from support.commands import run
from support.stores import VOTES, add_items, contents, run_sql

from sqlirt import SqlirtError


def test_a_trial_changes_nothing_that_readers_or_refreshes_see(store, path):
    add_items(path)
    assert "not published" in run("fit", path, "m", "--link", "logit", "--no-publish").stdout
    trial = store.fit("m", publish=False)
    assert (trial.number, trial.published, trial.record.link) == (3, False, "probit")
    assert (store.version("m").number, store.status()["state"].item()) == (1, "stale")
    assert store.refresh("m").number == 4
    assert store.publish("m", 2).record.link == "logit"


@pytest.mark.parametrize("setting", [{"individuals": True}, {"assertions": ["SELECT false"]}])
def test_a_trial_cannot_change_the_live_models_settings(store, setting):
    before = store.configure("m", individuals=False)
    with pytest.raises(SqlirtError, match="a trial changes nothing"):
        store.fit("m", publish=False, **setting)
    assert store.configure("m") == before
    assert store.fit("m", publish=False, individuals=False).number == 2


def test_a_refresh_does_not_publish_a_model_that_is_on_trial(store, path, tmp_path):
    (spec := tmp_path / "new.toml").write_text('source = "votes"\npublish = false')
    run("fit", path, "new", "--spec", spec)
    add_items(path)
    assert [outcome.outcome for outcome in store.try_refresh()] == ["published", "skipped"]
    with pytest.raises(SqlirtError, match="Version 1 is a trial"):
        store.version("new")


def test_drop_leaves_nothing_of_a_model_and_all_of_the_others(store, path):
    before = contents(path, "irt")
    old = store.fit("doomed", VOTES, max_shrink=0.5)
    store.pin("doomed", 1)
    assert "pinned" in run("drop", path, "doomed", code=1).stderr
    store.unpin("doomed", 1)
    run("drop", path, "doomed")
    changed = {table for table, now in contents(path, "irt").items() if now != before[table]}
    assert changed == {"store", "_lineage", "runs"}
    assert store.fit("doomed", "votes").number == 1
    assert store.configure("doomed")["doomed"].max_shrink == 0.2
    with pytest.raises(SqlirtError, match="dropped or renamed"):
        old.scores()


@pytest.mark.parametrize("call", ["fit", "refresh"])
def test_a_model_that_is_renamed_during_its_fit_does_not_come_back(store, path, call):
    add_items(path)
    with pytest.raises(SqlirtError, match="dropped or renamed"):
        getattr(store, call)(
            "m", progress=lambda stage, *_: stage.endswith("writing") and store.rename("m", "n")
        )
    assert store.models() == ["n"]


def test_rename_takes_the_history_along(store, path):
    first, then = store.sql("FROM irt.scores('m')"), datetime.now(UTC)
    store.configure("m", max_shrink=0.5)
    store.pin("m", 1)
    add_items(path)
    store.refresh("m")
    store.fit("taken", "votes")
    assert "There is a model 'taken'" in run("rename", path, "m", "taken", code=1).stderr
    run("rename", path, "m", "senate")
    assert store.sql("FROM irt.scores('senate', as_of := ?)", [then]).equals(first)
    assert store.versions("senate")["pinned"].to_list() == [True, False]
    assert store.configure("senate")["senate"].max_shrink == 0.5
    assert store.refresh("senate") is None
    assert store.models() == ["senate", "taken"]
    assert not run_sql(path, "FROM irt.ideal_points WHERE model = 'm'")


def test_a_pruned_version_still_tells_its_story(store, path):
    story, then = store.version("m"), datetime.now(UTC)
    told = {macro: story.call(macro) for macro in ("scores", "items", "scores_by_party", "ranks")}
    store.fit("m", publish=False)
    add_items(path, 10)  # too many to share the votes of version 1
    newest = store.refresh("m")
    moves = newest.changes(1)
    assert store.prune(keep=1) == {"m": [1, 2]} and store.prune(keep=1) == {"m": []}

    assert store.versions()["version"].to_list() == [1, 3]
    for macro in ("scores", "items"):
        query = f"FROM irt.{macro}('m', as_of := ?)"
        assert store.sql(query, [then]).select(told[macro].columns).equals(told[macro])
    assert np.allclose(story.scores_by_party()["mean"], told["scores_by_party"]["mean"], atol=0.01)
    assert story.ranks()["rank"].equals(told["ranks"]["rank"])
    for table in ("_votes", "_rounded_draws", "_point_states", "_item_states"):
        assert not run_sql(path, f"FROM irt.{table} WHERE serial = 1"), table
    assert newest.changes(1)["change"].equals(moves["change"])
    assert newest.changes(1)["own_votes", "n_added"].null_count().row(0) == (40, 40)
    for refused in (story.votes, newest.changed_votes, lambda: store.check("m", 1)):
        with pytest.raises(SqlirtError, match="was pruned"):
            refused()
    for version in (story, newest):
        version.report(path.with_name("page.html"), individuals=True)
    store.publish("m", 1)
    add_items(path)
    assert store.refresh("m").record.linked_to == 1


def test_a_pool_of_attaching_connections_sees_each_export(store, path):
    """The manual's recipe. Connections to the path itself share the file that the first opened."""
    target = path.with_name("dashboard.duckdb")

    def attached():
        return duckdb.connect().execute(f"ATTACH '{target}' AS scores (READ_ONLY); USE scores")

    def version_seen(connection):
        return connection.execute("SELECT published FROM irt.models").fetchone()[0]

    store.configure("m", individuals=True)
    store.export(target)
    with ExitStack() as pool:
        early = pool.enter_context(attached())
        pool.enter_context(duckdb.connect(target, read_only=True))
        store.fit("m")
        store.export(target)
        late = pool.enter_context(attached())
        direct = pool.enter_context(duckdb.connect(target, read_only=True))
        assert [*map(version_seen, (early, direct, late))] == [1, 1, 2]
        assert len(late.execute("FROM irt.scores('m')").fetchall()) == 40
