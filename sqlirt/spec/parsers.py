"""Values of settings from the texts of flags: lists, mappings and numbers."""

import json
import re
from collections.abc import Callable
from typing import Any

from sqlirt.errors import SqlirtError
from sqlirt.spec.settings import Parser

# A comma is part of a phrase where an answer or a sentence goes on in lower case.
_ANSWERS = "yes|no|yea|nay|aye|agree|disagree|support|oppose|ja|nein|oui|non|sí|sim|não"
_PHRASE_START = re.compile(rf"(?i:({_ANSWERS})$)|[A-Z]\w*,? ")
_PHRASE_GOES_ON = re.compile(rf" (?!({_ANSWERS}|y|n|true|false)$)([a-zà-ÿ][^_]*$|I )")


def number_or_text(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def listing(texts: list[str]) -> list[Any]:
    """`a,b`, the flag given again, or JSON where an entry holds a comma."""
    entries: list[Any] = []
    for text in texts:
        given = _json(text)
        entries += _split(text) if given is None else given if isinstance(given, list) else [given]
    return entries


def last(texts: list[str]) -> str:
    return texts[-1]


def last_number_or_text(texts: list[str]) -> int | float | str:
    return number_or_text(texts[-1])


def selectors(texts: list[str]) -> list[Any]:
    """`party=200`, one for each dimension. A value may hold commas, as names do."""
    found: list[Any] = []
    for text in texts:
        given = _json(text) or dict([_pair(text)])
        found += given if isinstance(given, list) else [given]
    return found


def one_or_each(value: Callable[[str], Any]) -> Parser:
    """One value for all, `key=value` for each of some, or JSON."""

    def parse(texts: list[str]) -> Any:
        if len(texts) == 1 and (given := _json(texts[0])) is not None:
            return given
        if len(texts) == 1 and "=" not in texts[0]:
            return value(texts[0])
        return {key: value(text) for key, text in _pairs(texts)}

    return parse


number_each = one_or_each(number_or_text)


def levels(texts: list[str]) -> Any:
    return (
        one_or_each(_split)(texts) if any("=" in t or "{" in t for t in texts) else listing(texts)
    )


def loadings(texts: list[str]) -> Any:
    """`econ=tax,wage*`, once for each dimension, an attribute's name, or JSON."""
    return levels(texts) if any("=" in text or "{" in text for text in texts) else last(texts)


def covariates(texts: list[str]) -> Any:
    """`party,age`, where an entry may give its kind, as in `region=categorical`."""
    entries = listing(texts)
    if len(entries) == 1 and isinstance(entries[0], dict):
        return entries[0]
    if not any("=" in str(entry) for entry in entries):
        return entries
    return dict(_pair(entry) if "=" in entry else (entry, "auto") for entry in map(str, entries))


def numbers(text: str) -> list[Any]:
    return [number_or_text(part) for part in _split(text)]


def value_labels(texts: list[str]) -> Any:
    """`pid3:1=Democrat`, once for each code, or JSON."""
    if len(texts) == 1 and (given := _json(texts[0])) is not None:
        return given
    labels: dict[str, dict[str, str]] = {}
    for text in texts:
        place, label = _pair(text)
        column, _, code = place.rpartition(":")
        if not column:
            raise SqlirtError(f"{text!r} names no column. Write it as in pid3:1=Democrat.")
        labels.setdefault(column, {})[code] = label
    return labels


def _json(text: str) -> Any:
    is_pattern = re.match(r"\[!?(\w-\w|\w)+\]\S|\[!?\w-\w", text)  # as in [0-9]*
    if is_pattern or not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(text)
    except ValueError as error:
        raise SqlirtError(f"{text!r} starts like JSON and is not: {error}.") from error


def _split(text: str) -> list[str]:
    """At each comma, but for one within a phrase, as in `Yes, always`."""
    entries: list[str] = []
    for part in text.split(","):
        if entries and _PHRASE_START.match(entries[-1]) and _PHRASE_GOES_ON.match(part):
            entries[-1] += f",{part.rstrip()}"
        else:
            entries.append(part.strip())
    return entries


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise SqlirtError(f"{text!r} has no '='. Write it as KEY=VALUE, as in party=200.")
    return key.strip(), value.strip()


def _pairs(texts: list[str]) -> list[tuple[str, str]]:
    """Commas part the pairs only where each piece is one, since keys and values may hold them."""
    pieces = [
        piece
        for text in texts
        for piece in (_split(text) if all("=" in part for part in _split(text)) else [text])
    ]
    return [_pair(piece) for piece in pieces]
