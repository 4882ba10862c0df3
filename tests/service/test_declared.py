"""Models that a client with no sqlirt declares in `irt.specifications`."""

import json

import duckdb
import polars as pl
import pytest
from support.commands import run
from support.first_release import unpacked
from support.stores import add_items, run_sql

import sqlirt
from sqlirt import SqlirtError

TOML = """
# Kept as it was typed.
[votes]
source = "votes"
subjects = "members"
party = "party"
[model]
positive = { party = "Left" }
[em]
"""
M = {"source": "votes", "subjects": "members", "name": "name", "party": "party"}
M |= {"positive": {"party": "Right"}}


def declare(path, name, text):
    text = text if isinstance(text, str) else json.dumps(text)
    with duckdb.connect(path) as connection:
        connection.execute("INSERT OR REPLACE INTO irt.specifications VALUES (?, ?)", [name, text])


def rows(path):
    return dict(run_sql(path, "FROM irt.specifications"))


def refreshed(store, name=None, **options):
    return {outcome.model: outcome.outcome for outcome in store.try_refresh(name, **options)}


def mean_of_left(version):
    return version.scores().filter(party="Left")["theta"].mean()


def test_a_row_is_fitted_refreshed_changed_and_rolled_back(bare):
    run("init", bare)
    declare(bare, "m", TOML)
    store = sqlirt.connect(bare)
    assert store.status()["state"].item() == "stale"
    run("refresh", bare)
    assert mean_of_left(store.version("m")) > 0.5

    declare(bare, "m", text := TOML + "[policy]\nmax_shrink = 0.01")
    assert refreshed(store) == {"m": "unchanged"}
    assert store.configure("m")["m"].max_shrink == 0.01
    with pytest.raises(SqlirtError, match="Change it there"):
        store.configure("m", max_shrink=0.5)
    add_items(bare)
    assert (store.refresh("m").record.linked_to, rows(bare)) == (1, {"m": text})

    declare(bare, "m", text.replace("Left", "Right"))
    assert store.status()["detail"].item() == "Its row in irt.specifications has changed."
    assert mean_of_left(store.refresh("m")) < -0.5
    assert refreshed(store) == {"m": "unchanged"}

    store.publish("m", 2)
    row = json.loads(rows(bare)["m"])
    assert (row["positive"], row["max_shrink"]) == ({"party": "Left"}, 0.01)
    assert refreshed(store) == {"m": "unchanged"}


def test_fit_writes_the_row_and_builds_on_it(store, path):
    assert json.loads(rows(path)["m"]) == M
    store.fit("m", method="em", link="logit", publish=False)
    assert json.loads(rows(path)["m"]) == M
    declare(path, "m", M | {"where": "item > 3"})
    store.fit("m", method="em")
    assert json.loads(rows(path)["m"]) == M | {"where": "item > 3", "method": "em"}
    store.rename("m", "n")
    run_sql(path, "DELETE FROM irt.specifications")
    assert (refreshed(store), list(rows(path))) == ({"n": "unchanged"}, ["n"])
    declare(path, "new", M)
    assert [store.drop("n"), store.drop("new"), rows(path)] == [["n"], ["new"], {}]


def test_a_row_that_only_spells_out_a_default_is_not_fitted(store, path):
    declare(path, "m", {"votes": M, "model": {"link": "probit"}})
    assert refreshed(store) == {"m": "unchanged"}


def test_a_bad_row_fails_alone_with_its_message(store, path):
    bad = {
        "source = votes": "is not TOML",
        "{'source': votes}": "to_json",
        '{"sorce": "votes"}': "Did you mean 'source'",
        '{"source": ["votes"]}': "Give a text",
        '{"link": "cubit"}': "link is 'cubit'",
        '{"link": []}': "link is",
        '{"source": "absent"}': "absent",
        '{"yes": 1}': "Only one of yes and no",
        '{"max_shrink": 7}': "max_shrink is 7",
        '{"cluster": "tcp://me:hush@127.0.0.1:1"}': "belongs to one run",
        "source = \"FROM read_csv('x password=hush')\"": "seems to hold a password",
    }
    for number, text in enumerate(bad):
        declare(path, f"bad {number:02}", text)
    declare(path, "", "{}")
    add_items(path)
    assert refreshed(store) == dict.fromkeys(rows(path), "failed") | {"m": "published"}
    said = run_sql(path, "SELECT message FROM irt.runs WHERE model LIKE 'bad%' ORDER BY model")
    for (message,), expected in zip(said, bad.values(), strict=True):
        assert expected in message and "hush" not in message
    assert store.status("bad 00")["state"].item() == "broken"


def test_a_declared_fit_that_is_held_is_not_made_again(store, path):
    declare(path, "m", row := M | {"method": "em", "assertions": ["SELECT $version <> 2"]})
    assert [refreshed(store), refreshed(store)] == [{"m": "held"}] * 2
    assert store.status()["published", "newest", "state"].row(0) == (1, 2, "held")
    declare(path, "m", row | {"assertions": None})
    assert store.refresh("m").published


def test_a_family_is_one_row(store, path):
    family = {"source": "FROM votes SELECT *, item % 2 AS half", "by": "half", "method": "em"}
    declare(path, "f", family)
    both = ("f/0", "f/1")
    assert refreshed(store, "f") == dict.fromkeys(both, "published")
    declare(path, "f", family | {"link": "logit"})
    assert refreshed(store, "f/1") == {"f/1": "published"}
    assert refreshed(store, "f") == {"f/0": "published", "f/1": "unchanged"}
    assert {store.version(name).record.link for name in both} == {"logit"}
    store.publish("f/0", 1)
    assert refreshed(store, "f") == dict.fromkeys(both, "unchanged")
    declare(path, "f/0", M)
    declare(path, "m", M | {"by": "party"})
    said = {outcome.model: outcome.message for outcome in store.try_refresh() if outcome.error}
    assert "member of a family" in said.pop("f/0") and "one model already" in said.pop("m")
    assert not said


def test_forget_takes_a_subject_out_of_the_row(store, path):
    declare(path, "m", M | {"method": "em", "subject_priors": {"17": [0, 1], "3": [0, 1]}})
    store.forget("m", 17)
    assert json.loads(rows(path)["m"])["subject_priors"] == {"3": [0, 1]}


def test_the_models_of_format_1_get_their_rows_and_are_not_declared_anew(tmp_path):
    store = sqlirt.connect(path := unpacked(tmp_path), push=False)
    store.init()
    names = {model.partition("/")[0] for model in store.models()} - {"frame"}
    assert set(rows(path)) == names
    assert not store.status()["detail"].str.contains("irt.specifications").any()


def test_a_frame_gets_the_gates_and_the_steady_scale(bare):
    store = sqlirt.connect(bare)
    votes, members = store.sql("FROM every_vote"), store.sql("FROM members")
    first = votes.filter(pl.col("item") <= 110)
    store.fit("m", first, subjects=members, party="party", method="em")
    assert rows(bare) == {}
    with pytest.raises(SqlirtError, match=r"refresh\(name, subjects="):
        store.refresh("m", votes=first)
    assert store.refresh("m", votes=first.reverse().to_pandas(), subjects=members) is None
    assert "shrank" in store.refresh("m", votes=first[::2], subjects=members).held_reason
    with pytest.raises(SqlirtError, match="no column 'item' in the frame of votes,"):
        store.refresh("m", votes=votes.drop("item"), subjects=members)
    version = store.refresh("m", votes=votes, subjects=members)
    assert (version.published, version.record.linked_to) == (True, 1)
    assert version.record.n_votes > store.version("m", 1).record.n_votes


def test_a_frame_stands_in_for_a_table_for_one_run(store, path):
    assert store.refresh("m", votes=store.sql("FROM every_vote WHERE item <= 65")).published
    assert (json.loads(rows(path)["m"]), store.status()["state"].item()) == (M, "stale")
    for arguments in ({"name": "m", "votes": "every_vote"}, {"votes": store.sql("FROM votes")}):
        with pytest.raises(SqlirtError, match=r"takes frames|Name the model"):
            store.refresh(**arguments)
