"""`sqlirt check`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sqlirt.cli import options
from sqlirt.cli.help import command, option
from sqlirt.cli.output import print_json, print_records, say
from sqlirt.cli.running import progress_display

if TYPE_CHECKING:
    import polars as pl

    from sqlirt.api.examination import Examination
    from sqlirt.api.version import Version

_held_out = partial(option, section="Held-out votes")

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


@command
@options.database
@options.model
@option("--version", metavar="N", type=int, help="By default, the published version.")
@option(
    "--top",
    metavar="N",
    type=click.IntRange(1, 10_000),
    default=5,
    show_default=True,
    help="How many of the worst lines to show.",
)
@option(
    "--pairs/--no-pairs",
    default=None,
    help="Check every pair of items. By default, where the model allows.",
)
@option(
    "--ends/--no-ends",
    default=True,
    show_default=True,
    help="Look for extremists who are scored as moderates.",
)
@option(
    "--dif",
    metavar="LABEL",
    multiple=True,
    help="Find items that its groups answer differently. Repeatable.",
)
@option(
    "--memory-limit",
    metavar="SIZE",
    help="Check as many subjects as fit. By default the model's own.",
)
@_held_out(
    "--held-out/--no-held-out",
    default=True,
    show_default=True,
    help="Fit again, and predict held-out votes.",
)
@_held_out("--dims", metavar="N", type=int, help="Also try 1 to N dimensions.")
@_held_out(
    "--classes", metavar="N", type=int, help="Try 1 to N classes. By default, one more than it has."
)
@_held_out("--against", metavar="MODEL", help="Compare with this model.")
@_held_out("--share", type=float, help="Of the votes. By default 0.1.")
@_held_out("--seed", type=int, help="Of the split. By default 0.")
@_held_out("--method", help="auto, em or gibbs. By default the version's own.")
@options.as_json
@options.quiet
@options.connection
def check(
    database: Path,
    model: str,
    version: int | None,
    top: int,
    pairs: bool | None,
    ends: bool,
    dif: tuple[str, ...],
    memory_limit: str | None,
    held_out: bool,
    dims: int | None,
    classes: int | None,
    against: str | None,
    as_json: bool,
    quiet: bool,
    **typed: Any,
) -> None:
    """Check how well a model describes its votes, and store the results for SQL."""
    from sqlirt.api.examination import Examination
    from sqlirt.errors import SqlirtError

    if against is not None and not held_out:
        raise SqlirtError("--against compares held-out votes. Leave out --no-held-out.")
    store = options.store(database, typed)
    rival = None if against is None else store.version(against)
    with progress_display(quiet=quiet) as progress:
        trial = {name: typed[name] for name in ("share", "seed", "method")}
        trial |= {"memory_limit": memory_limit, "progress": progress}
        checked = store.check(
            model,
            version,
            pairs=pairs,
            ends=ends,
            held_out=held_out,
            dims=dims,
            classes=classes,
            dif=dif,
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
            say(f"To fit in memory, the checks use {exam.sample:.2%} of the subjects.")
        for name, table in tables.items():
            _show(name, table)


def _findings(exam: "Examination", top: int) -> dict[str, "pl.DataFrame"]:
    """Those of the checks in plain SQL. `irt.check_summary` would compute each a second time."""
    import polars as pl

    from sqlirt.database.stored_checks import findings, sampled_call, stored_counts

    with exam.reading() as db:
        found = {
            name: findings(db, exam.record, name, flag, top, exam.sample)
            for name, flag in _FLAGS.items()
        }
        surprises = db.session.frame(
            f"FROM {sampled_call(db, exam.record, 'surprising_votes', exam.sample, n=top)}"
        )
        counts = stored_counts(db, exam.record) + [(name, *f[1:]) for name, f in found.items()]
    summary = pl.DataFrame(counts, ["check", "n", "flagged"], orient="row")
    share = (pl.col("flagged") / pl.col("n")).fill_nan(None)
    tables = {"check_summary": summary.with_columns(share=share), "surprising_votes": surprises}
    return tables | {name: each.worst for name, each in found.items()}


def _shifts(checked: "Version", labels: tuple[str, ...], top: int) -> "pl.DataFrame":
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
