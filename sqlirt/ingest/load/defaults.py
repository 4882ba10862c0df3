"""What a fit takes from a loaded source: its columns, codes, labels, sign and chambers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlirt.data.delivery import Source
from sqlirt.database.connection import Database
from sqlirt.database.session import Session
from sqlirt.database.sources import has_relation, read_sources, relation_of
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.formats import voteview
from sqlirt.ingest.formats.other import is_mapped, response_columns
from sqlirt.ingest.load import slices
from sqlirt.ingest.load.codes import with_coded_responses
from sqlirt.ingest.load.sides import positive_side
from sqlirt.spec import Model, Votes
from sqlirt.spec.columns import named_columns
from sqlirt.spec.votes import code_text


def source_names(database: Database) -> list[str]:
    if not database.exists:
        return []
    with database.read() as session:
        sources = read_sources(session)
    return [*(source.name for source in sources.values()), *_variants(sources)]


def recorded(
    database: Database,
    source: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    model: Model | None = None,
    by: str | None = None,
) -> tuple[Votes, Model, str | None]:
    """The votes, model and `by` for a fit. Whatever the user gives stands."""
    given = {setting: value for setting, value in (overrides or {}).items() if value is not None}
    model = model or Model()
    with database.read() as session:
        sources = read_sources(session)
        chosen = _by_person(session, _chosen(sources, source, given), given)
        votes = _votes(session, chosen, sources, given, model)
        if by is None and chosen.by and slices.count_values(session, votes, chosen.by) > 1:
            by = chosen.by
        is_sided = model.positive or model.anchors or model.signs or model.subject_priors
        if model.dims and not is_sided:
            positive = chosen.positive or positive_side(session, chosen, votes, is_split=bool(by))
            model = replace(model, positive=positive)
    return votes, model, by


def _variants(sources: dict[str, Source]) -> dict[str, Source]:
    """Views that take their source's mapping, but are fitted only when asked for by name."""
    view = voteview.WITH_PRESIDENTS
    return {
        source.name_of(view).lower(): replace(source, relation=view)
        for source in sources.values()
        if source.format == voteview.FORMAT.name
    }


def _by_person(session: Session, source: Source, given: Mapping[str, Any]) -> Source:
    """Voteview's votes by person have a view of their own, which an older load did not make."""
    subject = named_columns({"subject": given.get("subject")})
    if source.format != voteview.FORMAT.name or source.relation == voteview.WITH_PRESIDENTS:
        return source
    careers = replace(source, relation=voteview.CAREERS)
    is_by_person = [name.lower() for name in subject] == [voteview.PERSON]
    return careers if is_by_person and has_relation(session, careers) else source


def _chosen(sources: dict[str, Source], name: str | None, given: Mapping[str, Any]) -> Source:
    names = [source.name for source in sources.values()]
    if not sources:
        raise SqlirtError("Nothing has been loaded. Run `sqlirt load`, or name a table of votes.")
    if name is not None:
        if not (named := (_variants(sources) | sources).get(name.lower())):
            raise SqlirtError(f"No source is named {name!r}. The database has {listed(names, 30)}.")
        return named
    sides = {str(given.get(side)).lower() for side in ("subjects", "items")}
    candidates = [source for key, source in sources.items() if key not in sides]
    if not named_columns(given) and "wide" not in given:
        candidates = [source for source in candidates if is_mapped(source.mapping)] or candidates
    if len(candidates) != 1:
        raise SqlirtError(
            f"Several sources are loaded: {listed(names, 30)}. Choose one with --source. "
            "Files that make one table are loaded together, under one --source."
        )
    return candidates[0]


def _votes(
    session: Session,
    source: Source,
    sources: dict[str, Source],
    given: dict[str, Any],
    model: Model,
) -> Votes:
    mapping = dict(source.mapping)
    if "levels" in given and not isinstance(given["levels"], Mapping):
        mapping |= {"yes": None, "no": None}
    if "yes" in given and not isinstance(mapping.get("levels"), Mapping):
        mapping["levels"] = None
    if "where" in given and "where" in mapping:
        given = given | {"where": f"({mapping['where']}\n) AND ({given['where']}\n)"}
    mapping = mapping | given | {"source": relation_of(source)}
    if {"yes", "no", "levels"} & given.keys() and "missing" not in given:
        mapping["missing"] = _still_missing(mapping)
    votes = Votes.from_dict(mapping)

    sides = [sources.get(str(side).lower()) for side in (votes.subjects, votes.items)]
    labelled: list[Mapping[str, Mapping[str, str]]] = [s.value_labels for s in sides if s]
    labelled += [source.value_labels, votes.value_labels or {}]
    labels = {column.lower(): texts for each in labelled for column, texts in each.items()}
    # Keys and responses stay codes.
    shown = named_columns(votes.to_dict() | dict.fromkeys(("subject", "item", "response", "term")))
    kept = {
        name: labels[name.lower()] for name in shown + model.label_names if name.lower() in labels
    }
    # A factor of terms gives their order.
    if (terms := labels.get((votes.term or "").lower())) and list(terms) == list(terms.values()):
        kept[str(votes.term)] = terms
    responses = response_columns(votes, slices.column_names(session, relation_of(source)))
    answers = {column: labels.get(column.lower(), {}) for column in responses}
    declared = [s.mapping.get("user_missing") or {} for s in (*sides, source) if s]
    used = {name.lower() for name in (*shown, *model.label_names, *responses)}
    user_missing = {c: codes for each in declared for c, codes in each.items() if c.lower() in used}
    user_missing |= given.get("user_missing") or {}
    votes = replace(votes, value_labels=kept, user_missing=user_missing)
    return with_coded_responses(votes, answers)


def _still_missing(mapping: dict[str, Any]) -> list[Any]:
    """The recorded missing codes, less those that the user has given a meaning."""
    unmarked = Votes.from_dict(mapping | {"missing": None})
    used = {code for level in unmarked.common_coding for code in level}
    return [code for code in mapping.get("missing") or () if code_text(code) not in used]
