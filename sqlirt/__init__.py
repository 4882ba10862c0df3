"""Ideal points from votes in DuckDB, written back as versioned tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sqlirt.api.estimate import estimate
    from sqlirt.api.simulate import simulate
    from sqlirt.api.store import Store, connect
    from sqlirt.api.version import Version
    from sqlirt.errors import SqlirtError
    from sqlirt.spec import EM, Auto, Gibbs, Model, Votes

# Names load on first use, so that `sqlirt --help` imports no numerical library.
_HOMES = {
    "Auto": "spec",
    "EM": "spec",
    "Gibbs": "spec",
    "Model": "spec",
    "SqlirtError": "errors",
    "Store": "api.store",
    "Version": "api.version",
    "Votes": "spec",
    "connect": "api.store",
    "estimate": "api.estimate",
    "simulate": "api.simulate",
}

__all__ = [
    "EM",
    "Auto",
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
