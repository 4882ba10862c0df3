"""Runs a step on every shard. Python threads over kernels that release the GIL survive a fork,
which OpenMP does not."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from sqlirt.engine.parallel.shards import Shard, open_votes

Step = Callable[..., tuple[Any, Any]]


class Executor:
    """Holds the shards. Results come in the shards' order, however the work was shared out."""

    def __init__(self, shards: list[Shard], pool: ThreadPoolExecutor | None = None) -> None:
        self.rows = [shard.rows for shard in shards]
        self._shards: list[Any] = shards
        self._pool = pool

    def _run(self, step: Step, shared: tuple[Any, ...], own: Sequence[Any]) -> Iterator[Any]:
        def work(index: int) -> Any:
            self._shards[index], result = step(self._shards[index], *own[index], *shared)
            return result

        return (self._pool.map if self._pool else map)(work, range(len(self.rows)))

    def each(self, step: Step, *shared: Any, by_row: Sequence[Any] = ()) -> list[Any]:
        """Every shard's result. A step gets its own rows of each of `by_row`, then `shared`."""
        return list(self._run(step, shared, self._parts(by_row)))

    def total(self, step: Step, *shared: Any, by_row: Sequence[Any] = ()) -> tuple[Any, ...]:
        """The sums of the shards' results, which are tuples of arrays."""
        results = self._run(step, shared, self._parts(by_row))
        totals = next(results)
        for result in results:
            for total, part in zip(totals, result, strict=True):
                total += part
        return totals

    def _parts(self, by_row: Sequence[Any]) -> list[list[Any]]:
        return [[array[rows] for array in by_row] for rows in self.rows]


@contextmanager
def local_executor(
    shards: list[Any], threads: int, opening: Step = open_votes
) -> Iterator[Executor]:
    workers = min(threads, len(shards))
    pool = ThreadPoolExecutor(workers, "sqlirt") if workers > 1 else None
    try:
        executor = Executor(shards, pool)
        executor.each(opening, False)
        yield executor
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
