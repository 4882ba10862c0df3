"""Keywords from a TOML or JSON document, which may group them under [votes], [model] and so on."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sqlirt.errors import SqlirtError
from sqlirt.spec.methods import METHODS

_HEADINGS = ("votes", "model", "method", "policy")


def read_file(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SqlirtError(f"{path} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise SqlirtError(f"{path} is not TOML in UTF-8: {error}.") from error
    return _flattened(document, str(path))


def read_text(text: str, origin: str) -> dict[str, Any]:
    is_json = text.lstrip().startswith("{")
    try:
        document = json.loads(text) if is_json else tomllib.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        remedy = " Write a struct as to_json({...})." if text.startswith("{'") else ""
        raise SqlirtError(
            f"{origin} is not {'JSON' if is_json else 'TOML'}: {error}.{remedy}"
        ) from error
    return _flattened(document, origin)


def _flattened(document: Mapping[str, Any], origin: str) -> dict[str, Any]:
    entries: list[Any] = []
    for key, value in document.items():
        if (key in _HEADINGS or key in METHODS) and isinstance(value, dict):
            entries += value.items()
            entries += [("method", key)] if key in METHODS else []
        else:
            entries.append(("source" if key == "votes" else key, value))
    keywords: dict[str, Any] = {}
    for key, value in entries:
        if keywords.setdefault(key.replace("-", "_"), value) != value:
            raise SqlirtError(f"{origin} gives {key} two values. Keep one.")
    return keywords
