"""Ideal points from votes in DuckDB, written back as versioned tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sqlirt.errors import SqlirtError
    from sqlirt.estimation import estimate
    from sqlirt.simulation import simulate
    from sqlirt.spec import EM, Gibbs, Model, Votes
    from sqlirt.store import Store, connect
    from sqlirt.version import Version

# Names load on first use, so that `sqlirt --help` imports no numerical library.
_HOMES = {
    "EM": "spec",
    "Gibbs": "spec",
    "Model": "spec",
    "SqlirtError": "errors",
    "Store": "store",
    "Version": "version",
    "Votes": "spec",
    "connect": "store",
    "estimate": "estimation",
    "simulate": "simulation",
}

__all__ = [
    "EM",
    "Gibbs",
    "Model",
    "SqlirtError",
    "Store",
    "Version",
    "Votes",
    "connect",
    "estimate",
    "simulate",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sqlirt' has no attribute {name!r}")
    return getattr(import_module(f"sqlirt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
