"""The parts of a report on latent classes or types."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from sqlirt.database.session import literal
from sqlirt.limits import MAX_REPORT_ROWS
from sqlirt.outputs.plots import classes
from sqlirt.outputs.plots.source import Source, Unsuited
from sqlirt.outputs.plots.text import capital, chance, decimal, estimate, joined, percentage
from sqlirt.outputs.plots.wording import counted
from sqlirt.outputs.report.blocks import Block, Filter, Table, Text
from sqlirt.outputs.report.words import components, items_at_ends

_MOST_TOLD = 8  # classes with a paragraph of their own
_LEAST_DIFFERENCE = 0.1  # in a rate, that marks a class

_KINDS = {
    "spatial": "Their {responses} follow one scale, on which each has a score.",
    "inattentive": "Their {responses} look like flips of a coin.",
}


def in_short(source: Source) -> Iterator[Text]:
    found, words = classes.shares(source), source.words
    told = found.filter((pl.col("class") <= _MOST_TOLD) | (pl.col("kind") != "class"))
    for line in told.iter_rows(named=True):
        size = (
            f"{line['share']:.0%} of the {words.subjects} (95% interval {line['lower']:.0%} to "
            f"{line['upper']:.0%})."
        )
        about = _KINDS.get(line["kind"], "").format(responses=words.responses)
        yield Text(f"{size} {about or _what_marks(source, line)}".strip(), f"{line['name']}.")
    if len(found) > 1:
        sure = source.frame(
            "SELECT weighted_avg(probability, coalesce(weight, 1))\n"
            f"FROM {source.call('memberships')} WHERE is_likeliest"
        ).item()
        text = f"On average, a {words.subject}'s likeliest class is the true one with a chance of "
        yield Text(f"{text}{chance(sure)}, if the model is right.", "How clear the classes are.")


def _what_marks(source: Source, line: dict[str, Any]) -> str:
    """The answer that a class gives most beyond all others, and the one that it gives least."""
    is_own, rate, share = pl.col("class") == line["class"], pl.col("probability"), pl.col("share")
    found = (
        classes.rates(source)
        .join(classes.shares(source)["class", "share"], "class", maintain_order="left")
        .group_by("label", maintain_order=True)
        .agg(
            own=rate.filter(is_own).first(),
            rest=(rate * share).filter(~is_own).sum() / share.filter(~is_own).sum(),
        )
        .drop_nans()
        .sort(pl.col("rest") - pl.col("own"), "label")
    )
    yes = "" if source.record.ordinal else f"{source.words.yes} on "
    parts = [
        f"{how} likely than the others to give {yes}“{label}” ({own:.0%} against {rest:.0%})"
        for how, sign, end in (("more", 1, found.head(1)), ("less", -1, found.tail(1)))
        for label, own, rest in end.rows()
        if sign * (own - rest) > _LEAST_DIFFERENCE
    ]
    return f"They are {', and '.join(parts)}." if parts else ""


def by_label(source: Source, by: str) -> Iterator[Block]:
    lines, _ = classes.group_shares(source, by)
    if len(classes.shares(source)) <= classes.MOST_DRAWN:
        yield classes.class_shares(source, by)
    keys = {capital(by): "label", capital(source.words.subjects): "n"}
    table, names = _across(source, lines, keys, "share")
    note = "Each share has its 95% interval in brackets."
    yield Table(f"Shares by {by}", table, note, figures=names)


def _across(
    source: Source, lines: pl.DataFrame, keys: dict[str, str], centre: str
) -> tuple[pl.DataFrame, list[str]]:
    """With a column for each class, and the names of those columns."""
    names = classes.shares(source)["name"].to_list()
    cells = lines.with_columns(cell=percentage(centre, "\n")).partition_by("class")
    own = {f"{key} (group)" if key in names else key: column for key, column in keys.items()}
    columns = (part["cell"].alias(name) for part, name in zip(cells, names, strict=True))
    return cells[0].select(**own).with_columns(columns), names


def on_a_scale(source: Source) -> Iterator[Block]:
    words = source.words
    if source.record.dims:
        yield Text(
            f"A score says where a {words.subject} would lie if spatial. Those of other kinds "
            "often get a middle score, though they need not hold middle views."
        )
        yield _direction(source)
        yield classes.on_scale(source, source)
    elif (name := _scale_of_the_same(source)) is None:
        yield Text(
            f"This store has no scale of the same {words.subjects}. Fit one, and the next report "
            "shows where the classes lie on it."
        )
    else:
        scale = source.other(name)
        yield Text(f"The scale is that of version {scale.record.number} of the model “{name}”.")
        yield _direction(scale)
        yield classes.on_scale(scale, source)


def _direction(scale: Source) -> Text:
    return Text(" ".join(items_at_ends(scale, 1)), "Which way it runs.")


def _scale_of_the_same(source: Source) -> str | None:
    """The published scale that reads the same table by the same key, and has as many subjects."""
    votes, serial = source.record.specification["votes"], source.record.serial
    same = " AND ".join(
        f"(v.specification -> '$.votes.{key}') = (own.specification -> '$.votes.{key}')"
        for key in ("source", "subject", "where")
    )
    found = source.frame(
        f"SELECT v.model FROM {source.table('history')} v, {source.table('versions')} own "
        f"WHERE own.serial = {serial} AND v.published AND v.dims > 0 AND {same} "
        f"AND v.serial NOT IN (SELECT serial FROM {source.table('classes')}) "
        f"AND v.n_subjects = own.n_subjects AND {literal(votes['source'])} <> 'frame' "
        "ORDER BY v.dims, v.serial",
        is_shown=False,
    )
    return next(iter(found["model"]), None)


def _earlier(source: Source) -> pl.DataFrame:
    """Each class's share now and `before`. Only a refresh keeps the classes' numbers."""
    number = source.record.linked_to
    query = f"FROM {source.table('classes')} WHERE model = {literal(source.record.model)}"
    before = source.frame(f"SELECT class, share AS before {query} AND version = {number or 0}")
    if before.is_empty():
        raise Unsuited("This version follows no other.")
    return classes.shares(source).join(before, "class", maintain_order="left")


def what_changed(source: Source) -> Iterator[Text]:
    found = _earlier(source).sort(-(pl.col("share") - pl.col("before")).abs(), "class")
    name, before, share = found["name", "before", "share"].row(0)
    text = f"The share that changed most is that of “{name}”, from {before:.1%} to {share:.1%}."
    is_same = f"{before:.1%}" == f"{share:.1%}"
    yield Text(
        "No share has changed." if is_same else text, f"Since version {source.record.linked_to}."
    )


def changes(source: Source) -> Iterator[Table]:
    found, record = _earlier(source), source.record
    columns = {
        f"Version {number}": pl.Series([f"{share:.1%}" for share in found[column]])
        for number, column in ((record.linked_to, "before"), (record.number, "share"))
    }
    note = "A class keeps the number of the earlier one that it is most like."
    yield Table(
        "The classes' shares", found.select(Class="name", **columns), note, figures=[*columns]
    )


def how_to_read(source: Source) -> list[Text]:
    words = source.words
    return [
        Text(
            f"They summarise patterns of {words.responses}. Views that vary by degrees are cut "
            f"into classes too, and other {words.items} would give other classes.",
            "Classes need not be natural groups.",
        ),
        Text(
            f"Each {words.subject} has a chance of being in each class. The shares allow for "
            "that, so they differ from a count by the likeliest class.",
            "Membership is uncertain.",
        ),
        Text(
            "The largest class of the first fit is class 1, and a refresh keeps the numbers. "
            "Classes of separate fits cannot be matched by number.",
            "The numbers are only names.",
        ),
    ]


def how_many(source: Source) -> Iterator[Block]:
    words = source.words
    if not source.has_check("class_gain"):
        text = "Not checked, as that takes a fit for each. The command sqlirt check makes them."
        yield Text(text, "Other numbers of classes.")
        return
    found = source.frame(
        f"SELECT classes, bic, smallest_share, gain, gain_se FROM {source.call('class_gain')}"
    )
    best, most = found.sort("bic")["classes"][0], len(found)
    more = " That is the most that were tried, so more may do better still." * (best == most)
    yield Text(f"Of 1 to {most} latent classes, BIC prefers {best}.{more}", "How many classes.")
    gains = [
        gain and f"{decimal(gain, 0)} ± {decimal(1.96 * se, 0)}"
        for gain, se in found["gain", "gain_se"].rows()
    ]
    columns: dict[str, Any] = {
        "Classes": "classes",
        "BIC": pl.col("bic").round().cast(pl.Int64),
        "Smallest share": pl.Series([f"{share:.1%}" for share in found["smallest_share"]]),
        "Gain": pl.Series(gains, dtype=pl.String, strict=False),
    }
    note = (
        f"A lower BIC is better. The gain is in the log likelihood of held-out {words.responses}, "
        "over one class fewer, with its 95% margin."
    )
    yield Table("By the number of classes", found.select(**columns), note, figures=[*columns])


def not_checked(source: Source) -> Iterator[Text]:
    words = source.words
    checks = [f"{words.items} that depend on each other", f"single {words.subjects} that fit badly"]
    text = f"For classes, sqlirt does not look for {' or for '.join(checks)}."
    if source.record.method == "gibbs":
        text += " The chains are not stored, so none is drawn."
    yield Text(text, "Not checked.")


def what_was_fitted(source: Source) -> Iterator[Text]:
    record, words = source.record, source.words
    source.statements.append(f"FROM {source.own('versions', None)}")
    kinds = classes.shares(source)["kind"]
    meanings = {
        "class": f"a latent class has its own chance of each {words.response} to each {words.item}",
        "spatial": f"spatial {words.subjects} follow a {record.link} item response model",
        "inattentive": f"inattentive ones give every {words.response} equally often",
    }
    yield Text(
        f"The model takes each {words.subject} to be of one kind, and learns how common each is: "
        f"{joined([text for kind, text in meanings.items() if kind in kinds])}. Apart from that, "
        f"one {words.response} is taken to say nothing about another."
    )
    starts = source.frame(f"SELECT starts FROM {source.call('information_criteria')}").item()
    intervals = "Gibbs sampling" if record.method == "gibbs" else "the curvature at that maximum"
    text = (
        f"It is a finite mixture of {components(source)}, fitted by EM from "
        f"{counted(starts, 'random start')}. The intervals come from {intervals}."
    )
    text += " Survey weights count throughout." * record.weighted
    if record.specification["votes"].get("where"):
        text += f" A filter chose which {words.responses} were read."
    yield Text(text)


def subjects(source: Source) -> Iterator[Table]:
    if not source.individuals:
        return
    words, names = source.words, classes.shares(source).select("class", kind="name")
    rows = source.frame(
        "SELECT subject, name, party, ideology, class, probability, n_votes\n"
        f"FROM {source.call('memberships')} WHERE is_likeliest"
    )
    rows = source.named(rows).join(names, "class", maintain_order="left")
    if source.record.dims:
        query = f"SELECT subject, theta, lower, upper FROM {source.call('scores')}"
        rows = rows.join(source.frame(query), "subject", maintain_order="left")
    rows = rows.sort("class", -pl.col("probability"), maintain_order=True)
    who, is_named = capital(words.subject), rows["name"].is_not_null().any()
    figures = {"Chance": pl.Series(map(chance, rows["probability"]))}
    columns: dict[str, Any] = {
        who: "label" if is_named else "subject",
        "Key": "subject" if is_named else None,
        "Party": "party",
        "Ideology": "ideology",
        "Likeliest class": "kind",
        **figures,
        "Score, if spatial": estimate("theta", "\n") if source.record.dims else None,
        capital(words.responses): "n_votes",
    }
    filters = [Filter.of("Class", rows["kind"], names["kind"].to_list())]
    if len(parties := rows["party"].drop_nulls().unique().sort()) > 1:
        filters.append(Filter.of("Party", rows["party"], parties.to_list()))
    yield Table(
        f"Classes of the {words.subjects}",
        rows.select(**columns),
        figures=[*figures, "Score, if spatial"],
        search="Name or key" if is_named else "Key",
        searched=[who],
        keys=["Key"],
        filters=filters,
    )


def items(source: Source) -> Iterator[Block]:
    words, lines = source.words, classes.rates(source)
    if len(lines) > MAX_REPORT_ROWS:
        yield Text(f"A report lists up to {MAX_REPORT_ROWS:,} chances. An export has all.")
        return
    table, names = _across(source, lines, {capital(words.item): "label"}, "probability")
    yield Table(
        f"The chance of {classes.answered(source)} in each class",
        table,
        "Each chance has its 95% interval in brackets.",
        figures=names,
        search="Text or key",
        searched=[capital(words.item)],
    )
