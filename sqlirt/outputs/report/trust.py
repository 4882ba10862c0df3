"""The evidence on convergence and fit. A check that is not run says why."""

from collections.abc import Iterator

import polars as pl

from sqlirt.limits import FEWEST_RESCORED
from sqlirt.outputs.plots import chains, items
from sqlirt.outputs.plots.source import Source, Unsuited
from sqlirt.outputs.plots.text import capital, joined
from sqlirt.outputs.plots.wording import counted
from sqlirt.outputs.report.blocks import Block, Table, Text

MOST_VOTES_CHECKED = 5_000_000

_FEWEST_PAIRED = 50  # subjects
_LARGEST_BENCH = 15
_NO_VOTES = "this copy of the version holds no {}"


def how_well_it_fits(source: Source) -> Iterator[Text]:
    record, words = source.record, source.words
    source.statements.append(f"FROM {source.call('fit_statistics')}")
    gain = ""
    if record.apre is not None:
        effect = "avoids {:.0%} of the errors" if record.apre >= 0 else "makes {:.0%} more errors"
        gain = (
            f" Against guessing each {words.item}'s commonest {words.response}, it "
            f"{effect.format(abs(record.apre))} (APRE)."
        )
    yield Text(record.convergence, "Convergence.")
    yield Text(
        f"The model's likeliest {words.response} is the real one {record.accuracy:.1%} of the time."
        f"{gain} It gives a typical {words.response} a probability of {record.gmp:.2f} (the "
        f"geometric mean). These figures use the {words.responses} that were fitted, so they "
        f"flatter it, most of all where each {words.subject} has few.",
        "Fit.",
    )


def held_out(source: Source) -> Iterator[Text]:
    words = source.words
    lead = f"{capital(words.responses)} that it had not seen."
    if not source.has_check("held_out"):
        yield Text(
            "Not checked, as that takes a second fit. The command sqlirt check makes it.", lead
        )
        return
    query = f"SELECT n_votes, accuracy, gmp FROM {source.call('held_out')}"
    count, accuracy, gmp = source.frame(query).row(0)
    text = (
        f"Fitted again without {counted(count, words.response)}, the model predicted "
        f"{accuracy:.1%} of those correctly, and gave a typical one a probability of {gmp:.2f}."
    )
    yield Text(text, lead)


def _too_heavy(source: Source) -> str:
    if not source.has_votes:
        return _NO_VOTES.format(source.words.responses)
    is_large = source.record.n_votes > MOST_VOTES_CHECKED
    return f"it is slow on over {MOST_VOTES_CHECKED:,} {source.words.responses}" * is_large


def _why_not_rescored(source: Source) -> str:
    words = source.words
    if source.likelihood != "cumulative" or source.record.dims > 1:
        is_bent = source.likelihood == "unfolding"
        return "this model allows for it" if is_bent else "the check does not suit this model"
    if not source.individuals:
        return f"this report shows no single {words.subject}"
    if reason := _too_heavy(source):
        return reason
    longest, largest = source.frame(
        "SELECT max(longest), max(n) FROM (SELECT max(n_votes) AS longest, count(*) AS n "
        f"FROM {source.points()} GROUP BY term)",
        is_shown=False,
    ).row(0)
    if longest < FEWEST_RESCORED:
        return f"it takes records of {FEWEST_RESCORED} {words.responses}"
    if largest <= _LARGEST_BENCH:
        return f"{counted(largest, words.subject)} at a time are too few to tell"
    return ""


def too_central(source: Source) -> pl.DataFrame:
    """The flagged lines of `irt.ends_against_middle`, or none where that check is not run."""
    if _why_not_rescored(source):
        return pl.DataFrame(schema=dict.fromkeys(("subject", "term"), pl.String))
    query = f"-- after sqlirt check\nFROM {source.call('ends_against_middle')} WHERE flagged"
    source.statements.append(query)
    return source.named(source.once(query, source.version.ends_against_middle).filter("flagged"))


def in_short(source: Source) -> Iterator[Text]:
    if len(flagged := too_central(source)):
        names = []
        for (label,), lines in flagged.group_by("label", maintain_order=True):
            terms = [term for term in source.terms if term in lines["term"]]
            when = counted(len(terms), source.words.term)
            when = source.words.term_name(terms[0]) if len(terms) == 1 else when
            names.append(f"{label} (in {when})" if terms else str(label))
        if len(names) > 4:
            names[3:] = [f"{len(names) - 3:,} others"]
        yield Text(
            f"The scale may put {joined(names)} too near the centre. Someone at one end who "
            "sometimes joins the other side looks moderate to the model.",
            "A caution.",
        )


def ends_against_middle(source: Source) -> Iterator[Block]:
    title, words = "Scores that may be too central", source.words
    if reason := _why_not_rescored(source):
        yield Text(f"Not checked, as {reason}.", f"{title}.")
    elif (flagged := too_central(source)).is_empty():
        yield Text(
            f"None, among the records of {FEWEST_RESCORED} {words.responses} or more.",
            f"{title}.",
        )
    else:
        columns = {
            capital(words.subject): "label",
            capital(words.term): "term",
            "Score": "theta",
            "Allowing for that": "robust_theta",
        }
        note = (
            f"These {words.subjects}' {words.responses} look like those of one end of the scale, "
            "mixed with some that join the other side. The unfolding model allows for that."
        )
        yield Table(title, flagged.select(**columns), note)


def worst_items(source: Source) -> Iterator[Table]:
    words = source.words
    worst = source.frame(
        f"SELECT item, errors FROM {source.call('item_fit')}\n"
        f"WHERE n_votes >= {source.fewest} ORDER BY accuracy, gmp, item LIMIT 5"
    ).join(source.all_items(), on="item", maintain_order="left")
    columns = {
        capital(words.item): "label",
        capital(words.responses): "n_votes",
        "Errors": "errors",
    }
    if len(worst):
        note = f"An error is any {words.response} but the one that the model finds likeliest."
        what = "model" if source.record.is_mixture else "scale"
        yield Table(
            f"The {words.items} that the {what} predicts worst", worst.select(**columns), note
        )


def item_pairs(source: Source) -> Iterator[Block]:
    words, reason = source.words, _too_heavy(source)
    if source.record.n_subjects < _FEWEST_PAIRED:
        reason = (
            f"a correlation among {counted(source.record.n_subjects, words.subject)} says little"
        )
    try:
        if not reason:
            yield items.item_pairs(source)
            return
    except Unsuited:
        reason = f"no two have enough {words.subjects} in common"
    yield Text(f"Not checked, as {reason}.", f"{capital(words.items)} that depend on each other.")


def chain_plots(source: Source) -> Iterator[Block]:
    if source.record.method == "em":
        return
    shown = None if source.individuals else chains.worst_items(source)
    try:
        yield chains.traces(source, items=shown)
        yield chains.chain_ranks(source, items=shown)
    except Unsuited:
        yield Text(f"Not drawn, as {_NO_VOTES.format('draws of them')}.", "The chains.")


PARTS = [how_well_it_fits, held_out, ends_against_middle, item_pairs, worst_items, chain_plots]
