"""A version in plain words. Nothing here quotes a filter or a path, which may be private."""

from typing import Any

from sqlirt.database.history import VersionRecord
from sqlirt.errors import counted
from sqlirt.outputs.plots.source import ITEM_LABEL, Source
from sqlirt.outputs.report.blocks import Text


def standfirst(source: Source) -> str:
    record, terms = source.record, source.terms
    scale = "one scale" if record.dims == 1 else f"{record.dims} dimensions"
    when = ""
    if terms:
        when = f" in term {terms[0]}"
        if len(terms) > 1:
            when = f" over {len(terms):,} terms, from {terms[0]} to {terms[-1]}"
    return (
        f"Where {counted(record.n_subjects, 'subject')} stand on {scale}, estimated from "
        f"{counted(record.n_votes, 'response')} to {counted(record.n_items, 'item')}{when}."
    )


def warning(record: VersionRecord, is_published: bool) -> str:
    if not record.converged:
        return "This fit did not converge. Do not rely on its numbers."
    if record.held_reason and not is_published:
        return f"This version was held back, and is not published. {record.held_reason}"
    return "" if is_published else "This is not the model's published version."


def what_was_fitted(record: VersionRecord) -> list[Text]:
    model, votes = (record.specification.get(part, {}) for part in ("model", "votes"))
    answers = "ordered responses" if record.ordinal else "yes-or-no responses"
    slopes = (
        "All items are taken to divide the subjects equally sharply."
        if model.get("parameters") == 1
        else "It learns how sharply each item divides the subjects, and where."
    )
    first = [
        "A subject is anyone who votes or answers, and an item is a roll call, a case or a "
        "question. The model gives each subject a score, or ideal point, so that those with "
        f"similar {answers} stand close together. {slopes}"
    ]
    if record.dynamic:
        first.append("Each subject has a score in every term, which can drift from the last.")
    elif record.n_terms > 1:
        first.append("Each subject has one score for all terms.")
    method = (
        "by EM, which approximates the posterior distribution"
        if record.method == "em"
        else f"by Gibbs sampling, with {counted(record.n_chains, 'chain')}"
    )
    kind = (
        f"{'dynamic' if record.dynamic else 'static'} {'ordinal' if record.ordinal else 'binary'}"
    )
    second = [f"It is a {kind} {record.link} item response model, fitted {method}."]
    if model.get("covariates"):
        second.append(
            f"Scores also draw on the subjects' {', '.join(model['covariates'])}. The summaries "
            "of groups take that out again."
        )
    if model.get("subject_priors"):
        second.append("Some subjects were given a prior position.")
    if record.weighted:
        second.append("Survey weights count in the summaries of groups.")
    if votes.get("where"):
        second.append("A filter chose which responses were read.")
    return [Text(" ".join(first)), Text(" ".join(second))]


def direction(source: Source, individuals: bool) -> list[Text]:
    """Who or what marks the ends, since the sign is a convention."""
    term = source.term(None)
    ends: list[str] = []
    if source.has("party"):
        what = "Of the larger parties, {} has the lowest mean and {} the highest"
        ends = source.frame(
            f"SELECT party FROM {source.call('scores_by_party', term=term)}\n"
            f"QUALIFY party IS NOT NULL AND n >= greatest({source.fewest}, sum(n) OVER () / 10) "
            "ORDER BY mean"
        )["party"].to_list()
    if len(ends) < 2 and individuals:
        what = "{} has the lowest score and {} the highest"
        query = (
            "SELECT arg_min(label, theta), arg_max(label, theta)\n"
            "FROM (SELECT coalesce(name, subject) AS label, theta "
            f"FROM {source.call('scores', term=term)} WHERE n_votes > 0)"
        )
        ends = list(source.frame(query).row(0))
    if len(ends) >= 2:
        text = what.format(ends[0], ends[-1]) + ("" if term is None else f" in term {term}")
    else:
        item, slope = source.frame(
            f"SELECT {ITEM_LABEL}, beta\nFROM {source.call('items')} "
            "ORDER BY abs(beta) DESC, item LIMIT 1"
        ).row(0)
        answer = "A higher response" if source.record.ordinal else "A yes"
        text = f"{answer} to “{item}” goes with a {'high' if slope > 0 else 'low'} score"
    where = "" if source.record.dims == 1 else " on the first dimension"
    return [Text(f"{text}{where}.", "Which way it runs.")]


def what_it_does_not_mean(source: Source) -> list[Text]:
    record = source.record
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
        Text(f"{unit} Other subjects would put it elsewhere.", "Zero is not “moderate”."),
        Text(
            "Someone who holds strong views on both sides, or who answers at random, also lands "
            "in the middle. So can someone who votes with the other side for opposite reasons.",
            "A middle score may be an inconsistent voter.",
        ),
        Text(
            "It is the pattern that best predicts these responses, which may reflect party "
            "discipline or the agenda as well as belief. Which end is positive is a convention.",
            "The scale has no name of its own.",
        ),
        Text(
            "Each score has a 95% interval. Where two intervals overlap widely, the order of the "
            "two is uncertain. Scores from separate models cannot be compared.",
            "Small differences may be noise.",
        ),
    ]
    if record.dynamic:
        texts.append(
            Text(
                "Terms are tied together by the items that recur, and by assuming that subjects "
                "move slowly. Where no item recurs, a shift by everyone at once looks like a "
                "change in the items.",
                "Change is relative.",
            )
        )
    return texts


def how_well_it_fits(record: VersionRecord) -> list[Text]:
    gain = ""
    if record.apre is not None:
        effect = "avoids {:.0%} of the errors" if record.apre >= 0 else "makes {:.0%} more errors"
        gain = (
            " Against guessing each item's commonest response, it "
            f"{effect.format(abs(record.apre))} (APRE)."
        )
    return [
        Text(record.convergence, "Convergence."),
        Text(
            f"The model's likeliest response is the real one {record.accuracy:.1%} of the time."
            f"{gain} It gives a typical response a probability of {record.gmp:.2f} (the geometric "
            "mean). These figures use the responses that were fitted, so they flatter it, most of "
            "all where each subject has few.",
            "Fit.",
        ),
    ]


def held_out(source: Source) -> list[Text]:
    """Only where a check has stored it, since it takes a second fit."""
    checks = f"FROM {source.table('_checks')} WHERE serial = {source.record.serial}"
    if not source.value(f"SELECT EXISTS ({checks} AND kind = 'held_out')"):
        return []
    query = f"SELECT n_votes, accuracy, gmp FROM {source.call('held_out')}"
    count, accuracy, gmp = source.frame(query).row(0)
    text = (
        f"Fitted again without {counted(count, 'response')}, the model predicted {accuracy:.1%} of "
        f"those correctly, and gave a typical one a probability of {gmp:.2f}."
    )
    return [Text(text, "Responses that it had not seen.")]


def what_changed(
    record: VersionRecord, since: int, counts: dict[str, Any], fewest: int
) -> list[Text]:
    text = (
        f"This version shares {counted(counts['shared'], 'score')} with version {since}, adds "
        f"{counts['new']:,} and drops {counts['gone']:,}."
    )
    changed = [f"{counts[how]:,} {how}" for how in ("added", "removed", "corrected") if counts[how]]
    if counts["added"] is not None:  # a pruned version has no votes to compare
        responses = f"changed responses: {', '.join(changed)}" if changed else "the same responses"
        text += f" The shared ones rest on {responses}."
    if counts["shared"] >= fewest:
        text += (
            f" The typical score moved by {counts['typical']:.3f}, and {counts['far']:,} moved by "
            "more than twice their uncertainty (posterior SD)."
        )
    if record.linked_to != since:
        text += " The two were scaled separately, so part of each move is a change of scale."
    return [Text(text)]
