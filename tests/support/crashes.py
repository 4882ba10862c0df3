"""Kills refreshes at random moments. Run `python tests/support/crashes.py` for 100 of them."""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import sqlirt

_REFRESH = """
import sys, sqlirt
store = sqlirt.connect(sys.argv[1], lock_timeout=120)
print("ready", flush=True)
sys.stdin.readline()
tell = lambda stage, *_: stage.endswith("writing") and print("writing", flush=True)
[outcome] = store.try_refresh("m", progress=tell)
print(outcome.outcome, flush=True)
"""


@contextmanager
def ready_refresh(path):
    """A process that has loaded sqlirt, and refreshes the model `m` once it is sent a line."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _REFRESH, path], text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
        finally:
            process.kill()


def start(process):
    print(file=process.stdin, flush=True)


def kill_refreshes(folder, kills, seed=0):
    """Returns how often the killed run's version was there afterwards, and how often not."""
    from support import stores

    path = stores.make_congress(folder / "votes.duckdb", subjects=100, items=70 + 2 * kills)
    store = sqlirt.connect(path)
    first = store.fit("m", stores.VOTES, stores.RIGHT).scores()
    to_writing, to_end = _time_a_refresh(path)
    rng, fates = random.Random(seed), Counter()
    for kill in range(kills):
        stores.add_items(path, 2)
        tables, count = stores.contents(path), len(store.versions("m"))
        with ready_refresh(path) as process:
            start(process)
            # Every other kill falls in the write, where most can go wrong.
            if kill % 2:
                process.stdout.readline()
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
    from support import stores

    stores.add_items(path, 2)
    with ready_refresh(path) as process:
        start(process)
        started = time.perf_counter()
        return [time.perf_counter() - started for _ in process.stdout][:2]


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])
    with tempfile.TemporaryDirectory() as scratch:
        print(dict(kill_refreshes(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100)))
