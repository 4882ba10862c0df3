"""A store that sqlirt made gives the same answers in DuckDB 1.4, which has no sqlirt."""

import json
import os
import subprocess
import sys

import pytest

import sqlirt
from sqlirt import Model, Votes
from sqlirt.database.connection import Database

OLD = os.environ.get("SQLIRT_TEST_OLD_DUCKDB")
pytestmark = pytest.mark.skipif(
    not OLD, reason="SQLIRT_TEST_OLD_DUCKDB does not name a folder with DuckDB 1.4 installed in it"
)

ARGUMENTS = {
    "changed_votes": ", 1, 2",
    "changes": ", 1, 2",
    "compare": ", 1, 2",
    "compare_held_out": ", 'm'",
    "dif": ", 'party'",
    "difference": ", 'term', 'latest', 1",
    "score_new": ", 'votes'",
    "scores_by": ", ['party', 'term'], labels := 'members'",
    "trajectory": ", 1",
    "scores_by_class": ", 'c'",
}
CALLS = {name: f"'m'{rest}" for name, rest in ARGUMENTS.items()}
CALLS |= dict.fromkeys(
    ["classes", "class_items", "memberships", "information_criteria", "class_gain"], "'c'"
)
CALLS |= {"classes_by": "'c', 'party'", "classify_new": "'c', 'votes'"}

# Prints the length of each answer and the sum of each of its columns of floats.
READER = r"""
import json, sys, duckdb
arguments = json.loads(sys.argv[2])
store = duckdb.connect(sys.argv[1], read_only=True)
public = store.sql('''
    SELECT function_name, true FROM duckdb_functions()
    WHERE schema_name = 'irt' AND function_type = 'table_macro'
    UNION SELECT view_name, false FROM duckdb_views() WHERE schema_name = 'irt'
''').fetchall()
answers = {}
for name, is_macro in public:
    if name[0].isalpha():
        answer = store.sql(f"FROM irt.{name}" + f"({arguments.get(name, repr('m'))})" * is_macro)
        floats = [c for c, t in zip(answer.columns, answer.types) if t in ("FLOAT", "DOUBLE")]
        sums = [f'coalesce(sum(abs("{column}")), -1)' for column in floats]
        name += " view" * (not is_macro)  # a macro and a view may share a name
        answers[name] = answer.aggregate(", ".join(["count(*)", *sums])).fetchall()[0]
print(json.dumps([duckdb.__version__, answers]))
"""


def read(path, **environment):
    command = [sys.executable, "-c", READER, path, json.dumps(CALLS)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_every_macro_and_view_gives_the_same_answer(tmp_path):
    path = tmp_path / "votes.duckdb"
    truth = sqlirt.simulate("legislature", subjects=30, items=30, terms=2, seed=1)
    with Database(path).write(create=True) as session:
        for table, frame in {"votes": truth.votes, "members": truth.subjects}.items():
            with session.registered(frame) as source:
                session.execute(f"CREATE TABLE {table} AS FROM {source}")
    store = sqlirt.connect(path)
    votes = Votes("votes", term="term", subjects="members", party="party", ideology="ideology")
    store.fit("m", votes, Model(walk_variance=0.1))
    store.sql("DELETE FROM votes WHERE subject = 1 AND item < 5")
    store.refresh("m")
    store.check("m", dims=2, dif="party")
    store.fit("c", votes, Model(classes=2, starts=4), "em")
    store.check("c", classes=2)

    _, expected = read(path)
    version, found = read(path, PYTHONPATH=OLD)
    assert version.startswith("1.4.")
    assert {"scores", "ranks", "subject_misfit", "current_scores view"} <= found.keys()
    assert found.keys() == expected.keys()
    for name, answer in found.items():
        assert answer == pytest.approx(expected[name], rel=1e-6, abs=1e-9), name
