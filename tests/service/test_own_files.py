"""A fit goes into the database that it was made for, whole, or into none."""

import json
import shutil

import duckdb
import pytest
from support.stores import VOTES, add_items, contents, held_open, make_congress, run_sql

import sqlirt
from sqlirt import SqlirtError
from sqlirt.errors import LockedError
from sqlirt.ingest.sources.table import fingerprints


def moved_away(path):
    path.rename(path.with_name("elsewhere.duckdb"))


def made_anew(path):
    path.unlink()
    duckdb.connect(path).close()


def with_other_votes(path):
    path.unlink()
    make_congress(path, seed=5)


def with_another_store(path):
    other = make_congress(path.with_name("other.duckdb"))
    sqlirt.connect(other).fit("other", VOTES, method="em")
    run_sql(other, "UPDATE irt.versions SET created_at = created_at - INTERVAL 1 DAY")
    shutil.copyfile(other, path)


FATES = [moved_away, made_anew, with_other_votes, with_another_store]


def models_at(path):
    return sqlirt.connect(path).models() if path.exists() else None


@pytest.mark.parametrize("fate", FATES)
@pytest.mark.parametrize("start", ["bare", "path"])
def test_a_database_that_is_swapped_during_a_fit_gets_none_of_it(request, start, fate):
    path, expected = request.getfixturevalue(start), []

    def swap(stage, *_):
        if stage.endswith("writing"):
            fate(path)
            expected.append(models_at(path))

    with pytest.raises(SqlirtError, match="not the database that the fit was made for"):
        sqlirt.connect(path).fit("new", VOTES, method="em", progress=swap)
    assert [models_at(path)] == expected


@pytest.mark.parametrize("fate", FATES[1:])
@pytest.mark.parametrize("start", ["bare", "path"])
def test_nor_of_one_that_waits(request, start, fate, caplog):
    store = sqlirt.connect(path := request.getfixturevalue(start), lock_timeout=0)
    with duckdb.connect(path, read_only=True), pytest.raises(LockedError):
        store.fit("new", VOTES, method="em")
    fate(path)
    store.try_refresh()
    assert "new" not in store.models() and "not the database" in caplog.text


def test_a_waiting_fit_follows_its_own_database(bare):
    store = sqlirt.connect(bare, lock_timeout=0)
    for name in ("first", "second"):
        with duckdb.connect(bare, read_only=True), pytest.raises(LockedError):
            store.fit(name, VOTES, method="em")
        add_items(bare)
        if name == "second":
            shutil.copy(bare, bare.with_name("copy")).replace(bare)
        assert store.refresh(name).number == 2


def zero_some_bytes(entry):
    content = bytearray((file := entry / "ideal_points.parquet").read_bytes())
    content[len(content) // 4 : len(content) // 4 + 64] = bytes(64)
    file.write_bytes(content)


def misspell(file, key):
    def damage(entry):
        text = (entry / file).read_text()
        assert json.dumps(key) in text
        (entry / file).write_text(text.replace(json.dumps(key), json.dumps(f"{key[:-1]}_")))

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        zero_some_bytes,
        misspell("bundle.json", "held_reason"),
        misspell("entry.json", "model"),
        misspell("entry.json", "seal"),
        misspell("entry.json", "irt"),
    ],
)
def test_a_damaged_waiting_fit_is_neither_published_nor_in_the_way(store, path, damage):
    add_items(path)
    with held_open(path), pytest.raises(LockedError):
        store.fit("m", method="em")
    damage(next(path.parent.glob("*.pending/*.entry")))
    store.pin("m", 1)
    assert store.status()["newest", "state"].rows() == [(1, "stale")]
    assert len(list(path.parent.glob("*.pending/*.damaged"))) == 1
    assert store.refresh("m").number == 2


@pytest.mark.parametrize("memory_limit", [None, "1GB"])
def test_another_hash_does_not_undo_a_rollback(poll, monkeypatch, memory_limit):
    poll.sql("UPDATE answers SET response = 1 - response WHERE subject = 'person-10004'")
    poll.refresh("poll")
    poll.publish("poll", 1)
    poll.fit("poll", link="logit", publish=False)
    poll.prune(keep=1)
    usual, tables = fingerprints._row_hash, contents(poll.database.path)
    monkeypatch.setattr(fingerprints, "_row_hash", lambda values: usual(usual(values)))
    assert poll.refresh("poll", memory_limit=memory_limit) is None
    assert poll.status()["state"].item() == "rolled back"
    assert contents(poll.database.path) == tables
    poll.sql(
        "UPDATE answers SET response = 1 - response WHERE subject = 'person-20004' AND item = 'q2'"
    )
    assert poll.refresh("poll", memory_limit=memory_limit).published
