"""Whether a report may show individuals when nobody has said."""

from sqlirt.database.history import VersionRecord

FEWEST_IN_A_GROUP = 10

# The keys of Voteview, the Supreme Court Database and the Correlates of War, and the plain words
# for such subjects. Names, parties and size prove nothing: a survey or a class can have them all.
_PUBLIC_KEYS = frozenset(
    {"icpsr", "bioguide_id", "justicename", "justice", "legislator", "senator", "ccode"}
)


def are_public_figures(record: VersionRecord) -> bool:
    """True only where the subjects' key is one that office-holders or states alone have."""
    votes = record.specification.get("votes", {})
    subject, item = (_columns(votes.get(role)) for role in ("subject", "item"))
    is_legiscan = (subject, item) == ({"people_id"}, {"roll_call_id"})
    return not record.weighted and (is_legiscan or (bool(subject) and subject <= _PUBLIC_KEYS))


def _columns(key: str | list[str] | None) -> set[str]:
    return {name.lower() for name in ([key] if isinstance(key, str) else key or [])}
