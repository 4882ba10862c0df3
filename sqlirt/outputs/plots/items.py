"""What the items measure, and how well the model describes them."""

from typing import Any

import polars as pl

from sqlirt.outputs.plots.bins import binned, histogram
from sqlirt.outputs.plots.colours import ordered
from sqlirt.outputs.plots.figure import ACCENT, INK, Entry, Figure, Mark, Panel, Rows, Scale, span
from sqlirt.outputs.plots.source import Source, Unsuited
from sqlirt.outputs.plots.text import capital, estimate, fixed, interval_tip

MOST_NAMED = 60
MOST_CURVES = 12
MOST_PAIRED = 45  # 990 pairs

_MOST_LEVELS = 7


def discriminations(source: Source, items: Any = None, *, term: Any = None, dim: int = 1) -> Figure:
    """The items' slopes with 95% intervals, or a histogram of over 60."""
    term, dim, words = None if term is None else source.term(term), source.dim(dim), source.words
    slopes = source.measuring(dim, term)
    if items is not None:
        chosen = source.items(items, MOST_NAMED)
        source.check_measured(chosen["item"], dim)
        slopes = slopes.join(chosen, on="item", how="semi")
    if slopes.is_empty():
        raise Unsuited(f"No such item belongs to the term {term!r} alone. Leave term out.")
    where = source.on(dim)
    title = f"How sharply the {words.items} divide{where}{words.in_term(term)}"
    scale = f"Slope{where}"
    note = (
        f"The further a slope is from zero, the more sharply the {words.item} divides the scale. "
        f"Above zero, {words.yes} goes with a higher score."
    )
    if len(slopes) > MOST_NAMED:
        panel = histogram(binned(slopes["beta"]), scale, words.items)
        return Figure(title, f"All {len(slopes):,} {words.items}. {note}", panel)
    rows = in_rows(slopes, "beta", "Slope", scale, words.item)
    return Figure(title, f"{note} Lines are 95% intervals.", rows)


def in_rows(items: pl.DataFrame, value: str, name: str, scale: str, item: str) -> Rows:
    """Each item's `value` as a dot on its interval, in order, beside a line at zero."""
    items = items.sort(value, "item").drop("text").with_row_index("row")
    items = items.with_columns(interval_tip("label", value))
    zero = pl.DataFrame({value: [0.0]})
    marks = [
        Mark("rule", zero, x=value, colour=INK, size=1),
        Mark("rule", items, x="lower", x2="upper", colour=ACCENT, opacity=0.6),
        Mark("dot", items, x=value, colour=ACCENT, size=7, has_tips=True),
    ]
    x = Scale(scale, span(items["lower"], items["upper"], zero[value]))
    figures = items.select(estimate(value).alias(f"{name} (95% interval)"))
    return Rows(items["label"].to_list(), x, marks, 20, heading=capital(item), figures=figures)


def curves(source: Source, items: Any = None, *, dim: int = 1) -> Figure:
    """Characteristic curves with the observed shares. By default, six items from weak to sharp."""
    dim, words = source.dim(dim), source.words
    note = (
        f"Lines are the model's probabilities. Dots are the observed shares among {words.subjects} "
        "with similar scores, with 95% intervals."
    )
    chosen = source.items(_typical(source, dim) if items is None else items, MOST_CURVES, dim)
    source.check_measured(chosen["item"], dim)
    lines, shares = _curves_and_shares(source, chosen, dim)
    x_title = "Ideal point" if source.record.dims == 1 else capital(source.dimension(dim))
    x = Scale(x_title, span(lines["theta"], shares["theta"], margin=0.01))
    levels, colour, legend = chosen["n_levels"].to_numpy().max(), pl.lit(ACCENT), []
    if levels == 2:
        lines, shares = lines.filter(level=1), shares.filter(level=1)
        y_title = "Share of the higher" if source.record.ordinal else f"Share “{words.levels[1]}”"
    elif levels > _MOST_LEVELS:
        lines, shares = _mean(lines, "probability"), _mean(shares, "observed")
        y_title = f"Mean {words.response}"
        note = (
            f"Lines are the mean {words.response} that the model expects, from the lowest (0%) to "
            f"the highest (100%). Dots are the observed means among {words.subjects} with similar "
            "scores."
        )
    else:
        fullest_first = lines.sort(-pl.len().over("item").cast(pl.Int64), "item", "level")
        codes = fullest_first["response"].unique(maintain_order=True).to_list()
        legend = [
            entry._replace(shape="circle") for entry in ordered(response_names(source, codes))
        ]
        colour = pl.col("response").replace_strict(codes, [entry.colour for entry in legend])
        y_title = "Share"
    if items is None:
        note += f" The {words.items} range from the weakest to the sharpest."
        if _bent(source):
            note = f"{note[:-1]}, and on the last ones both ends stand against the middle."
    if source.record.dims > 1 and not source.dimensions:
        note += " The lines follow this dimension alone."
    lines, shares = (frame.with_columns(colour=colour, series="level") for frame in (lines, shares))
    y, panels = Scale(y_title, [-0.02, 1.02], is_share=True), []
    for item, label in chosen["item", "label"].rows():
        line, dots = lines.filter(item=item), shares.filter(item=item)
        marks = [Mark("line", line, x="theta", y="probability", size=2)]
        if "lower" in dots:
            marks.append(Mark("rule", dots, x="theta", y="lower", y2="upper", size=1, opacity=0.45))
        marks.append(Mark("dot", dots, x="theta", y="observed", size=5.5))
        panels.append(Panel(x, y, marks, 120, title=label))
    return Figure("Characteristic curves", note, panels, legend)


def response_names(source: Source, codes: list[str]) -> list[str]:
    """As the source wrote them. The store keeps codes in lower case."""
    meanings, noun = source.words.meanings, source.words.response.capitalize()
    names = [meanings.get(code, code) for code in codes]
    if len(set(names)) < len(names):
        names = [f"{name} ({code})" for name, code in zip(names, codes, strict=True)]
    return [f"{noun} {name}" if name.lstrip("-").isdecimal() else name for name in names]


def item_pairs(source: Source, items: Any = None, *, term: Any = None) -> Figure:
    """Observed against predicted correlations of pairs of items. Over 45 items are sampled."""
    term, words = source.term(term) if items is None or term is not None else None, source.words
    answered = source.all_items(term=term).filter(pl.col("n_votes") >= source.fewest)
    keys = offered = answered["item"].to_list()
    if items is not None:
        keys = offered = source.items(items, MOST_PAIRED)["item"].to_list()
    if len(offered) < 2:
        raise Unsuited("There are not two items to correlate. Give other items or another term.")
    if len(offered) > MOST_PAIRED:
        keys = [offered[place * len(offered) // MOST_PAIRED] for place in range(MOST_PAIRED)]
    every = source.version.item_pairs(
        items=None if len(keys) == source.record.n_items else keys,
        term=None if items is None else term,
    )
    pairs = every.filter(pl.col("n") >= source.fewest).drop_nulls(["observed", "expected"])
    if pairs.is_empty():
        raise Unsuited("No two items have enough subjects in common to be correlated.")
    source.statements.append(f"-- after sqlirt check\nFROM {source.call('item_pairs')}")
    inside = Entry("Within the predicted range", "#8fb7bb")
    outside = Entry("Outside it", "#c2570c", "diamond")
    shown = pairs.reverse().select(
        "observed",
        "expected",
        colour=pl.when("outside").then(pl.lit(outside.colour)).otherwise(pl.lit(inside.colour)),
        shape=pl.when("outside").then(pl.lit(outside.shape)).otherwise(pl.lit(inside.shape)),
        tip=pl.format(
            "{} and {}: {} observed, {} predicted",
            *("item_a", "item_b", fixed("observed"), fixed("expected")),
        ),
    )
    domain = span(shown["observed"], shown["expected"])
    marks = [
        Mark("dot", shown, x="expected", y="observed", size=5.5, opacity=0.7, has_tips=True),
        Mark("line", pl.DataFrame({"at": domain}), x="at", y="at", colour=INK, size=1),
    ]
    note = (
        f"Each mark is a pair of {words.items}. A pair far from the diagonal shares something that "
        f"the scale does not capture. Of these {len(pairs):,}, {pairs['outside'].sum():,} are "
        "outside their range, where chance would put up to one in twenty."
    )
    if len(keys) < len(offered):
        note += f" They are the pairs among {len(keys)} of the {len(offered):,} {words.items}."
    x, y = Scale("Predicted correlation", domain), Scale("Observed correlation", domain)
    title = f"Correlations of {words.items}, observed and predicted{words.in_term(term)}"
    return Figure(title, note, Panel(x, y, marks, 320), [inside, outside])


def _mean(frame: pl.DataFrame, share: str) -> pl.DataFrame:
    """The mean level at each `theta`, as a share of the highest."""
    mean = (pl.col(share) * pl.col("level")).sum() / pl.col(share).sum() / pl.max("level")
    return frame.group_by("item", "theta").agg(mean.alias(share), level=0).sort("theta")


def _typical(source: Source, dim: int) -> list[str]:
    """Among the better answered items with any dissent, six at even ranks of discrimination."""
    answered = source.measuring(dim).filter(pl.col("n_votes") >= pl.median("n_votes") / 2)
    query = f"SELECT item FROM {source.own('item_estimates')} AND minority = 0"
    divided = answered.join(source.frame(query, is_shown=False), on="item", how="anti")
    keys = (divided if len(divided) else answered).sort(pl.col("beta").abs(), "item")["item"]
    bent = _bent(source)
    keys, last = keys.filter(~keys.is_in(bent) | (len(keys) <= len(bent))), 5 - len(bent)
    return [keys[round(place * (len(keys) - 1) / last)] for place in range(last + 1)] + bent


def _bent(source: Source) -> list[str]:
    """Up to three items of the shape "ends", the surest first."""
    if source.likelihood != "unfolding":
        return []
    query = (
        f"SELECT item FROM {source.call('items')} WHERE shape = 'ends' "
        "ORDER BY abs(bend) / bend_sd DESC, item LIMIT 3"
    )
    return source.frame(query, is_shown=False)["item"].to_list()


def _curves_and_shares(
    source: Source, chosen: pl.DataFrame, dim: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    lines, shares = [], []
    for item, votes in chosen["item", "n_votes"].rows():
        bins = max(1, min(10, votes // max(3, 2 * source.fewest)))
        lines.append(
            source.frame(
                "SELECT item, level, response, theta, probability\n"
                f"FROM {source.call('item_curves', item=item, dim=dim, points=61)}"
            )
        )
        shares.append(
            source.frame(
                "SELECT item, level, response, theta, observed, lower, upper\n"
                f"FROM {source.call('item_shares', item=item, dim=dim, bins=bins)}\n"
                f"WHERE n >= {source.fewest}"
            )
        )
    return pl.concat(lines), pl.concat(shares)
