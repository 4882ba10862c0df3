"""A store of format 1, with every kind of model, a rollback and a waiting fit."""

import json

import polars as pl
import pytest
from support.backups import CLIENTS, answers, restored
from support.commands import run
from support.first_release import unpacked
from support.stores import run_sql

import sqlirt
from sqlirt.database.definitions import steps
from sqlirt.ingest.sources.table import fingerprints

TABLES = [step.name for step in steps(1) if "serial INTEGER" in step.text]
CHAMBERS = {"senate", "dynamic", "session/1", "session/2", "plane", "frame"}


@pytest.fixture
def old(tmp_path):
    return sqlirt.connect(unpacked(tmp_path), push=False)


def first_versions(store):
    """Every model's scores, and a checksum of what each table holds of the first versions."""
    found = {name: store.version(name, 1).scores() for name in store.models()}
    sums = (f"SELECT '{t}', sum(hash(t))::TEXT FROM irt.{t} t WHERE serial <= 12" for t in TABLES)
    found["all tables"] = store.sql(" UNION ALL ".join(sums))
    return found


def public_models(store):
    return {model for model in store.models() if store.version(model).individuals}


def test_it_opens_whole_before_and_after_its_upgrade(old, tmp_path):
    path, before = old.database.path, first_versions(old)
    sums = json.loads((tmp_path / "sums.json").read_text())
    assert {m: before[m]["theta"].abs().sum() for m in old.models()} == pytest.approx(sums)
    states = dict(old.status()["model", "state"].rows())
    assert (states["senate"], states["plane"], states["poll"]) == (
        "waiting",
        "rolled back",
        "fresh",
    )
    assert public_models(old) == CHAMBERS
    [copy] = old.export(tmp_path / "early.duckdb", models=["senate", "poll"])
    assert run_sql(copy, "SELECT DISTINCT model FROM irt.current_scores") == [("senate",)]
    assert run_sql(copy, "SELECT mean_score FROM irt.scores_by_party('poll')")
    pairs = old.version("rasch").item_pairs()
    assert run_sql(path, "SELECT format FROM irt.store") == [(1,)]

    old.pin("poll", 1)
    assert run_sql(path, "SELECT format FROM irt.store") == [(2,)]
    assert old.version("senate").number == 2 and not list(tmp_path.glob("*.pending"))
    after = first_versions(old)
    assert [
        key for key, frame in before.items() if not after[key][frame.columns].equals(frame)
    ] == []
    assert old.version("rasch").item_pairs().equals(pairs)
    assert public_models(old) == CHAMBERS
    for model in ("dynamic", "plane", "sampled", "poll"):
        assert old.version(model).scores_by_party()["mean"].is_finite().all()


def test_every_kind_refreshes_and_takes_the_new_defaults(old, monkeypatch):
    usual = fingerprints._row_hash
    monkeypatch.setattr(fingerprints, "_row_hash", lambda values: usual(usual(values)))
    old.configure("remote", paused=True)
    outcomes = {outcome.model: outcome.outcome for outcome in old.try_refresh()}
    unfitted = {"plane": "unchanged", "frame": "skipped", "remote": "skipped"}
    assert outcomes == dict.fromkeys(old.models(), "published") | unfitted
    first, second = (old.version("poll", number).specification for number in (1, 2))
    assert (first["model"]["item_sd"], first["method"]["method"]) == (2.5, "em")
    assert (second["model"]["item_sd"], second["method"]["method"]) == (None, "auto")
    assert second["model"]["covariates"] == first["model"]["covariates"]
    assert old.version("sampled").specification["method"]["method"] == "gibbs"
    old.prune(keep=1)
    assert public_models(old) == CHAMBERS


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_nightly_export_keeps_its_legislators_and_says_whom_it_loses(old, tmp_path, format):
    arguments = ["--format", format, "--quiet", "--model", "senate", "--model", "loaded"]
    said = run("export", old.database.path, tmp_path / "results", *arguments).stderr
    assert "loaded: Exports no longer hold its subjects" in said and "senate" not in said
    read = pl.read_csv if format == "csv" else pl.read_parquet
    assert set(read(tmp_path / "results" / f"scores.{format}")["model"]) == {"senate"}


@pytest.mark.parametrize("client", CLIENTS)
def test_its_backup_restores_once_it_is_upgraded(old, client):
    old.pin("poll", 1)
    path = old.database.path
    assert answers(restored(path, client), "dynamic") == answers(path, "dynamic")


@pytest.mark.parametrize("fault", ["a key", "zeroes", "another store"])
def test_its_waiting_fit_is_checked_as_far_as_it_can_be(old, tmp_path, fault):
    [entry] = tmp_path.glob("*.pending/*.entry")
    if fault == "a key":
        (file := entry / "bundle.json").write_text(file.read_text().replace('"mark"', '"marx"'))
    elif fault == "zeroes":
        points = pl.read_parquet(file := entry / "ideal_points.parquet")
        points.with_columns(points["theta"].scatter(list(range(8)), 0)).write_parquet(file)
    else:
        old.sql("UPDATE irt.versions SET fit_id = md5(fit_id)")
    old.pin("poll", 1)
    assert old.version("senate").number == 1
