"""Where individual subjects stand."""

from typing import Any

import numpy as np
import polars as pl
from scipy.ndimage import gaussian_filter1d

from sqlirt.outputs.plots.colours import Parties
from sqlirt.outputs.plots.figure import WIDTH, Figure
from sqlirt.outputs.plots.marks import (
    ACCENT,
    INK,
    TIP,
    Rows,
    axis,
    interval_tip,
    layer,
    number,
    span,
    text,
)
from sqlirt.outputs.plots.source import Source, Unsuited, among, in_term
from sqlirt.spec.values import one_of

MOST_NAMED = 120
MOST_POINTS = 600
MOST_DENSITIES = 30
_GRID = 160


def ideal_points(
    source: Source,
    *,
    term: Any = None,
    party: Any = None,
    subjects: Any = None,
    names: bool | None = None,
    dim: int = 1,
    width: int = WIDTH,
) -> Figure:
    """Ideal points in order, with 95% intervals. Over 600 are averaged by percentile."""
    one_of("names", names, (None, False, True))
    term, dim = source.term(term), source.dim(dim)
    chosen, count = _chosen(source, term, party, subjects, dim)
    title, scale = f"Ideal points{in_term(term)}", source.scale_title(dim)
    if count > MOST_POINTS:
        if names:
            raise Unsuited(
                f"{count:,} subjects are too many to name; {MOST_POINTS} is the most. "
                "Choose some with party, term or subjects."
            )
        return _percentiles(source, chosen, count, title, scale)
    parties = Parties(source)
    points = _listed(source, parties, chosen)
    domain = span(points["lower"], points["upper"])
    note = "Each mark is a subject's estimate, and its line the 95% interval."
    is_named = names or (names is None and count <= MOST_NAMED)
    if is_named:
        rows = Rows(points["label"].to_list(), width, 26 if count <= 15 else 15)
    else:
        height = min(15, max(1.5, 520 / count))
        places = np.linspace(
            0, count - 1, int(count * height) // 20 if names is None else 0
        ).round()
        labels = [label if row in places else "" for row, label in enumerate(points["label"])]
        rows = Rows(labels, width, height)
        if names is None:
            note += f" Of the {count}, {len(places)} are named, at even ranks."
    colour, y = parties.channels(points, width - rows.room - 20, shaped=True), rows.y()
    line = {"strokeWidth": 1.5 if is_named else 1, "opacity": 0.55}
    dot = {"filled": True, "size": 55 if is_named else 18, "opacity": 1}
    layers = [
        layer(points, "rule", line, x="lower", x2="upper", y=y, color=colour["color"]),
        layer(points, "point", dot, x="theta", y=y, tooltip=TIP, **colour),
    ]
    return Figure(title, note, rows.chart(layers, scale, domain))


def densities(
    source: Source,
    *,
    term: Any = None,
    party: Any = None,
    subjects: Any = None,
    dim: int = 1,
    width: int = WIDTH,
) -> Figure:
    """The posterior density of each member of a small body, such as a court."""
    term, dim = source.term(term), source.dim(dim)
    chosen, count = _chosen(source, term, party, subjects, dim)
    if count > MOST_DENSITIES:
        raise Unsuited(
            f"Densities suit up to {MOST_DENSITIES} subjects, and there are {count:,}. Choose "
            "some with party, term or subjects, or plot ideal_points or distribution."
        )
    parties = Parties(source)
    points = _listed(source, parties, chosen)
    domain = span(points["lower"] - points["sd"], points["upper"] + points["sd"])
    step = float(f"{(domain[1] - domain[0]) / _GRID:.2g}")
    each = [source.call("draws", term=term, dim=dim)]
    if party is not None or subjects is not None:
        each = [source.call("draws", term=term, dim=dim, subject=key) for key in points["subject"]]
    counts = source.frame(
        f"SELECT subject, round(theta / {step})::BIGINT AS bin, count(*) AS draws\n"
        f"FROM ({' UNION ALL '.join(f'FROM {call}' for call in each)})\nGROUP BY ALL"
    )
    curves = pl.concat(
        _smoothed(point, counts.filter(subject=point["subject"]), step, domain)
        for point in points.iter_rows(named=True)
    )
    rows = Rows(points["label"].to_list(), width, 44 if count <= 12 else 30)
    colour = parties.channels(points, width - rows.room - 20)
    points = points.with_columns(base=pl.col("row") + 0.35)
    area = {"opacity": 0.35, "orient": "vertical"}
    by_row = {"detail": text("row"), **colour}
    layers = [
        layer(curves, "area", area, x="theta", y=rows.y("top"), y2="base", **by_row),
        layer(
            points, "rule", {"strokeWidth": 2}, x="lower", x2="upper", y=rows.y("base"), **colour
        ),
        layer(
            points,
            "circle",
            {"size": 50, "opacity": 1, "color": INK},
            x="theta",
            y=rows.y("base"),
            tooltip=TIP,
        ),
    ]
    note = (
        "Each curve shows where a subject plausibly stands, drawn to the same height. "
        "Dots are the estimates, and lines the 95% intervals."
    )
    if not source.record.draws_stored:
        note += " The curves are normal approximations."
    chart = rows.chart(layers, source.scale_title(dim), domain)
    return Figure(f"Posterior densities{in_term(term)}", note, chart)


def _chosen(
    source: Source, term: str | None, party: Any, subjects: Any, dim: int
) -> tuple[str, int]:
    """The end of a query for the subjects asked for, and their number."""
    chosen = f"{source.call('scores', term=term, party=party, dim=dim)} WHERE n_votes > 0"
    keys = [] if subjects is None else source.subjects(subjects, MOST_POINTS)
    if keys:
        chosen += f" AND {among('subject', keys)}"
    count = source.value(f"SELECT count(*) FROM {chosen}")
    if count < max(1, len(set(keys))):
        who = "Some of those subjects are not" if keys else "No subject is"
        raise Unsuited(
            f"{who} among the voters{'' if party is None else f' of the party {party!r}'}"
            f"{in_term(term)}. Give another term or party."
        )
    return chosen, count


def _listed(source: Source, parties: Parties, chosen: str) -> pl.DataFrame:
    points = source.frame(
        "SELECT subject, coalesce(name, subject) AS label, party, theta, sd, lower, upper\n"
        f"FROM {chosen}\nORDER BY theta, subject"
    )
    return (
        parties.grouped(told_apart(points))
        .with_row_index("row")
        .with_columns(interval_tip("label", "theta"))
    )


def told_apart(frame: pl.DataFrame) -> pl.DataFrame:
    """Add its key to a `label` that several subjects share."""
    is_shared = pl.col("subject").n_unique().over("label") > 1
    keyed = pl.format("{} ({})", "label", "subject")
    return frame.with_columns(label=pl.when(is_shared).then(keyed).otherwise("label"))


def _smoothed(
    point: dict[str, Any], counts: pl.DataFrame, step: float, domain: list[float]
) -> pl.DataFrame:
    bins = np.arange(np.ceil(domain[0] / step), np.floor(domain[1] / step) + 1)
    edges = np.append(bins - 0.5, bins[-1] + 0.5)
    draws = np.histogram(counts["bin"], edges, weights=counts["draws"])[0].astype(float)
    bandwidth = 1.06 * point["sd"] * float(counts["draws"].sum()) ** -0.2  # Silverman's rule
    density = gaussian_filter1d(draws, max(bandwidth / step, 0.5), mode="constant")
    base = point["row"] + 0.35
    curve = pl.DataFrame({"theta": bins * step, "top": base - 0.82 * density / density.max()})
    return curve.with_columns(base=base, row=point["row"], group=pl.lit(point["group"]))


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
    slices = slices.with_columns(interval_tip("label", "theta"))
    y = axis("percentile", "Percentile of subjects", domain=[101, 0], nice=False)
    layers = [
        layer(
            slices,
            "rule",
            {"color": ACCENT, "opacity": 0.4, "strokeWidth": 2},
            x=axis("lower", scale),
            x2="upper",
            y=y,
        ),
        layer(
            slices,
            "circle",
            {"color": ACCENT, "size": 18, "opacity": 1},
            x=number("theta"),
            y=y,
            tooltip=TIP,
        ),
    ]
    note = (
        f"The {count:,} subjects in order, a hundredth at a time: their mean estimate, and the "
        "mean ends of their own 95% intervals."
    )
    return Figure(title, note, {"layer": layers, "height": 400})
