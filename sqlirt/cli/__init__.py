"""The command line. A command imports what it needs when it runs, so that `--help` is quick."""

import gc
import io
import sys

import click

from sqlirt.cli import check, demo, fitting, load, models, pictures, query, versions
from sqlirt.cli.running import Commands

_OBJECTS_BETWEEN_COLLECTIONS = 200_000

_COMMANDS = [
    *(demo.demo, models.init, load.load, fitting.fit, query.sql, check.check),
    *(pictures.plot, pictures.report, query.export, fitting.refresh, fitting.status),
    *(versions.versions, versions.publish, versions.pin, versions.unpin, versions.prune),
    *(versions.configure, models.rename, models.drop, models.forget),
]


@click.group(cls=Commands, commands=_COMMANDS, context_settings={"max_content_width": 120})
@click.version_option(
    package_name="sqlirt", message="sqlirt %(version)s", help="Print the version."
)
def app() -> None:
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
