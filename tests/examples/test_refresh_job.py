import subprocess
import sys
from pathlib import Path

from support.stores import add_items, run_sql

JOB = Path(__file__).parents[2] / "examples" / "refresh_job.py"


def test_the_job_publishes_exports_and_fails_on_a_held_version(path):
    dashboard = path.with_name("dashboard.duckdb")

    def run_job():
        run = subprocess.run([sys.executable, JOB, path, dashboard], capture_output=True, text=True)
        assert run_sql(dashboard, "SELECT DISTINCT version FROM irt.current_items") == [(2,)]
        return run

    add_items(path)
    run = run_job()
    assert run.returncode == 0 and "INFO m: Version 2 is published" in run.stderr
    run_sql(path, "DELETE FROM votes WHERE item > 20")
    run = run_job()
    assert run.returncode == 1 and "WARNING m: Version 3 is stored and held" in run.stderr
