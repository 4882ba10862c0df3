"""`sqlirt load`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from sqlirt.cli import flags, options
from sqlirt.cli.help import command, option
from sqlirt.cli.output import print_json, print_records, say

_MAPPING = {name: flag for name, flag in flags.VOTES.items() if name != "source"}
_COLUMNS = ("source", "format", "table", "rows_loaded", "rows_replaced", "rows_now")


@command
@options.database
@click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=options.PATH,
    help="Files, folders or zip archives.",
)
@option(
    "--source", metavar="NAME", help="What to call them. By default, the format or the file's name."
)
@option("--sheet", metavar="NAME", help="A workbook's sheet, or an R object.")
@option("--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252.")
@option("--separator", metavar="SIGN", help="If not a comma, semicolon, tab or bar: say, space.")
@option(
    "--header-rows", metavar="N", type=int, help="The rows of the header, if not one. 0 for none."
)
@option(
    "--subjects-in-columns", is_flag=True, help="Each subject is a column, and each item a row."
)
@option("--replace", is_flag=True, help="Keep nothing of what the source held before.")
@option("--append", is_flag=True, help="Add a new wave's rows to those that the source holds.")
@options.as_json
@options.quiet
@options.verbose
@options.connection
@flags.with_flags(
    {"Columns and codes of other files": _MAPPING, "Sign": {"positive": flags.MODEL["positive"]}}
)
def load(
    database: Path,
    files: tuple[Path, ...],
    source: str | None,
    as_json: bool,
    quiet: bool,
    verbose: bool,
    schema: str,
    lock_timeout: float,
    **typed: Any,
) -> None:
    """Make tables from files, and record how to fit them.

    Voteview, Supreme Court Database, LegiScan, Polis and pscl files need no flag.
    """
    from sqlirt.database.connection import Database
    from sqlirt.ingest.load import load

    reading = {name: value for name, value in typed.items() if name not in flags.ALL}
    target = Database(database, schema, lock_timeout)
    report = load(target, files, source=source, **reading, **flags.given(typed))
    if as_json:
        print_json(asdict(report))
    elif not quiet:
        print_records([asdict(table) for table in report.tables], _COLUMNS)
        for note in report.notes:
            say(note)
