"""`sqlirt plot` and `sqlirt report`: a version as a picture, or as a page."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sqlirt.cli import options
from sqlirt.cli.output import print_json, say
from sqlirt.limits import DEFAULT_LOCK_TIMEOUT

_KINDS = (
    "ideal-points, densities, distribution, careers, trend, polarization, discriminations, "
    "curves, vote-count, map, item-pairs, traces, chain-ranks, changes, positions, popularity, "
    "class-shares, class-profiles or class-scores."
)

Number = Annotated[
    int | None, Option("--version", help="The version's number. By default, the published one.")
]


def plot(
    database: options.DatabasePath,
    model: options.ModelName,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Ends in .png, .svg, .pdf or .json.")
    ],
    kind: Annotated[str, Argument(metavar="[KIND]", help=_KINDS)] = "ideal-points",
    number: Number = None,
    by: Annotated[
        list[str] | None,
        Option(help="party, ideology or an attribute; for trend, repeat for more."),
    ] = None,
    term: Annotated[str | None, Option(help="One term. A dynamic model shows its last.")] = None,
    party: Annotated[str | None, Option(help="Only this party.")] = None,
    subjects: Annotated[
        list[str] | None, Option("--subject", help="A key or name; repeat for more.")
    ] = None,
    items: Annotated[
        list[str] | None, Option("--item", help="An item's key; repeat for more.")
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="MODEL", help="The model with classes, for class-scores.")
    ] = None,
    left: Annotated[str | None, Option(help="The lower party, for polarization.")] = None,
    right: Annotated[str | None, Option(help="The higher party, for polarization.")] = None,
    since: Annotated[int | None, Option(help="The version to compare with.")] = None,
    top: Annotated[int | None, Option(help="How many changes to show.")] = None,
    names: Annotated[bool | None, Option(help="Name the subjects, or do not.")] = None,
    dim: Annotated[str | None, Option(help="The dimension's number or name; 1 by default.")] = None,
    dims: Annotated[tuple[str, str] | None, Option(help="The two dimensions of a map.")] = None,
    width: Annotated[int | None, Option(help="In pixels; 720 by default.")] = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
) -> None:
    """Draw a plot into a file, with no browser or network."""
    from sqlirt.api.store import connect

    kind = kind.lower().replace("-", "_")
    flags: dict[str, Any] = {
        "by": by or None,
        "term": term,
        "party": party,
        "subjects": subjects or None,
    }
    flags |= {"left": left, "right": right, "since": since, "top": top, "names": names}
    flags |= {
        "dim": dim,
        "dims": dims,
        "width": width,
        "classes": classes,
    }
    flags |= {"item" if kind == "map" else "items": items or None}
    given = {name: value for name, value in flags.items() if value is not None}
    version = connect(database, schema, lock_timeout=lock_timeout).version(model, number)
    _announce(version.plot.save(kind, output, **given), as_json, quiet)


def report(
    database: options.DatabasePath,
    model: options.ModelName,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Ends in .html.")],
    number: Number = None,
    individuals: Annotated[
        bool | None,
        Option(help="Show each subject. By default, as the model is configured."),
    ] = None,
    title: Annotated[str | None, Option(help="The headline. By default, the model's name.")] = None,
    credit: Annotated[str | None, Option(help="Who made the data, for the foot.")] = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
) -> None:
    """Write one page about a model, which works offline."""
    from sqlirt.api.store import connect

    version = connect(database, schema, lock_timeout=lock_timeout).version(model, number)
    file = version.report(output, individuals=individuals, title=title, credit=credit)
    _announce(file, as_json, quiet)
    if individuals is None and not (as_json or quiet or version.individuals):
        say("It shows no individual subject. If they are public figures, add --individuals.")


def _announce(file: Path, as_json: bool, quiet: bool) -> None:
    if as_json:
        print_json({"file": str(file)})
    elif not quiet:
        say(f"Wrote {file}")
