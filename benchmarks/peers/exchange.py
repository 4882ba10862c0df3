"""The Python side of the exchange that __init__.py describes. A peer's Python has only NumPy."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def receive() -> tuple[np.ndarray, list[float]]:
    """The votes, and the script's own settings."""
    folder, subjects, items, *settings = sys.argv[1:]
    votes = np.fromfile(Path(folder, "votes.f64")).reshape(int(subjects), int(items))
    return votes, [float(setting) for setting in settings]


def hand_back(name: str, values: Any) -> None:
    np.asarray(values, np.float64).tofile(Path(sys.argv[1], f"{name}.f64"))


def timed(fit: Callable[[], Any], repeats: int) -> Any:
    marks = [time.perf_counter()]
    for _ in range(repeats):
        result = fit()
        marks.append(time.perf_counter())
    hand_back("seconds", np.diff(marks))
    return result
