"""`sqlirt load`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sqlirt.cli import flags, options
from sqlirt.cli.output import print_json, print_records, say
from sqlirt.limits import DEFAULT_LOCK_TIMEOUT

_MAPPING = {name: flag for name, flag in flags.VOTES.items() if name != "source"}
_COLUMNS = ("source", "format", "table", "rows_loaded", "rows_replaced", "rows_now")


@flags.with_flags(
    {"Columns and codes of other files": _MAPPING, "Sign": {"positive": flags.MODEL["positive"]}}
)
def load(
    database: options.DatabasePath,
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="Files, folders or zip archives.", readable=False),
    ],
    source: Annotated[
        str | None,
        Option(
            metavar="NAME", help="What to call them. By default, the format or the file's name."
        ),
    ] = None,
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="A workbook's sheet, or an R object.")
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252.")
    ] = None,
    separator: Annotated[
        str | None,
        Option(metavar="SIGN", help="If not a comma, semicolon, tab or bar: say, space."),
    ] = None,
    header_rows: Annotated[
        int | None, Option(metavar="N", help="The rows of the header, if not one. 0 for none.")
    ] = None,
    subjects_in_columns: Annotated[
        bool, Option("--subjects-in-columns", help="Each subject is a column, and each item a row.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Keep nothing of what the source held before.")
    ] = False,
    append: Annotated[
        bool, Option("--append", help="Add a new wave's rows to those that the source holds.")
    ] = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
    **typed: Any,
) -> None:
    """Make tables from files, and record how to fit them.

    Voteview, Supreme Court Database, LegiScan, Polis and pscl files need no flag.
    """
    from sqlirt.database.connection import Database
    from sqlirt.ingest.load import load

    report = load(
        Database(database, schema, lock_timeout),
        files,
        source=source,
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        header_rows=header_rows,
        subjects_in_columns=subjects_in_columns,
        replace=replace,
        append=append,
        **flags.given(typed),
    )
    if as_json:
        print_json(asdict(report))
    elif not quiet:
        print_records([asdict(table) for table in report.tables], _COLUMNS)
        for note in report.notes:
            say(note)
