"""Whether the chains of a Gibbs fit agree."""

from typing import Any

import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.outputs.plots.colours import SERIES
from sqlirt.outputs.plots.figure import INK, Entry, Figure, Mark, Panel, Scale, span
from sqlirt.outputs.plots.source import Source, Unsuited, among

MOST_PANELS = 12
_SHOWN = 4
_POINTS_A_TRACE = 1000
_RANK_BINS = 15
_SIDES = (-0.499, 0.499)  # of a bin, in its width
_COLOURS = [SERIES[place] for place in (0, 1, 3, 5, 2, 4, 6, 7, 8)]


def traces(
    source: Source,
    subjects: Any = None,
    *,
    items: Any = None,
    term: Any = None,
    dim: int = 1,
) -> Figure:
    """Each chain's draws of ideal points, or of the slopes of `items`. By default, the worst."""
    found, which = _parameters(source, subjects, items, term, dim)
    each = source.record.n_draws // source.record.n_chains
    panels = []
    for title, draws in found:
        count = source.value(f"SELECT count(*) FROM ({draws})")
        frame = source.frame(
            f"SELECT chain, (draw - 1) % {each} + 1 AS step, value\nFROM ({draws})\n"
            "QUALIFY row_number() OVER (PARTITION BY chain ORDER BY draw) "
            f"% {-(-count // _POINTS_A_TRACE)} = 0\nORDER BY chain, step"
        )
        line = Mark("line", _painted(frame), x="step", y="value", size=0.8, opacity=0.75)
        x, y = Scale("Stored draw", [0, each]), Scale(which, span(frame["value"]))
        panels.append(Panel(x, y, [line], 110, title=title))
    note = "Chains that agree overlap, and none drifts." + _choice(subjects, items)
    return Figure("Traces of the chains", note, panels, _legend(source), narrowest=300)


def chain_ranks(
    source: Source,
    subjects: Any = None,
    *,
    items: Any = None,
    term: Any = None,
    dim: int = 1,
) -> Figure:
    """Rank plots: how each chain's draws rank among those of all chains."""
    found, _ = _parameters(source, subjects, items, term, dim)
    even = pl.DataFrame({"share": [1 / _RANK_BINS]})
    panels = []
    for title, draws in found:
        counts = source.frame(
            "SELECT chain, bin, count(*) / sum(count(*)) OVER (PARTITION BY chain) AS share\n"
            f"FROM (SELECT chain, ntile({_RANK_BINS}) OVER (ORDER BY value, draw) AS bin\n"
            f"    FROM ({draws}))\nGROUP BY chain, bin"
        )
        grid = counts.select("chain").unique().join(counts.select("bin").unique(), how="cross")
        frame = grid.join(counts, on=["chain", "bin"], how="left").sort("chain", "bin")
        frame = frame.select(
            "chain", "bin", pl.col("share").fill_null(0), rank=(pl.col("bin") - 0.5) / _RANK_BINS
        )
        steps = pl.concat(frame.with_columns(pl.col("rank") + side / _RANK_BINS) for side in _SIDES)
        marks = [
            Mark("line", _painted(steps.sort("chain", "bin", "rank")), x="rank", y="share"),
            Mark("rule", even, y="share", colour=INK, size=1, is_dashed=True),
        ]
        x = Scale("Rank among all draws", [0, 1], is_share=True)
        y = Scale("Share of draws", [0, 1.1 * span(frame["share"])[1]], is_share=True)
        panels.append(Panel(x, y, marks, 110, title=title))
    note = "Chains that agree all stay near the dashed line." + _choice(subjects, items)
    return Figure("Rank plots of the chains", note, panels, _legend(source), narrowest=300)


def worst_items(source: Source, dim: int = 1) -> list[str]:
    items = source.measuring(dim).sort(-pl.col("rhat"), "item", nulls_last=True)
    return items["item"].head(_SHOWN).to_list()


def _parameters(
    source: Source, subjects: Any, items: Any, term: Any, dim: int
) -> tuple[list[tuple[str, str]], str]:
    """Each panel's title and query of `chain, draw, value`, and what the values are."""
    record, dim = source.record, source.dim(dim)
    if record.method == "em":
        raise Unsuited("EM runs no chains. Fit with Gibbs to plot them.")
    if items is not None:
        if subjects is not None or term is not None:
            raise SqlirtError("items is given with subjects or term. Give one or the other.")
        return _slopes(source, items, dim), "Slope"
    if subjects is None:
        term = None if term is None else source.term(term)
        chosen = f"ORDER BY rhat DESC NULLS LAST, subject LIMIT {_SHOWN}"
    else:
        term, keys = (
            None if term is None else source.term(term),
            source.subjects(subjects, MOST_PANELS),
        )
        chosen = (
            f"WHERE {among('subject', keys)} "
            "QUALIFY row_number() OVER (PARTITION BY subject ORDER BY rhat DESC) = 1 ORDER BY theta"
        )
    points = source.frame(
        "SELECT subject, name, term, rhat "
        f"FROM {source.call('scores', term=term, dim=dim)} {chosen}",
        is_shown=False,
    )
    if subjects is not None and len(points) < len(set(keys)):
        raise Unsuited(f"Some of those subjects have no score in the term {term!r}. Give another.")
    return [
        (
            _title(f"{name}, {when}" if record.dynamic else name, rhat),
            "SELECT chain, draw, theta AS value FROM "
            + source.call("draws", subject=key, term=when if record.dynamic else None, dim=dim),
        )
        for key, name, when, rhat in source.named(points)["subject", "label", "term", "rhat"].rows()
    ], "Ideal point"


def _slopes(source: Source, items: Any, dim: int) -> list[tuple[str, str]]:
    record, table = source.record, source.table("_item_draws")
    if not source.value(f"SELECT EXISTS (FROM {table} WHERE serial = {record.serial})"):
        raise Unsuited("It has no draws of items, which exports and old refreshes leave out.")
    chosen = source.items(items, MOST_PANELS, dim)
    source.check_measured(chosen["item"], dim)
    indices = source.frame(
        f"SELECT item, item_index FROM {source.own('item_estimates')} "
        f"AND {among('item', chosen['item'])}",
        is_shown=False,
    )
    found = chosen.join(indices, on="item").sort(-pl.col("rhat"), "item")
    each = record.n_draws // record.n_chains
    return [
        (
            _title(label, rhat),
            f"SELECT (draw - 1) // {each} + 1 AS chain, draw, value::DOUBLE AS value FROM {table} "
            f"WHERE serial = {record.serial} AND item_index = {index} AND part = {dim}",
        )
        for label, rhat, index in found["label", "rhat", "item_index"].rows()
    ]


def _title(label: str, rhat: float | None) -> str:
    return label if rhat is None else f"{label} (R-hat {rhat:.3f})"


def _choice(subjects: Any, items: Any) -> str:
    is_default = subjects is None and items is None
    return " These are the ideal points with the highest R-hat." if is_default else ""


def _painted(frame: pl.DataFrame) -> pl.DataFrame:
    colours = pl.Series(_COLOURS).gather((frame["chain"].cast(pl.Int64) - 1) % len(_COLOURS))
    return frame.with_columns(series="chain", colour=colours)


def _legend(source: Source) -> list[Entry]:
    chains = range(source.record.n_chains)
    return [Entry(f"Chain {n + 1}", _COLOURS[n % len(_COLOURS)], "square") for n in chains]
