"""Threads that share tasks."""

import threading

import pytest

from sqlirt.engine.parallel.team import team


def test_all_threads_work_at_once_and_results_keep_their_order():
    together = threading.Barrier(3, timeout=30)

    def work(number):
        together.wait()
        return number**2, threading.get_ident()

    with team(3) as run:
        squares, threads = zip(*run(work, range(9)), strict=True)
    assert squares == tuple(n**2 for n in range(9))
    assert len(set(threads)) == 3 and threading.get_ident() in threads


@pytest.mark.parametrize("is_callers", [True, False])
def test_an_error_on_any_thread_reaches_the_caller(is_callers):
    together, caller = threading.Barrier(2, timeout=30), threading.get_ident()

    def work(number):
        if number < 2:
            together.wait()
        if (threading.get_ident() == caller) == is_callers:
            raise ZeroDivisionError

    with team(2) as run, pytest.raises(ZeroDivisionError):
        run(work, range(100))
