"""Work on batches while the next ones are read."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_ahead(work: Callable[[T], R], inputs: Iterable[T], threads: int) -> Iterator[R]:
    """`map` on threads. Unlike an executor's, it takes an input only when a thread is free."""
    if threads == 1:
        yield from map(work, inputs)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[R]] = deque()
        for entry in inputs:
            pending.append(pool.submit(work, entry))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
