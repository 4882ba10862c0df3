"""Where a block's arrays wait between passes: in memory, or in files.

Each block is used by one thread at a time. `peek` gives all that was added under a name. So does
`take`, and the buffer then forgets it. `put` replaces it.
"""

import mmap
from contextlib import suppress
from pathlib import Path

import numpy as np

_HUGE = 1 << 21  # bytes in a huge page


class MemorySpill:
    """`expected` is the usual length of a whole array. With 0, a lone array is kept as it is."""

    def __init__(self, expected: int) -> None:
        self._expected = expected
        self._held: dict[tuple[int, str], tuple[np.ndarray, int]] = {}

    def add(self, block: int, name: str, array: np.ndarray) -> None:
        if not self._expected and (block, name) not in self._held:
            self._held[block, name] = array, len(array)
            return
        held, filled = self._held.get((block, name), (array[:0], 0))
        end = filled + len(array)
        if end > len(held):
            larger = _mapped(2 * max(end, self._expected), self._expected, array.dtype)
            larger[:filled] = held[:filled]
            held = larger
        if len(array):
            held[filled:end] = array
        self._held[block, name] = held, end

    def put(self, block: int, name: str, array: np.ndarray) -> None:
        """Over the old array, since fresh memory is slow to touch."""
        held, _ = self._held.pop((block, name), (array[:0], 0))
        if self._expected:
            self._held[block, name] = held, 0
        self.add(block, name, array)

    def peek(self, block: int, name: str, kind: type[np.integer]) -> np.ndarray:
        held, filled = self._held.get((block, name), (np.empty(0, kind), 0))
        return held[:filled]

    def take(self, block: int, name: str, kind: type[np.integer]) -> np.ndarray:
        array = self.peek(block, name, kind)
        self._held.pop((block, name), None)
        return array


def _mapped(length: int, expected: int, kind: np.dtype) -> np.ndarray:
    """Mapped pages cost nothing until they are used, and unlike the heap's they go back to the
    system when freed. Those that should fill up are huge, which makes them far quicker to touch."""
    memory = mmap.mmap(-1, -(-length * kind.itemsize // _HUGE) * _HUGE, access=mmap.ACCESS_COPY)
    if (filled := expected * kind.itemsize // _HUGE * _HUGE) and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE, 0, filled)
    return np.frombuffer(memory, kind)


class FileSpill:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, block: int, name: str, array: np.ndarray) -> None:
        with (self._folder / f"{block}.{name}").open("ab") as file:
            file.write(array.data)

    def put(self, block: int, name: str, array: np.ndarray) -> None:
        (self._folder / f"{block}.{name}").unlink(missing_ok=True)
        self.add(block, name, array)

    def peek(self, block: int, name: str, kind: type[np.integer]) -> np.ndarray:
        path = self._folder / f"{block}.{name}"
        return np.fromfile(path, kind) if path.exists() else np.empty(0, kind)

    def take(self, block: int, name: str, kind: type[np.integer]) -> np.ndarray:
        array = self.peek(block, name, kind)
        (self._folder / f"{block}.{name}").unlink(missing_ok=True)
        return array
