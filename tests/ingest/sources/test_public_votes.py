import polars as pl
import pytest
from support.reading import assert_same, cells, dropped, from_frame

from sqlirt import Model, SqlirtError, Votes
from sqlirt.ingest.sources.table import read_dataset, split_by


@pytest.fixture
def table(connection, public):
    def load(name, pattern, as_text=False):
        options = f"all_varchar = {as_text}, union_by_name = true"
        path = str(public / "data" / pattern)
        connection.execute(f"CREATE TABLE {name} AS FROM read_csv(?, {options})", [path])
        return connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0]

    return load


def accounted_for(dataset):
    return dataset.rows["n_votes"].sum() + sum(dropped(dataset).values())


def test_michigan_fits_only_by_chamber(connection, table):
    n_votes = table("votes", "michigan_2023/votes.csv")
    table("people", "michigan_2023/people.csv")
    table("rolls", "michigan_2023/rollcalls.csv")
    votes = Votes(
        "votes", subject="people_id", item="roll_call_id", response="vote", yes=1, no=2,
        missing=[3, 4], subjects="people", items="rolls", party="party",
    )  # fmt: skip
    with pytest.raises(SqlirtError, match=r"2 unconnected groups.*38 subject"):
        read_dataset(connection, votes, Model())
    chambers = {
        name: read_dataset(connection, group, Model())
        for name, group in split_by(connection, votes, "chamber").items()
    }
    assert list(chambers) == ["House", "Senate"]
    assert len(chambers["Senate"].rows) == 38
    assert sum(map(accounted_for, chambers.values())) == n_votes


def test_senates_join_their_members(connection, table):
    n_votes = table("votes", "voteview/S11[4-9]_votes.csv", as_text=True)
    table("members", "voteview/S11[4-9]_members.csv", as_text=True)
    assert connection.execute("FROM votes WHERE icpsr LIKE '%.0' LIMIT 1").fetchall()
    keywords = {
        "subject": "icpsr", "item": ["congress", "chamber", "rollnumber"], "term": "congress",
        "response": "cast_code", "yes": [1, 2, 3], "no": [4, 5, 6], "missing": [0, 7, 8, 9],
        "subjects": "members", "name": "bioname", "party": "party_code",
    }  # fmt: skip
    model = Model(walk_variance=0.02)
    everybody = read_dataset(connection, Votes("votes", **keywords), model)
    assert accounted_for(everybody) == n_votes
    assert everybody.terms["time"].to_list() == list(range(114, 120))
    assert set(everybody.rows["party"]) == {"100", "200", "328"}
    assert everybody.rows["subject"].str.contains(r"^\d+$").all()
    assert everybody.rows["name"].str.contains("OBAMA").any()
    without = Votes("votes", where="subjects.chamber <> 'President'", **keywords)
    assert not read_dataset(connection, without, model).rows["name"].str.contains("OBAMA").any()


def test_polis_long_equals_wide(connection, table):
    n_votes = table("long", "polis_brexit/votes.csv")
    table("wide", "polis_brexit/participants-votes.csv")
    codes = {"yes": 1, "no": -1, "missing": 0}
    keys = {"subject": "voter-id", "item": "comment-id", "response": "vote"}
    with pytest.raises(SqlirtError, match=r"conflicting.*latest"):
        read_dataset(connection, Votes("long", **keys, **codes), Model())
    long = read_dataset(connection, Votes("long", latest="timestamp", **keys, **codes), Model())
    wide = Votes("wide", subject="participant", wide="[0-9]*", **codes)
    assert cells(long) == cells(read_dataset(connection, wide, Model()))
    assert accounted_for(long) == n_votes


@pytest.mark.parametrize("walk_variance", [None, 0.1])
def test_the_court_is_one_scale_from_either_source(connection, table, public, walk_variance):
    table("votes", "court_1937_2013/votes.csv")
    keywords = {"subject": "justice", "item": "case", "response": "vote", "term": "term"}
    model = Model(walk_variance=walk_variance)
    dataset = read_dataset(connection, Votes("votes", **keywords), model)
    assert len(dataset.rows) == (697 if walk_variance else 45)
    frame = pl.read_csv(public / "data/court_1937_2013/votes.csv")
    assert_same(dataset, from_frame(frame, model, **keywords))
