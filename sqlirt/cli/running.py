"""What surrounds every command: exit codes, errors, logging and progress."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import click

from sqlirt.cli.output import print_json, say, visible
from sqlirt.errors import LockedError, SqlirtError

if TYPE_CHECKING:
    from sqlirt.data import Progress

_LOG = logging.getLogger("sqlirt")
_WANTS_JSON: ContextVar[bool] = ContextVar("wants_json", default=False)


class ExitCode(IntEnum):
    """2 is Click's, for a command line that cannot be parsed."""

    OK = 0
    FAILED = 1
    HELD = 3
    LOCKED = 4
    STALE = 5
    INTERRUPTED = 130


class Commands(click.Group):
    """Ends each failure that a user can cause with one message and an exit code."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self.commands)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        for argument in args:
            argument.encode()  # DuckDB takes no stray byte
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        handler, level = _ToStandardError(), _LOG.level
        _LOG.addHandler(handler)
        _WANTS_JSON.set(False)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # as under `| head`, which Click ends quietly
        except (SqlirtError, OSError) as error:
            _fail(str(error), code_of(error))
        except UnicodeError as error:
            _fail(f"Some text is not UTF-8, which sqlirt needs ({error}).", ExitCode.FAILED)
        except MemoryError:
            _fail("Memory ran out. Try --memory-limit, or fewer votes.", ExitCode.FAILED)
        except KeyboardInterrupt:
            _fail("Interrupted. Nothing is left half-written.", ExitCode.INTERRUPTED)
        finally:
            _LOG.removeHandler(handler)
            _LOG.setLevel(level)


def code_of(error: BaseException | None) -> ExitCode:
    return ExitCode.LOCKED if isinstance(error, LockedError) else ExitCode.FAILED


def report_errors_as_json(wanted: bool) -> bool:
    _WANTS_JSON.set(wanted)
    return wanted


def log_each_step(wanted: bool) -> bool:
    if wanted:
        _LOG.setLevel(logging.INFO)
    return wanted


def _fail(message: str, code: ExitCode) -> None:
    if _WANTS_JSON.get():
        print_json({"error": message, "exit_code": int(code)})
    say(f"Error: {message}", is_error=True)
    sys.exit(code)


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if _LOG.isEnabledFor(logging.INFO):
            say(
                logging.Formatter("%(asctime)s %(levelname)s %(message)s").format(record),
                is_error=True,
            )
        elif record.name != "sqlirt.service.outcome":  # the commands print outcomes themselves
            say(f"Warning: {record.getMessage()}", is_error=True)


@contextmanager
def progress_display(*, quiet: bool = False) -> Iterator["Progress | None"]:
    """A line that shows the stage and vanishes afterwards, on a terminal only."""
    if quiet or not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    with progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=24),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as display:
        yield _teller(display)


def _teller(display: Any) -> Callable[[str, int, int | None], None]:
    task = display.add_task("Starting", total=None)

    def tell(stage: str, done: int, total: int | None) -> None:
        steps = f" {done:,}/{total:,}" if total else f" {done:,}" if done else ""
        display.tasks[0].total = total  # `update` cannot go back to an unknown total
        display.update(task, description=visible(stage) + steps, completed=done)

    return tell
