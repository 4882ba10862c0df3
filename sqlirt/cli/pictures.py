"""`sqlirt plot` and `sqlirt report`: a version as a picture, or as a page."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from sqlirt.cli import options
from sqlirt.cli.help import command, option
from sqlirt.cli.output import print_json, say

_KINDS = (
    "ideal-points, densities, distribution, careers, trend, polarization, discriminations, "
    "curves, vote-count, map, item-pairs, traces, chain-ranks, changes, positions, popularity, "
    "class-shares, class-profiles or class-scores."
)

_number = option(
    "--version",
    "number",
    metavar="N",
    type=int,
    help="The version's number. By default, the published one.",
)
_output = partial(option, "--output", "-o", metavar="FILE", type=options.PATH, required=True)


@command
@options.database
@options.model
@click.argument("kind", default="ideal-points", help=_KINDS)
@_output(help="Ends in .png, .svg, .pdf or .json.")
@_number
@option("--by", multiple=True, help="party, ideology or an attribute; for trend, repeat for more.")
@option("--term", help="One term. A dynamic model shows its last.")
@option("--party", help="Only this party.")
@option("--subject", "subjects", multiple=True, help="A key or name; repeat for more.")
@option("--item", "items", multiple=True, help="An item's key; repeat for more.")
@option("--classes", metavar="MODEL", help="The model with classes, for class-scores.")
@option("--left", help="The lower party, for polarization.")
@option("--right", help="The higher party, for polarization.")
@option("--since", type=int, help="The version to compare with.")
@option("--top", type=int, help="How many changes to show.")
@option("--names/--no-names", default=None, help="Name the subjects, or do not.")
@option("--dim", help="The dimension's number or name; 1 by default.")
@option("--dims", nargs=2, help="The two dimensions of a map.")
@option("--width", type=int, help="In pixels; 720 by default.")
@options.as_json
@options.quiet
@options.connection
def plot(
    database: Path,
    model: str,
    kind: str,
    output: Path,
    number: int | None,
    as_json: bool,
    quiet: bool,
    schema: str,
    lock_timeout: float,
    **typed: Any,
) -> None:
    """Draw a plot into a file, with no browser or network."""
    kind = kind.lower().replace("-", "_")
    given = {name: value for name, value in typed.items() if value not in (None, ())}
    given |= {name: list(given[name]) for name in given.keys() & {"by", "subjects", "items"}}
    if kind == "map" and "items" in given:
        given["item"] = given.pop("items")
    store = options.store(database, {"schema": schema, "lock_timeout": lock_timeout})
    version = store.version(model, number)
    _announce(version.plot.save(kind, output, **given), as_json, quiet)


@command
@options.database
@options.model
@_output(help="Ends in .html.")
@_number
@option(
    "--individuals/--no-individuals",
    default=None,
    help="Show each subject. By default, as the model is configured.",
)
@option("--title", help="The headline. By default, the model's name.")
@option("--credit", help="Who made the data, for the foot.")
@options.as_json
@options.quiet
@options.connection
def report(
    database: Path,
    model: str,
    output: Path,
    number: int | None,
    individuals: bool | None,
    title: str | None,
    credit: str | None,
    as_json: bool,
    quiet: bool,
    **typed: Any,
) -> None:
    """Write one page about a model, which works offline."""
    version = options.store(database, typed).version(model, number)
    file = version.report(output, individuals=individuals, title=title, credit=credit)
    _announce(file, as_json, quiet)
    if individuals is None and not (as_json or quiet or version.individuals):
        say("It shows no individual subject. If they are public figures, add --individuals.")


def _announce(file: Path, as_json: bool, quiet: bool) -> None:
    if as_json:
        print_json({"file": str(file)})
    elif not quiet:
        say(f"Wrote {file}")
