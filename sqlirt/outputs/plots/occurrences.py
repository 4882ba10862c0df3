"""Accounts and words by position."""

from typing import Any

import polars as pl

from sqlirt.outputs.plots.direction import scale_title
from sqlirt.outputs.plots.figure import ACCENT, Figure, Mark, Panel, Scale, span
from sqlirt.outputs.plots.items import MOST_NAMED, in_rows
from sqlirt.outputs.plots.source import Source, Unsuited
from sqlirt.outputs.plots.text import interval_tip

_NAMED = 30
_MOST_MARKS = 1500


def placed(source: Source) -> pl.DataFrame:
    """`item, label, n_votes, level, place, lower, upper`. An account's place is its position, and a
    word's its slope."""
    if not (likelihood := source.record.occurrence):
        raise Unsuited("Only accounts and words have a position. Plot discriminations.")
    name = "beta" if likelihood.is_count else "position"
    found = source.frame(
        f"SELECT item, -tau AS level, {name} AS place, {name}_lower AS lower, "
        f"{name}_upper AS upper\nFROM {source.call('items')}"
    )
    labels = source.all_items().select("item", "label", "text", "n_votes")
    return found.join(labels, on="item", maintain_order="left")


def at_the_ends(source: Source, count: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Those that are most surely low, and most surely high. A rare one can have any estimate."""
    found = placed(source).filter(pl.col("n_votes") >= source.fewest)
    low = found.filter(pl.col("upper") < 0).sort("upper", "item")
    high = found.filter(pl.col("lower") > 0).sort(-pl.col("lower"), "item")
    return low.head(count), high.head(count)


def positions(source: Source, items: Any = None) -> Figure:
    """Accounts or words with 95% intervals: the most followed, or those that mark the two ends."""
    found, words, is_count = placed(source), source.words, source.likelihood == "counts"
    title = f"Where the {words.items} stand"
    if items is not None:
        found, which = found.join(source.items(items, MOST_NAMED), on="item", how="semi"), ""
    elif len(found) <= _NAMED:
        which = ""
    elif is_count:
        title = f"The {words.items} that mark each end"
        which = f" Of the {len(found):,}, these lean most surely to each side."
        found = pl.concat(at_the_ends(source, _NAMED // 2))
    else:
        which = f" Of the {len(found):,}, these are the {_NAMED} most followed."
        found = found.sort(-pl.col("n_votes"), "item").head(_NAMED)
    if found.is_empty():
        raise Unsuited("No word leans clearly to one side. Name some with items.")
    name, meaning = axis_of(source)
    rows = in_rows(found, "place", name, scale_title(source, 1, name), words.item)
    return Figure(title, f"{meaning}{which} Lines are 95% intervals.", rows)


def popularity(source: Source) -> Figure:
    """Each account or word by its position and by how common it is. Over 1,500 are sampled."""
    every, words = placed(source), source.words
    is_count = source.likelihood == "counts"
    height = pl.col("level") if is_count else pl.col("n_votes")
    found = every.with_columns(height=height).drop("text").sort(-pl.col("height"), "item")
    note = f"Each mark is one {words.item}."
    if len(found) > _MOST_MARKS:
        half = _MOST_MARKS // 2
        found = pl.concat([found[:half], found[half:].gather_every(-(-len(found) // half))])
        note += f" Of the {len(every):,}, it shows the {half:,} commonest and a sample of the rest."
    if is_count:
        note += f" Rare {words.items} say little, so their slopes stay near zero."
    found = found.with_columns(interval_tip("label", "place"))
    size, opacity = (6, 0.6) if len(found) < 300 else (4, 0.35)
    dots = Mark(
        "dot",
        found,
        x="place",
        y="height",
        colour=ACCENT,
        size=size,
        opacity=opacity,
        has_tips=True,
    )
    name, meaning = axis_of(source)
    x = Scale(scale_title(source, 1, name), span(found["place"]))
    y = Scale(
        "Log frequency, against the average" if is_count else "Followers", span(found["height"])
    )
    title = f"The {words.items} by {name.lower()} and {'frequency' if is_count else 'followers'}"
    return Figure(title, f"{note} {meaning}", Panel(x, y, [dots], 320))


def axis_of(source: Source) -> tuple[str, str]:
    """What an item's place is called, and what it means."""
    words = source.words
    if source.likelihood == "counts":
        return "Slope", (
            f"Above zero, {words.subjects} with higher scores use the {words.item} more. At 0.7, "
            "one unit of score doubles its rate against the average one's."
        )
    return "Position", (
        f"The position is the score at which a {words.subject} is likeliest to follow the "
        f"{words.item}."
    )
