"""Keywords from a TOML document, which may group them under [votes], [model] and so on."""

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
