"""`sqlirt versions`, `publish`, `pin`, `unpin`, `prune` and `configure`."""

import json
from pathlib import Path
from typing import Any

import click

from sqlirt.cli import flags, options
from sqlirt.cli.help import command, option
from sqlirt.cli.output import print_json, print_records, say

_number = click.argument("number", metavar="VERSION", type=int, help="The version's number.")

_SHOWN = ("model", "version", "state", "created_at", "method", "n_subjects", "n_items", "n_votes")


@command
@options.database
@options.any_model
@options.as_json
@options.connection
def versions(database: Path, model: str | None, as_json: bool, **typed: Any) -> None:
    """List versions, and which are published, pinned or held."""
    from sqlirt.database.history import JSON_COLUMNS

    lines = options.store(database, typed).versions(model).to_dicts()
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


@command
@options.database
@options.model
@_number
@option("--note", help="Why, for the log of publications.")
@options.as_json
@options.pushing
def publish(
    database: Path, model: str, number: int, note: str | None, as_json: bool, **typed: Any
) -> None:
    """Publish a held version, or roll back to an older one."""
    store = options.store(database, typed)
    record = store.publish(model, number, note).record
    _confirm(model, number, "published", True, as_json)
    if record.held_reason:
        say(f"Warning: It had been held. {record.held_reason}", is_error=True)


@command
@options.database
@options.model
@_number
@options.as_json
@options.connection
def pin(database: Path, model: str, number: int, as_json: bool, **typed: Any) -> None:
    """Keep a version from being pruned."""
    options.store(database, typed).pin(model, number)
    _confirm(model, number, "pinned", True, as_json)


@command
@options.database
@options.model
@_number
@options.as_json
@options.connection
def unpin(database: Path, model: str, number: int, as_json: bool, **typed: Any) -> None:
    """Let a pinned version be pruned again."""
    options.store(database, typed).unpin(model, number)
    _confirm(model, number, "pinned", False, as_json)


@command
@options.database
@options.any_model
@option(
    "--keep",
    metavar="N",
    default=10,
    show_default=True,
    help="How many of the newest versions stay.",
)
@options.as_json
@options.quiet
@options.pushing
def prune(
    database: Path, model: str | None, keep: int, as_json: bool, quiet: bool, **typed: Any
) -> None:
    """Remove old versions. Those that were ever published keep their scores and items."""
    store = options.store(database, typed)
    removed = store.prune(model, keep)
    if as_json:
        print_json([{"model": name, "removed": numbers} for name, numbers in removed.items()])
    elif not quiet:
        for name, numbers in removed.items():
            which = "version" + "s" * (len(numbers) > 1) + " " + ", ".join(map(str, numbers))
            say(f"{name}: Pruned {which if numbers else 'nothing'}.")


@command
@options.database
@options.model
@options.unset
@options.as_json
@options.pushing
@flags.with_flags({"Refresh policy": flags.POLICY})
def configure(
    database: Path, model: str, unset: tuple[str, ...], as_json: bool, **typed: Any
) -> None:
    """Show or change a model's or family's gates, and who may see what of it."""
    store = options.store(database, typed)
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
