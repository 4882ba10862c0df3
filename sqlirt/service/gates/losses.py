"""The gates on what the input has lost since the published version: votes, subjects and labels."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from sqlirt.data import Dataset
from sqlirt.service.gates.baseline import Baseline
from sqlirt.service.gates.changes import IS, WAS, Changes
from sqlirt.spec.policy import Policy

_MOST_TOLD = 3

# A new term lacks a label that the published version has for nearly all, where most of its
# subjects are without it.
_NEARLY_ALL = 0.95
_MOST = 0.5


def shrinkage(policy: Policy, dataset: Dataset, baseline: Baseline, changes: Changes) -> list[str]:
    """In the whole input or else in any one term, which a large model would otherwise hide."""
    read = dataset.items["item"]
    if dataset.dropped is not None:
        read = pl.concat([read, dataset.dropped["item"].drop_nulls()])
    items = baseline.items.select("term", is_gone=~pl.col("item").is_in(read.implode()))

    def falls(votes: Sequence[int], subjects: Sequence[int], its: pl.DataFrame) -> str:
        found = [
            f"{what} fell by {1 - new / old:.1%}, from {old:,} to {new:,}"
            for what, (old, new) in {"votes": votes, "subjects": subjects[:2]}.items()
            if (old - new) / old > policy.max_shrink
        ]
        # An increment in place of the whole can be as large as what it replaced.
        gone = {
            "items": (int(its["is_gone"].sum()), len(its)),
            "subjects": (subjects[2], subjects[0]),
        }
        replaced = [
            f"{lost:,} of the {had:,} published {what} are gone"
            for what, (lost, had) in gone.items()
            if lost > max(policy.max_shrink * had, 1)
        ]
        return ", and ".join(found or replaced)

    limit, votes = f"(max_shrink is {policy.max_shrink:g})", pl.sum("n_votes", "n_votes now")
    if whole := falls(changes.cells.select(votes).row(0), changes.subjects, items):
        return [f"The input shrank: {whole} {limit}."]
    if baseline.record.n_terms < 2:
        return []
    own = items.partition_by("term", as_dict=True)
    by_term = _by_term(
        changes.cells, votes, had=_count(WAS), has=_count(IS), gone=_count(WAS & ~IS)
    )
    terms = [
        f"in term {term}, {fell}"
        for term, *counts in by_term
        if counts[2] and (fell := falls(counts[:2], counts[2:], own.get((term,), items[:0])))
    ]
    return [f"The input shrank: {_some(terms)} {limit}."] if terms else []


def lost_labels(policy: Policy, baseline: Baseline, changes: Changes) -> list[str]:
    """As where a table of members or of roll calls was cut short."""
    if policy.max_unlabelled == 1:
        return []
    found = [*_lost(policy, changes.cells, "subjects"), *_lost(policy, changes.items, "items")]
    if baseline.record.n_terms:
        found += _never_had(changes.cells)
    limit = f"(max_unlabelled is {policy.max_unlabelled:g})"
    if found:
        return [f"Labels were lost: {_some(found)} {limit}."]
    found = _exchanged(changes.cells)
    return [f"Labels were exchanged: {_some(found)} {limit}."] if found else []


def _exchanged(cells: pl.DataFrame) -> list[str]:
    """A party may be renamed or split, but most of a body do not join each other's."""
    party, party_now = pl.col("party"), pl.col("party now")
    has_moved = (party != party_now) & party_now.is_in(party.implode())
    return [
        f"{moved:,} of {count:,} subjects{_in(term)} are now in another party"
        for term, moved, count in _by_term(
            cells.filter(WAS & IS), moved=_count(has_moved), n=pl.sum("n")
        )
        if moved > max(_MOST * count, 1)
    ]


def _lost(policy: Policy, lines: pl.DataFrame, what: str) -> list[str]:
    both, found = lines.filter(WAS & IS), []
    for label in (name for name in lines.columns if f" now{name}" in lines.columns):
        was_there, is_there = pl.col(label), pl.col(f" now{label}")
        found += [
            f"{lost:,} of {had:,} {what}{_in(term)} no longer have {label[1:]}"
            for term, lost, had in _by_term(
                both, lost=_count(was_there & ~is_there), had=_count(was_there)
            )
            if lost > max(policy.max_unlabelled * had, 1 if policy.max_unlabelled else 0)
        ]
    return found


def _never_had(cells: pl.DataFrame) -> list[str]:
    before = cells.filter(WAS)
    new = cells.filter(IS).join(
        before.select("term").unique(), "term", "anti", maintain_order="left"
    )
    return [
        f"{lacking:,} of {count:,} subjects{_in(term)} have no {label[1:]}"
        for label in (":name", ":party")
        if before.select(_count(pl.col(label)) >= _NEARLY_ALL * pl.sum("n")).item()
        for term, lacking, count in _by_term(
            new, lacking=_count(~pl.col(f" now{label}")), n=pl.sum("n")
        )
        if lacking > max(_MOST * count, 1)
    ]


def _count(condition: pl.Expr) -> pl.Expr:
    return pl.col("n").filter(condition).sum()


def _by_term(lines: pl.DataFrame, *sums: pl.Expr, **named: pl.Expr) -> list[tuple[Any, ...]]:
    return lines.group_by("term", maintain_order=True).agg(*sums, **named).rows()


def _in(term: str | None) -> str:
    return "" if term is None else f" in term {term}"


def _some(findings: list[str]) -> str:
    rest = len(findings) - _MOST_TOLD
    return "; ".join(findings[:_MOST_TOLD]) + (f"; and {rest:,} more" if rest > 0 else "")
