"""The optional readers, and their failures in the user's terms."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from sqlirt.errors import SqlirtError
from sqlirt.ingest.files.unpack import File


def reader_for(module: str, file: File, kind: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise SqlirtError(
            f"{file.label} is in the format of {kind}, and reading it needs {module}. "
            'Install the extra `files`, as in pip install ".[files]".'
        ) from error


@contextmanager
def damaged(file: File, kind: str, *failures: type[Exception]) -> Iterator[None]:
    try:
        yield
    except failures as error:
        reason = str(error).partition("\n")[0]
        raise SqlirtError(
            f"{file.label} cannot be read as {kind} ({reason}). Download or save it again."
        ) from error
