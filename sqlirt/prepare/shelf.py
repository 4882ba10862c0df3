"""Where a block's arrays wait between passes: in memory, or in files."""

from pathlib import Path

import numpy as np


class Shelf:
    """Each block is used by one thread at a time."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._pieces: dict[str, list[np.ndarray]] = {}

    def add(self, block: int, name: str, array: np.ndarray) -> None:
        if self._folder is None:
            self._pieces.setdefault(f"{block}.{name}", []).append(array)
        else:
            with (self._folder / f"{block}.{name}").open("ab") as file:
                file.write(array.data)

    def take(self, block: int, name: str, kind: type[np.integer]) -> np.ndarray:
        """All that was added under the name, which the shelf then forgets."""
        if self._folder is None:
            pieces = self._pieces.pop(f"{block}.{name}", None) or [np.empty(0, kind)]
            return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        path = self._folder / f"{block}.{name}"
        if not path.exists():
            return np.empty(0, kind)
        array = np.fromfile(path, kind)
        path.unlink()
        return array
