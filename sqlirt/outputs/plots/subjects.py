"""Where individual subjects stand."""

from typing import Any

import numpy as np
import polars as pl

from sqlirt.outputs.plots.colours import Parties
from sqlirt.outputs.plots.direction import scale_title
from sqlirt.outputs.plots.figure import ACCENT, INK, Entry, Figure, Mark, Panel, Rows, Scale, span
from sqlirt.outputs.plots.source import Source, Unsuited, among
from sqlirt.outputs.plots.text import estimate, interval_tip
from sqlirt.spec.values import one_of

MOST_NAMED = 120
MOST_POINTS = 600
MOST_DENSITIES = 30
INNER_SHARE = 0.66

_MOST_PRINTED = 30
_NAMED_OF_MANY = 15
_GRID = 160


def ideal_points(
    source: Source,
    *,
    term: Any = None,
    party: Any = None,
    subjects: Any = None,
    names: bool | None = None,
    dim: int = 1,
) -> Figure:
    """Ideal points in order, with 95% intervals. Over 600 are averaged by percentile."""
    one_of("names", names, (None, False, True))
    term, dim, words = source.term(term), source.dim(dim), source.words
    chosen, count = _chosen(source, term, party, subjects, dim)
    title, scale = f"Ideal points{words.in_term(term)}", scale_title(source, dim)
    if count > MOST_POINTS:
        if names:
            raise Unsuited(
                f"{count:,} subjects are too many to name; {MOST_POINTS} is the most. "
                "Choose some with party, term or subjects."
            )
        return _percentiles(source, chosen, count, title, scale)
    points, legend = _listed(source, chosen)
    x = Scale(scale, span(points["lower"], points["upper"]))
    note = f"Each mark is the estimate of one {words.subject}, and its line the 95% interval."
    if names or (names is None and count <= MOST_NAMED):
        marks = [
            Mark("rule", points, x="lower", x2="upper", opacity=0.55),
            Mark("dot", points, x="theta", size=7.5, has_tips=True),
        ]
        rows = _rows(source, points, x, marks, 26 if count <= 15 else 16)
        return Figure(title, note, rows, legend)
    points = points.with_columns(rank=pl.col("row") + 1)
    marks = [
        Mark("rule", points, x="lower", x2="upper", y="rank", size=1, opacity=0.55),
        Mark("dot", points, x="theta", y="rank", size=4.5, has_tips=True),
    ]
    labels = None
    if names is None:
        named = points[np.linspace(0, count - 1, _NAMED_OF_MANY).round().astype(int)]
        labels = named.select("label", "colour", x="upper", y="rank")
        note += f" Of the {count}, {len(named)} are named, at even ranks."
    y = Scale("Rank, from the lowest", [count * 1.02 + 1, 1 - count * 0.02])
    return Figure(title, note, Panel(x, y, marks, min(520, 15 * count + 30), labels=labels), legend)


def densities(
    source: Source, *, term: Any = None, party: Any = None, subjects: Any = None, dim: int = 1
) -> Figure:
    """The posterior density of each member of a small body, with 66% and 95% intervals."""
    term, dim, words = source.term(term), source.dim(dim), source.words
    chosen, count = _chosen(source, term, party, subjects, dim)
    if count > MOST_DENSITIES:
        raise Unsuited(
            f"Densities suit up to {MOST_DENSITIES} subjects, and there are {count:,}. Choose "
            "some with party, term or subjects, or plot ideal_points or distribution."
        )
    points, legend = _listed(source, chosen)
    domain = span(points["lower"] - points["sd"], points["upper"] + points["sd"])
    each = [source.call("draws", term=term, dim=dim)]
    if party is not None or subjects is not None:
        each = [source.call("draws", term=term, dim=dim, subject=key) for key in points["subject"]]
    draws = source.frame("\nUNION ALL ".join(f"SELECT subject, theta FROM {call}" for call in each))
    inner = draws.group_by("subject").agg(
        inner_lower=pl.col("theta").quantile((1 - INNER_SHARE) / 2, "linear"),
        inner_upper=pl.col("theta").quantile((1 + INNER_SHARE) / 2, "linear"),
    )
    points = points.join(inner, on="subject", maintain_order="left").with_columns(base=0.15)
    curves = pl.concat(
        _smoothed(point, draws.filter(subject=point["subject"])["theta"].to_numpy(), domain)
        for point in points.iter_rows(named=True)
    )
    marks = [
        Mark("area", curves, x="theta", y="top", y2="base", opacity=0.3),
        Mark("rule", points, x="lower", x2="upper", y="base"),
        Mark("rule", points, x="inner_lower", x2="inner_upper", y="base", size=4.5),
        Mark("dot", points, x="theta", y="base", colour=INK, size=8, is_hollow=True, has_tips=True),
    ]
    note = (
        f"Each curve shows where one {words.subject} plausibly stands, drawn to the same height. "
        "Dots are the estimates, thick lines the 66% intervals, and thin lines the 95% intervals."
    )
    if not source.record.draws_stored:
        note += " The curves are normal approximations."
    x = Scale(scale_title(source, dim), domain)
    rows = _rows(source, points, x, marks, 44 if count <= 12 else 30)
    legend = [entry._replace(shape="square") for entry in legend]
    return Figure(f"Posterior densities{words.in_term(term)}", note, rows, legend)


def _rows(source: Source, points: pl.DataFrame, x: Scale, marks: list[Mark], height: int) -> Rows:
    figures = pl.DataFrame()
    if len(points) <= _MOST_PRINTED:
        figures = points.select(estimate("theta").alias("Score (95% interval)"))
    heading = source.words.subject.capitalize()
    return Rows(points["label"].to_list(), x, marks, height, heading=heading, figures=figures)


def _chosen(
    source: Source, term: str | None, party: Any, subjects: Any, dim: int
) -> tuple[str, int]:
    """The end of a query for the subjects asked for, and their number."""
    chosen = f"{source.call('scores', term=term, party=party, dim=dim)} WHERE n_votes > 0"
    if party is None and subjects is None:
        return chosen, source.count(term)
    keys = [] if subjects is None else source.subjects(subjects, MOST_POINTS)
    if keys:
        chosen += f" AND {among('subject', keys)}"
    count = source.value(f"SELECT count(*) FROM {chosen}")
    if count < max(1, len(set(keys))):
        who = "Some of those subjects are not" if keys else "No subject is"
        raise Unsuited(
            f"{who} among the voters{'' if party is None else f' of the party {party!r}'}"
            f"{source.words.in_term(term)}. Give another term or party."
        )
    return chosen, count


def _listed(source: Source, chosen: str) -> tuple[pl.DataFrame, list[Entry]]:
    points = source.frame(
        f"SELECT subject, name, party, theta, sd, lower, upper\nFROM {chosen}\n"
        "ORDER BY theta, subject"
    )
    points = source.named(points).with_row_index("row").with_columns(interval_tip("label", "theta"))
    return Parties(source).painted(points)


def _smoothed(point: dict[str, Any], draws: np.ndarray, domain: list[float]) -> pl.DataFrame:
    counts, edges = np.histogram(draws, _GRID, (domain[0], domain[1]))
    places = (edges[1:] + edges[:-1]) / 2
    silverman = 1.06 * point["sd"] * len(draws) ** -0.2
    bandwidth = max(silverman, (places[1] - places[0]) / 2)
    density = np.exp(-0.5 * (np.subtract.outer(places, places) / bandwidth) ** 2) @ counts
    curve = pl.DataFrame({"theta": places, "top": point["base"] + 0.8 * density / density.max()})
    shared = {"base": point["base"], "row": point["row"], "series": point["row"]}
    return curve.with_columns(colour=pl.lit(point["colour"]), **shared)


def _percentiles(source: Source, chosen: str, count: int, title: str, scale: str) -> Figure:
    slices = source.frame(f"""
        SELECT least(100, floor(100 * below) + 1) AS percentile, sum(w * theta) / sum(w) AS theta,
            sum(w * lower) / sum(w) AS lower, sum(w * upper) / sum(w) AS upper
        FROM (
            SELECT theta, lower, upper, coalesce(weight, 1) AS w,
                (sum(w) OVER (ORDER BY theta, subject) - w / 2) / sum(w) OVER () AS below
            FROM {chosen} AND w > 0
        )
        GROUP BY percentile ORDER BY percentile
    """).with_columns(label=pl.format("Percentile {}", pl.col("percentile").cast(pl.Int32)))
    slices = slices.with_columns(interval_tip("label", "theta"), colour=pl.lit(ACCENT))
    marks = [
        Mark("rule", slices, x="lower", x2="upper", y="percentile", size=2, opacity=0.4),
        Mark("dot", slices, x="theta", y="percentile", size=4.5, has_tips=True),
    ]
    subjects = source.words.subjects
    note = (
        f"The {count:,} {subjects} in order, a hundredth at a time: their mean estimate, and the "
        "mean ends of their own 95% intervals."
    )
    x = Scale(scale, span(slices["lower"], slices["upper"]))
    return Figure(title, note, Panel(x, Scale(f"Percentile of {subjects}", [101, 0]), marks, 400))
