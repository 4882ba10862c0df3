"""Voteview's votes, members, roll calls and parties, for any congresses and both chambers."""

import polars as pl

from sqlirt.data.delivery import Delivery, Source, View
from sqlirt.ingest.files.sheet import Sheet
from sqlirt.ingest.formats import kh
from sqlirt.ingest.formats.layout import Column, Format, Layout, Piece, recogniser, rows_of

_CONGRESS = Column(pl.Int32, "The number of the congress", is_key=True)
_CHAMBER = Column(pl.Enum, "House or Senate", is_key=True)
_SEAT = Column(pl.String, "House, Senate or President", is_key=True)
_ROLLNUMBER = Column(pl.Int32, "Counts from 1 in each congress and chamber", is_key=True)
_ICPSR = Column(pl.Int32, "The member's id. One who changes party gets a new one", is_key=True)
_SCOPE = ("congress", "chamber")

VOTES = Layout(
    "votes",
    "Voteview: one row for each member and roll call, presidents' announced positions included",
    {
        "congress": _CONGRESS,
        "chamber": _CHAMBER,
        "rollnumber": _ROLLNUMBER,
        "icpsr": _ICPSR,
        "cast_code": Column(pl.Int32, "1-3 yea, 4-6 nay, 7-8 present, 9 absent, 0 not a member"),
    },
    marks=["congress", "chamber", "rollnumber", "icpsr", "cast_code"],
    scope=_SCOPE,
)
MEMBERS = Layout(
    "members",
    "Voteview: one row for each member, congress and chamber",
    {
        "congress": _CONGRESS,
        "chamber": _SEAT,
        "icpsr": _ICPSR,
        "bioname": Column(pl.String, "The member's name"),
        "party_code": Column(pl.Int32, "100 Democrat, 200 Republican, 328 Independent, and others"),
        "state_icpsr": Column(pl.Int32, "ICPSR's number for the state"),
        "state_abbrev": Column(pl.String, "The state's postal code; USA for a president"),
        "district_code": Column(pl.Int32, "The House district; 0 in the Senate"),
        "bioguide_id": Column(pl.String, "The person's id, the same before and after a switch"),
        "nominate_dim1": Column(pl.Float64, "Voteview's own DW-NOMINATE score"),
        "from_ord": Column(pl.Boolean, "True where the row is from an .ord or Stata matrix"),
    },
    marks=["congress", "chamber", "icpsr", "party_code", "bioname", "state_abbrev"],
    # An .ord file's short names must not displace those of a members file.
    scope=(*_SCOPE, "from_ord"),
)
ROLLCALLS = Layout(
    "rollcalls",
    "Voteview: one row for each roll call",
    {
        "congress": _CONGRESS,
        "chamber": _CHAMBER,
        "rollnumber": _ROLLNUMBER,
        "date": Column(pl.Date, "The day of the vote"),
        "bill_number": Column(pl.String, "The bill, resolution or nomination"),
        "vote_question": Column(pl.String, "What was put to the vote"),
        "vote_desc": Column(pl.String, "What the measure is about"),
        "vote_result": Column(pl.String, "The outcome"),
    },
    marks=["congress", "chamber", "rollnumber", "yea_count", "nay_count"],
    scope=_SCOPE,
)
PARTIES = Layout(
    "parties",
    "Voteview: one row for each party, congress and chamber",
    {
        "congress": _CONGRESS,
        "chamber": _SEAT,
        "party_code": Column(pl.Int32, "The party's number", is_key=True),
        "party_name": Column(pl.String, "The party's name"),
    },
    marks=["congress", "chamber", "party_code", "party_name", "n_members"],
    scope=_SCOPE,
)

WITH_PRESIDENTS = "with_presidents"
CAREERS, PERSON = "careers", "bioguide_id"

_PRESENT_PARTIES = {"100": "Democrat", "200": "Republican", "328": "Independent"}

# Members are joined without their chamber, since a president votes under the chamber's name.
# With no members file, presidents are known by their block of ids, from Washington's on.
_LABELLED = """
SELECT v.congress, v.chamber, v.rollnumber, v.icpsr, v.cast_code,
       m.bioname, m.party_code, m.state_abbrev, m.district_code, m.bioguide_id, m.nominate_dim1,
       r.date, r.bill_number, r.vote_question, r.vote_desc, r.vote_result,
       coalesce(m.chamber = 'President', v.icpsr BETWEEN 99869 AND 99949) AS is_president
FROM {votes} v
LEFT JOIN (SELECT DISTINCT ON (congress, icpsr) * FROM {members}
           ORDER BY congress, icpsr, from_ord NULLS FIRST, chamber DESC, party_code, bioname) m
       ON m.congress = v.congress AND m.icpsr = v.icpsr
LEFT JOIN (SELECT DISTINCT ON (congress, chamber, rollnumber) * FROM {rollcalls}
           ORDER BY congress, chamber, rollnumber, date, bill_number) r
       ON r.congress = v.congress AND r.chamber = v.chamber AND r.rollnumber = v.rollnumber
"""

# One who changes party has two ids in a congress. As one person, the later id's labels count.
_BY_PERSON = """
SELECT r.* REPLACE (l.last.bioname AS bioname, l.last.party_code AS party_code,
                    l.last.state_abbrev AS state_abbrev, l.last.district_code AS district_code)
FROM {responses} r
LEFT JOIN (SELECT congress, chamber, bioguide_id,
                  arg_max(struct_pack(bioname, party_code, state_abbrev, district_code),
                          if(cast_code BETWEEN 1 AND 6, rollnumber, 0) * 1e6 + icpsr) AS last
           FROM {responses} GROUP BY ALL) l USING (congress, chamber, bioguide_id)
"""


def _recognise(sheet: Sheet) -> list[Piece]:
    today = recogniser(VOTES, MEMBERS, ROLLCALLS, PARTIES)
    return today(sheet) or kh.recognise(sheet, VOTES, MEMBERS)


def _deliver(name: str, pieces: list[Piece]) -> Delivery:
    layouts = (VOTES, MEMBERS, ROLLCALLS, PARTIES)
    tables = [layout.table_of(rows_of(layout, pieces)) for layout in layouts]
    parties = tables[-1].rows.drop_nulls("party_name").sort("party_code", "congress")
    names = dict(parties.select(pl.col("party_code").cast(pl.String), "party_name").rows())
    mapping = {
        "subject": "icpsr",
        "item": ["congress", "chamber", "rollnumber"],
        "term": "congress",
        "response": "cast_code",
        "yes": [1, 2, 3],
        "no": [4, 5, 6],
        "missing": [0, 7, 8, 9],
        "name": "bioname",
        "party": "party_code",
        "attributes": ["state_abbrev", "bioguide_id"],
        "item_attributes": ["date", "bill_number", "vote_question", "vote_desc"],
    }
    views = [
        View(WITH_PRESIDENTS, "Voteview: every vote with its labels", _LABELLED),
        View(
            "responses",
            "Voteview: members' votes with their labels, and no president's positions",
            "SELECT * FROM {with_presidents} WHERE NOT is_president",
        ),
        View(
            CAREERS, "Voteview: the same, with a person's last party in each congress", _BY_PERSON
        ),
    ]
    lean = "coalesce(nominate_dim1, CASE party_code WHEN 200 THEN 0.4 WHEN 100 THEN -0.4 END)"
    labels = {"party_code": _PRESENT_PARTIES | names}
    source = Source(name, "voteview", "responses", mapping, labels, lean=lean, by="chamber")
    return Delivery(source, tables, views)


FORMAT = Format("voteview", _recognise, _deliver)
