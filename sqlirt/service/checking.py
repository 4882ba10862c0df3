"""Computes the heavy checks of a version, and stores them for the macros."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sqlirt.api.checks import Examination
from sqlirt.database.stored_checks import CheckRun, append_check
from sqlirt.service.writer import VersionWriter

if TYPE_CHECKING:
    from sqlirt.checks.held_out import Trial


def store_checks(
    writer: VersionWriter,
    exam: Examination,
    trial: "Trial",
    pairs: bool,
    held_out: bool,
    dims: int | None,
) -> None:
    """Each is written as it ends, so that a failure or Ctrl-C loses none before it."""
    for check in _missing(exam, trial, pairs, held_out, dims):
        with writer.writing() as db:
            append_check(db, exam.record, check)


def _missing(
    exam: Examination, trial: "Trial", pairs: bool, held_out: bool, dims: int | None
) -> Iterator[CheckRun]:
    """Those that are wanted, and not stored with these settings already."""
    from sqlirt.checks.held_out import by_dimension

    settings = trial.to_dict()
    pairs = pairs and "item_pairs" not in exam.stored
    held_out = held_out and exam.stored.get("held_out") != settings
    gain = dims is not None and exam.stored.get("dimension_gain") != settings | {"dims": dims}
    # What would be refused later is refused before any long work.
    if gain:
        by_dimension(exam.model, dims)
    if pairs or held_out or gain:
        exam.database.check_writable()
    if pairs:
        found = exam.pairs()
        frames = {"_item_pairs": found.worst.with_row_index("place")}
        yield CheckRun("item_pairs", {}, frames, found.n_pairs, found.n_outside)
    if held_out:
        fit = exam.held_out(trial)
        frames = {"_held_out_fits": fit.table(), "_held_out_votes": fit.votes.drop("is_likeliest")}
        yield CheckRun("held_out", settings, frames)
    if gain:
        table = exam.dimension_gain(trial, dims)
        yield CheckRun("dimension_gain", settings | {"dims": len(table)}, {"_held_out_fits": table})
