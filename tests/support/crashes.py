"""Kills refreshes at random moments. For 100, run `python -m support.crashes` in tests/."""

import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from support import stores

import sqlirt

# Forking a server that has imported sqlirt saves a second a process.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["sqlirt.api.store", "sqlirt.engine", "support.stores"])


def _refresh(path, pipe):
    store = sqlirt.connect(path, lock_timeout=120)
    pipe.send("ready")
    pipe.recv()
    [outcome] = store.try_refresh(
        "m", progress=lambda stage, *_: stage.endswith("writing") and pipe.send("writing")
    )
    pipe.send(outcome.outcome)


@contextmanager
def ready_refresh(path):
    """A pipe to a process that refreshes the model `m` when told to, and is killed on exit."""
    ours, theirs = _PROCESSES.Pipe()
    process = _PROCESSES.Process(target=_refresh, args=(path, theirs))
    process.start()
    theirs.close()
    try:
        assert ours.recv() == "ready"
        yield ours
    finally:
        process.kill()
        process.join()


def outcome_from(pipe):
    while (said := pipe.recv()) == "writing":
        pass
    return said


def kill_refreshes(folder, kills, seed=0):
    """Returns how often the killed run's version was there afterwards, and how often not."""
    path = stores.make_congress(folder / "votes.duckdb", subjects=100, items=70 + 2 * kills)
    store = sqlirt.connect(path)
    first = store.fit("m", stores.VOTES, stores.RIGHT).scores()
    to_writing, to_end = _time_a_refresh(path)
    rng, fates = random.Random(seed), Counter()
    for kill in range(kills):
        stores.add_items(path, 2)
        tables, count = stores.contents(path), len(store.versions("m"))
        with ready_refresh(path) as pipe:
            pipe.send("go")
            # Every other kill falls in the write, where most can go wrong.
            if kill % 2:
                pipe.recv()
            time.sleep(rng.uniform(0, 1.1 * (to_end - to_writing if kill % 2 else to_end)))
        stores.check_versions_are_whole(path)
        assert stores.contents(path) == tables
        is_there = len(store.versions("m")) > count
        fates["whole" if is_there else "absent"] += 1
        assert (store.refresh("m") is None) == is_there
        assert store.version("m").number == count + 1
    assert store.version("m", 1).scores().equals(first)
    assert [entry.name for entry in folder.iterdir()] == [path.name]
    return fates


def _time_a_refresh(path):
    stores.add_items(path, 2)
    with ready_refresh(path) as pipe:
        pipe.send("go")
        started = time.perf_counter()
        return [time.perf_counter() - started for _ in range(2) if pipe.recv()]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(dict(kill_refreshes(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100)))
