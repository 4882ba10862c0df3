import json
import shutil
from hashlib import md5

import duckdb
import pytest
from polars.testing import assert_frame_equal
from support.commands import run
from support.stores import RIGHT, VOTES, contents, make_congress, run_sql

import sqlirt
from sqlirt import SqlirtError
from sqlirt.api import examination

STORED = ["item_pairs", "held_out", "dimension_gain", "compare_held_out", "ends_against_middle"]
PLAIN = [
    "subject_misfit", "item_misfit", "surprising_votes", "item_curves",
    "item_shares", "item_information", "test_information", "check_summary",
]  # fmt: skip


def call(macro, model="m", more=""):
    other = ", 'rasch'" if macro == "compare_held_out" else ""
    return f"FROM irt.{macro}('{model}'{other}{more})"


@pytest.fixture(scope="module")
def unchecked(tmp_path_factory):
    """The votes table is gone: a version's checks need nothing but the version."""
    path = make_congress(tmp_path_factory.mktemp("checks") / "votes.duckdb", 40)
    store = sqlirt.connect(path)
    store.fit("m", VOTES, RIGHT)
    store.fit("rasch", VOTES, RIGHT, item_sd=0.3)
    run_sql(path, "DROP TABLE votes")
    return path


@pytest.fixture(scope="module")
def checked(unchecked):
    path = shutil.copy(unchecked, unchecked.with_name("checked.duckdb"))
    run("check", path, "m", "--dims", 2, "--against", "rasch", "--quiet")
    return path


@pytest.fixture(scope="module")
def reader(checked):
    with duckdb.connect(
        shutil.copy(checked, checked.with_name("r.duckdb")), read_only=True
    ) as opened:
        yield opened


@pytest.mark.parametrize("macro", [*STORED, *PLAIN])
def test_every_macro_answers_a_reader_or_raises(reader, macro):
    assert reader.execute(call(macro, more=", as_of := now()")).fetchall()
    for query, message in {
        call(macro, "typo"): "'typo' has no version",
        call(macro, more=", version := 9"): "no version 9",
    }.items():
        with pytest.raises(duckdb.InvalidInputException, match=message):
            reader.execute(query).fetchall()


def test_without_stored_checks_sql_gives_the_remedy_and_python_the_answer(unchecked, checked):
    stored = sqlirt.connect(checked)
    with duckdb.connect(unchecked, read_only=True) as connection:
        store = sqlirt.connect(connection)
        for macro in [*STORED, "check_summary"]:
            others = [store.version("rasch")] * (macro == "compare_held_out")
            computed = getattr(store.version("m"), macro)(*others)
            assert_frame_equal(computed, stored.sql(call(macro)), abs_tol=1e-6)
            if macro in STORED:
                with pytest.raises(SqlirtError, match=r"sqlirt check DB (m|rasch) --version 1"):
                    store.sql(call(macro))
        with pytest.raises(SqlirtError, match="read-only"):
            store.check("m")


def test_checks_are_appended_once_and_go_with_their_version(checked, tmp_path):
    path = shutil.copy(checked, tmp_path / "copy.duckdb")
    store, before = sqlirt.connect(path), contents(path, "irt")
    store.check("m", dims=2)
    assert contents(path, "irt") == before

    assert store.check("m", seed=5).held_out()["seed"].to_list() == [5]
    assert contents(path, "irt")["_checks"][0] == before["_checks"][0] + 1
    with pytest.raises(SqlirtError, match="same share and seed"):
        store.sql(call("compare_held_out"))
    assert store.version("m").compare_held_out(store.version("rasch"))["n_votes"].item() > 100

    store.fit("m", "every_vote", positive={"subject": 1}, inherit=False)
    assert len(store.sql(call("item_pairs", more=", version := 1"))) > 500
    with pytest.raises(SqlirtError, match=r"Version 2 .* no stored item_pairs"):
        store.sql(call("item_pairs"))
    store.prune("m", keep=1)
    assert len(store.sql(call("item_pairs", more=", version := 1"))) > 500
    assert not len(store.sql("FROM irt._held_out_votes WHERE serial = 1"))
    store.drop("m")
    after = contents(path, "irt")
    assert (after["_checks"][0], after["_item_pairs"][0], after["_held_out_fits"][0]) == (1, 0, 1)


def test_an_export_keeps_the_results_and_no_vote(checked, tmp_path):
    store = sqlirt.connect(shutil.copy(checked, tmp_path / "copy.duckdb"))
    store.configure("m", individuals=True)
    store.export(path := tmp_path / "export.duckdb")
    version = sqlirt.connect(path).version("m")
    assert len(version.item_pairs()) and len(version.held_out()) and len(version.item_curves())
    assert contents(path, "irt")["_held_out_votes"][0] == 0
    for needs_votes in (version.subject_misfit, lambda: version.held_out(seed=3)):
        with pytest.raises(SqlirtError, match="export, which holds no votes"):
            needs_votes()


def test_the_command_prints_every_check(checked):
    text = run("check", checked, "m", "--dims", 2, "--against", "rasch", "--top", 2).output
    for macro in [*STORED, "item_misfit", "subject_misfit"]:
        assert f"irt.{macro}\n" in text
    assert "Member " in text
    answer = json.loads(run("check", checked, "m", "--no-pairs", "--top", 3, "--json").stdout)
    assert len(answer["surprising_votes"]) == 3
    assert answer["held_out"][0]["share"] == 0.1
    assert "item_pairs" not in answer
    assert "dims is 99" in run("check", checked, "m", "--dims", 99, code=1).output
    assert "held_out" in run("check", checked, "m", "--no-held-out", "--seed", 1, code=1).output


def test_under_a_memory_limit_every_check_uses_one_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(examination, "_FEWEST_VOTES", 4000)
    truth = sqlirt.simulate("survey", subjects=1000, items=12, observed=1, seed=2_000_000)
    store = sqlirt.connect(tmp_path / "survey.duckdb")
    version = store.fit("m", truth.votes.join(truth.subjects["subject", "party"], "subject"))
    flags = "--memory-limit", "300MB", "--dif", "party", "--no-pairs", "--no-held-out", "--json"
    found = json.loads(run("check", store.database.path, "m", *flags).stdout)
    assert found["sample"] == pytest.approx(1 / 3)
    chosen = {
        key
        for key in version.scores()["subject"]
        if int.from_bytes(md5(key.encode()).digest()[8:], "little") < 2**64 / 3
    }
    counts = {line["check"]: line["n"] for line in found["check_summary"]}
    assert counts["subject_misfit"] == len(chosen)
    assert version.dif("party").filter(item="1")["n"].sum() == len(chosen)
    everyone = version.surprising_votes(n=200)
    wanted = everyone.filter(everyone["subject"].is_in(chosen))["subject", "item"].rows()[:5]
    assert [(vote["subject"], vote["item"]) for vote in found["surprising_votes"]] == wanted
