"""The short tables of a report."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from sqlirt.outputs.plots import groups, terms
from sqlirt.outputs.plots.source import Source, Unsuited
from sqlirt.outputs.plots.text import between, capital, chance, estimate
from sqlirt.outputs.plots.wording import counted
from sqlirt.outputs.report.blocks import Block, Table, Text

_MOST_PARTIES = 20


def ranked(source: Source) -> pl.DataFrame:
    query = (
        "SELECT subject, name, rank, rank_lower, rank_upper, p_lowest, p_median, p_highest\n"
        f"FROM {source.call('ranks', term=source.term(None))} r ORDER BY r.rank, subject"
    )
    return source.named(source.frame(query))


def ranks(source: Source) -> Iterator[Table]:
    found, words = ranked(source), source.words
    columns: dict[str, Any] = {
        capital(words.subject): "label",
        "Rank": "rank",
        "95% range": pl.format("{} to {}", "rank_lower", "rank_upper"),
        "Chance of being the median": pl.Series(map(chance, found["p_median"])),
    }
    title, note = (
        f"Ranks{source.on(1)}{words.in_term(source.term(None))}",
        "Ranks count from the lowest score.",
    )
    yield Table(title, found.select(**columns), note, figures=list(columns)[1:])


def parties(source: Source, dim: int = 1) -> Iterator[Table]:
    term, words = source.term(None), source.words
    found = groups.summaries(source, "party", term, dim).filter(pl.col("n") >= source.fewest)
    if found.is_empty():
        return
    columns: dict[str, Any] = {
        "Party": pl.col("value").fill_null(groups.NOT_GIVEN),
        capital(words.subjects): "n",
        "Mean": "mean",
        "95% interval": between(),
        "Median": "median",
        "SD": "sd",
    }
    note = (
        f"A score that rests on few {words.responses} leans toward the centre. These figures allow "
        "for that, so they can differ from averages of the scores."
    )
    if len(found) > _MOST_PARTIES:
        note += f" These are the {_MOST_PARTIES} largest of {len(found):,} parties."
    shown = found.top_k(_MOST_PARTIES, by="n").sort("mean").select(**columns)
    title = f"The parties{source.on(dim)}{words.in_term(term)}"
    yield Table(title, shown, note, figures=["95% interval"])


def crosstab(source: Source, by: str | None = None) -> Iterator[Table]:
    """The figures of the plots `trend` and `polarization`."""
    cells, names, _ = terms.crosstab(source, by)
    words = source.words
    table = pl.DataFrame({"term": source.terms})
    lines = cells.select("term", "label", cell=estimate("mean", "\n")).partition_by("label")
    note = "Each mean has its 95% interval in brackets."
    if by is None:
        try:
            gaps = terms.gaps(source).select(
                "term", cell=estimate("gap", "\n"), label="Gap: " + pl.col("label")
            )
            lines += gaps.partition_by("label")
        except Unsuited:
            pass
    headings = [capital(words.term)]
    for place, line in enumerate(lines):
        column = line.select("term", pl.col("cell").alias(str(place)))
        table = table.join(column, on="term", how="left", maintain_order="left")
        label = line["label"][0]
        headings.append(f"{label} (group)" if label in headings else label)
    if table.null_count().sum_horizontal().item():
        note += " A cell is empty where its group is absent or too small."
    title = f"Means{source.on(1)} by {' and '.join([*names, words.term])}"
    table.columns = headings
    yield Table(title, table, note, figures=headings[1:])


def left_out(source: Source) -> Iterator[Block]:
    record, words = source.record, source.words
    read = record.n_votes + record.n_dropped
    text = (
        f"Of {counted(read, words.response)} read, {record.n_dropped:,} "
        f"({record.n_dropped / read:.1%}) were not used."
    )
    yield Text(text if record.n_dropped else f"Every {words.response} read was used.", "Data.")
    if not source.value(f"SELECT EXISTS (FROM {source.own('dropped', None)})"):
        return
    found = source.frame(
        "SELECT reason, nullif(sum(n_votes), 0)::BIGINT AS n_votes,\n"
        "    nullif(count(DISTINCT subject), 0) AS subjects,\n"
        "    nullif(count(DISTINCT item), 0) AS items\n"
        f"FROM {source.call('dropped')} GROUP BY reason ORDER BY 2 DESC NULLS LAST, 1"
    )
    columns: dict[str, Any] = {
        "Reason": pl.Series([_explained(source, reason) for reason in found["reason"]]),
        capital(words.responses): "n_votes",
        capital(words.subjects): "subjects",
        capital(words.items): "items",
    }
    yield Table("What was left out", found.select(**columns))


def _explained(source: Source, reason: str) -> str:
    words = source.words
    if (code := reason.removeprefix("missing code ")) != reason:
        meaning = words.meanings.get(code)
        if meaning is None or meaning.lower() == code:
            return f"The code “{meaning or code}”, which was declared missing"
        return f"{capital(meaning)} (code {code})"
    plain = {
        "no response": words.meanings.get("", f"No {words.response} was recorded"),
        "zero": "Zeros, which count the same whether they are listed or not",
        "added to a repeat": "Added to another line of the same pair",
        "repeat": f"The same {words.response} was listed again",
        "replaced by a later vote": f"Replaced by a later {words.response}",
        "unanimous": f"Unanimous {words.items}, which tell no one apart",
        "item without votes": f"{capital(words.items)} with no usable {words.response}",
        "subject without votes": f"{capital(words.subjects)} with no usable {words.response}",
        "no subject": f"The {words.subject} was not given",
        "no item": f"The {words.item} was not given",
        "no term": f"The {words.term} was not given",
    }
    return plain.get(reason, capital(reason))
