"""`sqlirt fit`, `refresh` and `status`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlirt.cli import flags, options
from sqlirt.cli.help import command, option
from sqlirt.cli.output import print_json, print_records, say
from sqlirt.cli.running import ExitCode, code_of, progress_display
from sqlirt.errors import SqlirtError, listed
from sqlirt.spec import document

if TYPE_CHECKING:
    from sqlirt.database.history import VersionRecord
    from sqlirt.service.outcome import Outcome

_FOR_ONE_RUN = {name: flags.ALL[name] for name in ("threads", "memory_limit", "cluster")}


@command
@options.database
@options.model
@option(
    "--spec", metavar="FILE", type=options.PATH, help="A TOML file with the keys of these flags."
)
@option("--by", metavar="COLUMN", help="Fit one model for each value, as MODEL/VALUE.")
@options.unset
@option(
    "--publish/--no-publish",
    default=None,
    help="With --no-publish, the version is a trial that stays unpublished.",
)
@options.as_json
@options.quiet
@options.verbose
@options.pushing
@options.scratch
@flags.with_flags(flags.PANELS)
def fit(
    database: Path,
    model: str,
    spec: Path | None,
    by: str | None,
    unset: tuple[str, ...],
    publish: bool | None,
    as_json: bool,
    quiet: bool,
    verbose: bool,
    **typed: Any,
) -> None:
    """Fit a new version, and publish it if it converged.

    A setting that is left out keeps its stored value. With --spec it takes its default.
    """
    keywords = document.read_file(spec) if spec else {}
    by = by or keywords.get("by")
    keywords.pop("by", None)
    in_file = keywords.pop("publish", True)
    publish = in_file if publish is None else publish
    keywords |= flags.unset(unset)
    keywords |= flags.given(typed)
    if unknown := [key for key in keywords if key not in flags.ALL]:
        raise SqlirtError(f"There is no setting {listed(unknown)}. See `sqlirt fit --help`.")

    with progress_display(quiet=quiet or verbose) as progress:
        store = options.store(database, typed)
        outcomes = store.try_fit(
            model, by=by, inherit=not spec, publish=publish, progress=progress, **keywords
        )
    report(outcomes, as_json, quiet, with_fit=True)


@command
@options.database
@options.any_model
@option("--force", is_flag=True, help="Refit even where nothing changed.")
@options.as_json
@options.quiet
@options.verbose
@options.pushing
@options.scratch
@flags.with_flags({"For this run only": _FOR_ONE_RUN})
def refresh(
    database: Path,
    model: str | None,
    force: bool,
    as_json: bool,
    quiet: bool,
    verbose: bool,
    **typed: Any,
) -> None:
    """Fit the models whose votes or specifications changed, and publish what passes the gates."""
    with progress_display(quiet=quiet or verbose) as progress:
        store = options.store(database, typed)
        outcomes = store.try_refresh(model, force=force, progress=progress, **flags.given(typed))
    if not outcomes:
        raise SqlirtError(
            f"{database} has no model in the schema {typed['schema']!r}. Run `sqlirt fit`, or "
            "insert a row into its table specifications."
        )
    report(outcomes, as_json, quiet)


@command
@options.database
@options.any_model
@option("--check", is_flag=True, help="Exit with 5 unless every model is fresh or skipped.")
@options.as_json
@options.connection
@options.warehouses
def status(database: Path, model: str | None, check: bool, as_json: bool, **typed: Any) -> None:
    """Show which models are behind their votes."""
    frame = options.store(database, typed).status(model)
    lines = frame.to_dicts()
    behind = [line for line in lines if line["state"] not in ("fresh", "skipped")]
    if as_json:
        print_json(lines)
    elif not lines:
        say("There is no model yet.")
    else:
        print_records(lines, frame.drop("detail").columns)
        for line in lines:
            if line["state"] != "fresh":
                say(f"{line['model']}: {line['detail']}")
    if check and (behind or not lines):
        sys.exit(ExitCode.STALE)


def report(outcomes: list["Outcome"], as_json: bool, quiet: bool, with_fit: bool = False) -> None:
    """Print what needs attention to standard error, and exit with the gravest code."""
    if as_json:
        print_json([outcome.to_dict() for outcome in outcomes])
    for outcome in outcomes:
        if not outcome.ok:
            say(f"{'Error' if outcome.error else 'Held'}: {outcome}", is_error=True)
        elif not (as_json or quiet):
            say(str(outcome))
            if with_fit and outcome.version:
                _say_how_it_fits(outcome.version.record)
            for sentence in outcome.assumed:
                say(f"  {sentence}")
    codes = {code_of(o.error) if o.error else ExitCode.HELD for o in outcomes if not o.ok}
    for code in (ExitCode.FAILED, ExitCode.LOCKED, ExitCode.HELD):
        if code in codes:
            sys.exit(code)


def _say_how_it_fits(record: "VersionRecord") -> None:
    seconds, accuracy = record.engine_seconds, record.accuracy
    how = "" if accuracy is None else f", with {accuracy:.1%} of the votes classified correctly"
    say(f"  Fitted in {seconds:.2f} s{how}.")
    if record.is_mixture:  # how the starts agreed is part of the answer
        say(f"  {record.convergence}")
    if record.n_dropped:
        say(f"  Votes left out: {record.n_dropped:,}. The macro `dropped` says why.")
