"""What a fit may use. It changes no result, and every method gets it in this one form."""

import re
from dataclasses import dataclass
from typing import Any

from sqlirt.errors import SqlirtError
from sqlirt.spec.values import positive_number, whole_number
from sqlirt.threads import available_threads

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([kmgt])(i?)b?\s*", re.IGNORECASE)

# Without a limit, a cluster's coordinator would let DuckDB keep every block that it has seen.
COORDINATOR_BYTES = 4 * 10**9
# Each thread holds a slice, and together they get the quarter of the limit that DuckDB had.
_LIMIT_FOR_A_THREAD = 200_000_000


@dataclass(frozen=True)
class Resources:
    threads: int | None = None
    memory_bytes: int | None = None
    cluster: Any = None  # a Dask client, or its address

    @classmethod
    def of(
        cls, threads: int | None, memory_limit: int | str | None = None, cluster: Any = None
    ) -> "Resources":
        """From the settings as users give them."""
        if threads is not None:
            whole_number("threads", threads, 1, 4096)
        if cluster is not None and threads is not None:
            raise SqlirtError(
                "threads has no effect on a cluster, where each worker has its own. "
                "Leave it out, and set the threads when you start the workers."
            )
        return cls(threads, _size_in_bytes(memory_limit), cluster)

    @property
    def n_threads(self) -> int:
        threads = self.threads or available_threads()
        if self.memory_bytes is None:
            return threads
        return min(threads, max(self.memory_bytes // _LIMIT_FOR_A_THREAD, 2))

    @property
    def budget(self) -> int | None:
        """The memory of which DuckDB gets a share."""
        return self.memory_bytes or (COORDINATOR_BYTES if self.streams else None)

    @property
    def streams(self) -> bool:
        """Whether the votes are read in slices from disk."""
        return self.memory_bytes is not None or self.cluster is not None


def _size_in_bytes(size: int | str | None) -> int | None:
    if size is None:
        return None
    if not isinstance(size, str):
        return int(positive_number("memory_limit", size, ' of bytes, or text such as "2GB"'))
    if not (parts := _SIZE.fullmatch(size)):
        raise SqlirtError(f'memory_limit is {size!r}. Give a size with a unit, such as "2GB".')
    number, unit, binary = parts.groups()
    return int(float(number) * (1024 if binary else 1000) ** ("kmgt".index(unit.lower()) + 1))
