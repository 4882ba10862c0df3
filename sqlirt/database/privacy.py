"""The setting `individuals`: whether single subjects may leave the store."""

from typing import TYPE_CHECKING, Any

from sqlirt.database import history
from sqlirt.database.history import FIRST_RELEASE, VersionRecord
from sqlirt.database.schema import Schema

if TYPE_CHECKING:
    import polars as pl

FEWEST_IN_A_GROUP = 10

# The keys of Voteview, the Supreme Court Database and the Correlates of War, and the plain words
# for such subjects. Names, parties and size prove nothing: a survey or a class can have them all.
_PUBLIC_KEYS = frozenset(
    {"icpsr", "bioguide_id", "justicename", "justice", "legislator", "senator", "ccode"}
)

# A chamber has few members for its votes, or else names them, and has at most this many seats
# and at least this many roll calls. The largest elected chambers have about 750 seats.
_MOST_SEATS = 1_000
_FEWEST_ROLL_CALLS = 100


def shows_individuals(db: Schema, record: VersionRecord) -> bool:
    return resolved(model_settings(db, record.model).get("individuals"), record)


def resolved(setting: bool | None, record: VersionRecord) -> bool:
    return are_public_figures(record) if setting is None else setting


def model_settings(db: Schema, model: str) -> dict[str, Any]:
    """The first release had no such setting, and let all out. Its legislators still leave."""
    stored = history.settings(db, model)
    if "individuals" not in stored:
        early = history.last_of_release(db, model, FIRST_RELEASE)
        if early and not (are_public_figures(early) or _is_sample(early)):
            return stored | {"individuals": True}
    return stored


def shareable_runs(db: Schema, models: list[str], closed: list[str]) -> "pl.DataFrame":
    """The run history of some models. A message may quote a subject, so the `closed` have none."""
    return db.frame(
        "SELECT * REPLACE (CASE WHEN NOT list_contains($closed::VARCHAR[], model) THEN message END "
        "AS message) FROM {irt}.runs WHERE list_contains($models::VARCHAR[], model) "
        "ORDER BY finished_at",
        {"models": models, "closed": closed},
    )


def are_public_figures(record: VersionRecord) -> bool:
    """True only where the subjects' key is one that office-holders or states alone have."""
    votes = record.specification.get("votes", {})
    subject, item = (_columns(votes.get(role)) for role in ("subject", "item"))
    is_legiscan = (subject, item) == ({"people_id"}, {"roll_call_id"})
    return not record.weighted and (is_legiscan or (bool(subject) and subject <= _PUBLIC_KEYS))


def _is_sample(record: VersionRecord) -> bool:
    """Whether the subjects look like respondents, where their key does not say."""
    votes = record.specification["votes"]
    if record.weighted or _columns(votes["subject"]) & {"voter_id"}:  # as in Polis
        return True
    is_chamber = record.n_subjects <= _MOST_SEATS and record.n_items >= _FEWEST_ROLL_CALLS
    return record.n_subjects > 2 * record.n_items and not (is_chamber and votes["name"])


def _columns(key: str | list[str] | None) -> set[str]:
    return {name.lower() for name in ([key] if isinstance(key, str) else key or [])}
