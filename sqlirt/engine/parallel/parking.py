"""Keeps a shard, or a step's arguments, in files while they are not in use."""

import mmap
import pickle
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from sqlirt.data.pages import writing_to
from sqlirt.engine.arrays import Array

_SMALLEST_FILE = 4096  # bytes


class Stored(NamedTuple):
    """An array in a file of its own."""

    path: str
    dtype: str
    shape: tuple[int, ...]

    def load(self, is_brief: bool) -> Array:
        if not is_brief:
            return np.fromfile(self.path, self.dtype).reshape(self.shape)
        with open(self.path, "rb") as file:  # noqa: PTH123
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        return np.ndarray(self.shape, self.dtype, mapping)


class Parked(NamedTuple):
    """A pickle whose large arrays are in files."""

    pickled: bytes
    files: list[Stored]

    def arrays(self, is_brief: bool) -> list[Array]:
        """For a brief use they are mapped, so that only those that are read cost anything."""
        return [file.load(is_brief) for file in self.files]

    def restored(self, arrays: list[Array]) -> Any:
        return _Reader(self.pickled, arrays).load()


def park(thing: Any, folder: Path, known: dict[int, Stored] | None = None) -> Parked:
    """`known` has the files of the arrays that were parked before, by their `id`."""
    writer = _Writer(pickled := BytesIO(), folder, dict(known or {}))
    with writing_to(folder):
        writer.dump(thing)
    return Parked(pickled.getvalue(), list(writer.places))


class _Writer(pickle.Pickler):
    def __init__(self, file: BytesIO, folder: Path, known: dict[int, Stored]) -> None:
        super().__init__(file)
        self._folder, self._known = folder, known
        self._written: list[Array] = []  # which keeps their ids from being used again
        self.places: dict[Stored, int] = {}

    def persistent_id(self, thing: Any) -> int | None:
        if type(thing) is not np.ndarray or thing.nbytes < _SMALLEST_FILE:
            return None
        if id(thing) not in self._known:
            path = self._folder / uuid4().hex
            path.write_bytes(np.ascontiguousarray(thing).data)
            self._known[id(thing)] = Stored(str(path), thing.dtype.str, thing.shape)
            self._written.append(thing)
        return self.places.setdefault(self._known[id(thing)], len(self.places))


class _Reader(pickle.Unpickler):
    def __init__(self, pickled: bytes, arrays: list[Array]) -> None:
        super().__init__(BytesIO(pickled))
        self._arrays = arrays

    def persistent_load(self, place: int) -> Array:
        return self._arrays[place]
