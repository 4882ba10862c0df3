"""Checks and spellings that every part of a specification shares."""

import math
import re
from collections.abc import Mapping
from dataclasses import fields
from datetime import UTC, datetime
from numbers import Integral, Real
from typing import Any, TypeVar

from sqlirt.errors import SqlirtError, listed

T = TypeVar("T")


def key_text(value: object) -> str:
    """Spell a key or label as the store does: as written, but 29147.0 is 29147."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | list):
        return "/".join(key_text(part) for part in value)
    if isinstance(value, datetime):
        instant = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return str(instant).removesuffix(" 00:00:00")
    whole, point, zeros = str(value).partition(".")
    is_whole = point and whole.removeprefix("-").isdecimal() and set(zeros) == {"0"}
    return whole if is_whole else str(value)


def refuse_address(what: str, value: object) -> None:
    """Keep a URL's password out of later messages. A `Path` has only one of the two slashes."""
    if re.match(r"[a-zA-Z][\w+]+:/", str(value)):
        raise SqlirtError(
            f"{what} is given as a URL. sqlirt works on local files, so download any other. For "
            "PostgreSQL, set SQLIRT_POSTGRES, and fit a DuckDB file with --source postgres:TABLE."
        )


def one_of(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise SqlirtError(f"{name} is {value!r}. Use one of {listed(choices)}.")


def whole_number(name: str, value: Any, lowest: int, highest: int | None = None) -> int:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or value < lowest or (highest is not None and value > highest):
        span = f"of at least {lowest}" if highest is None else f"from {lowest} to {highest:,}"
        raise SqlirtError(f"{name} is {value!r}. Give a whole number {span}.")
    return int(value)


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def positive_number(name: str, value: Any, alternative: str = "") -> float:
    if not is_number(value) or value <= 0:
        raise SqlirtError(f"{name} is {value!r}. Give a number above zero{alternative}.")
    return float(value)


def from_keywords(kind: type[T], keywords: Mapping[str, Any]) -> T:
    """Build a dataclass from stored or typed keywords, refusing those that it lacks."""
    known = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    if unknown := [name for name in keywords if name not in known]:
        raise SqlirtError(
            f"{kind.__name__} has no setting {listed(unknown)}. It takes {', '.join(known)}."
        )
    return kind(**keywords)
