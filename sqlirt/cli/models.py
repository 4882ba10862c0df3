"""`sqlirt init`, `rename`, `drop` and `forget`."""

import sys
from typing import Annotated

from typer import Argument

from sqlirt.cli import options
from sqlirt.cli.output import print_json, say
from sqlirt.limits import DEFAULT_LOCK_TIMEOUT

ModelOrFamily = Annotated[str, Argument(metavar="MODEL", help="A model or a family.")]


def init(
    database: options.DatabasePath,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
) -> None:
    """Make an empty store, so that any SQL client can declare models in it."""
    options.store(database, schema, lock_timeout).init()
    if as_json:
        print_json({"database": str(database), "schema": schema})
    elif not quiet:
        say(f"Insert a row into {schema}.specifications, and run `sqlirt refresh {database}`.")


def rename(
    database: options.DatabasePath,
    model: ModelOrFamily,
    new: Annotated[str, Argument(metavar="NEW", help="Its new name.")],
    as_json: options.Json = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
    postgres: options.Postgres = None,
    warehouse: options.Warehouse = None,
    push: options.Push = True,
) -> None:
    """Give a model another name. Its versions and their history go with it."""
    store = options.store(
        database, schema, lock_timeout, postgres=postgres, warehouse=warehouse, push=push
    )
    names = store.rename(model, new)
    if as_json:
        print_json([{"model": after, "was": before} for before, after in names.items()])
    else:
        say("\n".join(f"{before} is now {after}." for before, after in names.items()))


def drop(
    database: options.DatabasePath,
    model: ModelOrFamily,
    as_json: options.Json = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
    postgres: options.Postgres = None,
    warehouse: options.Warehouse = None,
    push: options.Push = True,
) -> None:
    """Remove a model with every version. A pinned version prevents it."""
    dropped = options.store(
        database, schema, lock_timeout, postgres=postgres, warehouse=warehouse, push=push
    ).drop(model)
    if as_json:
        print_json({"dropped": dropped})
    else:
        say("\n".join(f"{name}: Dropped." for name in dropped))


def forget(
    database: options.DatabasePath,
    model: ModelOrFamily,
    subjects: Annotated[
        list[str],
        Argument(metavar="SUBJECT...", help="Keys, or - to read one a line from standard input."),
    ],
    as_json: options.Json = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
    postgres: options.Postgres = None,
    warehouse: options.Warehouse = None,
    push: options.Push = True,
) -> None:
    """Erase subjects from every version, and keep them out of later ones."""
    keys = list(filter(None, sys.stdin.read().splitlines())) if subjects == ["-"] else subjects
    store = options.store(
        database, schema, lock_timeout, postgres=postgres, warehouse=warehouse, push=push
    )
    erased = store.forget(model, keys)
    if as_json:
        print_json([{"model": name, "erased": count} for name, count in erased.items()])
    else:
        say("\n".join(f"{name}: Erased {count:,} subject(s)." for name, count in erased.items()))
        say("Their votes are still in the source, and their scores in earlier exports and backups.")
