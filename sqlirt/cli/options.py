"""Arguments and flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sqlirt.cli import running
from sqlirt.cli.help import option
from sqlirt.limits import DEFAULT_LOCK_TIMEOUT

if TYPE_CHECKING:
    from sqlirt.api.store import Store

Decorator = Callable[[Any], Any]

PATH = click.Path(readable=False, path_type=Path)  # whoever opens it says what is wrong

_CONNECTION = "Connection"
_OUTPUT = "Output"
_FOR_CONNECT = ("schema", "lock_timeout", "scratch", "postgres", "warehouse", "push")


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


database = click.argument("database", metavar="DB", type=PATH, help="A DuckDB file.")
model = click.argument("model", help="The model's name.")
any_model = click.argument(
    "model", required=False, help="A model or a family. By default, all models."
)

unset = option(
    "--unset", metavar="KEYS", multiple=True, help="Put stored settings back to their defaults."
)

lock_timeout = option(
    "--lock-timeout",
    type=float,
    default=DEFAULT_LOCK_TIMEOUT,
    show_default=True,
    help="Seconds to wait for a file that is in use.",
    section=_CONNECTION,
)
connection = together(
    option(
        "--schema",
        default="irt",
        show_default=True,
        help="The store's schema.",
        section=_CONNECTION,
    ),
    lock_timeout,
)
warehouses = together(
    option(
        "--postgres",
        metavar="URL",
        help="PostgreSQL to read from and publish to. Prefer to set SQLIRT_POSTGRES.",
        section=_CONNECTION,
    ),
    option(
        "--warehouse",
        metavar="ADDRESS",
        help="The same for any ADBC driver, as in sqlite:FILE. Prefer to set SQLIRT_WAREHOUSE.",
        section=_CONNECTION,
    ),
)
pushing = together(
    connection,
    warehouses,
    option(
        "--push/--no-push",
        default=True,
        show_default=True,
        help="Push the models that go to a warehouse.",
        section=_CONNECTION,
    ),
)
scratch = option(
    "--scratch",
    type=PATH,
    help="Where slices of votes go. By default, beside DB.",
    section=_CONNECTION,
)

as_json = option(
    "--json",
    "as_json",
    is_flag=True,
    callback=lambda _, __, wanted: running.report_errors_as_json(wanted),
    help="Print JSON, for scripts.",
    section=_OUTPUT,
)
quiet = option(
    "--quiet", "-q", is_flag=True, help="Print only what needs attention.", section=_OUTPUT
)
verbose = option(
    "--verbose",
    "-v",
    is_flag=True,
    callback=lambda _, __, wanted: running.log_each_step(wanted),
    help="Log each step to standard error.",
    section=_OUTPUT,
)


def store(path: Path, typed: dict[str, Any]) -> "Store":
    """`typed` holds a command's flags, those of the connection among them."""
    from sqlirt.api.store import connect

    return connect(path, **{name: typed[name] for name in _FOR_CONNECT if name in typed})
