"""Which plots and tables suit a version, section by section."""

from collections.abc import Callable
from typing import Any

import polars as pl

from sqlirt.errors import counted
from sqlirt.outputs.plots import chains, changes, groups, items, scatter, subjects, terms
from sqlirt.outputs.plots.figure import Figure
from sqlirt.outputs.plots.source import ITEM_LABEL, Source, Unsuited, in_term
from sqlirt.outputs.report import words
from sqlirt.outputs.report.blocks import PHONE_WIDTH, Picture, Section, Table, Text
from sqlirt.outputs.report.directory import directory

_SMALL_BODY = 15
_MOST_VOTES_PAIRED = 5_000_000
_MOST_DIMS_DRAWN = 3
_MOST_VOTES_RESCORED = 200_000


class Sections:
    """Without `individuals`, no section reads a name, a key or one subject's score."""

    def __init__(self, source: Source, individuals: bool) -> None:
        self.source, self.record, self.individuals = source, source.record, individuals
        self._sections: list[Section] = []

    def all(self) -> list[Section]:
        parts = {
            "fitted": ("What was fitted", self._fitted),
            "scale": ("How to read the scale", self._scale),
            "scores": ("Where subjects stand", self._scores),
            "terms": ("Over the terms", self._terms),
            "subjects": ("Find a subject", self._subjects),
            "items": ("The items", self._items),
            "trust": ("Whether to trust it", self._trust),
            "changes": ("Since the last version", self._changes),
        }
        for anchor, (title, fill) in parts.items():
            self._sections.append(Section(anchor, title))
            self.source.statements = self._sections[-1].statements
            fill()
        return [section for section in self._sections if section.blocks]

    def _add(self, *blocks: Any) -> None:
        self._sections[-1].blocks += blocks

    def _draw(self, plot: Callable[..., Figure], **options: Any) -> None:
        """Add a plot, unless it has nothing to show for this version."""
        section = self._sections[-1]
        known = len(section.statements)
        try:
            wide = plot(self.source, **options)
        except Unsuited:
            del section.statements[known:]
            return
        narrow = plot(self.source, width=PHONE_WIDTH, **options)
        self._add(Picture.of(wide, narrow, f"{section.anchor}-{len(section.blocks)}"))

    def _table(self, title: str, query: str, note: str = "") -> None:
        frame = self.source.frame(query)
        if len(frame):
            self._add(Table.of(title, frame, note))
        else:
            self.source.statements.pop()

    def _fitted(self) -> None:
        self._add(*words.what_was_fitted(self.record))
        self.source.statements.append(
            f"FROM {self.source.table('versions')} WHERE {self.source.here}"
        )

    def _scale(self) -> None:
        self._add(*words.direction(self.source, self.individuals))
        self._add(*words.what_it_does_not_mean(self.source))

    def _scores(self) -> None:
        source, term = self.source, self.source.term(None)
        count = source.value(
            f"SELECT count(*) FROM {source.call('scores', term=term)} WHERE n_votes > 0"
        )
        if not self.individuals:
            self._add(
                Text(
                    "This report shows no individual subject, and leaves out groups of fewer than "
                    f"{source.fewest}."
                )
            )
        labels = [label for label in ("party", "ideology") if source.has(label)]
        if count > _SMALL_BODY:
            if not labels:
                self._draw(groups.distribution)
            for label in [*labels, *self._attributes(count)]:
                self._draw(groups.distribution, by=label)
        if self.individuals and count <= _SMALL_BODY:
            self._draw(subjects.densities)
            self._table(
                f"Ranks{in_term(term)}",
                'SELECT coalesce(name, subject) AS "Subject",\n'
                "    format('{} ({}-{})', rank, rank_lower, rank_upper) AS \"Rank\",\n"
                '    round(100 * p_median)::INTEGER AS "Median (%)"\n'
                f"FROM {source.call('ranks', term=term)} r ORDER BY r.rank",
                "Ranks count from the lowest score, with their 95% range in brackets. The last "
                "column is the chance of being the median.",
            )
        elif self.individuals and count <= subjects.MOST_POINTS:
            self._draw(subjects.ideal_points)
        if "party" in labels:
            self._table(
                f"The parties{in_term(term)}",
                'SELECT coalesce(party, \'Not given\') AS "Party", n AS "Subjects",\n'
                '    mean AS "Mean", median AS "Median", sd AS "SD"\n'
                f"FROM {source.call('scores_by_party', term=term)}\n"
                f"WHERE n >= {source.fewest} ORDER BY mean LIMIT 20",
                "A score that rests on few responses leans toward the centre. These figures allow "
                "for that, so they can differ from averages of the scores.",
            )
        for dim in range(2, min(self.record.dims, _MOST_DIMS_DRAWN) + 1):
            self._draw(scatter.plane, dims=(1, dim))
        if source.has_votes:
            self._draw(scatter.vote_count)

    def _attributes(self, count: int) -> list[str]:
        """Up to three attributes that sort the subjects into a few groups."""
        found = self.source.frame(
            "SELECT entry.key AS name FROM (SELECT unnest(map_entries(attributes)) AS entry "
            f"FROM {self.source.call('scores')}) GROUP BY name "
            f"HAVING count(DISTINCT entry.value) BETWEEN 2 AND least(8, {count // 5}) "
            "ORDER BY name LIMIT 3",
            is_shown=False,
        )
        return found["name"].to_list()

    def _terms(self) -> None:
        if self.individuals:
            self._draw(terms.careers)
        self._draw(terms.trend)
        self._draw(terms.polarization)

    def _subjects(self) -> None:
        if self.individuals:
            self._add(directory(self.source))

    def _items(self) -> None:
        for dim in range(1, min(self.record.dims, _MOST_DIMS_DRAWN) + 1):
            self._draw(items.discriminations, dim=dim)
        if self.source.has_votes:
            self._draw(items.curves)

    def _trust(self) -> None:
        source, record = self.source, self.record
        self._add(*words.how_well_it_fits(record))
        source.statements.append(f"FROM {source.call('fit_statistics')}")
        self._add(*words.held_out(source))
        read = record.n_votes + record.n_dropped
        left_out = (
            f"Of {counted(read, 'response')} read, {record.n_dropped:,} "
            f"({record.n_dropped / read:.1%}) were not used."
        )
        self._add(Text(left_out if record.n_dropped else "Every response read was used.", "Data."))
        self._table(
            "What was left out",
            'SELECT reason AS "Reason", sum(n_votes)::BIGINT AS "Responses",\n'
            '    nullif(count(DISTINCT subject), 0) AS "Subjects", '
            'nullif(count(DISTINCT item), 0) AS "Items"\n'
            f"FROM {source.call('dropped')} GROUP BY reason ORDER BY 2 DESC, 1 LIMIT 30",
        )
        self._table(
            "The items that the scale predicts worst",
            f'SELECT {ITEM_LABEL} AS "Item",\n'
            '    f.n_votes AS "Responses", f.errors AS "Errors"\n'
            f"FROM {source.call('item_fit')} f JOIN {source.call('items')} USING (item)\n"
            f"WHERE f.n_votes >= {source.fewest} ORDER BY f.accuracy, f.gmp, item LIMIT 5",
        )
        if source.has_votes and self.individuals and record.n_votes <= _MOST_VOTES_RESCORED:
            self._table(
                "Scores that may be too central",
                'SELECT coalesce(name, subject) AS "Subject", '
                + ('term AS "Term", ' if record.dynamic else "")
                + 'theta AS "Score",\n    robust_theta AS "Without stray votes"\n'
                f"FROM {source.call('ends_against_middle')} WHERE flagged LIMIT 10",
                "These subjects' votes look like those of one end of the scale, mixed with some "
                "that join the other side.",
            )
        if source.has_votes and record.n_votes <= _MOST_VOTES_PAIRED and record.n_subjects >= 50:
            self._draw(items.item_pairs)
        if record.method != "em":
            shown = {} if self.individuals else {"items": chains.worst_items(source)}
            self._draw(chains.traces, **shown)
            self._draw(chains.chain_ranks, **shown)

    def _changes(self) -> None:
        source = self.source
        try:
            since = changes.earlier_version(source)
        except Unsuited as reason:
            self._add(Text(str(reason).partition(". ")[0] + "."))
            return
        rows = source.call("changes", since=since)
        summary = source.frame(f"""
            SELECT count(change) AS shared, count(*) - count(theta_before) AS new,
                count(*) - count(theta_after) AS gone, median(abs(change)) AS typical,
                count(*) FILTER (abs(change) > 2 * sd_after) AS far,
                sum(n_added) AS added, sum(n_removed) AS removed, sum(n_corrected) AS corrected
            FROM {rows}
        """).with_columns(pl.exclude("typical").cast(pl.Int64))
        self._add(
            *words.what_changed(self.record, since, summary.row(0, named=True), source.fewest)
        )
        if summary["typical"][0] is not None:
            self._draw(changes.changes, since=since, names=self.individuals)
