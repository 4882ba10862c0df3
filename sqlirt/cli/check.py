"""`sqlirt check`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sqlirt.cli import options
from sqlirt.cli.output import print_json, print_records, say
from sqlirt.cli.running import progress_display
from sqlirt.limits import DEFAULT_LOCK_TIMEOUT

if TYPE_CHECKING:
    import polars as pl

_HELD_OUT = "Held-out votes"

_TITLES = {
    "check_summary": "Summary",
    "item_pairs": "Pairs of items outside their 95% intervals (up to 5% are, by chance)",
    "item_misfit": "Items that fit badly",
    "subject_misfit": "Subjects that fit badly",
    "ends_against_middle": "Extreme subjects who are scored as moderates",
    "surprising_votes": "The most surprising votes",
    "held_out": "Fit to held-out votes",
    "dimension_gain": "Gain from each further dimension",
    "compare_held_out": "Against the other model (a positive difference favours this one)",
}
# The column that marks the lines to show.
_FLAGS = {
    "item_pairs": "outside",
    "item_misfit": "misfit",
    "subject_misfit": "misfit",
    "ends_against_middle": "flagged",
}


def check(
    database: options.DatabasePath,
    model: options.ModelName,
    version: Annotated[
        int | None, Option(metavar="N", help="By default, the published version.")
    ] = None,
    top: Annotated[
        int, Option(metavar="N", min=1, max=10_000, help="How many of the worst lines to show.")
    ] = 5,
    pairs: Annotated[bool, Option(help="Check every pair of items.")] = True,
    held_out: Annotated[
        bool, Option(help="Fit again, and predict held-out votes.", rich_help_panel=_HELD_OUT)
    ] = True,
    dims: Annotated[
        int | None,
        Option(metavar="N", help="Also try 1 to N dimensions.", rich_help_panel=_HELD_OUT),
    ] = None,
    against: Annotated[
        str | None,
        Option(metavar="MODEL", help="Compare with this model.", rich_help_panel=_HELD_OUT),
    ] = None,
    share: Annotated[
        float | None, Option(help="Of the votes. By default 0.1.", rich_help_panel=_HELD_OUT)
    ] = None,
    seed: Annotated[
        int | None, Option(help="Of the split. By default 0.", rich_help_panel=_HELD_OUT)
    ] = None,
    method: Annotated[
        str | None,
        Option(help="auto, em or gibbs. By default the version's own.", rich_help_panel=_HELD_OUT),
    ] = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
) -> None:
    """Check how well a model describes its votes, and store the results for SQL."""
    from sqlirt.api.store import connect
    from sqlirt.errors import SqlirtError

    if against is not None and not held_out:
        raise SqlirtError("--against compares held-out votes. Leave out --no-held-out.")
    store = connect(database, schema, lock_timeout=lock_timeout)
    rival = None if against is None else store.version(against)
    with progress_display(quiet=quiet) as progress:
        trial: dict[str, Any] = {"share": share, "seed": seed, "method": method}
        checked = store.check(
            model, version, pairs=pairs, held_out=held_out, dims=dims, progress=progress, **trial
        )
        if rival:
            store.check(rival.model, rival.number, pairs=False, progress=progress, **trial)
    if quiet and not as_json:
        return

    wanted = {"item_pairs": pairs, "held_out": held_out, "dimension_gain": dims is not None}
    computed_here = ("check_summary", "surprising_votes", "compare_held_out")
    tables = {
        name: checked.call(name)
        for name in _TITLES
        if name not in computed_here and wanted.get(name, True)
    }
    tables["check_summary"] = checked.call("check_summary").drop_nulls("n")
    tables["surprising_votes"] = checked.surprising_votes(top)
    if rival:
        tables["compare_held_out"] = checked.compare_held_out(rival)
    for name in _FLAGS.keys() & tables.keys():
        tables[name] = tables[name].filter(_FLAGS[name]).drop(_FLAGS[name]).head(top)
    tables = {name: tables[name] for name in _TITLES if name in tables}
    if as_json:
        lines = {name: table.to_dicts() for name, table in tables.items()}
        print_json({"model": checked.model, "version": checked.number} | lines)
    else:
        say(f"{checked.model}: Checks of version {checked.number}.")
        for name, table in tables.items():
            _show(name, table)


def _show(name: str, table: "pl.DataFrame") -> None:
    say(f"\n{_TITLES[name]}: irt.{name}", bold=True)
    if table.is_empty():
        say("None.")
        return
    print_records(table.to_dicts(), [column.name for column in table if column.count()])
    if "converged" in table.columns and not table["converged"].all():
        say("Warning: A fit without the held-out votes did not converge.", is_error=True)
