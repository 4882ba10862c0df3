"""EXPORT DATABASE and IMPORT DATABASE, run as any client runs them."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pytest

_OLD = os.environ.get("SQLIRT_TEST_OLD_DUCKDB")
_NO_OLD = pytest.mark.skipif(not _OLD, reason="SQLIRT_TEST_OLD_DUCKDB is not set")
CLIENTS = [pytest.param(None, id="current"), pytest.param(_OLD, id="1.4", marks=_NO_OLD)]

_ROUND_TRIPS = """
import sys, duckdb
source, format, times = sys.argv[1:]
for trip in range(int(times)):
    with duckdb.connect(source, read_only=True) as old:
        old.execute(f"EXPORT DATABASE 'backup{trip}' (FORMAT {format})")
    with duckdb.connect(source := f"restored{trip}.duckdb") as new:
        new.execute(f"IMPORT DATABASE 'backup{trip}'")
"""


def restored(path, client=None, format="csv", times=1):
    """The path of a new file, restored from a backup of this one."""
    folder = Path(tempfile.mkdtemp(dir=path.parent))
    command = [sys.executable, "-c", _ROUND_TRIPS, path, format, str(times)]
    environment = os.environ | ({"PYTHONPATH": client} if client else {})
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / f"restored{times - 1}.duckdb"


def answers(path, model, macros=("scores", "items", "votes", "dropped")):
    with duckdb.connect(path, read_only=True) as connection:
        return {
            macro: sorted(connection.execute(f"FROM irt.{macro}(?)", [model]).fetchall(), key=str)
            for macro in macros
        }
