"""LegiScan's CSV data sets. A folder holds one session of one legislature."""

from datetime import date
from pathlib import Path

import polars as pl

from sqlirt.data.delivery import Delivery, Source, View
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.formats.layout import (
    Column,
    Format,
    Layout,
    Piece,
    labels_of,
    recogniser,
    rows_of,
)

_DATA_SET = Column(pl.Int64, "The session: its lowest roll_call_id when it was first loaded")
_ROLL_CALL = Column(pl.Int64, "LegiScan's id of the roll call", is_key=True)
_PERSON = Column(pl.Int64, "LegiScan's id of the legislator", is_key=True)
_SCOPE = ("data_set",)

VOTES = Layout(
    "votes",
    "LegiScan: one row for each legislator and roll call",
    {
        "data_set": _DATA_SET,
        "roll_call_id": _ROLL_CALL,
        "people_id": _PERSON,
        "vote": Column(pl.Int32, "1 yea, 2 nay, 3 not voting, 4 absent, 0 not recorded"),
        "seat": Column(pl.String, "The chamber in which the legislator sat for this vote"),
    },
    marks=["roll_call_id", "people_id", "vote"],
    scope=_SCOPE,
)
PEOPLE = Layout(
    "people",
    "LegiScan: one row for each legislator and session",
    {
        "data_set": _DATA_SET,
        "people_id": _PERSON,
        "name": Column(pl.String, "The legislator's name"),
        "party": Column(pl.String, "D, R, I, G, L or N"),
        "role": Column(pl.String, "Rep or Sen, which may be a later office"),
        "district": Column(pl.String, "The seat"),
    },
    marks=["people_id", "name", "party", "role_id", "district"],
    scope=_SCOPE,
)
ROLLCALLS = Layout(
    "rollcalls",
    "LegiScan: one row for each roll call, on the floor or in committee",
    {
        "data_set": _DATA_SET,
        "roll_call_id": _ROLL_CALL,
        "bill_id": Column(pl.Int64, "LegiScan's id of the bill"),
        "date": Column(pl.Date, "The day of the vote"),
        "chamber": Column(pl.String, "Where the vote was taken"),
        "description": Column(pl.String, "What was put to the vote"),
    },
    marks=["roll_call_id", "bill_id", "chamber", "yea", "nay"],
    scope=_SCOPE,
)
BILLS = Layout(
    "bills",
    "LegiScan: one row for each bill",
    {
        "data_set": _DATA_SET,
        "bill_id": Column(pl.Int64, "LegiScan's id of the bill", is_key=True),
        "bill_number": Column(pl.String, "The legislature's number for it"),
        "title": Column(pl.String, "Its title"),
    },
    marks=["bill_id", "session_id", "bill_number", "title"],
    scope=_SCOPE,
)
_LAYOUTS = (VOTES, PEOPLE, ROLLCALLS, BILLS)

_PARTIES = {
    "D": "Democrat",
    "R": "Republican",
    "I": "Independent",
    "G": "Green",
    "L": "Libertarian",
    "N": "Nonpartisan",
}

# LegiScan writes a missing date as the start of Unix time, in its own time zone.
_NO_DATE = date(1970, 1, 1)

# A floor vote has most of a chamber's members, and few others. A joint committee is about half
# from each chamber, though its roll calls go under the bill's.
_FLOOR_TURNOUT, _OWN_MEMBERS = 0.5, 0.75
_OFFICES = {"Rep": "House", "Sen": "Senate"}

# No session is longer than two years, so a date further from the median is a slip.
_RESPONSES = """
SELECT v.data_set, s.session, v.roll_call_id, v.people_id, v.vote,
       p.name, p.party, p.role, p.district,
       coalesce(v.seat, nullif(r.chamber, 'Joint'),
                CASE p.role WHEN 'Rep' THEN 'House' WHEN 'Sen' THEN 'Senate' END) AS chamber,
       r.chamber AS rollcall_chamber, r.date, r.description, r.bill_id, b.bill_number, b.title
FROM {votes} v
LEFT JOIN (SELECT DISTINCT ON (data_set, people_id) * FROM {people}
           ORDER BY data_set, people_id, party, name) p
       ON p.data_set = v.data_set AND p.people_id = v.people_id
LEFT JOIN (SELECT DISTINCT ON (roll_call_id) * FROM {rollcalls} ORDER BY roll_call_id, date) r
       ON r.roll_call_id = v.roll_call_id
LEFT JOIN (SELECT DISTINCT ON (bill_id) * FROM {bills} ORDER BY bill_id, data_set DESC) b
       ON b.bill_id = r.bill_id
LEFT JOIN (SELECT data_set, min(year) AS session
           FROM (SELECT data_set, year(date) AS year FROM {rollcalls}
                 QUALIFY year >= median(year) OVER (PARTITION BY data_set) - 2)
           GROUP BY data_set) s
       ON s.data_set = v.data_set
"""


def _deliver(name: str, pieces: list[Piece]) -> Delivery:
    pieces = [piece for session in _sessions(pieces).values() for piece in _completed(session)]
    mapping = {
        "subject": "people_id",
        "item": "roll_call_id",
        "term": "session",
        "response": "vote",
        "yes": [1],
        "no": [2],
        "missing": [0, 3, 4],
        "name": "name",
        "party": "party",
        "attributes": ["district"],
        "item_attributes": ["date", "description", "bill_number"],
    }
    lean = "CASE party WHEN 'R' THEN 1 WHEN 'D' THEN -1 END"
    comment = "LegiScan: every vote with its labels. A session goes by the year of its first vote"
    return Delivery(
        Source(
            name, "legiscan", "responses", mapping, {"party": _PARTIES}, lean=lean, by="chamber"
        ),
        [layout.table_of(rows_of(layout, pieces)) for layout in _LAYOUTS],
        [View("responses", comment, _RESPONSES)],
        same_data_set="roll_call_id",
    )


def _sessions(pieces: list[Piece]) -> dict[Path, list[Piece]]:
    sessions: dict[Path, list[Piece]] = {}
    for piece in pieces:
        sessions.setdefault(Path(piece.label).absolute().parent, []).append(piece)
    for session in sessions.values():
        found = [piece.layout for piece in session]
        if any(found.count(layout) != 1 for layout in (VOTES, PEOPLE, ROLLCALLS)):
            raise SqlirtError(
                f"{listed(labels_of(session))} is not one whole LegiScan data set. Load each "
                "session's votes.csv, people.csv and rollcalls.csv together, from a folder of its "
                "own."
            )
    return sessions


def _without_empty(pieces: list[Piece]) -> tuple[list[Piece], list[str]]:
    """A special session may have had no vote."""
    kept, notes = [], []
    for session in _sessions(pieces).values():
        [votes] = (piece for piece in session if piece.layout is VOTES)
        if votes.rows.is_empty():
            notes.append(f"{votes.label} has no votes, so its session was left out.")
        else:
            kept += session
    return kept, notes


def _completed(session: list[Piece]) -> list[Piece]:
    """Mark one folder's files as one data set, which nothing in them says, and seat its voters."""
    [votes], [rollcalls], [people] = (rows_of(k, session) for k in (VOTES, ROLLCALLS, PEOPLE))
    dated = pl.when(pl.col("date") > _NO_DATE).then("date")
    added: dict[Layout, list[pl.Series | pl.Expr]] = {
        VOTES: [_seats(votes, rollcalls, people)],
        ROLLCALLS: [dated] if "date" in rollcalls else [],
    }
    number = pl.lit(votes["roll_call_id"].min(), pl.Int64)
    return [
        Piece(p.layout, p.label, p.rows.with_columns(added.get(p.layout, []), data_set=number))
        for p in session
    ]


def _seats(votes: pl.DataFrame, rollcalls: pl.DataFrame, people: pl.DataFrame) -> pl.Series:
    """Each vote's chamber, by the votes where they show it, as `role` may be a later one.

    It is the roll call's where the voter took part in any floor vote there, which one who moves up
    in mid-session does in both. Otherwise it is the chamber in which that person voted most, and
    for one who sat only in joint committees, that of the role.
    """

    def joined(rows: pl.DataFrame, more: pl.DataFrame, key: str) -> pl.DataFrame:
        return rows.join(more.unique(key, keep="first"), key, "left", maintain_order="left")

    chambers = rollcalls.select("roll_call_id", pl.col("chamber").replace("Joint", None))
    cast = joined(votes.select("roll_call_id", "people_id"), chambers, "roll_call_id")
    size = pl.col("size")
    homes = (
        cast.drop_nulls()
        .with_columns(size=pl.len().over("roll_call_id"))
        .with_columns(size / size.max().over("chamber"))  # a committee counts for less
        .group_by("people_id", "chamber")
        .agg(size.sum().round(6))
        .sort("size", "chamber", descending=True)
        .select("people_id", home="chamber")
    )
    cast = joined(cast, homes, "people_id")
    role = pl.col("role") if "role" in people else pl.lit(None, pl.String)
    offices = people.select("people_id", office=role.replace_strict(_OFFICES, default=None))
    cast = joined(cast, offices, "people_id")
    n_at_home = (pl.col("home") == pl.col("chamber")).sum().over("roll_call_id")
    cast = cast.with_columns(
        n_at_home=n_at_home, is_own=n_at_home >= _OWN_MEMBERS * pl.len().over("roll_call_id")
    )
    is_full = pl.col("n_at_home") >= _FLOOR_TURNOUT * pl.col("n_at_home").max().over("chamber")
    seat = (
        pl.when(pl.col("is_floor").any().over("people_id", "chamber"))
        .then("chamber")
        .when(pl.col("is_own").any().over("people_id"))
        .then("home")
        .otherwise(pl.coalesce("office", "home"))
    )
    return cast.with_columns(is_floor=pl.col("is_own") & is_full).select(seat=seat).to_series()


FORMAT = Format(
    "legiscan",
    recogniser(*_LAYOUTS),
    _deliver,
    extras=("history", "sponsors", "documents"),
    without_empty=_without_empty,
)
