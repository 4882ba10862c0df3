import os
import sys
from pathlib import Path

import polars as pl
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.register_profile(
    "fuzz", deadline=None, max_examples=int(os.environ.get("SQLIRT_FUZZ_EXAMPLES", 2000))
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Give each of xdist's workers its own share of the cores, which a fit takes for its threads.

    More threads than that would only cost time. A test that is marked `all_cores` gets them all.
    """
    worker = getattr(item.config, "workerinput", None)
    if not worker or not hasattr(os, "sched_setaffinity") or item.get_closest_marker("all_cores"):
        return (yield)
    pl.thread_pool_size()  # starts the pool at its full size, so that rows still come in any order
    cores, number = sorted(os.sched_getaffinity(0)), int(worker["workerid"].removeprefix("gw"))
    os.sched_setaffinity(0, cores[number % len(cores) :: worker["workercount"]])
    try:
        return (yield)
    finally:
        os.sched_setaffinity(0, cores)


@pytest.fixture(scope="session")
def public():
    """The folder that holds `data/` and `reference/`."""
    folder = os.environ.get("SQLIRT_TEST_DATA")
    if not folder:
        pytest.skip("SQLIRT_TEST_DATA does not name the folder of public vote data")
    return Path(folder).resolve()


# A developer's own warehouse must never receive the tests' results.
os.environ.pop("SQLIRT_POSTGRES", None)
os.environ.pop("SQLIRT_WAREHOUSE", None)

# For `benchmarks`. It goes last, or the source folder would hide an installed wheel.
sys.path.append(str(Path(__file__).parents[1]))
