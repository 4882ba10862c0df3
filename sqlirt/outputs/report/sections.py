"""Which parts make the report on a version, and in what order.

A part is a function from a `Source` to its blocks. One that raises `Unsuited` has nothing to show.
A part reads a name, a key or one subject's score only where the source has `individuals`.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from sqlirt.limits import MAX_REPORT_ROWS
from sqlirt.outputs.plots import careers, groups, items, scatter, subjects, terms
from sqlirt.outputs.plots.classes import class_profiles, class_shares
from sqlirt.outputs.plots.colours import SERIES
from sqlirt.outputs.plots.figure import Figure
from sqlirt.outputs.plots.occurrences import popularity, positions
from sqlirt.outputs.plots.source import Source, Unsuited
from sqlirt.outputs.report import (
    answer,
    classes,
    listings,
    moves,
    occurrences,
    summaries,
    trust,
    words,
)
from sqlirt.outputs.report.blocks import Block, Section
from sqlirt.threads import available_threads

Part = Callable[[Source], Iterable[Block]]

_SMALL_BODY = 15
_MOST_CAREERS = 60


def outline(source: Source) -> dict[Section, list[Part]]:
    if source.record.is_mixture:
        return _of_classes(source)
    named, dims = source.words, words.drawn_dims(source)
    curves = [_plot(items.curves)] if source.has_votes else []
    sections: dict[Section, list[Part]] = {
        Section("answer", "In short"): [
            *answer.PARTS,
            answer.correlations,
            moves.in_short,
            trust.in_short,
        ],
        Section("scores", f"Where the {named.subjects} stand"): _scores(source),
        Section("terms", f"Over the {named.terms}"): _terms(source),
        Section("changes", "Since the last version"): [moves.in_full],
        Section("scale", "How to read the scale"): [words.directions, words.what_it_does_not_mean],
        Section("items", f"The {named.items}"): [
            *(_plot(items.discriminations, dim=dim) for dim in dims),
            *curves,
        ],
        Section("trust", "Whether to trust it"): [*trust.PARTS],
        Section("fitted", "What was fitted"): [words.what_was_fitted, summaries.left_out],
        Section("all-subjects", f"Every {named.subject}"): [listings.subjects],
        Section("all-items", f"Every {named.item}"): [listings.items],
    }
    own = _of_occurrences() if source.record.occurrence else {}
    return {section: own.get(section.anchor, parts) for section, parts in sections.items()}


def _of_occurrences() -> dict[str, list[Part]]:
    """The sections that differ, by their anchors."""
    return {
        "answer": [
            *(answer.ends_and_median, answer.parties, answer.ideologies),
            *(occurrences.what_divides, moves.in_short),
        ],
        "items": [_plot(positions), _plot(popularity)],
        "trust": [
            *(occurrences.how_well_it_fits, occurrences.held_out),
            *(occurrences.not_checked, trust.chain_plots),
        ],
        "fitted": [occurrences.what_was_fitted, summaries.left_out],
        "all-items": [occurrences.items],
    }


def _of_classes(source: Source) -> dict[Section, list[Part]]:
    named, has_scale = source.words, bool(source.record.dims)
    labels = [label for label in ("party", "ideology") if source.has(label)]
    labels += ["term"] * (len(source.terms) > 1) + _attributes(source, source.count(None))
    groups = [partial(classes.by_label, by=label) for label in labels]
    return {
        Section("answer", "In short"): [classes.in_short, classes.what_changed],
        Section("classes", "The classes"): [_plot(class_shares), _plot(class_profiles)],
        Section("groups", "Who is in them"): [
            *([words.who_is_shown] if groups and not source.individuals else []),
            *groups,
        ],
        Section("scores", "On a scale"): [
            classes.on_a_scale,
            *[_plot(items.discriminations)] * has_scale,
        ],
        Section("changes", "Since the last version"): [classes.changes],
        Section("scale", "How to read the classes"): [classes.how_to_read],
        Section("trust", "Whether to trust it"): [
            *(trust.how_well_it_fits, trust.held_out, classes.how_many),
            *(classes.not_checked, trust.worst_items),
        ],
        Section("fitted", "What was fitted"): [classes.what_was_fitted, summaries.left_out],
        Section("all-subjects", f"Every {named.subject}"): [classes.subjects],
        Section("all-items", f"Every {named.item}"): [classes.items, *[listings.items] * has_scale],
    }


def filled(source: Source) -> list[Section]:
    """Parts run side by side, since DuckDB plans each query on one thread."""
    parts = [(section, part) for section, parts in outline(source).items() for part in parts]
    # Some wait for a query that they share. A large version's queries need the memory instead.
    workers = 2 * min(available_threads(), 4) if source.record.n_rows <= MAX_REPORT_ROWS else 1
    with ThreadPoolExecutor(workers) as pool:
        try:
            results = list(pool.map(lambda pair: _run(pair[1], source.branch()), parts))
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            source.interrupt()
            raise
    for (section, _), (blocks, statements) in zip(parts, results, strict=True):
        section.blocks += blocks
        section.statements += [each for each in statements if each not in section.statements]
    return [section for section in dict(parts) if section.blocks]


def _run(part: Part, source: Source) -> tuple[list[Block], list[str]]:
    try:
        blocks = list(part(source))
    except Unsuited:
        return [], []
    return blocks, source.statements if blocks else []


def _plot(plot: Callable[..., Figure], **options: Any) -> Part:
    return lambda source: [plot(source, **options)]


def _scores(source: Source) -> list[Part]:
    count = source.count(source.term(None))
    parts: list[Part] = []
    labels = [label for label in ("party", "ideology") if source.has(label)]
    if not source.individuals:
        parts.append(words.who_is_shown)
    if source.individuals and count <= _SMALL_BODY:
        parts += [_plot(subjects.densities), summaries.ranks]
    elif source.individuals and count <= subjects.MOST_POINTS:
        parts.append(_plot(subjects.ideal_points))
    if count > _SMALL_BODY:
        parts += [_plot(groups.distribution, by=label) for label in labels] or [
            _plot(groups.distribution)
        ]
        parts += [_plot(groups.distribution, by=label) for label in _attributes(source, count)]
    if "party" in labels:
        parts += [partial(summaries.parties, dim=dim) for dim in source.main_dims]
    for dim in words.drawn_dims(source)[1:]:
        parts.append(_plot(scatter.plane, dims=(1, dim)))
        if labels or (source.dimensions and count > _SMALL_BODY):
            parts.append(_plot(groups.distribution, by=next(iter(labels), None), dim=dim))
    has_sides = source.has_votes and not (source.record.occurrence or source.dimensions)
    return [*parts, _plot(scatter.vote_count)] if has_sides else parts


def _attributes(source: Source, count: int) -> list[str]:
    """Up to three attributes that sort the subjects into a few groups."""
    found = source.frame(
        "SELECT entry.key AS name FROM (SELECT unnest(map_entries(attributes)) AS entry "
        f"FROM {source.points()}) GROUP BY name "
        f"HAVING count(DISTINCT entry.value) BETWEEN 2 AND least(8, {count // 5}) "
        "ORDER BY name LIMIT 3",
        is_shown=False,
    )
    return found["name"].to_list()


def _terms(source: Source) -> list[Part]:
    parts = []
    if source.individuals:
        parts.append(_plot(careers.careers))
        if len(SERIES) < source.record.n_subjects <= _MOST_CAREERS:
            parts.append(_plot(careers.careers, names=True))
    parts += [_plot(terms.trend), _plot(terms.polarization), summaries.crosstab]
    parts += [_plot(terms.trend, dim=dim) for dim in source.main_dims[1:]]
    if source.has("ideology"):
        parts += [_plot(terms.trend, by="ideology"), lambda s: summaries.crosstab(s, "ideology")]
    return parts
