"""The libraries of the extra `plot`, which are imported only when a picture is made."""

from importlib import import_module
from typing import Any

from sqlirt.errors import SqlirtError


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise SqlirtError(
            f"Plots and reports need {name}, which is not installed. Install sqlirt's extra "
            '`plot`: pip install ".[plot]" in its folder.'
        ) from error
