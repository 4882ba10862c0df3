"""LegiScan's CSV data sets. A folder holds one session of one legislature."""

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
        "vote": Column(pl.Int32, "1 yea, 2 nay, 3 not voting, 4 absent"),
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
        "role": Column(pl.String, "Rep or Sen"),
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

_RESPONSES = """
SELECT v.data_set, s.session, v.roll_call_id, v.people_id, v.vote,
       p.name, p.party, p.role, p.district,
       coalesce(r.chamber, CASE p.role WHEN 'Rep' THEN 'House' WHEN 'Sen' THEN 'Senate' END)
           AS chamber,
       r.date, r.description, r.bill_id, b.bill_number, b.title
FROM {votes} v
LEFT JOIN (SELECT DISTINCT ON (data_set, people_id) * FROM {people}
           ORDER BY data_set, people_id, party, name) p
       ON p.data_set = v.data_set AND p.people_id = v.people_id
LEFT JOIN (SELECT DISTINCT ON (roll_call_id) * FROM {rollcalls} ORDER BY roll_call_id, date) r
       ON r.roll_call_id = v.roll_call_id
LEFT JOIN (SELECT DISTINCT ON (bill_id) * FROM {bills} ORDER BY bill_id, data_set DESC) b
       ON b.bill_id = r.bill_id
LEFT JOIN (SELECT data_set, min(year(date)) AS session FROM {rollcalls} GROUP BY data_set) s
       ON s.data_set = v.data_set
"""


def _deliver(name: str, pieces: list[Piece]) -> Delivery:
    sessions: dict[Path, list[Piece]] = {}
    for piece in pieces:
        sessions.setdefault(Path(piece.label).absolute().parent, []).append(piece)
    pieces = [piece for session in sessions.values() for piece in _numbered(session)]
    mapping = {
        "subject": "people_id",
        "item": "roll_call_id",
        "term": "session",
        "response": "vote",
        "yes": [1],
        "no": [2],
        "missing": [3, 4],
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


def _numbered(session: list[Piece]) -> list[Piece]:
    """Mark one folder's files as one data set: nothing in them says so."""
    found = [piece.layout for piece in session]
    if any(found.count(layout) != 1 for layout in (VOTES, PEOPLE, ROLLCALLS)):
        raise SqlirtError(
            f"{listed(labels_of(session))} is not one whole LegiScan data set. Load each "
            "session's votes.csv, people.csv and rollcalls.csv together, from a folder of its own."
        )
    number = pl.lit(rows_of(VOTES, session)[0]["roll_call_id"].min(), pl.Int64)
    return [Piece(p.layout, p.label, p.rows.with_columns(data_set=number)) for p in session]


FORMAT = Format("legiscan", recogniser(*_LAYOUTS), _deliver)
