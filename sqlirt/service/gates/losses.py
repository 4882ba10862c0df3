"""The gates on what the input has lost since the published version: votes, subjects and labels."""

import polars as pl

from sqlirt.data import Dataset
from sqlirt.service.gates.baseline import Baseline
from sqlirt.spec.policy import Policy
from sqlirt.spec.votes import ROLES

_KEYS = ["subject", "term"]
_MOST_TOLD = 3

# A new term lacks a label that the published version has for nearly all, where most of its
# subjects are without it.
_NEARLY_ALL = 0.95
_MOST = 0.5


def shrinkage(policy: Policy, dataset: Dataset, baseline: Baseline) -> list[str]:
    """In the whole input or else in any one term, which a large model would otherwise hide."""
    before, now = _by_term(baseline.rows, baseline.term_labels), _cells(dataset)
    read = dataset.items["item"]
    if dataset.dropped is not None:
        read = pl.concat([read, dataset.dropped["item"].drop_nulls()])
    items = baseline.items.select("term", "n_votes", is_gone=~pl.col("item").is_in(read.implode()))

    def falls(keys: list[str], before: pl.DataFrame, now: pl.DataFrame, its: pl.DataFrame) -> str:
        subjects = [side.select(keys).unique() for side in (before, now)]
        counts = {
            "votes": [int(side["n_votes"].cast(pl.Int64).sum()) for side in (before, now)],
            "subjects": [len(side) for side in subjects],
        }
        found = [
            f"{what} fell by {1 - new / old:.1%}, from {old:,} to {new:,}"
            for what, (old, new) in counts.items()
            if (old - new) / old > policy.max_shrink
        ]
        # An increment in place of the whole can be as large as what it replaced.
        gone = {
            "items": (int(its["is_gone"].sum()), len(its)),
            "subjects": (len(subjects[0].join(subjects[1], keys, "anti")), len(subjects[0])),
        }
        replaced = [
            f"{lost:,} of the {had:,} published {what} are gone"
            for what, (lost, had) in gone.items()
            if lost > max(policy.max_shrink * had, 1)
        ]
        return ", and ".join(found or replaced)

    limit = f"(max_shrink is {policy.max_shrink:g})"
    if whole := falls(["subject"], before, now, items):
        return [f"The input shrank: {whole} {limit}."]
    if baseline.record.n_terms < 2:
        return []
    olds, news, own = (side.partition_by("term", as_dict=True) for side in (before, now, items))
    terms = [
        f"in term {term[0]}, {fell}"
        for term, old in olds.items()
        if (fell := falls(["subject"], old, news.get(term, now[:0]), own.get(term, items[:0])))
    ]
    return [f"The input shrank: {_some(terms)} {limit}."] if terms else []


def lost_labels(policy: Policy, dataset: Dataset, baseline: Baseline) -> list[str]:
    """As where a table of members or of roll calls was cut short."""
    if policy.max_unlabelled == 1:
        return []
    before = _has_labels(_by_term(baseline.rows, baseline.term_labels), _KEYS)
    now = _has_labels(_cells(dataset), _KEYS)
    old, new = (_has_labels(side, ["item", "term"]) for side in (baseline.items, dataset.items))
    found = [*_lost(policy, before, now, "subjects"), *_lost(policy, old, new, "items")]
    if baseline.record.n_terms:
        found += _never_had(before, now)
    limit = f"(max_unlabelled is {policy.max_unlabelled:g})"
    if found:
        return [f"Labels were lost: {_some(found)} {limit}."]
    found = _exchanged(_by_term(baseline.rows, baseline.term_labels), _cells(dataset))
    return [f"Labels were exchanged: {_some(found)} {limit}."] if found else []


def _exchanged(before: pl.DataFrame, now: pl.DataFrame) -> list[str]:
    """A party may be renamed or split, but most of a body do not join each other's."""
    if "party" not in now:
        return []
    old, new = (side.select(pl.col(*_KEYS, "party").cast(pl.String)) for side in (before, now))
    party, party_now = pl.col("party"), pl.col("party_right")
    counts = (
        old.join(new, _KEYS, nulls_equal=True, maintain_order="left")
        .group_by("term", maintain_order=True)
        .agg(((party != party_now) & party_now.is_in(party.implode())).sum(), pl.len())
    )
    return [
        f"{moved:,} of {count:,} subjects{_in(term)} are now in another party"
        for term, moved, count in counts.rows()
        if moved > max(_MOST * count, 1)
    ]


def _lost(policy: Policy, before: pl.DataFrame, now: pl.DataFrame, what: str) -> list[str]:
    keys, labels = before.columns[:2], before.columns[2:]
    both = before.join(now, keys, nulls_equal=True, suffix=" now", maintain_order="left")
    found = []
    for label in (label for label in labels if label in now.columns):
        counts = both.group_by("term", maintain_order=True).agg(
            lost=(pl.col(label) & ~pl.col(f"{label} now")).sum(), had=pl.col(label).sum()
        )
        found += [
            f"{lost:,} of {had:,} {what}{_in(term)} no longer have {label.removeprefix(':')}"
            for term, lost, had in counts.rows()
            if lost > max(policy.max_unlabelled * had, 1 if policy.max_unlabelled else 0)
        ]
    return found


def _never_had(before: pl.DataFrame, now: pl.DataFrame) -> list[str]:
    new = now.join(before.select("term").unique(), "term", "anti", maintain_order="left")
    return [
        f"{lacking:,} of {count:,} subjects{_in(term)} have no {label[1:]}"
        for label in (":name", ":party")
        if before[label].sum() >= _NEARLY_ALL * len(before)
        for term, lacking, count in new.group_by("term", maintain_order=True)
        .agg((~pl.col(label)).sum(), pl.len())
        .rows()
        if lacking > max(_MOST * count, 1)
    ]


def _cells(dataset: Dataset) -> pl.DataFrame:
    return _by_term(dataset.rows, dataset.term_labels).filter(pl.col("n_votes") > 0)


def _by_term(rows: pl.DataFrame, term_labels: pl.DataFrame | None) -> pl.DataFrame:
    return rows if term_labels is None else term_labels


def _has_labels(frame: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The keys, and whether each label is there. A colon keeps its name apart from theirs."""
    labels = {role: frame[role] for role in ROLES if role in frame}
    labels |= frame["attributes"].struct.unnest().to_dict() if "attributes" in frame else {}
    present = (values.is_not_null().alias(f":{name}") for name, values in labels.items())
    return frame.select(*(pl.col(key).cast(pl.String) for key in keys), *present)


def _in(term: str | None) -> str:
    return "" if term is None else f" in term {term}"


def _some(findings: list[str]) -> str:
    rest = len(findings) - _MOST_TOLD
    return "; ".join(findings[:_MOST_TOLD]) + (f"; and {rest:,} more" if rest > 0 else "")
