"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sqlirt.cli import running

if TYPE_CHECKING:
    from sqlirt.api.store import Store

_CONNECTION = "Connection"
_OUTPUT = "Output"

DatabasePath = Annotated[Path, Argument(metavar="DB", help="A DuckDB file.", readable=False)]
ModelName = Annotated[str, Argument(metavar="MODEL", help="The model's name.")]
AnyModel = Annotated[
    str | None, Argument(metavar="[MODEL]", help="A model or a family. By default, all models.")
]

Unset = Annotated[
    list[str] | None, Option(metavar="KEYS", help="Put stored settings back to their defaults.")
]

Schema = Annotated[str, Option(help="The store's schema.", rich_help_panel=_CONNECTION)]
LockTimeout = Annotated[
    float,
    Option(help="Seconds to wait for a file that is in use.", rich_help_panel=_CONNECTION),
]
Postgres = Annotated[
    str | None,
    Option(
        metavar="URL",
        help="PostgreSQL to read from and publish to. Prefer to set SQLIRT_POSTGRES.",
        rich_help_panel=_CONNECTION,
    ),
]
Warehouse = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="The same for any ADBC driver, as in sqlite:FILE. Prefer to set SQLIRT_WAREHOUSE.",
        rich_help_panel=_CONNECTION,
    ),
]
Push = Annotated[
    bool,
    Option(help="Push the models that go to a warehouse.", rich_help_panel=_CONNECTION),
]
Scratch = Annotated[
    Path | None,
    Option(help="Where slices of votes go. By default, beside DB.", rich_help_panel=_CONNECTION),
]

Json = Annotated[
    bool,
    Option(
        "--json",
        help="Print JSON, for scripts.",
        callback=running.report_errors_as_json,
        rich_help_panel=_OUTPUT,
    ),
]
Quiet = Annotated[
    bool, Option("--quiet", "-q", help="Print only what needs attention.", rich_help_panel=_OUTPUT)
]
Verbose = Annotated[
    bool,
    Option(
        "--verbose",
        "-v",
        help="Log each step to standard error.",
        callback=running.log_each_step,
        rich_help_panel=_OUTPUT,
    ),
]


def store(database: Path, schema: str, lock_timeout: float, **others: Any) -> "Store":
    from sqlirt.api.store import connect

    return connect(database, schema, lock_timeout=lock_timeout, **others)
