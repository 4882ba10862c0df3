"""Runs a step on every shard."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from sqlirt.data import VoteSlice
from sqlirt.data.pages import release, stacked, writing_to
from sqlirt.engine.arrays import Array
from sqlirt.engine.parallel.parking import Parked, park
from sqlirt.engine.parallel.shards import Shard, open_votes
from sqlirt.engine.parallel.team import Map, team

Step = Callable[..., tuple[Any, Any]]
T = TypeVar("T")

RESULTS_AT_ONCE = 32
# Work by item is cut by the count alone, as shards are. A part must outlast its handing over.
_PART_ITEMS, _MOST_PARTS = 4096, 32


class Executor:
    """Holds the shards. Results come in the shards' order, however the work was shared out."""

    def __init__(self, shards: list[Shard], run: Map = map, folder: Path | None = None) -> None:
        self.rows = [shard.rows for shard in shards]
        self._shards: list[Any] = shards
        self._share, self._folder = run, folder

    def _run(self, step: Step, shared: tuple[Any, ...], own: Sequence[Any]) -> Iterator[Any]:
        return self._run_here(step, shared, own, lambda index, result: result)

    def _run_here(
        self, step: Step, shared: tuple[Any, ...], own: Sequence[Any], then: Callable[..., T]
    ) -> Iterator[T]:
        def work(index: int) -> T:
            self._shards[index], result = self._step(
                step, self._shards[index], *own[index], *shared
            )
            return then(index, result)

        indices = range(len(self.rows))
        at_once = RESULTS_AT_ONCE if self._folder else len(indices)
        for first in indices[::at_once]:
            yield from self._map(work, indices[first : first + at_once])

    def _map(self, work: Callable[[Any], T], tasks: Sequence[Any]) -> Iterator[T]:
        return self._share(work, tasks)

    def in_parts(self, work: Callable[[slice], T], count: int) -> list[T]:
        """The results of `work` on slices of so many items, which the threads here share."""
        if (parts := min(count // _PART_ITEMS, _MOST_PARTS)) < 2:
            return [work(slice(0, count))]
        edges = [count * part // parts for part in range(parts + 1)]
        return list(self._map(work, [slice(*ends) for ends in pairwise(edges)]))

    def by_item(self, work: Callable[[slice], Sequence[Array]], count: int) -> Sequence[Array]:
        """The same, joined. Each result has a line, or so many lines, for each item."""
        joined: list[Array] = []
        lock = Lock()

        def placed(at: slice) -> None:
            results, size = work(at), at.stop - at.start
            if size == count:
                joined.extend(results)
                return
            with lock:
                for part in [] if joined else results:
                    joined.append(
                        np.empty((len(part) // size * count, *part.shape[1:]), part.dtype)
                    )
            for whole, part in zip(joined, results, strict=True):
                whole.reshape(count, -1)[at] = part.reshape(size, -1)

        self.in_parts(placed, count)
        return joined

    def _step(self, step: Step, shard: Any, *arguments: Any) -> tuple[Any, Any]:
        """With a folder, a shard is in memory only during its step."""
        if not self._folder:
            return step(shard, *arguments)
        files, known = [], {}
        if isinstance(shard, Parked):
            files, arrays = shard.files, shard.arrays(is_brief=True)
            known, shard = dict(zip(map(id, arrays), files, strict=True)), shard.restored(arrays)
        shard, result = step(shard, *arguments)
        parked = park(shard, self._folder, known)
        for file in set(files) - set(parked.files):
            Path(file.path).unlink()
        release()
        return parked, deepcopy(result)  # which could otherwise hold a file open

    def each(self, step: Step, *shared: Any, by_row: Sequence[Any] = ()) -> list[Any]:
        """Every shard's result. A step gets its own rows of each of `by_row`, then `shared`."""
        return list(self._run(step, shared, self._parts(by_row)))

    def total(self, step: Step, *shared: Any, by_row: Sequence[Any] = ()) -> tuple[Any, ...]:
        """The sums of the shards' results, which are tuples of arrays."""
        tree = _SumTree(len(self.rows))
        (totals,) = filter(None, self._run_here(step, shared, self._parts(by_row), tree.add))
        return totals

    def stacked(self, step: Step, *shared: Any) -> list[Array]:
        """The shards' results, which are tuples of arrays by row, joined. They are paged where the
        votes are streamed."""
        return stacked(self._folder, self._run(step, shared, self._parts(())))

    def _parts(self, by_row: Sequence[Any]) -> list[list[Any]]:
        if not by_row:
            return [[]] * len(self.rows)
        return [[array[rows] for array in by_row] for rows in self.rows]


class _SumTree:
    """Adds results in fixed pairs, pairs of pairs and so on. The thread that brings the second of
    a pair adds them, so none waits, and the sum does not depend on their timing."""

    def __init__(self, count: int) -> None:
        self._count, self._lock = count, Lock()
        self._waiting: dict[tuple[int, int], tuple[Array, ...]] = {}

    def add(self, index: int, result: tuple[Array, ...]) -> tuple[Array, ...] | None:
        """The whole sum, to the caller that completes it."""
        for level in range((self._count - 1).bit_length()):
            own = index >> level
            if (own ^ 1) << level >= self._count:
                continue
            with self._lock:
                if (other := self._waiting.pop((level, own ^ 1), None)) is None:
                    self._waiting[level, own] = result
                    return None
            for total, part in zip(result, other, strict=True):
                total += part
        return result


@contextmanager
def local_executor(
    shards: list[Any], threads: int, opening: Step = open_votes
) -> Iterator[Executor]:
    with parking_folder(shards) as folder, team(min(threads, len(shards))) as run:
        executor = Executor(shards, run, folder)
        executor.each(opening, False)
        yield executor


@contextmanager
def parking_folder(shards: list[Any]) -> Iterator[Path | None]:
    """Beside the slices of the votes, if they are streamed."""
    if not isinstance(votes := shards[0].votes, VoteSlice):
        yield None
        return
    with writing_to(parent := Path(votes.path).parent):
        own = TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)
    with own as folder:
        yield Path(folder)
