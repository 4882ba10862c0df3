"""Where a block's arrays wait between passes: in memory, or in files.

Each block is used by one thread at a time. `peek` gives all that was added under a name. So does
`take`, and the buffer then forgets it.
"""

import mmap
from pathlib import Path

import numpy as np


class MemorySpill:
    """`room` is the length to reserve for an array. With 0, a lone array is kept as it is."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._held: dict[tuple[int, str], tuple[np.ndarray, int]] = {}

    def add(self, block: int, name: str, array: np.ndarray) -> None:
        if not self._room and (block, name) not in self._held:
            self._held[block, name] = array, len(array)
            return
        held, filled = self._held.get((block, name), (array[:0], 0))
        end = filled + len(array)
        if end > len(held):
            # Mapped pages cost nothing until they are used, and unlike the heap's they go back to
            # the system when freed.
            n_bytes = max(2 * end, self._room) * array.itemsize
            larger = np.frombuffer(mmap.mmap(-1, n_bytes, access=mmap.ACCESS_COPY), array.dtype)
            larger[:filled] = held[:filled]
            held = larger
        if len(array):
            held[filled:end] = array
        self._held[block, name] = held, end

    def peek(self, block: int, name: str, kind: type[np.integer]) -> np.ndarray:
        held, filled = self._held.get((block, name), (np.empty(0, kind), 0))
        return held[:filled]

    def take(self, block: int, name: str, kind: type[np.integer]) -> np.ndarray:
        array = self.peek(block, name, kind)
        self._held.pop((block, name), None)
        return array


class FileSpill:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, block: int, name: str, array: np.ndarray) -> None:
        with (self._folder / f"{block}.{name}").open("ab") as file:
            file.write(array.data)

    def peek(self, block: int, name: str, kind: type[np.integer]) -> np.ndarray:
        path = self._folder / f"{block}.{name}"
        return np.fromfile(path, kind) if path.exists() else np.empty(0, kind)

    def take(self, block: int, name: str, kind: type[np.integer]) -> np.ndarray:
        array = self.peek(block, name, kind)
        (self._folder / f"{block}.{name}").unlink(missing_ok=True)
        return array
