"""Named dimensions keep their names in comparisons, files, plots and sentences."""

import duckdb
import polars as pl
import pytest

import sqlirt
from sqlirt import EM, Model, SqlirtError
from sqlirt.api.examination import Examination
from sqlirt.outputs.plots.source import Source
from sqlirt.outputs.report import answer, moves
from sqlirt.service.specification import changed

NAMED = {"économie": "a*", "women's": "b*"}


@pytest.fixture(scope="module")
def store():
    """Version 2 corrects a subject on the second dimension, and trial 3 swaps the dimensions."""
    truth = sqlirt.simulate(
        "survey", subjects=80, items=12, dims=2, correlation=0.3, seed=2_000_000
    )
    keys = truth.items.select(
        "item", key=pl.format("{}{}", pl.col("dimension").replace_strict({1: "a", 2: "b"}), "item")
    )
    votes = truth.votes.join(keys, "item").select(
        "subject", "response", item="key", party=pl.col("subject") % 2
    )
    connection = duckdb.connect()
    connection.register("given", votes)
    connection.execute("CREATE TABLE votes AS FROM given")
    store = sqlirt.connect(connection)
    store.fit("m", "votes", method=EM(), loadings=NAMED, party="party", individuals=True)
    store.sql("UPDATE votes SET response = 1 - response WHERE subject = 7 AND item LIKE 'b%'")
    store.refresh(memory_limit="8GB")  # for all models, so it passes over this one
    store.fit("m", loadings=dict(reversed(NAMED.items())), publish=False)
    return store


def test_dimensions_in_another_order_are_not_compared(store):
    swapped = store.version("m", 3)
    with pytest.raises(SqlirtError, match="names or the order of their dimensions"):
        swapped.changes(2)
    (reason,) = moves.in_full(Source(swapped))
    assert "Version 2 is another kind of model" in reason.text


def test_a_file_of_scores_names_the_dimensions(store, tmp_path):
    (file,) = store.export(tmp_path / "scores.parquet")
    found = pl.read_parquet(file)["dim", "dim_name"].unique().sort("dim")
    assert found.rows() == list(enumerate(NAMED, 1))


def test_the_opening_speaks_of_every_dimension(store):
    source = Source(store.version("m"))
    assert "“women's”" in list(answer.parties(source))[-1].text
    assert "dim := 2" in source.statements[-1]
    assert "that of Subject 7" in list(moves.in_short(source))[-1].text


def test_dims_follows_the_loadings_as_they_change(store):
    row = store.sql("SELECT specification FROM irt.specifications WHERE model = 'm'").item()
    assert "loadings" in row and "dims" not in row
    assert changed(Model(loadings=NAMED), {"loadings": None}).dims == 1


def test_scores_by_issue_are_checked_in_all_their_dimensions(store):
    source = "SELECT *, item[1] AS issue FROM votes"
    version = store.fit("issues", source, method=EM(), loadings="issue", publish=False)
    assert not Examination(version.record, version.database).is_monotone
    assert version.held_out()["dims"].item() == 2


def test_an_item_is_drawn_only_on_its_own_dimension(store):
    version = store.version("m")
    item = version.items(dim=1).filter(beta=0)["item"][0]
    for plot in (version.plot.curves, version.plot.discriminations):
        with pytest.raises(SqlirtError, match="measures dimension “women's”"):
            plot(item)
    with pytest.raises(SqlirtError, match=r"no dimension 'war'\. Use one of 'économie'"):
        version.plot.map(dims=("2", "war"))
