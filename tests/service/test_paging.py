"""A streamed job keeps its subjects on disk, and gives what a job in memory gives."""

import shutil
import tracemalloc

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.polls import POLL, STEADY, add_answers, wave

import sqlirt
from sqlirt import EM, Model, engine
from sqlirt.data import pages
from sqlirt.engine.parallel import parking
from sqlirt.errors import StorageError
from sqlirt.ingest.encode import blocks
from sqlirt.ingest.sources.frame.read import read_frame

SEED = 2_000_000


@pytest.fixture
def tiny_slices(monkeypatch):
    def use():
        monkeypatch.setattr(pages, "ROWS_AT_ONCE", 61)
        monkeypatch.setattr(parking, "_SMALLEST_FILE", 64)

    return use


@pytest.mark.parametrize(
    ("shape", "model"),
    [
        ({"kind": "survey", "subjects": 700, "items": 300, "observed": 0.03}, Model(item_sd=1)),
        ({"kind": "survey", "subjects": 300, "dims": 2}, Model(dims=2, covariates="party")),
        (
            {"subjects": 40, "items": 60, "terms": 5, "walk_variance": 0.05},
            Model(walk_variance=0.05),
        ),
    ],
    ids=["sparse", "two dimensions", "dynamic"],
)
def test_slices_of_rows_change_no_result(shape, model, tiny_slices):
    truth = sqlirt.simulate(**shape, seed=SEED)
    votes = truth.votes.join(truth.subjects.select("subject", "party").unique(), "subject")
    whole = sqlirt.estimate(votes, model, EM(tolerance=1e-3))
    tiny_slices()
    sliced = sqlirt.estimate(votes, model, EM(tolerance=1e-3, memory_limit="1GB"))
    assert_frame_equal(sliced.scores(), whole.scores(), abs_tol=5e-3)
    for part in ("location", "noise"):
        found, wanted = (getattr(fit.posterior.evidence, part) for fit in (sliced, whole))
        np.testing.assert_allclose(found, wanted, atol=0.02, rtol=0.02)
    for name, wanted in vars(whole.posterior.row_fit).items():
        assert np.abs(getattr(sliced.posterior.row_fit, name) - wanted).mean() < 0.02


def test_a_paged_refresh_finds_the_same_scores_and_the_same_faults(tmp_path, tiny_slices):
    path = add_answers(tmp_path / "whole.duckdb", wave(1), wave(2))
    sqlirt.connect(path).fit("poll", POLL, **STEADY)
    exchanged = pl.col("party").replace({"Left": "Right", "Right": "Left"})
    add_answers(path, wave(3).with_columns(exchanged))
    sqlirt.connect(path).sql(
        "DELETE FROM answers WHERE subject BETWEEN 'person-10020' AND 'person-10099'; "
        "UPDATE answers SET region = NULL WHERE subject BETWEEN 'person-20000' AND 'person-20069'; "
        "UPDATE answers SET response = 1 - response WHERE subject > 'person-20099' AND wave = 2"
    )
    copy = shutil.copy(path, tmp_path / "paged.duckdb")
    whole = sqlirt.connect(path).refresh("poll")
    tiny_slices()
    paged = sqlirt.connect(copy).refresh("poll", memory_limit="1GB")
    assert "80 of the 300 published subjects are gone" in whole.held_reason
    assert "70 of 150 subjects in term 2 no longer have region" in whole.held_reason
    assert "reverse the order of the groups by party" in whole.held_reason
    assert "of the 220 shared with version 1 jumped" in whole.held_reason
    assert paged.held_reason == whole.held_reason
    assert_frame_equal(paged.scores(), whole.scores(), abs_tol=0.01)


def test_slices_of_rows_change_no_coefficient(tiny_slices):
    """The last slice is a single row, and holds the only subject from the west."""
    truth = sqlirt.simulate("survey", subjects=306, items=12, seed=SEED)
    number = pl.col("subject").rank("dense")
    votes = truth.votes.with_columns(
        age=pl.when(number % 9 > 0).then(number % 50),
        region=pl.when(number == 306).then(pl.lit("west")).when(number % 4 > 0).then(number % 3),
    )
    model, labels = Model(covariates=["age", "region"]), {"attributes": ["age", "region"]}
    whole = sqlirt.estimate(votes, model, EM(tolerance=1e-3), **labels).posterior
    tiny_slices()
    sliced = sqlirt.estimate(votes, model, EM(tolerance=1e-3, memory_limit="1GB"), **labels)
    assert (whole.hyperparameters["name"] == "coefficient").sum() == 6
    assert_frame_equal(sliced.posterior.hyperparameters, whole.hyperparameters, abs_tol=5e-3)


@pytest.mark.parametrize("model", [Model(), Model(covariates=["party", "age"])], ids=["", "labels"])
def test_the_engine_holds_next_to_nothing_for_a_streamed_subject(model, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "ROWS_AT_ONCE", 2000)
    monkeypatch.setattr(blocks, "BLOCK_VOTES", 20_000)

    def peak(subjects):
        votes = sqlirt.simulate("survey", subjects=subjects, items=10, seed=SEED).votes
        number = pl.col("subject").rank("dense")
        votes = votes.with_columns(party=number % 3, age=number % 70)
        dataset = read_frame(
            votes, model, {"attributes": ["age"]}, slices_to=tmp_path / str(subjects)
        )
        tracemalloc.start()
        try:
            engine.fit(dataset, model, EM(threads=1, max_sweeps=3, memory_limit="1GB"))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2000)  # imports
    # Some arrays of zeros count here, though they are never written and take no memory.
    assert (peak(60_000) - peak(20_000)) / 40_000 < 40


def test_a_folder_that_takes_no_pages_is_named(tmp_path):
    with pytest.raises(StorageError, match=r"cannot be written to .*gone"):
        pages.paged(tmp_path / "gone", np.ones(3))
