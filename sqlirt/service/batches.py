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
from sqlirt.service.outcome import Outcome, is_failure

Result = TypeVar("Result")

# These bound the memory of a batch, how long it holds the file, and the work that a kill undoes.
_MOST_JOBS, _MOST_VOTES, _MOST_SECONDS = 16, 2_000_000, 1.0


def run_in_batches(jobs: Sequence[Job]) -> Iterator[Outcome | None]:
    """What each job came to, in order, and whatever befell the others. None says overtaken."""
    queue = deque(replace(job, is_followed=job is not jobs[-1]) for job in jobs)
    while queue:
        if queue[0].method.resources.streams:
            job = queue.popleft()
            yield _or_failure(job, job.run)
        else:
            yield from _run(_read(queue))


def _read(queue: deque[Job]) -> deque[tuple[Job, Input | Outcome | None]]:
    batch: deque[tuple[Job, Input | Outcome | None]] = deque()
    n_votes, deadline = 0, time.monotonic() + _MOST_SECONDS
    while queue and not queue[0].method.resources.streams:
        job = queue.popleft()
        batch.append((job, given := _or_failure(job, job.read)))
        n_votes += given.dataset.rows["n_votes"].to_numpy().sum() if isinstance(given, Input) else 0
        if len(batch) == _MOST_JOBS or n_votes >= _MOST_VOTES or time.monotonic() > deadline:
            break
    return batch


def _run(batch: deque[tuple[Job, Input | Outcome | None]]) -> Iterator[Outcome | None]:
    while batch:
        done: list[tuple[Job, Finished | Outcome | None]] = []
        deadline = time.monotonic() + _MOST_SECONDS
        while batch and time.monotonic() < deadline:
            job, given = batch.popleft()
            if isinstance(given, Input):
                done.append((job, _or_failure(job, partial(job.fit, given))))
            else:
                done.append((job, given))
        written = iter(_write([(job, fit) for job, fit in done if isinstance(fit, Finished)]))
        yield from (next(written) if isinstance(fit, Finished) else fit for _, fit in done)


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
