"""Computes the heavy checks of a version, and stores them for the macros."""

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from sqlirt.api.examination import Examination
from sqlirt.database.stored_checks import CheckRun, append_check, dif_kind
from sqlirt.service.writer import VersionWriter

if TYPE_CHECKING:
    from sqlirt.checks.held_out import Trial

_UNSAVED_SECONDS = 5  # of work. A write takes about a tenth of a second.


class Wanted(NamedTuple):
    pairs: bool
    ends: bool
    held_out: bool
    dims: int | None
    dif: Sequence[str]
    classes: int | None


def store_checks(writer: VersionWriter, exam: Examination, trial: "Trial", wanted: Wanted) -> None:
    """Quick ones are written together. A failure or Ctrl-C loses none that has ended."""
    ended: list[CheckRun] = []

    def write() -> None:
        checks, ended[:] = [*ended], []
        with writer.writing() as db:
            for check in checks:
                append_check(db, exam.record, check)

    due = time.monotonic() + _UNSAVED_SECONDS
    try:
        for check in _missing(exam, trial, wanted):
            ended.append(check)
            if time.monotonic() > due:
                write()
                due = time.monotonic() + _UNSAVED_SECONDS
    finally:
        if ended:
            write()


def _missing(exam: Examination, trial: "Trial", wanted: Wanted) -> Iterator[CheckRun]:
    """Those that are wanted, and not stored with these settings already."""
    from sqlirt.checks.class_counts import by_class_count
    from sqlirt.checks.held_out import by_dimension

    sample = {"sample": exam.sample} if exam.sample < 1 else {}
    settings, dims = trial.to_dict() | sample, wanted.dims
    pairs = wanted.pairs and exam.stored.get("item_pairs") != sample
    ends = wanted.ends and exam.is_monotone and exam.stored.get("ends_against_middle") != sample
    held_out = wanted.held_out and exam.stored.get("held_out") != settings
    gain = dims is not None and exam.stored.get("dimension_gain") != settings | {"dims": dims}
    labels = dict.fromkeys(exam.label_name(label) or label for label in wanted.dif)
    unchecked = [label for label in labels if exam.stored.get(dif_kind(label)) != sample]
    # What would be refused later is refused before any long work.
    if gain:
        by_dimension(exam.model, dims)
    of_classes = None
    if wanted.classes is not None or (wanted.held_out and exam.model.is_mixture):
        of_classes = settings | {"classes": len(by_class_count(exam.model, wanted.classes))}
    counts_classes = of_classes and exam.stored.get("class_gain") != of_classes
    if pairs or ends or held_out or gain or unchecked or counts_classes:
        exam.database.check_writable()
    for label in unchecked:
        shifts = exam.item_shifts(label).with_row_index("place")
        counts = len(shifts), int(shifts["flagged"].sum())
        yield CheckRun(dif_kind(label), sample, {"_item_shifts": shifts}, *counts)
    if pairs:
        found = exam.pairs()
        frames = {"_item_pairs": found.worst.with_row_index("place")}
        yield CheckRun("item_pairs", sample, frames, found.n_pairs, found.n_outside)
    if ends:
        rescored = exam.rescored()
        counts = len(rescored), int(rescored["flagged"].sum())
        yield CheckRun("ends_against_middle", sample, {"_rescored": rescored}, *counts)
    if held_out:
        fit = exam.held_out(trial)
        points = exam.dataset.rows["point"].gather(fit.votes["point"])
        votes = fit.votes.select(points, pl.exclude("point", "is_likeliest"))
        frames = {"_held_out_fits": fit.table(), "_held_out_votes": votes}
        yield CheckRun("held_out", settings, frames)
    if gain:
        table = exam.dimension_gain(trial, dims)
        yield CheckRun(
            "dimension_gain", settings | {"dims": table["dims"][-1]}, {"_held_out_fits": table}
        )
    if of_classes and counts_classes:
        table = exam.class_gain(trial, wanted.classes)
        yield CheckRun("class_gain", of_classes, {"_class_counts": table})
