import logging

import numpy as np
import polars as pl
import pytest
from support.stores import RIGHT, VOTES, contents, held_open, run_sql

import sqlirt
from sqlirt import EM, Gibbs, Model, SqlirtError, Votes
from sqlirt.folders import working_folder


def test_a_fit_is_published_and_recovers_the_truth(store):
    version = store.version("m")
    assert (version.number, version.converged, version.published) == (1, True, True)
    joined = "irt.scores('m') AS s JOIN members AS t ON s.subject = t.subject::VARCHAR"
    assert store.sql(f"SELECT corr(s.theta, t.theta) FROM {joined}").item() > 0.95
    assert store.sql("SELECT command, outcome, version FROM irt.runs").rows() == [
        ("fit", "published", 1)
    ]


def test_a_part_left_out_keeps_its_stored_value(store):
    first = store.version("m").specification
    assert store.fit("m").specification == first
    logit = store.fit("m", link="logit", tolerance=0.01, where="item > 5").specification
    assert logit["model"] == first["model"] | {"link": "logit"}
    assert logit["votes"] == first["votes"] | {"where": "item > 5"}
    whole = store.fit("m", model=Model(parameters=1), where=None)
    assert whole.specification["model"] == Model(parameters=1).to_dict()
    assert whole.specification["votes"] == first["votes"]
    assert whole.specification["method"]["tolerance"] == 0.01
    assert whole.number == 4


def test_a_fit_sets_the_sign_afresh(store):
    flipped = store.fit("m", positive={"party": "Left"})
    assert flipped.published
    np.testing.assert_allclose(
        flipped.scores()["theta"], -store.version("m", 1).scores()["theta"], atol=0.02
    )


def test_gibbs_is_stored_and_refreshed(store, path):
    version = store.fit("m", method=Gibbs(chains=2, draws=200, min_ess=30, max_rhat=1.2))
    assert version.record.method == "gibbs"
    run_sql(path, "DELETE FROM votes WHERE item = 1")
    assert store.refresh("m").record.method == "gibbs"


def test_a_fit_that_did_not_converge_is_stored_and_not_published(bare, caplog):
    store = sqlirt.connect(bare)
    version = store.fit("m", VOTES, RIGHT, EM(max_sweeps=1))
    assert (version.converged, version.published) == (False, False)
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    with pytest.raises(SqlirtError, match=r"no published version.*Not converged"):
        store.version("m")
    mended = store.fit("m", max_sweeps=None)
    assert (mended.number, mended.published) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"votes": Votes("absent")}, "absent"),
        ({"votes": Votes("votes", response="cast")}, "cast"),
        ({"votes": Votes("votes", yes=[1], no=[2])}, "'0'"),
        (
            {"votes": "FROM votes UNION ALL SELECT subject, item, 1 - response FROM votes"},
            "onflict",
        ),
        ({"votes": "FROM votes WHERE false"}, "no votes"),
        ({"votes": "FROM votes WHERE subject % 2 = item % 2"}, "groups"),
        ({"votes": VOTES, "model": Model(positive={"party": "Whig"})}, "Whig"),
        ({"votes": "votes", "model": EM()}, "Give a Model"),
        ({"votes": "votes", "method": "nuts"}, "'em', 'gibbs'"),
        ({"votes": "votes", "chains": 2}, "Auto, which does not take 'chains'"),
        ({"votes": "votes", "dim": 2}, "Did you mean 'dims'"),
        ({"votes": "votes", "max_shrink": 20}, "share from 0 to 1"),
        ({"votes": "FROM postgres_scan('password=hunter2', 'a', 'b')"}, "^source seems to hold"),
        ({"votes": 3.5}, "float"),
    ],
)
def test_bad_input_writes_nothing(bare, arguments, message):
    before = bare.read_bytes()
    with pytest.raises(SqlirtError, match=message):
        sqlirt.connect(bare).fit("m", **arguments)
    assert bare.read_bytes() == before
    assert list(bare.parent.iterdir()) == [bare]


@pytest.mark.parametrize("stage", ["read", "writing"])
def test_ctrl_c_leaves_the_store_as_it_was(store, path, stage):
    def interrupt(told, *_):
        if told.endswith(stage):
            raise KeyboardInterrupt

    before = contents(path, "irt")
    for call in (store.fit, lambda name, **options: store.refresh(name, force=True, **options)):
        with pytest.raises(KeyboardInterrupt):
            call("m", progress=interrupt)
    assert contents(path, "irt") == before


def test_the_file_is_free_while_the_engine_runs(store, path, monkeypatch):
    fit = sqlirt.engine.fit

    def fit_beside_a_writer(*arguments, **keywords):
        with held_open(path, read_only=False):
            return fit(*arguments, **keywords)

    monkeypatch.setattr(sqlirt.engine, "fit", fit_beside_a_writer)
    assert store.fit("m").published


def test_frames_and_matrices_make_a_new_file(tmp_path):
    truth = sqlirt.simulate(subjects=30, items=40, observed=1)
    store = sqlirt.connect(tmp_path / "new.duckdb")
    labelled = store.fit("polars", truth.votes, subjects=truth.subjects, party="party").scores()
    assert set(labelled["party"]) == set(truth.subjects["party"])
    others = {
        "pandas": truth.votes.join(truth.subjects["subject", "party"], on="subject").to_pandas(),
        "matrix": truth.votes["response"].to_numpy().reshape(30, 40),
    }
    for name, votes in others.items():
        theta = store.fit(name, votes).scores()["theta"]
        np.testing.assert_allclose(theta.sort(), labelled["theta"].sort(), atol=0.02)
    assert store.version("pandas").scores()["party"].equals(labelled["party"])
    with pytest.raises(SqlirtError, match="frame"):
        store.refresh("matrix")
    with pytest.raises(SqlirtError, match="Pass it again"):
        store.fit("matrix")
    assert store.refresh() == dict.fromkeys(["matrix", "pandas", "polars"])


def test_slices_go_beside_the_file_and_are_removed_with_those_of_dead_runs(store, path):
    scratch = path.with_name(f"{path.name}.scratch")
    (scratch / "sqlirt-work-dead").mkdir(parents=True)
    (scratch / "sqlirt-work-dead.lock").touch()
    seen = set()
    with working_folder(scratch) as in_use:
        streamed = store.fit(
            "m", memory_limit="1GB", progress=lambda *_: seen.update(scratch.glob("*/slice-*"))
        )
        assert [entry for entry in scratch.iterdir() if entry.is_dir()] == [in_use]
    assert seen
    np.testing.assert_allclose(
        streamed.scores()["theta"], store.version("m", 1).scores()["theta"], atol=0.01
    )
    store.refresh("m")
    assert list(path.parent.iterdir()) == [path]


def test_publish_pin_and_prune(store):
    for number in range(2, 6):
        store.fit("m", publish=number != 3)
    store.pin("m", 1)
    assert store.publish("m", 2, note="rollback").published
    assert store.prune(keep=0) == {"m": [3, 4]}
    store.unpin("m", 1)
    assert store.prune("m", keep=1) == {"m": [1]}
    assert store.fit("m").number == 6
    assert store.versions("m").filter(pl.col("published"))["version"].to_list() == [6]
    with pytest.raises(SqlirtError, match="no version 3"):
        store.publish("m", 3)


@pytest.mark.parametrize("call", ["refresh", "version", "versions", "status", "prune", "configure"])
def test_an_unknown_model_is_an_error_that_lists_the_known(store, call):
    with pytest.raises(SqlirtError, match=r"'senate' has no version.*'m'"):
        getattr(store, call)("senate")


def test_a_model_in_the_place_of_the_votes_is_told_its_keyword(store):
    with pytest.raises(SqlirtError, match=r"model=Model\(\.\.\.\)"):
        store.fit("m", Model(link="logit"))
