"""Questions about a slice of a loaded source, whose answers complete a fit's settings."""

from sqlirt.database.session import Session, identifier
from sqlirt.ingest.sources.table.binding import bind
from sqlirt.ingest.sources.table.groups import locate
from sqlirt.ingest.sources.table.relations import spelt
from sqlirt.limits import MAX_GROUPS
from sqlirt.spec import Model, Votes


def count_values(session: Session, votes: Votes, column: str) -> int:
    rows = _slice(session, votes)
    return session.value(f"SELECT count(DISTINCT {identifier(column)}) FROM {rows}")


def commonest_values(session: Session, votes: Votes, column: str) -> list[str]:
    """Of a column of the votes, the subjects or the items, as keys are spelt."""
    _, kind, lines = locate(bind(session, votes, Model()), column)
    counted = session.rows(
        f"SELECT {spelt('value', kind)} AS text FROM {lines} WHERE value IS NOT NULL "
        f"GROUP BY value ORDER BY count(*) DESC, text DESC LIMIT {MAX_GROUPS}"
    )
    return [text for (text,) in counted]


def leaning_party(session: Session, votes: Votes, lean: str) -> object | None:
    """Of the two largest parties with a lean, the one that leans more to the positive side."""
    if not votes.party or not bind(session, votes, Model()).votes.find(votes.party):
        return None
    parties = session.rows(
        f"SELECT party, avg(lean) FROM (SELECT {identifier(votes.party)} AS party, {lean} AS lean "
        f"FROM {_slice(session, votes)}) WHERE party IS NOT NULL AND lean IS NOT NULL "
        "GROUP BY party ORDER BY count(*) DESC, party LIMIT 2"
    )
    if len(parties) < 2 or parties[0][1] == parties[1][1]:
        return None
    return max(parties, key=lambda party: party[1])[0]


def leaning_subject(session: Session, votes: Votes, lean: str) -> tuple[object, ...] | None:
    """The key of the subject who leans furthest, of those with a full record."""
    key = ", ".join(map(identifier, votes.subject_columns))
    subjects = session.rows(
        f"SELECT {key} FROM (SELECT {key}, round(avg({lean}), 9) AS _lean, count({lean}) AS _n "
        f"FROM {_slice(session, votes)} GROUP BY {key} HAVING _n > 0) "
        "QUALIFY _n >= median(_n) OVER () / 2 AND _lean > min(_lean) OVER () "
        f"ORDER BY _lean DESC, _n DESC, {key} LIMIT 1"
    )
    return subjects[0] if subjects else None


def column_names(session: Session, relation: str) -> list[str]:
    return [name for name, *_ in session.rows(f"DESCRIBE {relation}")]


def _slice(session: Session, votes: Votes) -> str:
    return bind(session, votes, Model()).votes.sql
