"""Shards on a Dask cluster.

Each step is a task whose input is the shard's last task, so a worker keeps the votes that it read
and only results travel. If a worker dies, the scheduler replays its shards' steps on another.
"""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from sqlirt.data import SparseVotes
from sqlirt.data.pages import release
from sqlirt.engine.parallel.executor import RESULTS_AT_ONCE, Executor, Step, parking_folder
from sqlirt.engine.parallel.parking import park
from sqlirt.engine.parallel.shards import Shard, open_votes
from sqlirt.errors import SqlirtError

_CONNECT_SECONDS = 20
_WORKER_SECONDS = 120
_FAN_IN = 16


class ClusterExecutor(Executor):
    def __init__(self, shards: list[Shard], client: Any, folder: Path) -> None:
        super().__init__(shards, folder=folder)
        self._client, self._parking = client, folder
        self._shards = [self._submit(_first, self._parked(shard)) for shard in shards]

    def _parked(self, thing: Any) -> "_Sealed":
        """The scheduler keeps each task's arguments for a replay, so those by row go by file."""
        parked = park(thing, self._parking)
        release()
        return _Sealed(parked)

    def _submit(self, function: Any, *arguments: Any) -> Any:
        return self._client.submit(function, *arguments, pure=False)

    def _start(self, step: Step, shared: tuple[Any, ...], own: Sequence[Any]) -> list[Any]:
        # As a task and not scattered data, the message outlives any worker.
        message = self._submit(_unsealed, _Sealed((step, shared)))
        sealed = [self._parked(part) for part in own]
        self._shards = self._client.map(_next, self._shards, sealed, message=message, pure=False)
        return self._shards

    def _run(self, step: Step, shared: tuple[Any, ...], own: Sequence[Any]) -> Iterator[Any]:
        results = self._client.map(_result, self._start(step, shared, own), pure=False)
        for first in range(0, len(results), RESULTS_AT_ONCE):
            yield from self._gather(results[first : first + RESULTS_AT_ONCE])

    def total(self, step: Step, *shared: Any, by_row: Sequence[Any] = ()) -> tuple[Any, ...]:
        sums = self._client.map(_result, self._start(step, shared, self._parts(by_row)), pure=False)
        while len(sums) > _FAN_IN:  # workers add up, so that the coordinator's share stays small
            groups = range(0, len(sums), _FAN_IN)
            sums = [self._submit(_added, *sums[first : first + _FAN_IN]) for first in groups]
        return _added(*self._gather(sums))

    def _gather(self, futures: list[Any]) -> list[Any]:
        from distributed import KilledWorker, TimeoutError, wait

        try:
            while True:
                try:
                    with self._client.as_current():
                        wait(futures, timeout=_CONNECT_SECONDS)
                    return self._client.gather(futures)
                except TimeoutError:
                    _wait_for_a_worker(self._client)
        except FileNotFoundError as error:
            raise SqlirtError(
                f"A worker cannot read its slice of the votes ({error}). "
                "Give the store a scratch folder that every worker reaches by the same path."
            ) from error
        except KilledWorker as error:
            raise SqlirtError(
                "Workers died again and again on one slice of the votes. Give them more memory, "
                "or set memory_limit so that they read slices as they need them."
            ) from error


class _Sealed:
    """Keeps Dask from searching an argument for futures, and from rebuilding its tuples."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _unsealed(sealed: _Sealed) -> Any:
    return sealed.content


def _unparked(sealed: _Sealed) -> Any:
    return sealed.content.restored(sealed.content.arrays(is_brief=False))


def _first(sealed: _Sealed) -> tuple[Shard, None]:
    return _unparked(sealed), None


def _next(last: tuple[Shard, Any], own: _Sealed, message: Any) -> tuple[Shard, Any]:
    step, shared = message
    return step(last[0], *_unparked(own), *shared)


def _result(pair: tuple[Shard, Any]) -> Any:
    return pair[1]


def _added(*results: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(sum(parts[1:], parts[0].copy()) for parts in zip(*results, strict=True))


def _wait_for_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError as error:
        raise SqlirtError(
            f"The cluster has had no worker for {_WORKER_SECONDS} s. Start one, and fit again."
        ) from error


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise SqlirtError('A cluster needs Dask. Install the extra "cluster".') from error
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        # The address stays out of the message, which the run history stores.
        raise SqlirtError(
            "No Dask scheduler answers at the address given as cluster. "
            "Start one, or correct the address, which looks like tcp://host:8786."
        ) from None


def _nothing() -> None:
    """Whoever unpacks this function has sqlirt."""


def _check_installed(client: Any) -> None:
    _wait_for_a_worker(client)
    for place, run in (("The Dask scheduler", client.run_on_scheduler), ("A worker", client.run)):
        try:
            run(_nothing)
        except OSError:
            raise
        except Exception as error:  # a worker's failure arrives with no type of its own
            raise SqlirtError(
                f"{place} cannot import this release of sqlirt ({error}). "
                "Install it on the scheduler and on every worker."
            ) from None


@contextmanager
def _loss_explained() -> Iterator[None]:
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    try:
        yield
    except (CancelledError, ClosedClientError, CommClosedError):
        raise SqlirtError(
            "The Dask scheduler was lost during the fit. Start it again, and fit again."
        ) from None


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """A client logs one for a lost scheduler, beside the error that it raises."""

    def is_plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    with ExitStack() as stack:
        for name in ("distributed.client", "distributed.batched"):
            (logger := logging.getLogger(name)).addFilter(is_plain)
            stack.callback(logger.removeFilter, is_plain)
        yield


@contextmanager
def cluster_executor(
    shards: list[Any], cluster: Any, keep_slices: bool, opening: Step = open_votes
) -> Iterator[Executor]:
    if any(isinstance(shard.votes, SparseVotes) for shard in shards):
        raise ValueError("a cluster reads its votes from slices")
    with ExitStack() as cleanup:
        if isinstance(cluster, str):
            cleanup.enter_context(_without_tracebacks())
            cluster = cleanup.enter_context(_connect(cluster))
        elif not hasattr(cluster, "wait_for_workers") or not hasattr(cluster, "submit"):
            raise SqlirtError(
                f"cluster is a {type(cluster).__name__}. Give a Dask Client or its address."
            )
        cleanup.enter_context(_loss_explained())
        _check_installed(cluster)
        folder = cleanup.enter_context(parking_folder(shards))
        assert folder
        executor = ClusterExecutor(shards, cluster, folder)
        executor.each(opening, keep_slices)
        yield executor
