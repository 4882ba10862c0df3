"""examples/dbt, built by dbt itself."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.recipes import sql_rows, sqlirt_command


def find_dbt():
    places = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ.get("SQLIRT_TEST_DBT") or shutil.which("dbt", path=places)


@pytest.mark.skipif(not find_dbt(), reason="dbt-duckdb is not installed")
def test_a_python_model_fits_and_sql_models_use_the_macros(tmp_path):
    example = Path(__file__).parents[2] / "examples/dbt"
    litter = shutil.ignore_patterns("target", "logs", "*.duckdb")
    project = shutil.copytree(example, tmp_path / "dbt", ignore=litter)
    database = project / "demo.duckdb"
    sqlirt_command("demo", database)

    def build():
        quiet = os.environ | {"DO_NOT_TRACK": "1"}
        done = subprocess.run(
            [find_dbt(), "build"], cwd=project, env=quiet, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return sql_rows(database, "SELECT version FROM analytics.fit")

    assert build() == [{"version": 1}]
    scores = "SELECT subject, theta FROM {} ORDER BY subject"
    assert sql_rows(database, scores.format("analytics.member_scores")) == sql_rows(
        database, scores.format("irt.scores('demo')")
    )
    gaps = sql_rows(database, "FROM analytics.party_gap")
    assert gaps
    assert all(row["right"] == "Right" and row["gap"] > 0 for row in gaps)

    sqlirt_command("sql", database, "DELETE FROM votes WHERE item = 1")
    assert build() == [{"version": 2}]
    assert sql_rows(database, "SELECT linked_to FROM irt.versions WHERE version = 2") == [
        {"linked_to": 1}
    ]
