"""The cores and the memory that a job may use, on a machine or in a container."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")

# The files of the limit and of the use, and the line of memory.stat that counts the cached files
# which the kernel gives up on demand: in control groups of version 2, then of version 1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def available_threads() -> int:
    """The cores that this process may run on, and no more than its CPU quota pays for."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_quotas()])


def available_memory() -> int:
    """The bytes that this process can still take, of the machine's and of its container's."""
    import psutil

    return min([psutil.virtual_memory().available, *_memory_to_spare()])


def _quotas() -> Iterator[int]:
    for group in _groups("cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        words = [word for name in files for word in _words(group / name)]
        # No limit is spelt "max" or -1.
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            yield math.ceil(int(words[0]) / int(words[1]))


def _memory_to_spare() -> Iterator[int]:
    for group in _groups("memory"):
        for limit_file, use_file, cached in _MEMORY_FILES:
            words = _words(group / limit_file) + _words(group / use_file)
            if len(words) == 2 and all(map(str.isdecimal, words)):
                stat = _words(group / "memory.stat")
                spare = int(stat[stat.index(cached) + 1]) if cached in stat else 0
                yield max(int(words[0]) - int(words[1]) + spare, 0)


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and all above it, since the limit of each one binds."""
    for line in _words(_MEMBERSHIP):
        _, _, entry = line.partition(":")
        controllers, _, own = entry.partition(":")
        if not controllers or controller in controllers.split(","):
            root = _GROUPS / (controller if controllers else "")
            place = Path(own.lstrip("/"))
            yield from (root / part for part in (place, *place.parents))


def _words(file: Path) -> list[str]:
    try:
        return file.read_text(errors="replace").split()
    except OSError:
        return []
