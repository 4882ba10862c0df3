"""The few sentences that a report opens with."""

from collections.abc import Iterator

import polars as pl

from sqlirt.outputs.plots import groups, terms
from sqlirt.outputs.plots.direction import poles
from sqlirt.outputs.plots.source import Source
from sqlirt.outputs.plots.text import between, capital, chance, decimal, joined
from sqlirt.outputs.report.blocks import Table, Text
from sqlirt.outputs.report.summaries import ranked

_MOST_RANKED = 1000  # the largest chambers. In a crowd, no one is the median.
_RIVAL = 0.05  # the least chance of being the median that is worth a name


def ends_and_median(source: Source) -> Iterator[Text]:
    term, words = source.term(None), source.words
    is_crowd = source.count(term) > _MOST_RANKED or (source.is_sample and not source.has("name"))
    if not source.individuals or is_crowd or source.count(term) < 3:
        return
    ranks = ranked(source)
    low, high = ranks.row(0, named=True), ranks.row(-1, named=True)
    ends = [f"most {pole}" for pole in poles(source) or ()] or ["lowest", "highest"]
    when = "" if term is None else f"In {words.term_name(term)}, "
    text = (
        f"{when}{low['label']} has the {ends[0]} score{_first_dimension(source)}, and "
        f"{high['label']} the {ends[1]}. Allowing for uncertainty, the chance that each is truly "
        f"the furthest out is {chance(low['p_lowest'])} and {chance(high['p_highest'])}."
    )
    yield Text(text, "The ends.")
    (first, best), *others = ranks.sort(-pl.col("p_median"), "rank")["label", "p_median"].rows()[:3]
    text = (
        f"The likeliest median {words.subject}{source.on(1) * bool(source.dimensions)} is {first}, "
        f"with a chance of {chance(best)}."
    )
    if rivals := [f"{label} ({chance(p)})" for label, p in others if p >= _RIVAL]:
        text += f" Next {'comes' if len(rivals) == 1 else 'come'} {joined(rivals)}."
    if len(ranks) % 2 == 0:
        text += f" Among {len(ranks):,}, two share the middle, so no chance is over half."
    elif best < 0.5:
        text += f" The {words.responses} do not settle it."
    yield Text(text, "The median.")


def parties(source: Source) -> Iterator[Text]:
    return (_parties(source, dim) for dim in source.main_dims)


def _parties(source: Source, dim: int) -> Text:
    gaps, words = terms.gaps(source, dim=dim), source.words
    where = source.on(dim) if source.dimensions else _first_dimension(source)
    last = gaps.row(-1, named=True)
    when = f"in {words.term_name(last['term'])}, " if len(source.terms) > 1 else ""
    text = capital(
        f"{when}the mean of the {last['right']} {words.subjects} lies {decimal(last['gap'])} above "
        f"that of the {last['left']} {words.subjects}{where} "
        f"(95% interval {_interval(last)})."
    )
    if dim == 1 and source.record.specification.get("model", {}).get("scale") != "prior":
        text += f" One unit is about the standard deviation of all {words.subjects}."
    if len(same := gaps.filter(label=last["label"])) > 1:
        first = same.row(0, named=True)
        text += (
            f" In {words.term_name(first['term'])}, the gap was {decimal(first['gap'])} "
            f"({_interval(first)})."
        )
    return Text(text, "The parties.")


def ideologies(source: Source) -> Iterator[Text]:
    if not source.has("ideology"):
        return
    found = groups.summaries(source, "ideology", source.term(None), 1).drop_nulls(["value", "mean"])
    found = found.filter(pl.col("n") >= max(source.fewest, found["n"].sum() / 50)).sort("mean")
    if len(found) > 1:
        low, high = (
            f"{decimal(end['mean'])} for “{end['value']}” ({_interval(end)})"
            for end in found[[0, -1]].to_dicts()
        )
        yield Text(
            f"The larger groups' means{_first_dimension(source)} run from {low} to {high}.",
            "By ideology.",
        )


def sharpest_item(source: Source) -> Iterator[Text]:
    """A survey's answer. A legislature has hundreds of roll calls that divide it perfectly."""
    if source.individuals and not source.is_sample:
        return
    words, found = source.words, source.all_items()
    # The surer end of the interval, since an item with few responses can have any slope.
    surely = pl.max_horizontal("lower", -pl.col("upper"))
    label, slope = found.sort(-surely, "item")["label", "beta"].row(0)
    ends = [f"a more {pole}" for pole in poles(source) or ()] or ["a lower", "a higher"]
    text = (
        f"The {words.item} that most clearly divides the {words.subjects}"
        f"{_first_dimension(source)} is “{label}”. {capital(words.yes)} there goes with "
        f"{ends[slope > 0]} score."
    )
    yield Text(text, "What divides them.")


def correlations(source: Source) -> Iterator[Table]:
    if source.dimensions:
        found = source.frame(
            f"SELECT level, mean, lower, upper FROM {source.call('hyperparameters')}"
        ).select(Dimensions="level", Correlation="mean", **{"95% interval": between()})
        note = f"These are of the {source.words.subjects}' true positions, and not of their scores."
        yield Table("How the dimensions go together", found, note, figures=["95% interval"])


PARTS = [ends_and_median, parties, ideologies, sharpest_item]


def _interval(line: dict[str, float]) -> str:
    return f"{decimal(line['lower'])} to {decimal(line['upper'])}"


def _first_dimension(source: Source) -> str:
    return (
        source.on(1) if source.dimensions else " on the first dimension" * (source.record.dims > 1)
    )
