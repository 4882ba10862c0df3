"""Votes streamed from disk, and on a Dask cluster of worker processes on this machine."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from distributed import Client, LocalCluster
from support.recovery import distance, labelled

import sqlirt
from sqlirt import EM, Model, SqlirtError
from sqlirt.service.specification import chosen_method

CASES = {
    "static": ({"kind": "survey", "subjects": 600, "items": 40}, Model()),
    "short survey": ({"kind": "survey", "subjects": 3000, "items": 8}, Model(covariates="party")),
    "dynamic": (
        {"subjects": 40, "items": 100, "terms": 6, "walk_variance": 0.05},
        Model(walk_variance="learned"),
    ),
    "two dimensions": ({"subjects": 100, "dims": 2}, Model(dims=2, item_sd="pooled")),
}


@pytest.fixture(scope="module")
def client():
    local = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )  # fmt: skip
    with local, Client(local, set_as_default=False) as client:
        yield client


def check_agreement(case, method, progress=None):
    votes, model = labelled(sqlirt.simulate(**CASES[case][0]), "party"), CASES[case][1]
    found, plain = (
        sqlirt.estimate(votes, model, method, progress=progress),
        sqlirt.estimate(votes, model),
    )
    assert found.converged
    assert len(found.dataset.votes) > 1
    assert distance(found.scores(), plain.scores()) < 0.01
    for table, column in [("scores", "sd"), ("items", "beta_sd"), ("hyperparameters", "sd")]:
        assert np.allclose(*(getattr(fit, table)()[column] for fit in (found, plain)), rtol=0.01)


@pytest.mark.parametrize("case", CASES)
def test_streaming_agrees_with_memory(case):
    check_agreement(case, EM(memory_limit="8GB"))


@pytest.mark.parametrize("case", ["static", "short survey", "dynamic"])
def test_a_cluster_agrees_with_one_machine(client, case):
    check_agreement(case, EM(cluster=client))


def test_a_cluster_finds_the_same_classes(client):
    votes, model = sqlirt.simulate("survey", classes=2).votes, Model(classes=2, starts=1)
    there, here = (
        sqlirt.estimate(votes, model, m) for m in (EM(cluster=client, tolerance=1), EM(tolerance=1))
    )
    assert np.allclose(*(fit.class_items()["upper"] for fit in (there, here)), atol=1e-3)


def test_a_cluster_finds_the_same_scale_of_words(client):
    votes, model = sqlirt.simulate(likelihood="counts").votes, Model(likelihood="counts")
    there, here = (sqlirt.estimate(votes, model, m) for m in (EM(cluster=client), EM()))
    assert np.allclose(*(fit.scores()["upper"] for fit in (there, here)), atol=1e-3)


def test_by_address_with_slices_that_workers_do_not_keep(client):
    check_agreement("static", EM(cluster=client.scheduler.address, memory_limit="8GB"))


def test_threads_are_refused_beside_a_cluster(client):
    with pytest.raises(SqlirtError, match="threads has no effect"):
        EM(cluster=client, threads=2)


@pytest.mark.parametrize("given", [None, "em"])
def test_stored_threads_do_not_stop_a_run_on_a_cluster(given):
    method = chosen_method(given, EM(threads=2), {"cluster": "tcp://127.0.0.1:8786"})
    assert method == EM(cluster="tcp://127.0.0.1:8786")


def test_what_is_no_cluster_is_refused():
    with pytest.raises(SqlirtError, match="Give a Dask Client"):
        check_agreement("static", EM(cluster=4))


def test_a_killed_worker_costs_only_time(client):
    killed = []

    def kill_the_busiest(stage, done, total):
        if stage == "Fitting" and done == 3:
            held = client.has_what()
            worker = max(held, key=lambda address: len(held[address]))
            killed.append(client.run(os.getpid, workers=[worker])[worker])
            os.kill(killed[0], signal.SIGKILL)

    check_agreement("dynamic", EM(cluster=client), kill_the_busiest)
    assert killed
    assert killed[0] not in client.run(os.getpid).values()


# A scheduler and its worker in one process, which prints the address.
ALONE = """
import sys, time, distributed
if sys.argv[1:]:
    sys.modules["sqlirt"] = None
cluster = distributed.LocalCluster(
    n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0",
    scheduler_kwargs={"dashboard": False})
print(cluster.scheduler_address, flush=True)
time.sleep(600)
"""


@contextmanager
def scheduler(*arguments):
    command = [sys.executable, "-c", ALONE, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def test_a_scheduler_that_lacks_sqlirt_gets_one_message():
    with scheduler("bare") as (_, address), pytest.raises(SqlirtError, match="Install it on"):
        check_agreement("static", EM(cluster=address))


def test_a_lost_scheduler_gets_one_message(caplog):
    with scheduler() as (process, address), pytest.raises(SqlirtError, match="scheduler was lost"):
        check_agreement("static", EM(cluster=address), lambda _, n, __: n == 3 and process.kill())
    assert not any(record.exc_info for record in caplog.records)
