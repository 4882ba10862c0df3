"""Arrays and frames by row that a streamed job keeps on disk.

A *paged* array is an ordinary array over a mapped file that has no name, so any code can read it,
and the file goes when the array does. Only the pages that were read count as the process's memory,
until `release`. Code that walks `row_slices` therefore holds one slice at a time. Without a folder,
the same calls leave everything in memory.
"""

import mmap
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, Any
from weakref import WeakSet

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.errors import StorageError

Array = NDArray[Any]

ROWS_AT_ONCE = 122_880  # a row group of DuckDB, which rewrites those that are not full

_ALIGNMENT = 64  # Arrow's

_mappings: WeakSet[mmap.mmap] = WeakSet()
_lock = Lock()


def release() -> None:
    """Let go of the pages that were read. They come back from their files when they are needed."""
    if not _mappings:
        return
    with _lock:
        held = list(_mappings)
    for mapping in held:
        mapping.madvise(mmap.MADV_DONTNEED)


def row_slices(count: int, follows: Array | None = None) -> Iterator[slice]:
    """At least one. A row that `follows` stays in the slice of the row before it."""
    first = 0
    while (end := min(first + ROWS_AT_ONCE, count)) > first or not first:
        while follows is not None and end < count and follows[end]:
            end += 1
        yield slice(first, end)
        release()
        first = end or 1


def summed(terms: Callable[..., Any], *arrays: Array) -> Any:
    """The sum of what `terms` makes of each slice of the arrays."""
    return sum(terms(*(array[rows] for array in arrays)) for rows in row_slices(len(arrays[0])))


def mean_of(array: Array) -> Array:
    """Over the rows."""
    return np.asarray(summed(lambda part: part.sum(0, dtype=float), array) / len(array))


def moments_of(array: Array) -> tuple[Array, Array]:
    """The mean and the covariance of the rows."""
    mean = mean_of(array)
    squares = summed(lambda part: np.einsum("ra,rb->ab", *[part - mean] * 2), array)
    return mean, squares / len(array)


def by_rows(folder: Path | None, function: Callable[..., Array], *arrays: Any) -> Array:
    """`function(*arrays)`, where each row of the result depends on that row alone."""
    parts = (function(*(array[rows] for array in arrays)) for rows in row_slices(len(arrays[0])))
    return stacked(folder, ((part,) for part in parts))[0]


def paged(folder: Path | None, array: Array) -> Array:
    return array if folder is None else by_rows(folder, np.asarray, array)


def ones(folder: Path | None, count: int) -> Array:
    return by_rows(folder, np.copy, np.broadcast_to(1.0, count))


def stacked(folder: Path | None, parts: Iterable[Iterable[Array]]) -> list[Array]:
    """Each part has some rows of the same few arrays."""
    if folder is None:
        return [np.concatenate(same) if same[1:] else same[0] for same in zip(*parts, strict=True)]
    with writing_to(folder), ExitStack() as stack:
        files: list[tuple[IO[bytes], Array]] = []
        for part in parts:
            for place, array in enumerate(part):
                if place == len(files):
                    like = np.empty((0, *array.shape[1:]), array.dtype)
                    files.append((stack.enter_context(TemporaryFile(dir=folder)), like))
                file, like = files[place]
                file.write(np.ascontiguousarray(array, like.dtype).ravel().data)
        return [
            np.frombuffer(_mapped(file), like.dtype).reshape(-1, *like.shape[1:])
            if file.tell()
            else like
            for file, like in files
        ]


def stacked_frame(folder: Path | None, parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    if folder is None:
        return pl.concat(parts, rechunk=True)
    import pyarrow as pa

    with writing_to(folder), TemporaryFile(dir=folder) as file:
        edges, unpaged = [0], []
        for part in parts:
            unpaged.append(held := {column.name: _unpaged(column) for column in part})
            rest = pl.DataFrame([column for column in part if held[column.name] is None])
            # Python reports a full disk as an OSError, where Polars blames the file's format.
            rest.write_ipc_stream(packed := BytesIO(), compat_level=pl.CompatLevel.newest())
            packed.write(bytes(-packed.tell() % _ALIGNMENT))
            file.write(packed.getbuffer())
            edges.append(file.tell())
        whole = pa.py_buffer(_mapped(file))
    frames = []
    for (first, end), held in zip(pairwise(edges), unpaged, strict=True):
        rest = pl.DataFrame(pa.ipc.open_stream(whole[first:end]).read_all())
        frames.append(pl.DataFrame([rest[n] if own is None else own for n, own in held.items()]))
        release()
    return pl.concat(frames, rechunk=False)


def paged_frame(folder: Path | None, frame: pl.DataFrame) -> pl.DataFrame:
    if folder is None:
        return frame
    return stacked_frame(folder, (frame[rows] for rows in row_slices(len(frame))))


def stacked_series(folder: Path | None, parts: Iterable[pl.Series]) -> pl.Series:
    """It has no name."""
    return stacked_frame(folder, (part.to_frame("part") for part in parts)).to_series().alias("")


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"The votes cannot be written to {folder}: {error.strerror or error}. Streaming needs "
            "up to 12 bytes of disk a vote there, and 400 a subject. Free some space."
        ) from error


def _unpaged(column: pl.Series) -> pl.Series | None:
    """A fresh column of nulls takes no memory, and Arrow has no integers of 128 bits."""
    if column.null_count() == len(column):
        return column.clear(len(column))
    return column if column.dtype in (pl.Int128, pl.UInt128) else None


def _mapped(file: IO[bytes]) -> mmap.mmap:
    file.flush()
    mapping = mmap.mmap(file.fileno(), 0)
    with _lock:
        _mappings.add(mapping)
    return mapping
