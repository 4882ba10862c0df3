"""The compiled kernels, with the passes over votes in the widest build that can run here."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from sqlirt.engine.kernels import _diagnostics as diagnostics
from sqlirt.engine.kernels import _gauge as gauge
from sqlirt.engine.kernels import _history as history
from sqlirt.engine.kernels import _items as items
from sqlirt.engine.kernels import _occurrences as occurrences
from sqlirt.engine.kernels._processor import supported_lanes
from sqlirt.errors import SqlirtError, listed

_LANES = {"plain": 4, "avx2": 8, "avx512": 16}
SUPPORTED = [
    name
    for name, lanes in _LANES.items()
    if lanes <= supported_lanes() and find_spec(f"{__name__}._passes_{name}")
]
if not SUPPORTED:
    raise SqlirtError(
        "This installation of sqlirt was compiled for another processor alone, as `make demo` "
        "does. Run `make clean demo` on this machine, or install it with pip."
    )
INSTRUCTIONS = os.environ.get("SQLIRT_INSTRUCTIONS") or SUPPORTED[-1]


def load_passes(name: str) -> ModuleType:
    if name not in SUPPORTED:
        raise SqlirtError(
            f"SQLIRT_INSTRUCTIONS is {name!r}, and this installation runs {listed(SUPPORTED)} on "
            "this processor. Use one of those, or unset it."
        )
    return import_module(f"{__name__}._passes_{name}")


if TYPE_CHECKING:
    from sqlirt.engine.kernels import _passes_plain as passes
else:
    passes = load_passes(INSTRUCTIONS)

__all__ = [
    "INSTRUCTIONS",
    "SUPPORTED",
    "diagnostics",
    "gauge",
    "history",
    "items",
    "load_passes",
    "occurrences",
    "passes",
]
