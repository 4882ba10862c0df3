"""Classes through refreshes, checks and exports."""

import json

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.commands import run

import sqlirt
from sqlirt import SqlirtError


def newcomers(store, truth, chances):
    """Subjects whose chances of a yes are [subjects, items]."""
    yes = np.random.default_rng(2_000_020).random(chances.shape) < chances
    subject, item = np.indices(yes.shape).reshape(2, -1)
    wave = pl.DataFrame({"subject": subject + 5000, "item": item, "response": yes.ravel() * 1})
    votes = pl.concat([truth.votes, wave.with_columns(weight=4.0, party=pl.lit(0, pl.Int64))])
    return store.refresh("classes", votes=votes)


def test_a_class_keeps_its_number_when_it_outgrows_the_others(store, truth):
    before = store.version("classes").class_items()
    smallest = truth.order(before).argmax()
    after = newcomers(store, truth, np.tile(truth.rates[smallest], (900, 1)))
    assert after.published
    assert after.classes()["share"].arg_max() == 2
    assert after.class_items()["probability"].to_numpy() == pytest.approx(
        before["probability"], abs=0.08
    )


def test_types_keep_their_scale_when_one_side_grows(store, truth):
    before = store.version("types").scores()
    high = before.filter(pl.col("theta") > 0)["subject"].cast(int).implode()
    more = truth.votes.filter(pl.col("subject").is_in(high)).with_columns(pl.col("subject") + 5000)
    after = store.refresh("types", votes=pl.concat([truth.votes, more]))
    assert after.published
    moves = after.scores()["theta"][:1500] - before["theta"]
    assert abs(moves.mean()) < 0.05
    assert after.scores()["theta"].mean() > before["theta"].mean() + 0.1


def test_a_garbled_wave_is_held(store, truth):
    held = newcomers(store, truth, np.full((200, 12), 0.5))
    assert "less probable than the items expect" in held.held_reason


def test_shuffled_subjects_are_held(store):
    store.sql("UPDATE votes SET subject = 1499 - subject")
    assert "The classes changed" in store.refresh("classes").held_reason


def test_check_finds_the_number_of_classes(store):
    output = run("check", store.database.path, "classes", "--json").stdout
    counts = pl.DataFrame(json.loads(output)["class_gain"])
    assert counts["classes"].to_list() == [1, 2, 3, 4]
    assert counts["bic"].arg_min() == 2
    assert (counts["gain"] > 2 * counts["gain_se"]).to_list() == [None, True, True, False]
    version = store.version("classes")
    assert counts["bic"][2] == pytest.approx(version.information_criteria()["bic"].item())
    assert counts["held_out"][2] == pytest.approx(version.held_out()["log_likelihood"].item())
    assert version.compare_held_out(store.version("scale"))["z"].item() > 2
    for keywords in ({"pairs": True}, {"dims": 2}, {"dif": "party"}):
        with pytest.raises(SqlirtError, match="not built for latent classes"):
            store.check("classes", **keywords)
    with pytest.raises(SqlirtError, match="no classes to count"):
        store.check("scale", classes=3)


def test_a_forgotten_subject_leaves_the_others_as_they_were(store):
    before = store.version("classes").memberships()
    store.forget("classes", ["7"])
    assert store.version("classes").memberships().equals(before.filter(pl.col("subject") != "7"))


def test_an_export_has_the_classes_and_no_respondent(kept, tmp_path):
    version = kept.version("classes")
    kept.export(tmp_path / "public.duckdb", models=["classes", "types"])
    copy = sqlirt.connect(tmp_path / "public.duckdb").version("classes")
    assert copy.class_items().equals(version.class_items())
    groups = copy.classes_by("party")
    assert groups["value"].unique().sort().to_list() == ["0", "1"]
    assert groups["share"].to_numpy() == pytest.approx(
        version.classes_by("party")["share"][:6], abs=0.011
    )
    with pytest.raises(SqlirtError, match="holds no individuals"):
        copy.memberships()
    with duckdb.connect(tmp_path / "public.duckdb", read_only=True) as connection:
        assert connection.sql("FROM irt._memberships").fetchall() == []


def test_a_folder_has_the_classes_of_public_figures_whole(store, tmp_path):
    store.configure("classes", individuals=True)
    store.export(tmp_path / "out", format="parquet", models=["classes"])
    version = store.version("classes")
    for name in ("classes", "memberships", "information_criteria"):
        file = pl.read_parquet(tmp_path / f"out/{name}.parquet")
        assert_frame_equal(file.drop("model", "version"), version.call(name))
    assert pl.read_parquet(tmp_path / "out/class_groups.parquet")["value"].n_unique() == 3
    assert pl.read_parquet(tmp_path / "out/scores.parquet").is_empty()
    with pytest.raises(SqlirtError, match="latent classes have none"):
        store.export(tmp_path / "scores.csv", models=["classes"])
