"""`sqlirt sql` and `sqlirt export`: results out of a store."""

import sys
from pathlib import Path
from typing import Any

import click

from sqlirt.cli import options
from sqlirt.cli.help import command, option
from sqlirt.cli.output import print_json, print_table, say
from sqlirt.errors import SqlirtError, listed

_ROWS_ON_A_TERMINAL = 200


@command
@options.database
@click.argument("query", help="SQL, or - to read standard input.")
@option(
    "--limit",
    metavar="N",
    type=click.IntRange(1, 10**12),
    help=f"Most rows to print: {_ROWS_ON_A_TERMINAL} on a terminal, else all.",
)
@option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe in a spreadsheet.")
@options.as_json
@options.lock_timeout
def sql(
    database: Path, query: str, limit: int | None, as_csv: bool, as_json: bool, lock_timeout: float
) -> None:
    """Run SQL and print the result.

    For example: sqlirt sql demo.duckdb "FROM irt.scores('demo')"
    """
    from sqlirt.database.connection import Database
    from sqlirt.database.query import query_rows, query_to_csv

    if as_csv and as_json:
        raise SqlirtError("Both --csv and --json are given. Choose one.")
    source = Database(database, lock_timeout=lock_timeout)
    text = sys.stdin.read() if query == "-" else query
    if as_csv:
        query_to_csv(source, text, sys.stdout.buffer, limit)
        return
    if limit is None and sys.stdout.isatty() and not as_json:
        limit = _ROWS_ON_A_TERMINAL
    rows = query_rows(source, text, limit)
    if as_json:
        print_json([dict(zip(rows.keys, row, strict=True)) for row in rows.values])
    elif rows.columns == ["explain_key", "explain_value"]:
        say("\n".join(plan for _, plan in rows.values))
    else:
        print_table(rows.columns, rows.values)
    if rows.is_cut:
        say(f"These are the first {limit:,} rows. Raise --limit to see more.", is_error=True)


@command
@options.database
@click.argument(
    "target",
    metavar="PATH",
    type=options.PATH,
    help="A DuckDB file, or a folder for Parquet or CSV files.",
)
@option("--model", multiple=True, help="A model or family; repeat for more. By default, all.")
@option("--format", help="duckdb, parquet or csv. By default, the suffix of PATH says.")
@option(
    "--history",
    metavar="N",
    type=int,
    help="So many published versions, what changed since each, and runs.",
)
@options.as_json
@options.quiet
@options.connection
def export(
    database: Path,
    target: Path,
    model: tuple[str, ...],
    format: str | None,
    history: int | None,
    as_json: bool,
    quiet: bool,
    **typed: Any,
) -> None:
    """Copy the published results out, replacing an earlier export in one step."""
    store = options.store(database, typed)
    files = store.export(target, format=format, models=model or None, history=history)
    listings = [store.versions(name) for name in model] if model else [store.versions()]
    names = dict.fromkeys(name for each in listings for name in each.filter("published")["model"])
    withheld = [name for name in names if not store.version(name).individuals]
    if as_json:
        print_json({"files": [str(file) for file in files], "withheld": withheld})
    elif not quiet:
        say("\n".join(f"Wrote {file}" for file in files))
        if withheld:
            say(f"Left out: the individuals and the small groups of {listed(withheld, 30)}.")
