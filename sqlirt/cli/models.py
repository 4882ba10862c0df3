"""`sqlirt init`, `rename`, `drop` and `forget`."""

import sys
from pathlib import Path
from typing import Any

import click

from sqlirt.cli import options
from sqlirt.cli.help import command
from sqlirt.cli.output import print_json, say

_model_or_family = click.argument("model", help="A model or a family.")


@command
@options.database
@options.as_json
@options.quiet
@options.connection
def init(database: Path, as_json: bool, quiet: bool, **typed: Any) -> None:
    """Make an empty store, so that any SQL client can declare models in it."""
    options.store(database, typed).init()
    schema = typed["schema"]
    if as_json:
        print_json({"database": str(database), "schema": schema})
    elif not quiet:
        say(f"Insert a row into {schema}.specifications, and run `sqlirt refresh {database}`.")


@command
@options.database
@_model_or_family
@click.argument("new", help="Its new name.")
@options.as_json
@options.pushing
def rename(database: Path, model: str, new: str, as_json: bool, **typed: Any) -> None:
    """Give a model another name. Its versions and their history go with it."""
    store = options.store(database, typed)
    names = store.rename(model, new)
    if as_json:
        print_json([{"model": after, "was": before} for before, after in names.items()])
    else:
        say("\n".join(f"{before} is now {after}." for before, after in names.items()))


@command
@options.database
@_model_or_family
@options.as_json
@options.pushing
def drop(database: Path, model: str, as_json: bool, **typed: Any) -> None:
    """Remove a model with every version. A pinned version prevents it."""
    dropped = options.store(database, typed).drop(model)
    if as_json:
        print_json({"dropped": dropped})
    else:
        say("\n".join(f"{name}: Dropped." for name in dropped))


@command
@options.database
@_model_or_family
@click.argument(
    "subjects",
    metavar="SUBJECT...",
    nargs=-1,
    required=True,
    help="Keys, or - to read one a line from standard input.",
)
@options.as_json
@options.pushing
def forget(
    database: Path, model: str, subjects: tuple[str, ...], as_json: bool, **typed: Any
) -> None:
    """Erase subjects from every version, and keep them out of later ones."""
    keys = list(filter(None, sys.stdin.read().splitlines())) if subjects == ("-",) else [*subjects]
    store = options.store(database, typed)
    erased = store.forget(model, keys)
    if as_json:
        print_json([{"model": name, "erased": count} for name, count in erased.items()])
    else:
        say("\n".join(f"{name}: Erased {count:,} subject(s)." for name, count in erased.items()))
        say("Their votes are still in the source, and their scores in earlier exports and backups.")
