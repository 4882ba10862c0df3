"""The jobs of one family, a few at a time.

To open the file, stamp its macros and close it takes many times as long as a small fit. So small
members are read together, and written in one transaction. Other models never are, since one may
read another's scores.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from sqlirt.service.job import Finished, Input, Job, deliver
from sqlirt.service.outcome import Outcome, is_failure, now
from sqlirt.spec import Gibbs

Result = TypeVar("Result")
Batch = deque[tuple[Job, Input | Outcome | None]]  # each job with what its reading came to

# These bound the memory of a batch, how long it holds the file, and the work that a kill undoes.
_MOST_JOBS, _MOST_VOTES, _MOST_SECONDS = 16, 2_000_000, 1.0
_QUICK_VOTES = 300_000


def run_in_batches(jobs: Sequence[Job]) -> Iterator[Outcome | None]:
    """What each job came to, in order, and whatever befell the others. None says overtaken."""
    queue = deque(replace(job, is_followed=job is not jobs[-1]) for job in jobs)
    while queue:
        if _runs_alone(queue[0]):
            job = replace(queue.popleft(), started_at=now())
            yield _or_failure(job, job.run)
            continue
        batch = _read(queue)
        while batch:
            yield from _fit_and_write(batch)


def _runs_alone(job: Job) -> bool:
    """It may be long, or its assertions would keep the file locked for the whole batch."""
    assertions = job.policy.get("assertions", job.state.policy.assertions)
    return bool(assertions or job.method.resources.streams or isinstance(job.method, Gibbs))


def _read(queue: deque[Job]) -> Batch:
    batch: Batch = deque()
    n_votes, deadline = 0, time.monotonic() + _MOST_SECONDS
    while queue and not _runs_alone(queue[0]):
        job = replace(queue.popleft(), started_at=now())
        batch.append((job, given := _or_failure(job, job.read)))
        n_votes += _n_votes(given)
        if len(batch) == _MOST_JOBS or n_votes >= _MOST_VOTES or time.monotonic() > deadline:
            break
    return batch


def _fit_and_write(batch: Batch) -> list[Outcome | None]:
    """The first jobs of the batch. None that is finished waits for a large one."""
    done: list[tuple[Job, Finished | Outcome | None]] = []
    deadline = time.monotonic() + _MOST_SECONDS
    try:
        while batch and time.monotonic() < deadline:
            if done and _n_votes(batch[0][1]) > _QUICK_VOTES:
                break
            job, given = batch.popleft()
            if isinstance(given, Input):
                done.append((job, _or_failure(job, partial(job.fit, given))))
            else:
                done.append((job, given))
    finally:  # Ctrl-C spares what is finished
        written = iter(_write([(job, fit) for job, fit in done if isinstance(fit, Finished)]))
    return [next(written) if isinstance(fit, Finished) else fit for _, fit in done]


def _n_votes(given: Input | Outcome | None) -> int:
    return int(given.dataset.rows["n_votes"].to_numpy().sum()) if isinstance(given, Input) else 0


def _write(fits: list[tuple[Job, Finished]]) -> list[Outcome | None]:
    if not fits:
        return []
    job = fits[0][0]
    try:
        return deliver(job.context.writer, [fit for _, fit in fits])
    except BaseException as error:
        if len(fits) == 1 or not is_failure(error):
            return [Outcome.of_failure(job.state.model, error)]
    # Nothing was written. Alone, the one at fault fails or is held, and the others pass.
    return [outcome for one in fits for outcome in _write([one])]


def _or_failure(job: Job, step: Callable[[], Result]) -> Result | Outcome:
    try:
        return step()
    except BaseException as error:
        return Outcome.of_failure(job.state.model, error)
