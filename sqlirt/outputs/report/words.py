"""A version in plain words. Nothing here quotes a filter or a path, which may be private."""

from collections.abc import Iterator

import polars as pl

from sqlirt.database.history import VersionRecord
from sqlirt.outputs.plots import groups
from sqlirt.outputs.plots.direction import poles
from sqlirt.outputs.plots.source import Source
from sqlirt.outputs.plots.text import capital
from sqlirt.outputs.plots.wording import counted
from sqlirt.outputs.report.blocks import Text
from sqlirt.spec import Model

MOST_DIMS = 3  # that are drawn

# What a likelihood adds to the plain model, by its name in `Model`.
_LIKELIHOODS = {
    "guessing": "Even at the far end of the scale, each {item} keeps some chance of {yes}, which "
    "the model learns.",
    "unfolding": "On any {item}, both ends of the scale may stand together against the middle, so "
    "a protest from one end is not taken for moderation.",
}


def components(source: Source) -> str:
    return Model.from_dict(source.record.specification["model"]).components


def drawn_dims(source: Source) -> range:
    return range(1, 1 + (len(source.dimensions) or min(source.record.dims, MOST_DIMS)))


def standfirst(source: Source) -> str:
    record, terms, words = source.record, source.terms, source.words
    scale = "one scale" if record.dims == 1 else f"{record.dims} dimensions"
    when = f" in {words.term_name(terms[0])}" if terms else ""
    if len(terms) > 1:
        when = f" over {len(terms):,} {words.terms}, from {terms[0]} to {terms[-1]}"
    on = "of" if record.occurrence else "on" if words.response == "vote" else "to"
    subjects = counted(record.n_subjects, words.subject)
    what = f"Where {subjects} stand on {scale}"
    if record.is_mixture:
        what = f"How {subjects} divide into {components(source)}"
    return (
        f"{what}, estimated from "
        f"{counted(record.n_votes, words.response)} {on} "
        f"{counted(record.n_items, words.item)}{when}."
    )


def warning(record: VersionRecord, is_published: bool) -> str:
    parts = []
    if not is_published:
        held = "This version was held back, and is not published."
        parts.append(held if record.held_reason else "This is not the model's published version.")
    if not record.converged:
        parts.append("Its fit did not converge, so do not rely on its numbers.")
    elif record.held_reason and not is_published:
        parts.append(record.held_reason)
    return " ".join(parts)


def who_is_shown(source: Source) -> Iterator[Text]:
    yield Text(
        f"This report shows no single {source.words.subject}, and leaves out groups of fewer than "
        f"{source.fewest}."
    )


def what_was_fitted(source: Source) -> Iterator[Text]:
    record, words = source.record, source.words
    source.statements.append(f"FROM {source.own('versions', None)}")
    model, votes = (record.specification.get(part, {}) for part in ("model", "votes"))
    first = [
        f"The model gives each {words.subject} a score, or ideal point, so that those with similar "
        f"{words.responses} stand close together.",
        f"All {words.items} are taken to divide the {words.subjects} equally sharply."
        if model.get("parameters") == 1
        else f"It learns how sharply each {words.item} divides the {words.subjects}, and where.",
    ]
    likelihood = model.get("likelihood", "cumulative")
    if likelihood in _LIKELIHOODS:
        first.append(_LIKELIHOODS[likelihood].format(item=words.item, yes=words.yes))
    if record.dynamic:
        first.append(f"Each {words.subject} has a score in every {words.term}, which can drift.")
    elif record.n_terms > 1:
        first.append(f"Each {words.subject} has one score for all {words.terms}.")
    if words.subject == "subject":
        first.insert(
            0, "A subject is anyone who votes or answers, and an item is what they vote on."
        )
    kind = (
        f"{'dynamic' if record.dynamic else 'static'} {'ordinal' if record.ordinal else 'binary'}"
    )
    second = [
        f"It is a {kind} item response model with the {likelihood} likelihood and the "
        f"{record.link} link, fitted {how_it_was_fitted(source)}."
    ]
    if model.get("covariates"):
        second.append(
            f"Scores also draw on the {words.subjects}' {', '.join(model['covariates'])}. The "
            "summaries of groups take that out again."
        )
    if model.get("subject_priors"):
        second.append(f"Some {words.subjects} were given a prior position.")
    if record.weighted:
        second.append("Survey weights count in the summaries of groups.")
    if votes.get("where"):
        second.append(f"A filter chose which {words.responses} were read.")
    if source.dimensions:
        first.append(f"Each {words.item} measures one of the dimensions, which may be correlated.")
    elif record.dims > MOST_DIMS:
        second.append(f"The charts show its first {MOST_DIMS} dimensions, and the tables all.")
    yield Text(" ".join(first))
    yield Text(" ".join(second))


def how_it_was_fitted(source: Source) -> str:
    if source.record.method == "em":
        return "by EM, which approximates the posterior distribution"
    return f"by Gibbs sampling, with {counted(source.record.n_chains, 'chain')}"


def directions(source: Source) -> Iterator[Text]:
    """Who or what marks the ends of each dimension, since the sign is a convention."""
    for dim in range(1, source.record.dims + 1):
        which = "it" if source.record.dims == 1 else source.dimension(dim)
        named = [f"Higher is more {ends[1]}."] if (ends := poles(source, dim)) else []
        sentences = [*named, *_parties_at_ends(source, dim), *_subjects_at_ends(source, dim)]
        if not named and not source.record.occurrence:  # whose opening names them
            sentences += items_at_ends(source, dim)
        if sentences:
            yield Text(" ".join(sentences), f"Which way {which} runs.")


def _parties_at_ends(source: Source, dim: int) -> Iterator[str]:
    if not source.has("party") or dim not in drawn_dims(source):
        return
    found = groups.summaries(source, "party", source.term(None), dim)
    large = found.filter(pl.col("n") >= max(source.fewest, found["n"].sum() / 10))
    if len(large := large.drop_nulls(["value", "mean"]).sort("mean")) > 1:
        low, high = large[[0, -1]].to_dicts()
        if low["upper"] < high["lower"]:
            yield (
                f"Of the larger parties, {low['value']} has the lowest mean and "
                f"{high['value']} the highest."
            )
        else:
            yield "It does not clearly divide the larger parties."


def _subjects_at_ends(source: Source, dim: int) -> Iterator[str]:
    if not source.individuals or source.is_sample or dim == 1:  # the opening has the first's
        return
    term = source.term(None)
    ends = source.frame(
        f"SELECT subject, name FROM {source.call('scores', term=term, dim=dim)} WHERE n_votes > 0\n"
        "QUALIFY theta IN (min(theta) OVER (), max(theta) OVER ()) ORDER BY theta, subject"
    )
    labels = source.named(ends)["label"]
    when = "" if term is None else f" in {source.words.term_name(term)}"
    yield f"{labels[0]} has the lowest score{when}, and {labels[-1]} the highest."


def items_at_ends(source: Source, dim: int) -> Iterator[str]:
    found, yes = source.all_items(dim), capital(source.words.yes)
    for end, surely in {"high": pl.col("lower"), "low": -pl.col("upper")}.items():
        if len(clear := found.filter(surely > 0).sort(-surely, "item")):
            yield f"{yes} on “{clear['label'][0]}” goes with a {end} score."
    if not (found["lower"] * found["upper"] > 0).any():
        yield f"No {source.words.item} has a clear direction on it."


def what_it_does_not_mean(source: Source) -> list[Text]:
    record, words = source.record, source.words
    if record.scale_link:
        unit = (
            f"The scale is carried over from version {record.linked_to}, to keep them comparable."
        )
    elif record.specification.get("model", {}).get("scale") == "prior":
        unit = "Its centre and unit come from the model's prior."
    else:
        unit = (
            "Zero is the average of the scores in this fit, and one unit their standard deviation."
        )
    texts = [
        Text(f"{unit} Other {words.subjects} would put it elsewhere.", "Zero is not “moderate”."),
        Text(
            "Someone who holds strong views on both sides, or who answers at random, also lands "
            "in the middle."
            + " So can someone who votes with the other side for opposite reasons."
            * (source.likelihood != "unfolding"),
            "A middle score may be an inconsistent voter.",
        ),
        Text(
            f"It is the pattern that best predicts these {words.responses}, which may also reflect "
            "loyalty to a side, or what was asked. Which end is positive is a convention.",
            "The scale is not belief alone.",
        ),
        Text(
            "Each score has a 95% interval. Where two intervals overlap widely, the order of the "
            "two is uncertain. Scores from separate models cannot be compared.",
            "Small differences may be noise.",
        ),
    ]
    if record.occurrence:
        is_count = record.occurrence.is_count
        also = "topic, style or date" if is_count else "region, language or interest"
        texts[1:3] = [
            Text(
                "Drawing on both sides, or on neither, also gives a score in the middle.",
                "A middle score may be a mixed one.",
            ),
            Text(
                f"It is the pattern that best predicts these {words.responses}, which may be one "
                f"of {also}. Read the {words.items} at its ends before you name it. Which end is "
                "positive is a convention.",
                "The scale need not be ideology.",
            ),
        ]
    if record.dynamic:
        texts.append(
            Text(
                f"{capital(words.terms)} are tied together by the {words.items} that recur, and by "
                f"assuming that {words.subjects} move slowly. Where none recurs, a shift by "
                f"everyone at once looks like a change in the {words.items}.",
                "Change is relative.",
            )
        )
    return texts
