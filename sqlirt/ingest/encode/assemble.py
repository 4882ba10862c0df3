"""The steps from a dictionary encoding to a dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from sqlirt.data import Dataset, Progress
from sqlirt.errors import SqlirtError, StorageError
from sqlirt.ingest.encode.blocks import Blocks, Deduplicated
from sqlirt.ingest.encode.chronology import NO_TERMS, Terms, number_terms
from sqlirt.ingest.encode.columns import find
from sqlirt.ingest.encode.connectivity import check_ties
from sqlirt.ingest.encode.dictionary import DictionaryEncoding, Indices
from sqlirt.ingest.encode.dropped import Dropped
from sqlirt.ingest.encode.items import MISSING, Items
from sqlirt.ingest.encode.memory import Size, check_memory
from sqlirt.ingest.encode.subjects import KeptOut, Subjects
from sqlirt.spec import Model, Votes
from sqlirt.spec.votes import ROLES
from sqlirt.threads import available_threads

# Two subjects fix a line's origin and unit only if measured without error, so ask for two more.
_SPARE_BRIDGES = 2


def assemble(
    encoding: DictionaryEncoding,
    votes: Votes,
    model: Model,
    *,
    slices_to: Path | None = None,
    memory_bytes: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    kept_out: KeptOut | None = None,
) -> Dataset:
    if not encoding.answers.counts.sum():
        cause = f"No vote meets where={votes.where!r}" if votes.where else "The source is empty"
        raise SqlirtError(f"There are no votes to fit. {cause}: check it.")
    voter_terms, answer_terms, terms = _number_terms(encoding, votes)
    items = Items(encoding.answers, answer_terms, terms, votes, model.is_dynamic)
    subjects = Subjects(encoding.voters, voter_terms, terms, votes, model.is_dynamic, kept_out)
    dropped = Dropped()
    items.account_for_unusable(dropped)

    n_needed = int(encoding.answers.counts[items.choices.of_answer >= 0].sum())
    labels = encoding.voters.labels
    size = Size(
        n_needed,
        subjects.most_rows(),
        len(items.keys),
        len(labels),
        model.dims,
        bool(votes.latest),
        may_draw=model.is_dynamic or model.scale == "prior",
    )
    check_memory(size, memory_bytes, slices_to is not None)
    threads = threads or available_threads()
    if memory_bytes:
        threads = min(threads, size.threads_within(memory_bytes, slices_to is not None))

    with _scratch(slices_to) as folder:
        blocks = Blocks(subjects, items.choices, n_needed, folder, threads)
        _partition(encoding, items, blocks, n_needed, progress)
        settled = blocks.deduplicate()
        _account_for_repeats(settled, subjects, items, votes, dropped)
        item_frame, item_of_choice = items.keep(settled.choice_votes, model.keep_unanimous, dropped)
        if item_frame.is_empty():
            raise SqlirtError(
                f"There are no votes to fit: all were left out ({dropped.summary()}). "
                "Check the columns and the codes. At least one item must divide the subjects."
            )
        rows = subjects.keep(blocks.decode(item_of_choice), dropped)
        sparse = blocks.gather(rows) if slices_to is None else blocks.write(rows, slices_to)

    numeric = {label for label, values in labels.items() if values.dtype.is_numeric()}
    dataset = Dataset(
        votes=sparse,
        rows=rows.frame,
        items=item_frame,
        term_labels=rows.term_labels,
        terms=None if encoding.voters.term is None else terms.frame(),
        dropped=dropped.frame(),
        fingerprint=encoding.fingerprint,
        roles=encoding.roles,
        numeric_attributes=frozenset(numeric - {*ROLES, *subjects.value_labels}),
        value_labels=subjects.value_labels,
    )
    starts = rows.starts[np.diff(rows.starts, prepend=-1) > 0]
    check_ties(dataset, starts, votes.min_bridges or model.dims + 1 + _SPARE_BRIDGES)
    return dataset


def _number_terms(encoding: DictionaryEncoding, votes: Votes) -> tuple[Indices, Indices, Terms]:
    voters, answers = encoding.voters, encoding.answers
    if voters.term is None or answers.term is None:
        none = [np.zeros(len(side.counts), np.int32) for side in (voters, answers)]
        return none[0], none[1], NO_TERMS
    given = votes.value_labels or {}
    order = list(given[key]) if (key := find(voters.term.name, given)) else []
    places, terms = number_terms(pl.concat([voters.term, answers.term]), order)
    return places[: len(voters.term)], places[len(voters.term) :], terms


@contextmanager
def _scratch(slices_to: Path | None) -> Iterator[Path | None]:
    if slices_to is None:
        yield None
        return
    try:
        slices_to.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=slices_to) as folder:
            yield Path(folder)
    except OSError as error:
        raise StorageError(
            f"The votes cannot be written to {slices_to}: {error.strerror or error}. "
            "Streaming needs about 8 bytes of disk a vote there. Free some space."
        ) from error


def _partition(
    encoding: DictionaryEncoding,
    items: Items,
    blocks: Blocks,
    n_needed: int,
    progress: Progress | None,
) -> None:
    n_dealt = 0
    for n_votes in blocks.partition(encoding.batches(items.choices.of_answer >= 0)):
        n_dealt += n_votes
        if progress:
            progress("read", n_dealt, n_needed)
    if n_dealt != n_needed:
        raise SqlirtError(
            f"The votes changed while they were read: {n_needed:,} were counted and {n_dealt:,} "
            "arrived. Where the source samples at random or is being written, copy it to a table."
        )


def _account_for_repeats(
    settled: Deduplicated, subjects: Subjects, items: Items, votes: Votes, dropped: Dropped
) -> None:
    if settled.conflicts:
        examples = "; ".join(
            f"{subjects.describe_line(line)} on item {items.keys[item]!r}"
            for line, item in settled.examples
        )
        wider = [votes.term or "congress", *votes.item_columns]
        remedy = (
            f"They have the same {votes.latest!r}, so latest cannot settle them."
            if votes.latest
            else "If people vote again, name the column that orders their votes with latest."
        )
        raise SqlirtError(
            f"There are {settled.conflicts:,} conflicting votes, where a subject has different "
            f"responses to one item: {examples}. {remedy} If different items share a key, give a "
            f"wider key, such as item={wider}."
            + (" If an item recurs in several terms, give walk_variance." if votes.term else "")
        )
    n_kept = settled.choice_votes[items.choices.value != MISSING].sum()
    reason = "forgotten, or no subject" if subjects.has_left_out else "no subject"
    dropped.count(reason, items.n_observed - n_kept - settled.repeats - settled.replaced)
    dropped.count("repeat", settled.repeats)
    dropped.count("replaced by a later vote", settled.replaced)
