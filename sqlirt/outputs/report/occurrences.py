"""The parts of a report that differ for follows and counts."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from sqlirt.limits import MAX_REPORT_ROWS
from sqlirt.outputs.plots.direction import poles
from sqlirt.outputs.plots.occurrences import at_the_ends, axis_of, placed
from sqlirt.outputs.plots.source import Source
from sqlirt.outputs.plots.text import between, capital, joined
from sqlirt.outputs.report.blocks import Block, Table, Text
from sqlirt.outputs.report.words import how_it_was_fitted

_INTERVAL = "95% interval"
_NAMED = 4


def what_divides(source: Source) -> Iterator[Text]:
    words = source.words
    ends = [f"more {pole}" for pole in poles(source) or ()] or ["lower", "higher"]
    verb = "using" if source.likelihood == "counts" else "following"
    sentences = [
        f"A {end} score goes most surely with {verb} {joined([f'“{x}”' for x in found['label']])}."
        for end, found in zip(ends, at_the_ends(source, _NAMED), strict=True)
        if len(found)
    ]
    text = " ".join(sentences) or f"No {words.item} leans clearly to one side."
    yield Text(text, "What divides them.")


def how_well_it_fits(source: Source) -> Iterator[Text]:
    words = source.words
    yield Text(source.record.convergence, "Convergence.")
    if source.likelihood == "counts":
        query = f"SELECT mean FROM {source.call('hyperparameters')} WHERE name = 'dispersion'"
        dispersion = source.frame(query).item()
        yield Text(
            f"In a typical {words.subject}, counts vary {dispersion:.1f} times as much as if each "
            f"{words.item} were drawn by itself. The intervals allow for that, which makes them "
            f"about {dispersion**0.5:.1f} times as wide.",
            f"{capital(words.items)} come in bursts.",
        )


def held_out(source: Source) -> Iterator[Text]:
    words = source.words
    hidden = words.items if source.likelihood == "counts" else words.responses
    lead = f"{capital(hidden)} that it had not seen."
    if not source.has_check("dimension_gain"):
        yield Text(
            "Not checked, as that takes a second fit. The command sqlirt check makes it.", lead
        )
        return
    query = f"SELECT gmp, gain, gain_se, share FROM {source.call('dimension_gain')}"
    plain, fit = source.frame(query).to_dicts()
    is_clear = fit["gain"] > 2 * fit["gain_se"]
    yield Text(
        f"Fitted again without {fit['share']:.0%} of the {hidden}, the model was asked which "
        f"{words.item} each was. It gave the right one {fit['gmp'] / plain['gmp']:.2f} times the "
        f"chance that the {words.items}' popularity alone gives (the geometric mean). That is "
        f"{'more' if is_clear else 'no more'} than luck would explain.",
        lead,
    )


def not_checked(source: Source) -> Iterator[Text]:
    yield Text(
        f"Misfit, pairs of {source.words.items} and scores that may be too central are not "
        "checked, as those checks are built for votes and answers.",
        "Other checks.",
    )


def what_was_fitted(source: Source) -> Iterator[Text]:
    record, words = source.record, source.words
    source.statements.append(f"FROM {source.own('versions', None)}")
    if source.likelihood == "counts":
        model = "Wordfish (Slapin and Proksch 2008), with intervals that allow for overdispersion"
        first = (
            f"The model gives each {words.subject} a score, so that those with similar "
            f"{words.items} stand close together. It allows for each {words.subject}'s length and "
            f"for how common each {words.item} is. A word count is how often one {words.subject} "
            f"uses one {words.item}, and a pair that is not listed counts as zero."
        )
    else:
        model = "the spatial following model (Barberá 2015)"
        first = (
            f"The model gives each {words.subject} a score and each {words.item} a position, so "
            f"that {words.subjects} stand near the {words.items} that they follow. It allows for "
            f"how many each {words.subject} follows and for how popular each {words.item} is. A "
            "pair that is not listed counts as not following."
        )
    if record.n_terms > 1:
        first += f" Each {words.subject} has one score for all {words.terms}."
    second = f"It is {model}, fitted {how_it_was_fitted(source)}."
    if sd := record.specification["model"].get("item_sd"):
        second += f" Each {words.item} is at its mode, under a prior SD of {sd:g} for its slope."
    if record.specification["votes"].get("where"):
        second += f" A filter chose which {words.responses} were read."
    yield Text(first)
    yield Text(second)


def items(source: Source) -> Iterator[Block]:
    words = source.words
    if source.record.n_items > MAX_REPORT_ROWS:
        yield Text(f"A report lists up to {MAX_REPORT_ROWS:,} {words.items}. An export has all.")
        return
    rows = placed(source).sort(-pl.col("n_votes"), -pl.col("level"), "item")
    (name, meaning), what = axis_of(source), capital(words.item)
    users = f"{capital(words.subjects)} that use it" if name == "Slope" else "Followers"
    columns: dict[str, Any] = {what: "label", users: "n_votes", name: "place", _INTERVAL: between()}
    yield Table(
        f"{name}s of the {words.items}",
        rows.select(**columns),
        meaning,
        figures=[_INTERVAL],
        search=what,
        searched=[what],
    )
