"""The same numbers however a fit is run, and a fit that can be stopped and forked."""

import multiprocessing
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
from support.recovery import SHORT_GIBBS, labelled

import sqlirt
from sqlirt import EM, Gibbs, Model
from sqlirt.engine.parallel import shards

pytestmark = pytest.mark.all_cores

# The first three are large enough to be cut into several shards.
CASES = {
    "survey": ({"kind": "survey", "subjects": 4000, "items": 80}, Model()),
    "short survey": (
        {"kind": "survey", "subjects": 20_000, "items": 12},
        Model(covariates="party"),
    ),
    "series": ({"subjects": 300, "items": 300, "terms": 8}, Model(walk_variance="learned")),
    "two blocs": ({"subjects": 20, "items": 30}, Model()),
    "two dimensions": ({"subjects": 50, "items": 60, "dims": 2}, Model(dims=2, item_sd="pooled")),
}


def votes_of(case):
    return labelled(sqlirt.simulate(**CASES[case][0]), "party")


@pytest.fixture(autouse=True)
def several_shards(monkeypatch):
    """So that jobs of this size have work for several threads."""
    monkeypatch.setattr(shards, "_SHARD_VOTES", 100_000)


@pytest.mark.parametrize("case", CASES)
def test_em_gives_the_same_numbers_for_any_order_and_threads(case):
    votes, model = votes_of(case), CASES[case][1]
    one = sqlirt.estimate(votes, model, EM(threads=1))
    other = sqlirt.estimate(votes.sample(fraction=1, shuffle=True, seed=1), model, EM(threads=3))
    assert one.converged
    for table in ("scores", "items", "hyperparameters"):
        assert getattr(one, table)().equals(getattr(other, table)())


@pytest.mark.parametrize("case", ["two blocs", "two dimensions"])
def test_a_seed_fixes_the_draws_and_no_seed_changes_the_sign(case):
    votes, model = votes_of(case), CASES[case][1]
    one, same, other = (
        sqlirt.estimate(frame, model, replace(SHORT_GIBBS, threads=threads, seed=seed)).posterior
        for frame, threads, seed in [(votes, 1, 5), (votes.reverse(), 2, 5), (votes, 1, 6)]
    )
    assert np.array_equal(one.draws.theta, same.draws.theta)
    assert np.array_equal(one.draws.items, same.draws.items)
    assert 0 < np.abs((one.theta.mean - other.theta.mean) / one.theta.sd).max() < 0.8


def engine_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("sqlirt")]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("stage", "method"),
    [
        ("Fitting", EM(tolerance=1e-30)),
        ("Warming up", Gibbs(warmup=5000, max_draws=1000)),
        ("Sampling", Gibbs(warmup=0, draws=1000, max_draws=1000)),
    ],
)
def test_ctrl_c_stops_a_fit_and_its_threads(stage, method, threads):
    main, told = threading.main_thread().ident, []
    ctrl_c = threading.Timer(0.02, signal.pthread_kill, [main, signal.SIGINT])

    def progress(now, done, total):
        if now == stage:
            told.append(done)
            if len(told) == 1:
                ctrl_c.start()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sqlirt.estimate(votes_of("survey"), None, replace(method, threads=threads),
                            progress=progress)  # fmt: skip
    finally:
        ctrl_c.cancel()
        signal.signal(signal.SIGINT, handler)
    assert told[-1] < 200
    assert not engine_threads()


def fit_again(dataset, method, pipe):
    pipe.send(sqlirt.engine.fit(dataset, Model(), method).theta.mean)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("case", "method"), [("survey", EM()), ("two blocs", SHORT_GIBBS)])
def test_the_engine_runs_in_a_fork_of_a_process_that_has_fitted(case, method):
    method = replace(method, threads=2)
    first = sqlirt.estimate(votes_of(case), method=method)
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=fit_again, args=(first.dataset, method, theirs))
    child.start()
    try:
        assert ours.poll(30), "the child hangs"
        assert np.array_equal(ours.recv(), first.posterior.theta.mean)
    finally:
        child.kill()
        child.join()
