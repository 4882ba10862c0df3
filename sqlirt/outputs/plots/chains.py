"""Whether the chains of a Gibbs fit agree."""

from typing import Any

import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.outputs.plots.colours import SERIES
from sqlirt.outputs.plots.figure import WIDTH, Figure
from sqlirt.outputs.plots.marks import INK, Spec, axis, layer, legend, panels, text
from sqlirt.outputs.plots.source import ITEM_LABEL, Source, Unsuited, among

MOST_PANELS = 12
_SHOWN = 4
_POINTS_A_TRACE = 1000
_RANK_BINS = 15


def traces(
    source: Source,
    subjects: Any = None,
    *,
    items: Any = None,
    term: Any = None,
    dim: int = 1,
    width: int = WIDTH,
) -> Figure:
    """Each chain's draws of ideal points, or of the slopes of `items`. By default, the worst."""
    found, which = _parameters(source, subjects, items, term, dim)
    each = source.record.n_draws // source.record.n_chains
    charts = []
    for _, draws in found:
        count = source.value(f"SELECT count(*) FROM ({draws})")
        frame = source.frame(
            f"SELECT chain, (draw - 1) % {each} + 1 AS step, value\nFROM ({draws})\n"
            "QUALIFY row_number() OVER (PARTITION BY chain ORDER BY draw) "
            f"% {-(-count // _POINTS_A_TRACE)} = 0\nORDER BY chain, step"
        )
        line = layer(
            _named(frame),
            "line",
            {"strokeWidth": 0.8, "opacity": 0.75},
            x=axis("step", "Stored draw", 4, nice=False),
            y=axis("value", which, 4),
            color=_colour(source, width),
        )
        charts.append({"layer": [line], "height": 110})
    note = "Chains that agree overlap, and none drifts." + _choice(subjects, items)
    return Figure("Traces of the chains", note, panels(charts, [t for t, _ in found], width, 300))


def chain_ranks(
    source: Source,
    subjects: Any = None,
    *,
    items: Any = None,
    term: Any = None,
    dim: int = 1,
    width: int = WIDTH,
) -> Figure:
    """Rank plots: how each chain's draws rank among those of all chains."""
    found, _ = _parameters(source, subjects, items, term, dim)
    even = pl.DataFrame({"share": [1 / _RANK_BINS]})
    charts = []
    for _, draws in found:
        counts = source.frame(
            "SELECT chain, bin, count(*) / sum(count(*)) OVER (PARTITION BY chain) AS share\n"
            f"FROM (SELECT chain, ntile({_RANK_BINS}) OVER (ORDER BY value, draw) AS bin\n"
            f"    FROM ({draws}))\nGROUP BY chain, bin"
        )
        grid = counts.select("chain").unique().join(counts.select("bin").unique(), how="cross")
        frame = grid.join(counts, on=["chain", "bin"], how="left").sort("chain", "bin")
        frame = frame.select(
            "chain", pl.col("share").fill_null(0), rank=(pl.col("bin") - 0.5) / _RANK_BINS
        )
        layers = [
            layer(
                _named(frame),
                "line",
                {"interpolate": "step", "strokeWidth": 1.5},
                x=axis("rank", "Rank among all draws", 4, domain=[0, 1], format=".0%"),
                y=axis("share", "Share of draws", 3, zero=True, format=".0%"),
                color=_colour(source, width),
            ),
            layer(even, "rule", {"color": INK, "strokeDash": [4, 3]}, y="share"),
        ]
        charts.append({"layer": layers, "height": 110})
    note = "Chains that agree all stay near the dashed line." + _choice(subjects, items)
    return Figure(
        "Rank plots of the chains", note, panels(charts, [t for t, _ in found], width, 300)
    )


def worst_items(source: Source, dim: int = 1) -> list[str]:
    query = (
        f"SELECT item FROM {source.call('items', dim=dim)} "
        f"ORDER BY rhat DESC NULLS LAST, item LIMIT {_SHOWN}"
    )
    return source.frame(query, is_shown=False)["item"].to_list()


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
        "SELECT subject, coalesce(name, subject), term, rhat "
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
        for key, name, when, rhat in points.rows()
    ], "Ideal point"


def _slopes(source: Source, items: Any, dim: int) -> list[tuple[str, str]]:
    record, table = source.record, source.table("_item_draws")
    if not source.value(f"SELECT EXISTS (FROM {table} WHERE serial = {record.serial})"):
        raise Unsuited("It has no draws of items, which exports and old refreshes leave out.")
    found = source.frame(
        f"SELECT {ITEM_LABEL}, rhat, item_index FROM {source.table('item_estimates')} "
        f"WHERE serial = {record.serial} AND dim = {dim} "
        f"AND {among('item', source.items(items, MOST_PANELS)['item'])} ORDER BY rhat DESC, item",
        is_shown=False,
    )
    each = record.n_draws // record.n_chains
    return [
        (
            _title(label, rhat),
            f"SELECT (draw - 1) // {each} + 1 AS chain, draw, value::DOUBLE AS value FROM {table} "
            f"WHERE serial = {record.serial} AND item_index = {index} AND part = {dim}",
        )
        for label, rhat, index in found.rows()
    ]


def _title(label: str, rhat: float | None) -> str:
    return label if rhat is None else f"{label} (R-hat {rhat:.3f})"


def _choice(subjects: Any, items: Any) -> str:
    is_default = subjects is None and items is None
    return " These are the ideal points with the highest R-hat." if is_default else ""


def _named(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(chain=pl.format("Chain {}", pl.col("chain").cast(pl.Int32)))


def _colour(source: Source, width: int) -> Spec:
    names = [f"Chain {chain + 1}" for chain in range(source.record.n_chains)]
    scale = {
        "domain": names,
        "range": [SERIES[0], SERIES[1], SERIES[3], SERIES[5], SERIES[2], SERIES[4], *SERIES[6:]],
    }
    return text("chain", scale=scale, legend=legend(names, width - 50, symbolStrokeWidth=3))
