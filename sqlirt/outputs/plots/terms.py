"""Subjects and parties over the terms."""

from itertools import cycle
from typing import Any

import polars as pl

from sqlirt.outputs.plots.colours import SERIES, Parties
from sqlirt.outputs.plots.figure import WIDTH, Figure
from sqlirt.outputs.plots.marks import (
    ACCENT,
    FAINT,
    INK,
    TIP,
    Spec,
    axis,
    fixed,
    interval_tip,
    layer,
    margin_labels,
    own_colour,
    span,
    term_axis,
    text,
)
from sqlirt.outputs.plots.source import Source, Unsuited, among
from sqlirt.outputs.plots.subjects import told_apart

MOST_CAREERS = 20
_MOST_IN_THE_BACKGROUND = 1500
_MOST_PARTIES = 5
_POOLED = " This static model gives each subject one score, so only turnover moves the lines."


def careers(source: Source, subjects: Any = None, *, dim: int = 1, width: int = WIDTH) -> Figure:
    """Ideal points over the terms, with 95% bands and the median. It needs a dynamic model."""
    dim = source.dim(dim)
    if not source.record.dynamic:
        raise Unsuited(
            "A static model gives each subject one score, so it has no careers to draw. "
            "Fit with walk_variance, or plot trend."
        )
    _needs_terms(source)
    scores = source.call("scores", dim=dim)
    note = "Bands are 95% intervals, and the dashed line is each term's median."
    if subjects is None:
        keys, is_everyone = _notable(source, dim)
        who = "the last term's subjects" if is_everyone else "long careers from across the scale"
        note += f" In colour are {who}."
    else:
        keys = source.subjects(subjects, MOST_CAREERS)
    lines = source.frame(
        "SELECT subject, last(coalesce(name, subject)) OVER (PARTITION BY subject) AS label,\n"
        f"    term, theta, lower, upper\nFROM {scores}\nWHERE {among('subject', keys)}"
    )
    lines = told_apart(lines).rename({"subject": "series"})
    lines = lines.with_columns(
        colour=pl.col("series").replace_strict(dict(zip(keys, cycle(SERIES))))
    )
    middle = source.frame(
        f"SELECT term, median AS theta FROM {source.call('scores_by_term', dim=dim)}"
    ).with_columns(label=pl.lit("Median"), colour=pl.lit(INK), series=pl.lit(None, pl.String))
    rest = None
    if (
        source.record.n_rows <= _MOST_IN_THE_BACKGROUND
        and len(set(keys)) < source.record.n_subjects
    ):
        rest = source.frame(
            "SELECT subject AS series, coalesce(name, subject) AS tip, term, theta, lower, upper\n"
            f"FROM {scores}\nWHERE NOT {among('subject', keys)}"
        )
        note += " The others are in grey."
    chart = _lines(source, lines, source.scale_title(dim), width, 420, middle, rest)
    return Figure("Careers", note, chart)


def trend(source: Source, *, dim: int = 1, width: int = WIDTH) -> Figure:
    """The mean of each large party over the terms, or of all subjects where there are none."""
    dim = source.dim(dim)
    _needs_terms(source)
    parties = Parties(source)
    table = source.table("ideal_points" if source.record.dynamic else "term_labels")
    largest = source.frame(
        f"SELECT party FROM {table} WHERE {source.here} AND party IS NOT NULL GROUP BY party "
        f"HAVING count(DISTINCT subject) >= {source.fewest} "
        f"ORDER BY count(*) DESC, party LIMIT {_MOST_PARTIES}",
        is_shown=False,
    )
    bounds, intervals = source.interval("mean", "mean_lower AS lower, mean_upper AS upper")
    lines = pl.concat(
        source.frame(
            f"SELECT term, n, mean AS theta, {bounds}\n"
            f"FROM {source.call('scores_by_term', party=party, dim=dim)}"
        ).with_columns(
            series=pl.lit(party or ""),
            label=pl.lit(party or "Mean"),
            colour=pl.lit(parties.colour(party)),
        )
        for party in largest["party"].to_list() or [None]
    ).filter(pl.col("n") >= source.fewest, pl.col("theta").is_not_null())
    if lines.is_empty():
        raise Unsuited(f"No term has a group of {source.fewest} subjects.")
    whose = "Party means" if len(largest) else "The mean ideal point"
    note = f"Bands are {intervals}." + ("" if source.record.dynamic else _POOLED)
    chart = _lines(source, lines, f"Mean {source.scale_title(dim).lower()}", width, 280)
    return Figure(f"{whose} over the terms", note, chart)


def polarization(
    source: Source, *, left: Any = None, right: Any = None, dim: int = 1, width: int = WIDTH
) -> Figure:
    """The gap between two parties' means over the terms, with its 95% interval."""
    dim = source.dim(dim)
    _needs_terms(source)
    if source.value(f"SELECT count(DISTINCT party) < 2 FROM {source.call('scores')}"):
        raise Unsuited("Polarization needs two parties. Name the column of parties when you fit.")
    bounds, intervals = source.interval("gap", "lower, upper")
    gaps = source.frame(
        f'SELECT term, "left", "right", gap, {bounds}\n'
        f"FROM {source.call('polarization', left=left, right=right, dim=dim)}\n"
        f"WHERE gap IS NOT NULL AND least(n_left, n_right) >= {source.fewest}"
    )
    if gaps.is_empty():
        raise Unsuited("No term has enough subjects of both parties. Give left and right.")
    gaps = gaps.with_columns(pair=pl.format("{} less {}", "right", "left"))
    gaps = gaps.with_columns(label=pl.format("{}, {}", "term", "pair"))
    gaps = gaps.with_columns(interval_tip("label", "gap"))
    x = term_axis(source.terms, width)
    y = axis("lower", "Gap between the party means", zero=True)
    by_pair = {"x": x, "detail": text("pair")}
    layers = [
        layer(gaps, "area", {"color": ACCENT, "opacity": 0.2}, y=y, y2="upper", **by_pair),
        layer(gaps, "rule", {"color": ACCENT, "opacity": 0.4}, x=x, y="lower", y2="upper"),
        layer(gaps, "line", {"color": ACCENT, "strokeWidth": 2.5}, y="gap", **by_pair),
        layer(
            gaps, "circle", {"color": ACCENT, "size": 30, "opacity": 1}, x=x, y="gap", tooltip=TIP
        ),
    ]
    spells = gaps.group_by("pair", maintain_order=True).agg(pl.first("term"))
    which = [f"{pair} (from {term})" if len(spells) > 1 else pair for pair, term in spells.rows()]
    if len(which) > 3:
        which[2:] = [f"and {len(which) - 2} other pairs"]
    note = f"{'; '.join(which)}. The band shows {intervals}."
    note += "" if source.record.dynamic else _POOLED
    return Figure("Polarization over the terms", note, {"layer": layers, "height": 240})


def _needs_terms(source: Source) -> None:
    if len(source.terms) < 2:
        raise Unsuited(
            f"This plot needs two terms or more, and this version has {len(source.terms)}. "
            "Name the column of terms when you fit, or plot distribution."
        )


def _notable(source: Source, dim: int) -> tuple[list[str], bool]:
    """The last term's subjects if they are few, or else long careers spread over the scale."""
    last = f"{source.call('scores', term=source.terms[-1], dim=dim)} WHERE n_votes > 0"
    is_everyone = source.value(f"SELECT count(*) FROM {last}") <= len(SERIES)
    query = f"SELECT subject FROM {last} ORDER BY theta, subject"
    if not is_everyone:
        query = f"""
            SELECT arg_max(subject, (terms, abs(theta), subject)) AS subject
            FROM (
                SELECT subject, theta, least(5, floor(
                    6 * (theta - min(theta) OVER ()) / (max(theta) OVER () - min(theta) OVER ())
                )) AS band
                FROM {last}
            )
            JOIN (
                SELECT subject, count(*) AS terms FROM {source.call("scores")}
                WHERE n_votes > 0 GROUP BY subject
            ) USING (subject)
            GROUP BY band ORDER BY band
        """
    return source.frame(query, is_shown=False)["subject"].to_list(), is_everyone


def _lines(
    source: Source,
    lines: pl.DataFrame,
    title: str,
    width: int,
    height: int,
    middle: pl.DataFrame | None = None,
    rest: pl.DataFrame | None = None,
) -> Spec:
    """Each `series` with its band, and its `label` in the margin at the end of a leader."""
    extras = [frame["theta"] for frame in (middle, rest) if frame is not None]
    domain = span(lines["lower"], lines["upper"], *extras)
    x = term_axis(source.terms, width - 100)
    each = {"x": x, "detail": text("series"), "color": own_colour()}
    lines = lines.with_columns(
        tip=pl.format("{}, {}: {}", "label", "term", fixed("theta")),
        order=pl.col("term").replace_strict(
            {term: n for n, term in enumerate(source.terms)}, default=0
        ),
    )
    y = axis("lower", title, domain=domain, nice=False)
    layers = [
        layer(lines, "area", {"opacity": 0.15}, y=y, y2="upper", **each),
        layer(lines, "line", {"strokeWidth": 2}, y="theta", **each),
    ]
    if rest is not None:
        grey = {"color": FAINT, "strokeWidth": 1}
        rest = rest.drop("lower", "upper")
        layers.insert(
            0, layer(rest, "line", grey, x=x, y="theta", detail=text("series"), tooltip=TIP)
        )
    ends = lines.sort("order").group_by("series", maintain_order=True).last()
    if middle is not None:
        dashed = {"color": INK, "strokeWidth": 1.5, "strokeDash": [4, 3]}
        layers.append(layer(middle, "line", dashed, x=x, y="theta"))
        ends = pl.concat([ends, middle.tail(1)], how="diagonal_relaxed")
    layers.append(
        layer(ends, "circle", {"size": 30, "opacity": 1}, x=x, y="theta", color=own_colour())
    )
    return {"layer": layers + margin_labels(ends, x, domain, width, height), "height": height}
