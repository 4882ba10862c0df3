"""The command line. A command imports what it needs when it runs, so that `--help` is quick."""

import gc
import io
import sys
from typing import Annotated

import typer

from sqlirt.cli import check, demo, fitting, load, models, pictures, query, versions
from sqlirt.cli.output import say
from sqlirt.cli.running import Commands

_OBJECTS_BETWEEN_COLLECTIONS = 200_000

app = typer.Typer(
    cls=Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)

app.command()(demo.demo)
app.command()(models.init)
app.command()(load.load)
app.command()(fitting.fit)
app.command()(query.sql)
app.command()(check.check)
app.command()(pictures.plot)
app.command()(pictures.report)
app.command()(query.export)
app.command()(fitting.refresh)
app.command()(fitting.status)
app.command()(versions.versions)
app.command()(versions.publish)
app.command()(versions.pin)
app.command()(versions.unpin)
app.command()(versions.prune)
app.command()(versions.configure)
app.command()(models.rename)
app.command()(models.drop)
app.command()(models.forget)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"sqlirt {version('sqlirt')}")
        raise typer.Exit


@app.callback()
def _describe(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Ideal points from votes in DuckDB, kept as versions and queried in SQL.

    Start with: sqlirt demo
    """


def main() -> None:
    # A name that the terminal's encoding lacks must not end the command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # The libraries make many objects that live to the end. Searching them for cycles while
    # they load, and again at the exit, would take a quarter of a short command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        app(prog_name="sqlirt")
    finally:
        gc.freeze()
