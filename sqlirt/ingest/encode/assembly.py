"""The steps from a source to a dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from sqlirt.data import Dataset, Progress
from sqlirt.data.pages import ROWS_AT_ONCE, release, writing_to
from sqlirt.errors import SqlirtError
from sqlirt.ingest.encode.blocks import Blocks, Deduplicated
from sqlirt.ingest.encode.chronology import NO_TERMS, Terms, number_terms
from sqlirt.ingest.encode.columns import label_roles
from sqlirt.ingest.encode.connectivity import check_connectivity
from sqlirt.ingest.encode.dropped import Dropped, check_losses
from sqlirt.ingest.encode.encoder import Encoder
from sqlirt.ingest.encode.encoding import Column, DictionaryEncoding, Indices
from sqlirt.ingest.encode.items import MISSING, Items
from sqlirt.ingest.encode.labels import with_labels_read
from sqlirt.ingest.encode.memory import (
    Size,
    check_encoding,
    check_memory,
    is_tabulated,
    paged_row_bytes,
)
from sqlirt.ingest.encode.occurrences import (
    CountedBlocks,
    CountedItems,
    OccurrenceItems,
    check_settings,
)
from sqlirt.ingest.encode.source import Source
from sqlirt.ingest.encode.subjects import KeptOut, Subjects
from sqlirt.spec import Model, Votes
from sqlirt.spec.votes import ROLES
from sqlirt.threads import available_threads

# Two subjects fix a line's origin and unit only if measured without error, so ask for two more.
_SPARE_BRIDGES = 2

# Each thread of the encoder holds a batch, and a memory limit has room for this many.
_THREADS_UNDER_A_LIMIT = 2


@dataclass(frozen=True)
class Reading:
    """How to read. With `slices_to`, the votes go to files in that folder."""

    slices_to: Path | None = None
    memory_bytes: int | None = None
    threads: int | None = None
    progress: Progress | None = None
    kept_out: KeptOut | None = None


def assemble(source: Source, votes: Votes, model: Model, reading: Reading) -> Dataset:
    threads, limit = reading.threads or available_threads(), reading.memory_bytes

    def watch(n_votes: int, n_lines: int) -> None:
        check_encoding(0 if reading.slices_to else n_votes, n_lines, limit)
        if reading.progress:
            reading.progress("read", n_votes, None)

    if model.occurrence:
        check_settings(votes, model.occurrence)
    watch(0, 0)
    with _scratch(reading.slices_to) as folder:
        encoder = Encoder(source, folder)
        encoding = encoder.encode(min(threads, _THREADS_UNDER_A_LIMIT) if limit else threads, watch)
        if encoding is None:
            cause = f"No vote meets where={votes.where!r}" if votes.where else "The source is empty"
            raise SqlirtError(f"There are no votes to fit. {cause}: check it.")
        encoding = with_labels_read(encoding, votes, model)
        dataset, row_starts = _from_encoding(encoding, votes, model, reading, folder, threads)
    if model.occurrence:  # the zeros connect everybody
        return dataset
    starts = row_starts[np.append(True, row_starts[1:] > row_starts[:-1])]
    release()
    check_connectivity(dataset, starts, votes.min_bridges or model.dims + 1 + _SPARE_BRIDGES)
    return dataset


def _from_encoding(
    encoding: DictionaryEncoding,
    votes: Votes,
    model: Model,
    reading: Reading,
    folder: Path | None,
    threads: int,
) -> tuple[Dataset, np.ndarray]:
    """The dataset, and the first row of each subject that was read."""
    voters, answers, slices_to = encoding.voters, encoding.answers, reading.slices_to
    voter_terms, answer_terms, terms = _number_terms(encoding, votes)
    kind = Items
    if model.occurrence:
        kind = CountedItems if model.occurrence.is_count else OccurrenceItems
    items = kind(answers, answer_terms, terms, votes, model.is_dynamic)
    subjects = Subjects(
        voters, voter_terms, terms, votes, model.is_dynamic, reading.kept_out, folder
    )
    dropped = Dropped()
    items.account_for_unusable(dropped)

    n_needed = int(answers.counts[items.choices.of_answer >= 0].sum())
    size = Size(
        n_needed,
        subjects.most_rows(),
        len(items.keys),
        len(voters.labels),
        model.dims,
        bool(votes.latest),
        may_draw=model.is_dynamic or model.scale == "prior",
        has_zeros=bool(model.occurrence),
        is_tabulated=is_tabulated(model, len(subjects.keys), len(items.keys)),
        paged_row=paged_row_bytes(voters, model) if len(voters.counts) > ROWS_AT_ONCE else None,
    )
    check_memory(size, reading.memory_bytes, slices_to is not None)
    if reading.memory_bytes:
        threads = min(threads, size.threads_within(reading.memory_bytes, slices_to is not None))

    sorter = CountedBlocks if kind is CountedItems else Blocks
    blocks, n_partitioned = sorter(subjects, items.choices, n_needed, folder, threads), 0
    for n_votes in blocks.partition(encoding.batches):
        n_partitioned += n_votes
        if reading.progress:
            reading.progress("sort", n_partitioned, n_needed)
    distinct = blocks.deduplicate()
    _refuse_conflicts(distinct, subjects, items, votes)
    _account_for_lost(distinct, subjects, items, votes, dropped)
    item_frame, item_of_choice = items.keep(
        distinct.choice_votes, model.keep_unanimous, blocks.neighbours, dropped
    )
    if item_frame.is_empty():
        raise SqlirtError(
            f"There are no votes to fit: all were left out ({dropped.summary()}). "
            "Check the columns and the codes. At least one item must divide the subjects."
        )
    rows = subjects.keep(blocks.decode(item_of_choice), dropped)

    numeric = {label for label, (_, values) in voters.labels.items() if values.dtype.is_numeric()}
    dataset = Dataset(
        votes=blocks.gather(rows) if slices_to is None else blocks.write(rows, slices_to),
        rows=rows.frame,
        items=item_frame,
        term_labels=rows.term_labels,
        terms=None if voters.term is None else terms.frame(),
        dropped=dropped.frame(),
        roles=label_roles(votes),
        numeric_attributes=frozenset(numeric - {*ROLES, *subjects.value_labels}),
        value_labels=subjects.value_labels,
    )
    return dataset, rows.starts


def _number_terms(encoding: DictionaryEncoding, votes: Votes) -> tuple[Indices, Indices, Terms]:
    voters, answers = encoding.voters, encoding.answers
    if voters.term is None or answers.term is None:
        if votes.term_order:
            raise SqlirtError("term_order is given, and no term. Name the terms' column with term.")
        none = [np.zeros(len(side.counts), np.int32) for side in (voters, answers)]
        return none[0], none[1], NO_TERMS
    both = Column(voters.term.name, pl.concat([voters.term.values, answers.term.values]))
    places, terms = number_terms(both, votes)
    return places[: len(voters.counts)], places[len(voters.counts) :], terms


@contextmanager
def _scratch(slices_to: Path | None) -> Iterator[Path | None]:
    if slices_to is None:
        yield None
        return
    with writing_to(slices_to):
        slices_to.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=slices_to) as folder:
            yield Path(folder)


def _refuse_conflicts(
    distinct: Deduplicated, subjects: Subjects, items: Items, votes: Votes
) -> None:
    if not distinct.conflicts:
        return
    examples = "; ".join(
        f"{subjects.describe_line(line)} on item {items.keys[item]!r}"
        for line, item in distinct.examples
    )
    remedy = (
        f"They have the same {votes.latest!r}, so latest cannot choose among them."
        if votes.latest
        else "If people vote again, name the column that orders their votes with latest."
    )
    wider = (
        "If different subjects share a key, give subject more columns, or none to number the rows."
        if votes.wide
        else "If different items share a key, give a wider key, such as "
        f"item={[votes.term or 'congress', *votes.item_columns]}."
    )
    raise SqlirtError(
        f"There are {distinct.conflicts:,} conflicting votes, where a subject has different "
        f"responses to one item: {examples}. {remedy} {wider}"
        + (" If an item recurs in several terms, give walk_variance." if votes.term else "")
    )


def _account_for_lost(
    distinct: Deduplicated, subjects: Subjects, items: Items, votes: Votes, dropped: Dropped
) -> None:
    n_kept = int(distinct.choice_votes[items.choices.value != MISSING].sum())
    n_unowned = items.n_observed - n_kept - distinct.repeats - distinct.replaced
    dropped.count("forgotten, or no subject" if subjects.has_left_out else "no subject", n_unowned)
    is_summed = isinstance(items, CountedItems)
    dropped.count("added to a repeat" if is_summed else "repeat", distinct.repeats)
    dropped.count("replaced by a later vote", distinct.replaced)
    if n_kept:
        keyless = {"subject": min(n_unowned, subjects.n_keyless_votes), **items.keyless_votes()}
        check_losses(keyless, distinct.replaced, n_kept, votes)
