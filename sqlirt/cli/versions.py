"""`sqlirt versions`, `publish`, `pin`, `unpin`, `prune` and `configure`."""

import json
from typing import Annotated, Any

from typer import Argument, Option

from sqlirt.cli import flags, options
from sqlirt.cli.output import print_json, print_records, say
from sqlirt.limits import DEFAULT_LOCK_TIMEOUT

Number = Annotated[int, Argument(metavar="VERSION", help="The version's number.")]

_SHOWN = ("model", "version", "state", "created_at", "method", "n_subjects", "n_items", "n_votes")


def versions(
    database: options.DatabasePath,
    model: options.AnyModel = None,
    as_json: options.Json = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
) -> None:
    """List versions, and which are published, pinned or held."""
    from sqlirt.database.history import JSON_COLUMNS

    lines = options.store(database, schema, lock_timeout).versions(model).to_dicts()
    if as_json:
        print_json(
            [line | {k: json.loads(line[k] or "null") for k in JSON_COLUMNS} for line in lines]
        )
    elif not lines:
        say("There is no model yet.")
    else:
        print_records([line | {"state": _state(line)} for line in lines], (*_SHOWN, "accuracy"))
        for line in lines:
            if "held" in _state(line):
                say(f"{line['model']} {line['version']} is held. {line['held_reason']}")


def publish(
    database: options.DatabasePath,
    model: options.ModelName,
    number: Number,
    note: Annotated[str | None, Option(help="Why, for the log of publications.")] = None,
    as_json: options.Json = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
    postgres: options.Postgres = None,
    warehouse: options.Warehouse = None,
    push: options.Push = True,
) -> None:
    """Publish a held version, or roll back to an older one."""
    store = options.store(
        database, schema, lock_timeout, postgres=postgres, warehouse=warehouse, push=push
    )
    record = store.publish(model, number, note).record
    _confirm(model, number, "published", True, as_json)
    if record.held_reason:
        say(f"Warning: It had been held. {record.held_reason}", is_error=True)


def pin(
    database: options.DatabasePath,
    model: options.ModelName,
    number: Number,
    as_json: options.Json = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
) -> None:
    """Keep a version from being pruned."""
    options.store(database, schema, lock_timeout).pin(model, number)
    _confirm(model, number, "pinned", True, as_json)


def unpin(
    database: options.DatabasePath,
    model: options.ModelName,
    number: Number,
    as_json: options.Json = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
) -> None:
    """Let a pinned version be pruned again."""
    options.store(database, schema, lock_timeout).unpin(model, number)
    _confirm(model, number, "pinned", False, as_json)


def prune(
    database: options.DatabasePath,
    model: options.AnyModel = None,
    keep: Annotated[int, Option(metavar="N", help="How many of the newest versions stay.")] = 10,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
    postgres: options.Postgres = None,
    warehouse: options.Warehouse = None,
    push: options.Push = True,
) -> None:
    """Remove old versions. Those that were ever published keep their scores and items."""
    store = options.store(
        database, schema, lock_timeout, postgres=postgres, warehouse=warehouse, push=push
    )
    removed = store.prune(model, keep)
    if as_json:
        print_json([{"model": name, "removed": numbers} for name, numbers in removed.items()])
    elif not quiet:
        for name, numbers in removed.items():
            which = "version" + "s" * (len(numbers) > 1) + " " + ", ".join(map(str, numbers))
            say(f"{name}: Pruned {which if numbers else 'nothing'}.")


@flags.with_flags({"Refresh policy": flags.POLICY})
def configure(
    database: options.DatabasePath,
    model: options.ModelName,
    unset: options.Unset = None,
    as_json: options.Json = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
    postgres: options.Postgres = None,
    warehouse: options.Warehouse = None,
    push: options.Push = True,
    **typed: Any,
) -> None:
    """Show or change a model's or family's gates, and who may see what of it."""
    store = options.store(
        database, schema, lock_timeout, postgres=postgres, warehouse=warehouse, push=push
    )
    policies = store.configure(model, **flags.unset(unset) | flags.given(typed))
    lines = [{"model": name} | policy.to_dict() for name, policy in policies.items()]
    if as_json:
        print_json(lines)
    else:
        print_records(lines, list(lines[0]))


def _state(line: dict[str, Any]) -> str:
    first = "published" if line["published"] else "held" if line["held_reason"] else None
    return ", ".join(filter(None, (first, "pinned" if line["pinned"] else None)))


def _confirm(model: str, number: int, state: str, holds: bool, as_json: bool) -> None:
    if as_json:
        print_json({"model": model, "version": number, state: holds})
    else:
        say(f"{model}: Version {number} is {'' if holds else 'not '}{state}.")
