"""Threads that share a list of tasks. Python's threads, over kernels that release the GIL, survive
a fork, which OpenMP's do not."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]


@contextmanager
def team(threads: int) -> Iterator[Map]:
    """A `map` in which the caller works too, and each thread takes the next task when it is free.

    Waking a thread takes as long as a small task, and a pool's own `map` wakes the caller for each.
    """
    if threads < 2:
        yield map
        return

    def shared(work: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator[Any]:
        waiting, results = deque(range(len(tasks))), deque([None] * len(tasks))

        def take_turns() -> None:
            try:
                while (index := _next(waiting)) is not None:
                    results[index] = work(tasks[index])
            finally:  # after an error, nobody starts another task
                waiting.clear()

        others = [pool.submit(take_turns) for _ in range(min(threads, len(tasks)) - 1)]
        try:
            take_turns()
        finally:
            wait(others := [other for other in others if not other.cancel()])
        for other in others:
            other.result()
        return (results.popleft() for _ in tasks)

    with ThreadPoolExecutor(threads - 1, "sqlirt") as pool:
        yield shared


def _next(waiting: deque[int]) -> int | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
