"""Readers, other refreshes, kills and full disks."""

import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from support.crashes import kill_refreshes, outcome_from, ready_refresh
from support.stores import add_items, check_versions_are_whole, contents, held_open

import sqlirt
from sqlirt.errors import LockedError


def meanwhile(action):
    """A progress callback that acts once, between the fit and its write."""
    actions = [action]
    return lambda stage, *_: stage.endswith("writing") and actions and actions.pop()()


def runs(store):
    return store.sql("SELECT outcome FROM irt.runs ORDER BY finished_at")["outcome"].to_list()


def test_a_fit_that_meets_a_dashboard_waits_and_is_not_fitted_again(store, path, monkeypatch):
    add_items(path)
    with held_open(path) as dashboard:
        with pytest.raises(LockedError, match=f"PID {dashboard.pid}.*votes.duckdb.pending"):
            store.refresh("m")
        monkeypatch.delattr(sqlirt.engine, "fit")
        assert [outcome.outcome for outcome in store.try_refresh()] == ["waiting"]
        assert store.status()["state"].item() == "waiting"
    version = store.refresh("m")
    assert (version.number, version.published) == (2, True)
    assert runs(store) == ["published", "waiting", "waiting", "published"]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["votes [2024]", "a*"])
def test_a_path_is_never_a_pattern(path, name):
    (folder := path.parent / name).mkdir()
    add_items(moved := shutil.move(path, folder))
    store = sqlirt.connect(moved, lock_timeout=0)
    with held_open(moved), pytest.raises(LockedError, match="waits in"):
        store.fit("m", method="em", individuals=True)
    store.pin("m", 2)
    for target in ["scores.parquet", "scores.csv", "copy.duckdb"] * 2:
        assert store.export(folder / target) == [folder / target]


def test_a_folder_that_duckdb_cannot_write_in_is_refused_before_the_fit(bare):
    (folder := bare.parent / "why?").mkdir()
    with pytest.raises(sqlirt.SqlirtError, match="Rename that folder"):
        sqlirt.connect(shutil.move(bare, folder)).fit("m", "votes")


def test_a_first_fit_waits_too(bare):
    store = sqlirt.connect(bare, lock_timeout=0)
    with held_open(bare), pytest.raises(LockedError, match="waits in"):
        store.fit("m", "votes", max_shrink=0.5)
    assert store.status()["model", "state"].rows() == [("m", "waiting")]
    assert store.refresh("m").number == 1
    assert store.configure("m")["m"].max_shrink == 0.5


def test_nothing_new_needs_no_lock(store, path):
    with held_open(path):
        assert store.refresh("m") is None
    store.refresh("m")
    assert runs(store) == ["published", "unchanged", "unchanged"]


def test_a_writer_that_never_lets_go_is_in_the_run_history(store, path):
    with held_open(path, read_only=False), pytest.raises(LockedError):
        store.refresh()
    store.refresh()
    assert runs(store) == ["published", "failed", "unchanged"]


@pytest.mark.parametrize("call", ["fit", "refresh"])
def test_an_entry_that_outlives_its_write_is_not_written_twice(store, path, tmp_path_factory, call):
    add_items(path)
    with held_open(path), pytest.raises(LockedError):
        getattr(store, call)("m")
    pending = path.with_name(f"{path.name}.pending")
    kept = shutil.copytree(pending, tmp_path_factory.mktemp("kept") / "pending")
    store.publish("m", 1)
    shutil.copytree(kept, pending)
    assert store.refresh("m") is None
    assert (len(store.versions()), store.version("m").number) == (2, 1)


def test_a_damaged_entry_is_set_aside(store, path):
    add_items(path)
    with held_open(path), pytest.raises(LockedError):
        store.refresh("m")
    [table] = path.parent.glob("*.pending/*/ideal_points.parquet")
    table.write_bytes(b"")
    assert store.refresh("m").number == 2
    assert len(list(path.parent.glob("*.pending/*.damaged"))) == 1


def test_older_input_is_never_published_over_newer(store, path):
    def overtake():
        add_items(path)
        store.refresh("m")

    add_items(path)
    assert store.refresh("m", progress=meanwhile(overtake)) is None
    assert store.status()["published", "newest", "state"].row(0) == (2, 2, "fresh")
    late = store.fit("m", progress=meanwhile(overtake))
    assert (late.number, late.published) == (4, False)
    assert "read later" in late.held_reason


def test_a_refresh_does_not_undo_a_fit_that_finished_meanwhile(store, path):
    add_items(path)
    assert store.refresh("m", progress=meanwhile(lambda: store.fit("m", link="logit"))) is None
    assert store.version("m").record.link == "logit"


@pytest.mark.all_cores
def test_eight_processes_make_one_version(store, path):
    add_items(path)
    tables = contents(path)
    with ExitStack() as stack:
        pipes = [stack.enter_context(ready_refresh(path)) for _ in range(8)]
        for pipe in pipes:
            pipe.send("go")
        outcomes = [outcome_from(pipe) for pipe in pipes]
    assert sorted(outcomes) == ["published"] + 7 * ["unchanged"]
    check_versions_are_whole(path)
    assert contents(path) == tables
    assert store.refresh("m") is None
    assert len(runs(store)) == 10


@pytest.mark.all_cores
def test_threads_never_share_a_number(path):
    with ThreadPoolExecutor(4) as pool:
        fitted = pool.map(lambda _: sqlirt.connect(path).fit("m").number, range(4))
        assert sorted(fitted) == [2, 3, 4, 5]
    check_versions_are_whole(path)


def test_killed_refreshes_leave_whole_versions(tmp_path):
    assert kill_refreshes(tmp_path, kills=4).total() == 4


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        yield None
        return
    yield disk
    subprocess.run(["umount", disk], check=True)


@pytest.mark.parametrize("room", [0, 20_000])
def test_a_full_disk_loses_nothing(path, small_disk, room):
    """Where no disk can be mounted, a limit on the size of files stands in for one."""
    add_items(path)
    tables, limit = contents(path), None
    if small_disk:
        path = shutil.copy(path, small_disk)
        (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - room))
    else:
        limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))  # noqa: E731
    command = [sys.executable, "-m", "sqlirt", "refresh", path]
    run = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit)
    assert "Traceback" not in run.stderr
    # With room for the log, the version is safe there although the file cannot take it yet.
    assert ("disk is full" in run.stderr, run.returncode) in [(True, 1), (False, 0)]
    assert run.returncode or room
    if small_disk:
        (small_disk / "filler").unlink()
    check_versions_are_whole(path)
    assert contents(path) == tables
    store = sqlirt.connect(path)
    store.refresh("m")
    assert store.status()["published", "newest", "state"].row(0) == (2, 2, "fresh")
