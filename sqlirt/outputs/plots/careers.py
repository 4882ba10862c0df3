"""Single subjects over the terms."""

from dataclasses import replace
from typing import Any

import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.outputs.plots.colours import SERIES, Parties
from sqlirt.outputs.plots.direction import scale_title
from sqlirt.outputs.plots.figure import FAINT, INK, Figure, Mark, Scale, span
from sqlirt.outputs.plots.source import Source, Unsuited, among
from sqlirt.outputs.plots.terms import line_panels, named_lines, needs_terms, on_term_axis
from sqlirt.spec.values import one_of

MOST_CAREERS = 120
_MOST_IN_THE_BACKGROUND = 1500


def careers(source: Source, subjects: Any = None, *, names: bool = False, dim: int = 1) -> Figure:
    """Ideal points over the terms, with 95% bands and the median. It needs a dynamic model.

    `names=True` names everyone. Over nine subjects have a panel each.
    """
    dim, words = source.dim(dim), source.words
    one_of("names", names, (False, True))
    if not source.record.dynamic:
        raise Unsuited(
            "A static model gives each subject one score, so it has no careers to draw. "
            "Fit with walk_variance, or plot trend."
        )
    needs_terms(source)
    note = f"Bands are 95% intervals, and the dashed black line is each {words.term}'s median."
    if subjects is not None:
        if names:
            raise SqlirtError("names=True draws every subject. Leave out names or subjects.")
        keys = list(dict.fromkeys(source.subjects(subjects, MOST_CAREERS)))
    elif names:
        keys = _everyone(source)
    else:
        keys, is_everyone = _notable(source, dim)
        who = f"the last {words.term}'s {words.subjects}"
        note += f" In colour are {who if is_everyone else 'long careers from across the scale'}."
    is_whole = source.record.n_rows <= _MOST_IN_THE_BACKGROUND
    scores = source.frame(
        "SELECT subject, name, party, term, theta, lower, upper\n"
        f"FROM {source.call('scores', dim=dim)}"
        + ("" if is_whole else f"\nWHERE {among('subject', keys)}")
    )
    scores = source.named(scores).with_columns(series="subject")
    chosen = pl.DataFrame({"subject": keys})
    lines = chosen.join(scores, on="subject", maintain_order="left_right")
    medians = source.frame(
        f"SELECT term, median AS theta FROM {source.call('scores_by_term', dim=dim)}"
    )
    middle = on_term_axis(source, medians.with_columns(label=pl.lit("Median")))[1]
    median = Mark("line", middle, x="at", y="theta", colour=INK, is_dashed=True)
    y = Scale(scale_title(source, dim), span(lines["lower"], lines["upper"], middle["theta"]))
    if len(keys) > len(SERIES):
        lines, legend = Parties(source).painted(lines.with_columns(pl.last("party").over("series")))
        panels = line_panels(source, lines, replace(y, title="Ideal point"))
        for panel in panels:
            panel.marks.insert(0, replace(median, size=1))
        return Figure(f"The career of each {words.subject}", note, panels, legend, narrowest=150)
    colour = pl.col("series").replace_strict(dict(zip(keys, SERIES, strict=False)))
    rest = on_term_axis(source, scores.join(chosen, on="subject", how="anti"))[1]
    y = replace(y, domain=span(pl.Series(y.domain), rest["theta"], margin=0.01))
    panel = named_lines(source, lines.with_columns(colour=colour), y, 420)
    if len(rest):
        grey = rest.select("series", "at", "theta", tip="label")
        panel.marks.insert(
            0, Mark("line", grey, x="at", y="theta", colour=FAINT, size=1, has_tips=True)
        )
        note += " The others are in grey."
    panel.marks.append(median)
    end = middle.tail(1).select("label", colour=pl.lit(INK), x="at", y="theta")
    assert panel.labels is not None
    return Figure("Careers", note, replace(panel, labels=pl.concat([panel.labels, end])))


def _everyone(source: Source) -> list[str]:
    """In the order in which they came."""
    if source.record.n_subjects > MOST_CAREERS:
        raise Unsuited(
            f"{source.record.n_subjects:,} careers are too many to name; {MOST_CAREERS} is the "
            "most. Choose some with subjects."
        )
    query = (
        f"SELECT subject FROM {source.points()} GROUP BY subject "
        "ORDER BY min(term_order), max(term_order), subject"
    )
    return source.frame(query, is_shown=False)["subject"].to_list()


def _notable(source: Source, dim: int) -> tuple[list[str], bool]:
    """The last term's subjects if they are few, or else long careers spread over the scale."""
    voters = f"{source.points(dim)} AND n_votes > 0"
    last = f"{voters} AND {among('term', source.terms[-1:])}"
    is_everyone = source.count(source.terms[-1]) <= len(SERIES)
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
            JOIN (SELECT subject, count(*) AS terms FROM {voters} GROUP BY subject) USING (subject)
            GROUP BY band ORDER BY band
        """
    return source.frame(query, is_shown=False)["subject"].to_list(), is_everyone
