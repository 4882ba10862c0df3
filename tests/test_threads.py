"""A container's limits, from files laid out as the kernel lays them out."""

import os

import pytest

import sqlirt
from sqlirt import threads
from sqlirt.ingest.encode.memory import Size, check_memory

VERSION_2 = {
    "pod/cpu.max": "50000 100000",
    "pod/memory.max": "3000000",
    "pod/memory.current": "2500000",
    "pod/memory.stat": "anon 1\nactive_file 7\ninactive_file 500000\n",
    "pod/job/cpu.max": "max 100000",
    "pod/job/memory.max": "max",
    "pod/job/memory.current": "2000000",
}
VERSION_1 = {
    "cpu/cpu.cfs_quota_us": "100000",
    "cpu/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "3000000",
    "memory/memory.usage_in_bytes": "2500000",
    "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 500000\n",
}


@pytest.fixture
def contain(tmp_path, monkeypatch):
    def lay_out(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(threads, "_MEMBERSHIP", tmp_path / "membership")
        monkeypatch.setattr(threads, "_GROUPS", tmp_path)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)

    return lay_out


@pytest.mark.parametrize(
    ("membership", "files"),
    [("0::/pod/job\n", VERSION_2), ("4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n", VERSION_1)],
)
def test_the_tightest_limit_binds(contain, membership, files):
    contain(membership, files)
    assert (threads.available_threads(), threads.available_memory()) == (1, 1_000_000)
    with pytest.raises(sqlirt.SqlirtError, match="free"):
        check_memory(Size(400_000_000, 1000, 1000, 0, 1, False), None, False)


def test_a_quota_is_rounded_up_and_no_limit_leaves_the_machine(contain):
    contain("0::/\n", {"cpu.max": "250000 100000"})
    assert threads.available_threads() == 3
    contain("0::/\n", {"cpu.max": "max 100000", "memory.max": "max", "memory.current": "5"})
    assert threads.available_threads() == 64
    assert threads.available_memory() > 10_000_000
