"""What the items measure, and how well the model describes them."""

from typing import Any

import polars as pl

from sqlirt.outputs.plots.bins import counted_bins, histogram
from sqlirt.outputs.plots.colours import ordered
from sqlirt.outputs.plots.figure import WIDTH, Figure
from sqlirt.outputs.plots.marks import (
    ACCENT,
    INK,
    TIP,
    Rows,
    Spec,
    axis,
    fixed,
    interval_tip,
    layer,
    legend,
    panels,
    span,
    text,
)
from sqlirt.outputs.plots.source import ITEM_LABEL, Source, Unsuited, among, in_term

MOST_NAMED = 60
MOST_CURVES = 12
MOST_PAIRED = 45  # 990 pairs

_MOST_LEVELS = 7
_NAMED = pl.col("response").str.replace(r"^(-?\d+)$", "Response $1")


def discriminations(
    source: Source, items: Any = None, *, term: Any = None, dim: int = 1, width: int = WIDTH
) -> Figure:
    """The items' slopes with 95% intervals, or a histogram of over 60."""
    term, dim = None if term is None else source.term(term), source.dim(dim)
    rows = source.call("items", term=term, dim=dim)
    if items is not None:
        rows += f" WHERE {among('item', source.items(items, MOST_NAMED)['item'])}"
    count = source.value(f"SELECT count(*) FROM {rows}")
    if not count:
        raise Unsuited(f"No such item belongs to the term {term!r} alone. Leave term out.")
    where = "" if source.record.dims == 1 else f" on dimension {dim}"
    title = f"Item discriminations{where}{in_term(term)}"
    scale = f"Slope{where}"
    answer = "a higher response" if source.record.ordinal else "a yes"
    note = (
        "The further a slope is from zero, the more sharply the item divides the scale. "
        f"Above zero, {answer} goes with a higher score."
    )
    if count > MOST_NAMED:
        note = f"All {count:,} items. {note}"
        return Figure(title, note, histogram(counted_bins(source, "beta", rows), scale, width))
    slopes = source.frame(
        f"SELECT {ITEM_LABEL} AS label,\n    beta, beta_lower AS lower, beta_upper AS upper\n"
        f"FROM {rows}\nORDER BY beta, item"
    )
    slopes = slopes.with_row_index("row").with_columns(interval_tip("label", "beta"))
    named = Rows(slopes["label"].to_list(), width, 22 if count <= 15 else 16)
    zero = pl.DataFrame({"beta": [0.0]})
    layers = [
        layer(zero, "rule", {"color": INK}, x="beta"),
        layer(
            slopes,
            "rule",
            {"color": ACCENT, "strokeWidth": 1.5, "opacity": 0.6},
            x="lower",
            x2="upper",
            y=named.y(),
        ),
        layer(
            slopes,
            "circle",
            {"color": ACCENT, "size": 50, "opacity": 1},
            x="beta",
            y=named.y(),
            tooltip=TIP,
        ),
    ]
    domain = span(slopes["lower"], slopes["upper"], zero["beta"])
    return Figure(title, f"{note} Lines are 95% intervals.", named.chart(layers, scale, domain))


def curves(source: Source, items: Any = None, *, dim: int = 1, width: int = WIDTH) -> Figure:
    """Characteristic curves with the observed shares. By default, six items from weak to sharp."""
    dim = source.dim(dim)
    note = (
        "Lines are the model's probabilities. Dots are the observed shares among subjects with "
        "similar scores, with 95% intervals."
    )
    is_default = items is None
    chosen = source.items(_typical(source, dim) if is_default else items, MOST_CURVES, dim)
    found = [_curve_and_shares(source, item, dim) for item in chosen["item"]]
    domain = span(*(frame["theta"] for pair in found for frame in pair), margin=0.01)
    levels = chosen["n_levels"].to_numpy().max()
    x_title = "Ideal point" if source.record.dims == 1 else f"Dimension {dim}"
    x = axis("theta", x_title, 4, domain=domain, nice=False)
    colour: Spec = {"value": ACCENT}
    if levels == 2:
        found = [(line.filter(level=1), shares.filter(level=1)) for line, shares in found]
        y_title = "Share of the higher" if source.record.ordinal else "Share of yes"
    elif levels > _MOST_LEVELS:
        found = [(_mean(line, "probability"), _mean(shares, "observed")) for line, shares in found]
        y_title = "Mean response"
        note = (
            "Lines are the mean response that the model expects, from the lowest (0%) to the "
            "highest (100%). Dots are the observed means among subjects with similar scores."
        )
    else:
        found = [(line.with_columns(_NAMED), shares.with_columns(_NAMED)) for line, shares in found]
        fullest_first = sorted((line.sort("level") for line, _ in found), key=len, reverse=True)
        labels = pl.concat(fullest_first)["response"].unique(maintain_order=True).to_list()
        colour, y_title = ordered(labels, "response", width - 70), "Share"
    if is_default:
        note += " The items range from the weakest to the sharpest."
    if source.record.dims > 1:
        note += " The lines follow this dimension alone."
    y = axis("probability", y_title, 3, domain=[0, 1], format=".0%")
    charts = []
    for line, shares in found:
        layers = [
            layer(line, "line", {"strokeWidth": 2}, x=x, y=y, color=colour),
            layer(shares, "circle", {"size": 32, "opacity": 1}, x=x, y="observed", color=colour),
        ]
        if "lower" in shares:
            bars = layer(
                shares, "rule", {"opacity": 0.45}, x=x, y="lower", y2="upper", color=colour
            )
            layers.insert(1, bars)
        charts.append({"layer": layers, "height": 120})
    return Figure(
        "Characteristic curves",
        note,
        panels(charts, chosen["label"].to_list(), width, 165 if width < 500 else 220),
    )


def item_pairs(
    source: Source, items: Any = None, *, term: Any = None, width: int = WIDTH
) -> Figure:
    """Observed against predicted correlations of pairs of items. Over 45 items are sampled."""
    term = source.term(term) if items is None or term is not None else None
    answered = (
        f"SELECT item FROM {source.call('items', term=term)} WHERE n_votes >= {source.fewest}"
    )
    keys = offered = source.frame(answered, is_shown=False)["item"].to_list()
    if items is not None:
        keys = offered = source.items(items, MOST_PAIRED)["item"].to_list()
    if len(offered) < 2:
        raise Unsuited("There are not two items to correlate. Give other items or another term.")
    if len(offered) > MOST_PAIRED:
        keys = [offered[place * len(offered) // MOST_PAIRED] for place in range(MOST_PAIRED)]
    is_all = len(keys) == source.record.n_items
    every = source.item_pairs(None if is_all else tuple(keys), term if items is not None else None)
    pairs = every.filter(pl.col("n") >= source.fewest).drop_nulls(["observed", "expected"])
    if pairs.is_empty():
        raise Unsuited("No two items have enough subjects in common to be correlated.")
    source.statements.append(f"-- after sqlirt check\nFROM {source.call('item_pairs')}")
    kinds = ["Within the predicted range", "Outside it"]
    shown = pairs.reverse().select(
        "observed",
        "expected",
        kind=pl.when("outside").then(pl.lit(kinds[1])).otherwise(pl.lit(kinds[0])),
        tip=pl.format(
            "{} and {}: {} observed, {} predicted",
            "item_a",
            "item_b",
            fixed("observed"),
            fixed("expected"),
        ),
    )
    domain = span(shown["observed"], shown["expected"])
    key = legend(kinds, width - 60)
    style: Spec = {
        "color": text("kind", scale={"domain": kinds, "range": ["#8fb7bb", "#c2570c"]}, legend=key),
        "shape": text("kind", scale={"domain": kinds, "range": ["circle", "diamond"]}, legend=key),
    }
    layers = [
        layer(
            shown,
            "point",
            {"filled": True, "size": 32, "opacity": 0.7},
            x=axis("expected", "Predicted correlation", domain=domain, nice=False),
            y=axis("observed", "Observed correlation", domain=domain, nice=False),
            tooltip=TIP,
            **style,
        ),
        layer(
            pl.DataFrame({"at": domain}), "line", {"color": INK, "strokeWidth": 1}, x="at", y="at"
        ),
    ]
    note = (
        "Each mark is a pair of items. A pair far from the diagonal shares something that the "
        "scale does not capture. About one in twenty falls outside its range by chance."
    )
    if len(keys) < len(offered):
        note += f" These are the pairs among {len(keys)} of the {len(offered):,} items."
    chart = {"layer": layers, "height": min(width - 60, 380)}
    return Figure(f"Item correlations, observed and predicted{in_term(term)}", note, chart)


def _mean(frame: pl.DataFrame, share: str) -> pl.DataFrame:
    """The mean level at each `theta`, as a share of the highest."""
    mean = (pl.col(share) * pl.col("level")).sum() / pl.col(share).sum() / pl.max("level")
    return frame.group_by("theta").agg(mean.alias(share)).sort("theta")


def _typical(source: Source, dim: int) -> list[str]:
    """Among the better answered items, six at even ranks of discrimination."""
    query = f"""
        SELECT item FROM {source.call("items", dim=dim)}
        QUALIFY n_votes >= median(n_votes) OVER () / 2 ORDER BY abs(beta), item
    """
    keys = source.frame(query, is_shown=False)["item"]
    return [keys[round(place * (len(keys) - 1) / 5)] for place in range(6)]


def _curve_and_shares(source: Source, item: str, dim: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    votes = source.value(
        f"SELECT n_votes FROM {source.call('items')} WHERE {among('item', [item])}"
    )
    bins = max(1, min(10, votes // max(3, 2 * source.fewest)))
    line = source.frame(
        "SELECT level, response, theta, probability\n"
        f"FROM {source.call('item_curves', item=item, dim=dim, points=61)}"
    )
    shares = source.frame(
        "SELECT level, response, theta, observed, lower, upper\n"
        f"FROM {source.call('item_shares', item=item, dim=dim, bins=bins)}\n"
        f"WHERE n >= {source.fewest}"
    )
    return line, shares
