"""What holds only where the scores come from the engine."""

import duckdb
import numpy as np
import polars as pl
import pytest

import sqlirt
from sqlirt import Model, Votes


def store_of(votes):
    connection = duckdb.connect()
    connection.register("given", votes)
    connection.execute("CREATE TABLE votes AS FROM given")
    return connection, sqlirt.connect(connection)


@pytest.mark.parametrize(("link", "levels", "dims"), [("probit", 2, 1), ("logit", 4, 2)])
def test_scoring_the_fitted_votes_anew_gives_the_fitted_scores(link, levels, dims):
    truth = sqlirt.simulate("survey", subjects=600, items=16, levels=levels, dims=dims, link=link)
    _, store = store_of(truth.votes)
    version = store.fit(
        "m", Votes("votes", levels=list(range(levels))), Model(link=link, dims=dims)
    )
    anew = version.score(truth.votes.filter(pl.col("subject") <= 50), dim=None)
    both = anew.join(version.scores(dim=None), ["subject", "dim"], suffix="_fitted")
    assert len(both) == 50 * dims
    assert ((both["theta"] - both["theta_fitted"]) / both["sd_fitted"]).abs().max() < 0.15
    assert np.allclose(both["sd"], both["sd_fitted"], rtol=0.1)


@pytest.mark.parametrize("walk_variance", [None, 0.1])
def test_corrected_votes_explain_their_owners_move_and_no_one_elses(walk_variance):
    truth = sqlirt.simulate("legislature", subjects=60, items=80, terms=3, turnover=0)
    connection, store = store_of(truth.votes)
    first = store.fit("m", Votes("votes", term="term"), Model(walk_variance=walk_variance))
    mover = first.scores().sort(pl.col("theta").abs())["subject"][0]
    upward = first.items(term=2).filter(pl.col("beta") > 0)["item"].cast(int).to_list()
    connection.execute(
        "UPDATE votes SET response = 1 WHERE subject = ? AND item IN ?", [int(mover), upward]
    )
    changes = store.refresh("m").changes()
    moved = changes.filter(pl.col("n_corrected") > 0)
    assert moved["subject"].to_list() == [mover]
    assert moved["change"][0] > 0.05
    assert moved["own_votes"][0] == pytest.approx(moved["change"][0], rel=0.25)
    assert (changes["own_votes"] != 0).sum() == 1


def test_a_large_move_in_a_career_is_all_its_own_where_the_items_stay():
    """In a small body the items would give way, and take a part of the move back."""
    truth = sqlirt.simulate(
        "legislature",
        subjects=600,
        items=50,
        terms=3,
        turnover=0,
        walk_variance=0.05,
        seed=2_000_015,
    )
    connection, store = store_of(truth.votes)
    first = store.fit("m", Votes("votes"), Model(walk_variance=0.05), "em", max_moved=1)
    ends = (
        first.scores(term=2).sort("theta")["subject"].gather([0, 20, -100, -1]).cast(int).to_list()
    )
    flip = "UPDATE votes SET response = 1 - response WHERE subject IN ? AND term = 2"
    for _ in ("spoilt", "mended"):  # the earlier record says less, and then the later
        connection.execute(f"{flip} AND (item + subject) % 4 = 0", [ends])
        moved = store.refresh("m").changes().filter(pl.col("n_corrected") > 0)
        assert len(moved) == 4
        assert moved["change"].abs().min() > 0.2
        assert np.allclose(moved["own_votes"], moved["change"], rtol=0.25)
