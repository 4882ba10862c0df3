import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.register_profile("fuzz", deadline=None, max_examples=2000)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public():
    """The folder that holds `data/` and `reference/`."""
    folder = os.environ.get("SQLIRT_TEST_DATA")
    if not folder:
        pytest.skip("SQLIRT_TEST_DATA does not name the folder of public vote data")
    return Path(folder).resolve()


# A developer's own warehouse must never receive the tests' results.
os.environ.pop("SQLIRT_POSTGRES", None)

# For `benchmarks`. It goes last, or the source folder would hide an installed wheel.
sys.path.append(str(Path(__file__).parents[1]))
