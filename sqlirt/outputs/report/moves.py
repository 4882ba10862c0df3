"""What changed since the last version."""

from collections.abc import Iterator

import polars as pl

from sqlirt.outputs.plots.changes import Comparison, changes, compared
from sqlirt.outputs.plots.source import Source, Unsuited
from sqlirt.outputs.plots.text import decimal, joined
from sqlirt.outputs.plots.wording import counted
from sqlirt.outputs.report.blocks import Block, Text

_VISIBLE = 0.005  # the least move that shows in two decimals


def in_short(source: Source) -> Iterator[Text]:
    return (_in_short(source, dim) for dim in source.main_dims)


def _in_short(source: Source, dim: int) -> Text:
    comparison, words = compared(source, dim=dim), source.words
    text = _how_far(source, comparison)
    if source.individuals and _has_moved(comparison):
        top = source.named(comparison.largest(1)).row(0, named=True)
        when = "" if top["term"] is None else f" in {words.term_name(top['term'])}"
        text += f" The largest move is that of {top['label']}{when}, by {decimal(top['change'])}"
        if top["n_in_all"] is not None:
            text += f", with {top['n_in_all'] or 'none'} of their own {words.responses} changed"
        text += "."
    return Text(text, f"Since version {comparison.since}{source.on(dim)}.")


def in_full(source: Source) -> Iterator[Block]:
    try:
        comparison = compared(source)
    except Unsuited as reason:
        yield Text(str(reason).partition(". ")[0] + ".")
        return
    rows, shared, words = comparison.rows, comparison.shared, source.words
    text = (
        f"This version shares {counted(len(shared), 'score')} with version {comparison.since}, "
        f"adds {rows['theta_before'].null_count():,} and drops "
        f"{rows['theta_after'].null_count():,}."
    )
    if shared["n_changed"].null_count() < len(shared):  # a pruned version has no votes to compare
        counts = {how: shared[f"n_{how}"].sum() for how in ("added", "removed", "corrected")}
        changed = joined([f"{count:,} {how}" for how, count in counts.items() if count])
        these = (
            f"changed {words.responses}: {changed}" if changed else f"the same {words.responses}"
        )
        text += f" The shared ones rest on {these}."
    if len(shared) >= source.fewest and source.record.dims == 1:  # else the opening has each
        text += f" {_how_far(source, comparison)}"
    if source.record.linked_to != comparison.since and _has_moved(comparison):
        text += " The two were scaled separately, so part of each move is a change of scale."
    yield Text(text)
    for dim in source.main_dims if shared["subject"].n_unique() >= source.fewest else ():
        if _has_moved(compared(source, dim=dim)):
            yield changes(source, names=source.individuals, dim=dim)


def _has_moved(comparison: Comparison) -> bool:
    return (comparison.shared["change"].abs() >= _VISIBLE).any()


def _how_far(source: Source, comparison: Comparison) -> str:
    shared = comparison.shared
    if len(shared) < source.fewest:
        return "The two versions have too few scores in common to compare."
    text = "The scale's sign was reversed, which moves no one. " * comparison.is_reversed
    if not _has_moved(comparison):
        return f"{text}No score has moved."
    far, typical = shared.select(
        far=(pl.col("change").abs() > 2 * pl.col("sd_after")).sum(),
        typical=pl.col("change").abs().median(),
    ).row(0)
    return (
        f"{text}Of {counted(len(shared), 'score')}, {f'{far:,}' if far else 'none'} moved by more "
        f"than twice their uncertainty (posterior SD), and the typical one by {typical:.3f}."
    )
