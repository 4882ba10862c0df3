"""Latent classes and types: how large they are, how they answer, and where they lie on a scale."""

from typing import Any

import polars as pl

from sqlirt.outputs.plots.bins import counted_bins
from sqlirt.outputs.plots.colours import of_classes
from sqlirt.outputs.plots.figure import Entry, Figure, Mark, Rows, Scale, span
from sqlirt.outputs.plots.groups import NOT_GIVEN, ridges
from sqlirt.outputs.plots.source import Source, Unsuited, several
from sqlirt.outputs.plots.text import capital, percentage

MOST_DRAWN = 12  # classes in one row
_MOST_ROWS = 60
_USUAL_ROWS = 30

_NAME = (
    pl.when(kind="class")
    .then(pl.format("Class {}", "class"))
    .otherwise(pl.col("kind").str.to_titlecase())
    .alias("name")
)
_NORMAL_BOUNDS = "greatest(share - 1.96 * se, 0) AS lower, least(share + 1.96 * se, 1) AS upper"


def shares(source: Source) -> pl.DataFrame:
    """A line a class, with its `name`, `colour` and `shape`."""
    query = f"SELECT class, kind, share, lower, upper FROM {source.call('classes')}"
    return _styled(source.frame(query))


def _styled(classes: pl.DataFrame) -> pl.DataFrame:
    return classes.with_columns(_NAME).hstack(of_classes(classes["kind"]))


def rates(source: Source) -> pl.DataFrame:
    """A line for each class and answer, with a `label`. A binary item has only its higher one."""
    words = source.words
    found = source.frame(
        "SELECT class, item, response, level, probability, lower, upper\n"
        f"FROM {source.call('class_items')}"
    )
    items = source.all_items().select("item", "n_levels", "label")
    found = found.join(items, "item", maintain_order="left")
    found = found.filter((pl.col("n_levels") > 2) | (pl.col("level") == 1))
    meant = pl.col("response").replace(dict(words.meanings))
    if source.record.ordinal:
        return found.with_columns(label=pl.format("{}: {}", "label", meant))
    return found


def answered(source: Source) -> str:
    """What a rate is the chance of."""
    words = source.words
    return f"each {words.response}" if source.record.ordinal else words.yes


def group_shares(source: Source, by: str) -> tuple[pl.DataFrame, str]:
    """A line for each class and group that may be shown, and a sentence on the other groups."""
    found = source.frame(
        f"SELECT value, class, n, share,\n    {_NORMAL_BOUNDS}\n"
        f"FROM {source.call('classes_by', by)}"
    )
    groups = found.filter(pl.col("class") == 1).with_row_index("group")
    shown = groups.filter(pl.col("n") >= source.fewest, pl.col("share").is_not_null())
    shown = shown.filter(pl.col("n").rank("ordinal", descending=True) <= _USUAL_ROWS)
    if shown.is_empty():
        raise Unsuited(f"No group of {by!r} has {source.fewest} subjects. Choose another label.")
    left_out = f" Left out as too small: {len(groups) - len(shown):,} of {len(groups):,} groups."
    found = found.join(shown["value", "group"], "value", nulls_equal=True, maintain_order="left")
    labelled = found.with_columns(label=pl.col("value").fill_null(NOT_GIVEN))
    return labelled, left_out * (len(shown) < len(groups))


def class_shares(source: Source, by: Any = None) -> Figure:
    """The classes' shares with 95% intervals: of all subjects, or `by` party or any attribute."""
    _need_classes(source)
    words, weighted = source.words, " Survey weights count." * source.record.weighted
    if by is not None:
        [by] = several("labels", by, 1)
        found, left_out = group_shares(source, by)
        note = (
            f"Each dot is a class's share of the group, with its 95% interval.{weighted}{left_out}"
        )
        x = Scale("Share of the group", _from_zero(found), is_share=True)
        return _by_class(source, f"The classes by {by}", note, found, "share", x, capital(by))
    found = shares(source).with_row_index("row").with_columns(_tip("name", "share"))
    figures = found.select(percentage("share").alias("Share (95% interval)"))
    x = Scale(f"Share of {words.subjects}", _from_zero(found), is_share=True)
    rows = Rows(found["name"].to_list(), x, _marks(found, "share"), 24, figures=figures)
    note = f"Each class's share of all {words.subjects}, with its 95% interval.{weighted}"
    return Figure("How large the classes are", note, rows)


def class_profiles(source: Source, items: Any = None) -> Figure:
    """Each class's chance of each answer: to these `items`, or to those that differ most."""
    _need_classes(source)
    found, words = rates(source), source.words
    note = f"Each dot is the chance of {answered(source)} in one class, with its 95% interval."
    answers = found.group_by("item", "level", maintain_order=True).agg(pl.std("probability"))
    if items is not None:
        chosen = source.items(items, _MOST_ROWS).select("item")
        found = chosen.join(found, "item", maintain_order="left_right")
    elif len(answers) > _USUAL_ROWS:
        most = answers.sort("probability", descending=True, maintain_order=True)[:_USUAL_ROWS]
        found = found.join(most, ["item", "level"], "semi", maintain_order="left")
        note += (
            f" These are the {_USUAL_ROWS} of {len(answers):,} on which the classes differ most."
        )
    x = Scale(f"Chance of {answered(source)}", [-0.03, 1.08], is_share=True)
    title = "How each class votes" if words.response == "vote" else "How each class answers"
    return _by_class(source, title, note, found, "probability", x, capital(words.item))


def class_scores(source: Source, classes: str | None = None, *, dim: int = 1) -> Figure:
    """Where the classes of the model `classes` lie on this scale: by default, its own types."""
    if classes is None and not source.record.is_mixture:
        raise Unsuited("This model has no classes. Name one that has with classes.")
    return on_scale(source, source if classes is None else source.other(str(classes)), dim)


def _need_classes(source: Source) -> None:
    if not source.record.is_mixture:
        raise Unsuited("This model has no classes. Fit one with classes, and plot that.")


def on_scale(scale: Source, classes: Source, dim: int = 1) -> Figure:
    dim, words, other = scale.dim(dim), scale.words, classes.record
    term = scale.term(None)
    call = scale.call(
        "scores_by_class", other.model, other_version=other.number, term=term, dim=dim
    )
    means = scale.frame(
        "SELECT class, kind, round(n) AS n, mean_score AS mean,\n"
        f"    mean_score - 1.96 * se AS lower, mean_score + 1.96 * se AS upper\nFROM {call}"
    )
    shown = _styled(means).filter(pl.col("n") >= scale.fewest, pl.col("mean").is_not_null())
    if shown.is_empty():
        raise Unsuited(f"No class has {scale.fewest} subjects with a score.")
    members = (
        "(SELECT class, theta, probability * coalesce(c.weight, s.weight, 1) AS weight\n"
        f"    FROM {scale.call('scores', term=term, dim=dim)} s\n"
        f"    JOIN {classes.call('memberships')} c USING (subject)\n"
        "    WHERE s.n_votes > 0 AND probability > 0.001)"
    )
    shown = shown.sort("mean").with_row_index("row")
    shown = shown.with_columns(value=pl.col("class").cast(pl.String), label="name")
    note = (
        f"Bars show each class's scores, on its own vertical scale. Each {words.subject} counts "
        "by the chance of being a member. Dots are the mean scores, with 95% intervals."
    )
    if len(shown) < len(means):
        note += f" Left out as too small: {len(means) - len(shown)} of {len(means)} classes."
    title = f"Where the classes lie on the scale{words.in_term(term)}"
    bins = counted_bins(scale, members, dim, "class")
    return Figure(title, note, ridges(scale, shown, bins, "", dim))


def _by_class(
    source: Source, title: str, note: str, lines: pl.DataFrame, centre: str, x: Scale, heading: str
) -> Figure:
    """A row for each `label`, in which the classes stand below one another."""
    classes = shares(source)
    if len(classes) > MOST_DRAWN:
        raise Unsuited(f"A plot tells up to {MOST_DRAWN} classes apart. Use the class macros.")
    labels = lines["label"].unique(maintain_order=True)
    lines = lines.join(classes["class", "name", "colour", "shape"], "class").with_columns(
        _tip("name", centre),
        row=pl.col("label").replace_strict(labels, range(len(labels))),
        y=1 - (pl.col("class") + 0.5) / (len(classes) + 2),
    )
    height = 7 * (len(classes) + 2)
    rows = Rows(labels.to_list(), x, _marks(lines, centre, "y"), height, heading=heading)
    legend = [Entry(*line) for line in classes["name", "colour", "shape"].rows()]
    return Figure(title, note, rows, legend)


def _marks(lines: pl.DataFrame, centre: str, y: str | None = None) -> list[Mark]:
    return [
        Mark("rule", lines, x="lower", x2="upper", y=y),
        Mark("dot", lines, x=centre, y=y, size=8, has_tips=True),
    ]


def _tip(label: str, centre: str) -> pl.Expr:
    return pl.format("{}: {}", label, percentage(centre)).alias("tip")


def _from_zero(lines: pl.DataFrame) -> list[float]:
    return span(pl.Series([0.0]), lines["upper"])
