"""A store's macros hold only what its versions need, and no answer depends on that."""

import re

import duckdb
import pytest
from polars.testing import assert_frame_equal
from support.made_up import made_up, with_every_line

import sqlirt
from sqlirt.database.connection import Database
from sqlirt.database.definitions import definitions
from sqlirt.database.specialisation import CONDITIONS, conditions_in, specialised

SIZE = "SELECT sum(len(macro_definition)) FROM duckdb_functions() WHERE NOT internal"
CALLS = [
    "scores('m')", "items('m')", "predict('m')", "ranks('m')", "compare('m', 1, 2)",
    "scores_by_party('m')", "polarization('m')", "item_curves('m')", "item_misfit('m')",
    "subject_misfit('m')", "item_shares('m')", "changes('m')", "changed_votes('m')",
    "score_new('m', 'cast_votes')",
]  # fmt: skip


def test_markers_nest_and_a_macro_with_no_body_is_left_out():
    text = "{if logit or ordinal}a{if dynamic}b{else}c{end}{else}d{end}{x: 1}"
    found = [specialised(text, met) for met in ([], ["dynamic"], ["ordinal"], CONDITIONS)]
    assert found == ["d{x: 1}", "d{x: 1}", "ac{x: 1}", "ab{x: 1}"]
    assert specialised("CREATE MACRO f(x) AS TABLE {if logit} SELECT 1 {end}", []) == ""


def test_every_marker_names_a_condition_and_is_closed():
    for entry in definitions():
        assert conditions_in(entry.text) <= CONDITIONS.keys(), entry.name
        assert len(re.findall(r"\{if ", entry.text)) == entry.text.count("{end}"), entry.name


@pytest.mark.parametrize(
    "kind",
    [{}, {"terms": True, "draws": 400, "link": "logit"}, {"dynamic": True, "levels": 3},
     {"dims": 2, "weighted": True}],
    ids=str,
)  # fmt: skip
def test_a_model_answers_alone_as_it_does_with_every_line_of_the_macros(kind):
    database = Database(":memory:")
    for seed in (2_000_000, 2_000_001):
        made_up(subjects=12, seed=seed, **kind).write(database, "m")
    with database.write() as session:
        session.execute("CREATE TABLE cast_votes AS FROM irt.votes('m')")
        lean, size = [session.frame(f"FROM irt.{call}") for call in CALLS], session.value(SIZE)
        with_every_line(session)
        assert session.value(SIZE) > size
        for call, answer in zip(CALLS, lean, strict=True):
            whole = session.frame(f"FROM irt.{call}")
            order = [name for name, dtype in answer.schema.items() if not dtype.is_nested()]
            order.sort(key=lambda name: answer[name].dtype.is_float())
            assert_frame_equal(answer.sort(order), whole.sort(order), rel_tol=1e-5, abs_tol=1e-6)


def test_a_backup_from_the_connection_that_changed_the_macros_can_be_restored(tmp_path):
    connection = duckdb.connect()
    made_up(subjects=12, seed=2_000_000).write(Database(connection), "gone")
    store = sqlirt.connect(connection)
    store.drop("gone")  # it had no draws, and alone needed the macros that make up for them
    made_up(subjects=12, seed=2_000_001, draws=400, link="logit").write(Database(connection), "m")
    connection.execute(f"EXPORT DATABASE '{tmp_path}'")
    restored = sqlirt.connect(duckdb.connect().execute(f"IMPORT DATABASE '{tmp_path}'"))
    for call in ("predict('m')", "ranks('m')"):
        query = f"FROM irt.{call} ORDER BY ALL"
        assert_frame_equal(restored.sql(query), store.sql(query))
