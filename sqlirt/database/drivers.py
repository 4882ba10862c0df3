"""From an address to an ADBC connection, with no part of the address in any message."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import unquote

from sqlirt.errors import SqlirtError

_CONNECT_SECONDS = 30
_DRIVER = re.compile(r"([a-z][a-z0-9_]+):(.*)", re.DOTALL)
_SQLITE_PATH = re.compile(r"sqlite:(?!file:|:memory:|//[^/])(.+)", re.DOTALL)
_SECRET = re.compile(r":(?!//)([^@]+)@|(?:password|secret|token|key)\w*=([^&;\s]+)", re.IGNORECASE)

# A driver quotes pieces of an address that it cannot parse, and so of the password. Its message
# is therefore never shown, only matched.
_WHY_NO_CONNECTION = {
    "authentication failed|UNAUTHENTICATED": "the server refused the user or the password",
    "no password supplied": "the server wants a password",
    r"(role|database) .* does not exist": "the user or the database does not exist",
    "pg_hba.conf": "the server's pg_hba.conf does not admit this host, user or database",
    "Connection refused": "no server is listening at that host and port",
    "Could not load|dlopen": "no such ADBC driver is installed",
    "No such file or directory": "no server is listening at that host and port",
    "unable to open database file": "the file cannot be opened",
    "could not translate host name": "the host is unknown",
    "timeout expired|timed out": "the server did not answer in time",
    "too many|starting up|shutting down": "the server takes no connection at present",
    "SSL|certificate": "the encrypted connection could not be set up",
}


@dataclass(frozen=True, repr=False)
class Address:
    """`given` is a text, or the user's function that returns a new DB-API connection of ADBC.

    A text is DRIVER:URI or DRIVER://..., or with `is_postgres` any address that libpq takes.
    """

    given: str | Callable[[], Any]
    is_postgres: bool = False

    def connect(self) -> Any:
        """A connection or else the reason, so that no exception is chained to the driver's."""
        opener = self.given if callable(self.given) else self._opener(self.given.strip())
        try:
            connection = opener()
        except Exception as error:
            known = (why for sign, why in _WHY_NO_CONNECTION.items() if re.search(sign, str(error)))
            if callable(self.given):
                return next(known, f"your function raised {type(error).__name__}")
            return next(
                known, "check the address, and percent-encode any @ / : or % in the password"
            )
        if not hasattr(connection, "adbc_get_info"):
            return f"your function gave a {type(connection).__name__}, and no connection of ADBC"
        return connection

    @property
    def is_missing_file(self) -> bool:
        """SQLite would make the file, even to read it."""
        path = isinstance(self.given, str) and _SQLITE_PATH.fullmatch(self.given.strip())
        return bool(path and not os.path.lexists(path[1]))

    def without_secrets(self, message: str) -> str:
        for found in _SECRET.finditer("" if callable(self.given) else self.given):
            secret = (found[1] or found[2]).rpartition(":")[2]
            for spelling in filter(None, (secret, unquote(secret))):
                message = message.replace(spelling, "***")
        return message

    def _opener(self, text: str) -> Callable[[], Any]:
        parts = _DRIVER.fullmatch(text)
        if self.is_postgres or (parts and parts[1] in ("postgres", "postgresql")):
            if not find_spec("adbc_driver_postgresql"):
                raise SqlirtError(
                    'PostgreSQL needs its driver. Install the extra: pip install ".[postgres]".'
                )
            return lambda: import_module("adbc_driver_postgresql.dbapi").connect(_timed(text))
        if not parts:
            raise SqlirtError(
                "The warehouse's address names no driver. Write it as in sqlite:votes.db or "
                "postgresql://user@host/database."
            )
        driver, rest = parts.groups()
        if find_spec(package := f"adbc_driver_{driver}"):
            uri = text if rest.startswith("//") and not rest.startswith("///") else rest
            return lambda: import_module(f"{package}.dbapi").connect(uri)
        if rest.startswith("//") and find_spec("adbc_driver_manager"):
            return lambda: import_module("adbc_driver_manager.dbapi").connect(uri=text)
        raise SqlirtError(
            "The driver that the warehouse's address starts with is not installed. "
            "Install its package, as in pip install adbc-driver-sqlite."
        )


def _timed(address: str) -> str:
    """As libpq reads a URI: the user and password end at an @ that comes before any slash."""
    _, is_uri, rest = address.partition("://")
    if is_uri and "@" in rest.partition("/")[0]:
        rest = rest.partition("@")[2]
    if "connect_timeout" in (rest if is_uri else address):
        return address
    joint = " " if not is_uri else "&" if "?" in rest else "?"
    return f"{address}{joint}connect_timeout={_CONNECT_SECONDS}"
