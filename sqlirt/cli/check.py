"""`sqlirt check`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sqlirt.cli import options
from sqlirt.cli.output import print_json, print_records, say
from sqlirt.cli.running import progress_display
from sqlirt.limits import DEFAULT_LOCK_TIMEOUT

if TYPE_CHECKING:
    import polars as pl

    from sqlirt.api.examination import Examination
    from sqlirt.api.version import Version

_HELD_OUT = "Held-out votes"

_TITLES = {
    "check_summary": "Summary",
    "item_pairs": "Pairs of items outside their 95% intervals (up to 5% are, by chance)",
    "dif": "Items that a group answers differently at the same ideal point",
    "item_misfit": "Items that fit badly",
    "subject_misfit": "Subjects that fit badly",
    "ends_against_middle": "Extreme subjects who are scored as moderates",
    "surprising_votes": "The most surprising votes",
    "information_criteria": "The highest likelihood",
    "held_out": "Fit to held-out votes",
    "dimension_gain": "Gain from each further dimension",
    "class_gain": "By the number of classes (a lower bic is better, and a gain above zero)",
    "compare_held_out": "Against the other model (a positive difference favours this one)",
}
# The checks in plain SQL, and the column that marks the lines to show.
_FLAGS = {"item_misfit": "misfit", "subject_misfit": "misfit"}


def check(
    database: options.DatabasePath,
    model: options.ModelName,
    version: Annotated[
        int | None, Option(metavar="N", help="By default, the published version.")
    ] = None,
    top: Annotated[
        int, Option(metavar="N", min=1, max=10_000, help="How many of the worst lines to show.")
    ] = 5,
    pairs: Annotated[
        bool | None,
        Option(help="Check every pair of items. By default, where the model allows."),
    ] = None,
    ends: Annotated[bool, Option(help="Look for extremists who are scored as moderates.")] = True,
    dif: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="Find items that its groups answer differently. Repeatable."),
    ] = None,
    held_out: Annotated[
        bool, Option(help="Fit again, and predict held-out votes.", rich_help_panel=_HELD_OUT)
    ] = True,
    dims: Annotated[
        int | None,
        Option(metavar="N", help="Also try 1 to N dimensions.", rich_help_panel=_HELD_OUT),
    ] = None,
    classes: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Try 1 to N classes. By default, one more than it has.",
            rich_help_panel=_HELD_OUT,
        ),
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
    memory_limit: Annotated[
        str | None,
        Option(metavar="SIZE", help="Check as many subjects as fit. By default the model's own."),
    ] = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    schema: options.Schema = "irt",
    lock_timeout: options.LockTimeout = DEFAULT_LOCK_TIMEOUT,
) -> None:
    """Check how well a model describes its votes, and store the results for SQL."""
    from sqlirt.api.examination import Examination
    from sqlirt.api.store import connect
    from sqlirt.errors import SqlirtError

    if against is not None and not held_out:
        raise SqlirtError("--against compares held-out votes. Leave out --no-held-out.")
    store = connect(database, schema, lock_timeout=lock_timeout)
    rival = None if against is None else store.version(against)
    with progress_display(quiet=quiet) as progress:
        trial: dict[str, Any] = {"share": share, "seed": seed, "method": method}
        trial |= {"memory_limit": memory_limit, "progress": progress}
        checked = store.check(
            model,
            version,
            pairs=pairs,
            ends=ends,
            held_out=held_out,
            dims=dims,
            classes=classes,
            dif=dif or (),
            **trial,
        )
        if rival:
            store.check(rival.model, rival.number, pairs=False, ends=False, **trial)
    if quiet and not as_json:
        return

    exam = Examination(checked.record, store.database, memory_limit=memory_limit)
    is_mixture = checked.record.is_mixture
    is_plain = not (is_mixture or checked.record.occurrence)
    tables = _findings(exam, top) if is_plain else {}
    if is_mixture:
        tables["information_criteria"] = checked.information_criteria()
    if is_mixture and (held_out or classes is not None):
        tables["class_gain"] = checked.call("class_gain")
    if pairs is not False and is_plain:
        tables["item_pairs"] = checked.call("item_pairs").filter("outside").drop("outside")[:top]
    if ends and exam.is_monotone:
        flagged = checked.call("ends_against_middle").filter("flagged")
        tables["ends_against_middle"] = flagged.drop("flagged")[:top]
    if dif:
        tables["dif"] = _shifts(checked, dif, top)
    if held_out:
        tables["held_out"] = checked.call("held_out")
    if dims is not None or (held_out and checked.record.occurrence):
        tables["dimension_gain"] = checked.call("dimension_gain")
    if rival:
        tables["compare_held_out"] = checked.compare_held_out(rival)
    tables = {name: tables[name] for name in _TITLES if name in tables}
    if as_json:
        lines = {name: table.to_dicts() for name, table in tables.items()}
        print_json(
            {"model": checked.model, "version": checked.number, "sample": exam.sample} | lines
        )
    else:
        say(f"{checked.model}: Checks of version {checked.number}.")
        if exam.sample < 1:
            say(f"To fit in memory, the stored checks use {exam.sample:.2%} of the subjects.")
        for name, table in tables.items():
            _show(name, table)


def _findings(exam: "Examination", top: int) -> dict[str, "pl.DataFrame"]:
    """Those of the checks in plain SQL. `irt.check_summary` would compute each a second time."""
    import polars as pl

    from sqlirt.database.results import macro_frame
    from sqlirt.database.stored_checks import findings, stored_counts

    with exam.reading() as db:
        found = {name: findings(db, exam.record, name, flag, top) for name, flag in _FLAGS.items()}
        surprises = macro_frame(db, exam.record, "surprising_votes", [], {"n": top})
        counts = stored_counts(db, exam.record) + [(name, *f[1:]) for name, f in found.items()]
    summary = pl.DataFrame(counts, ["check", "n", "flagged"], orient="row")
    share = (pl.col("flagged") / pl.col("n")).fill_nan(None)
    tables = {"check_summary": summary.with_columns(share=share), "surprising_votes": surprises}
    return tables | {name: each.worst for name, each in found.items()}


def _shifts(checked: "Version", labels: list[str], top: int) -> "pl.DataFrame":
    import polars as pl

    return pl.concat(
        checked.call("dif", label)
        .filter("flagged")
        .select(pl.lit(label).alias("label"), pl.exclude("flagged"))
        .head(top)
        for label in labels
    )


def _show(name: str, table: "pl.DataFrame") -> None:
    say(f"\n{_TITLES[name]}: irt.{name}", bold=True)
    if table.is_empty():
        say("None.")
        return
    print_records(table.to_dicts(), [column.name for column in table if column.count()])
    if "converged" in table.columns and not table["converged"].all():
        say("Warning: A fit without the held-out votes did not converge.", is_error=True)
