"""Ideal points from votes in DuckDB, written back as versioned tables."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `sqlirt --help` imports no numerical library.
# `__init__.pyi` shows them to type checkers and editors.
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

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sqlirt' has no attribute {name!r}")
    return getattr(import_module(f"sqlirt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
