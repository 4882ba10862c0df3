from functools import partial

import duckdb
import numpy as np
import pytest

import sqlirt
from sqlirt import EM, Model, SqlirtError, Votes


def test_senate_118_in_twenty_instalments(public):
    connection = duckdb.connect()
    for table in ("votes", "members"):
        file = public / "data" / "voteview" / f"S118_{table}.csv"
        connection.execute(
            f"CREATE TABLE all_{table} AS FROM read_csv(?, all_varchar = true)", [str(file)]
        )
    [(last,)] = connection.execute("SELECT max(rollnumber::INT) FROM all_votes").fetchall()
    votes = Votes(
        "votes",
        subject="icpsr",
        item=["congress", "rollnumber"],
        response="cast_code",
        yes=[1, 2, 3],
        no=[4, 5, 6],
        missing=[0, 7, 8, 9],
        subjects="all_members",
        party="party_code",
    )
    store, model = sqlirt.connect(connection), Model(positive={"party": 200})
    fit, as_first_read = partial(store.fit, votes=votes, model=model, method=EM()), []
    for instalment in range(1, 21):
        so_far = f"FROM all_votes WHERE rollnumber::INT <= {last * instalment // 20}"
        connection.execute(f"CREATE OR REPLACE TABLE votes AS {so_far}")
        version = store.refresh("senate") if as_first_read else fit("senate")
        assert (version.number, version.published) == (instalment, True), version.held_reason
        means = dict(store.sql("SELECT party, mean FROM irt.scores_by_party('senate')").rows())
        assert means["100"] < -0.5 and means["200"] > 0.5
        as_first_read.append((version, version.scores(), version.items()))

    for version, scores, items in as_first_read:
        assert version.scores().equals(scores) and version.items().equals(items)
    both = scores.join(fit("cold").scores(), on="subject", suffix="_cold")
    assert len(both) == len(scores)
    slope, shift = np.polyfit(both["theta_cold"], both["theta"], 1)
    assert ((slope * both["theta_cold"] + shift - both["theta"]) / both["sd"]).abs().max() < 0.1


def test_cces_orders_parties_and_ideologies(public, tmp_path):
    store = sqlirt.connect(tmp_path / "cces.duckdb")
    file = public / "data" / "cces" / "cces18_sample.csv"
    votes = Votes(f"FROM '{file}'", wide="CC18_*", yes=1, no=2, party="pid3", ideology="ideo5")
    store.fit("cces", votes, Model(positive={"party": 2}))
    party = dict(store.sql("SELECT party, mean FROM irt.scores_by_party('cces')").rows())
    assert party["1"] < party["3"] < party["2"]
    ideology = dict(store.sql("SELECT ideology, mean FROM irt.scores_by_ideology('cces')").rows())
    assert (np.diff([ideology[label] for label in "12345"]) > 0).all()


def test_michigan_is_two_chambers(public, tmp_path):
    store, folder = sqlirt.connect(tmp_path / "michigan.duckdb"), public / "data" / "michigan_2023"
    for table in ("votes", "rollcalls"):
        store.sql(f"CREATE TABLE {table} AS FROM '{folder / table}.csv'")
    votes = Votes(
        "votes",
        subject="people_id",
        item="roll_call_id",
        response="vote",
        yes=1,
        no=2,
        missing=[3, 4],
        items="rollcalls",
    )
    with pytest.raises(SqlirtError, match="2 unconnected groups"):
        store.fit("mi", votes)
    versions = store.fit("mi", votes, method=EM(), by="chamber")
    assert {name: version.published for name, version in versions.items()} == {
        "mi/House": True,
        "mi/Senate": True,
    }
    assert len(versions["mi/Senate"].scores()) == 38
