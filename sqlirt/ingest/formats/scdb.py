"""The Supreme Court Database, justice-centred, by citation, docket, issue or vote."""

from dataclasses import replace

import polars as pl

from sqlirt.data.delivery import Delivery, Source, View
from sqlirt.errors import SqlirtError
from sqlirt.ingest.files.sheet import Sheet, folded
from sqlirt.ingest.formats.layout import Column, Format, Layout, Piece, recogniser, rows_of

VOTES = Layout(
    "votes",
    "Supreme Court Database: one row for each justice and vote, with all the published columns",
    {
        "term": Column(pl.Int32, "The year in which the term began", is_key=True),
        "caseId": Column(pl.String, "The case", is_key=True),
        "voteId": Column(pl.String, "The case, docket, issue, vote and seat", is_key=True),
        "caseName": Column(pl.String, "The parties"),
        "dateDecision": Column(pl.Date, "The day of the decision", is_month_first=True),
        "dateArgument": Column(pl.Date, "The day of the argument", is_month_first=True),
        "dateRearg": Column(pl.Date, "The day of any second argument", is_month_first=True),
        "issueArea": Column(pl.Int32, "The area of law, from 1 to 14"),
        "justice": Column(pl.Int32, "The justice's number"),
        "justiceName": Column(pl.String, "The justice's initials and surname", is_key=True),
        "direction": Column(pl.Int32, "1 conservative, 2 liberal; empty where neither applies"),
        "majority": Column(pl.Int32, "2 with the majority, 1 in dissent"),
    },
    marks=["caseId", "voteId", "term", "justiceName", "direction", "majority"],
    # The legacy and the modern database share no term.
    scope=("term",),
)
_BY_CASE = Layout("cases", "", {}, marks=["caseId", "voteId", "term", "majVotes", "minVotes"])

# The legacy database holds the place of a case whose votes are unknown with such a row.
_NO_JUSTICE = "-99"

# The larger editions repeat one decision for each docket, issue and vote. The edition by
# citation is their first row, so every edition gives the same model. A justice who sat only in a
# companion case has a later first row, and takes the name and the area of the case's first.
_FIRST_OF_EACH_CASE = """
SELECT * REPLACE (first("caseName") OVER same_case AS "caseName",
                  first("issueArea") OVER same_case AS "issueArea")
FROM {votes}
WHERE "voteId" IN (SELECT min("voteId") FROM {votes} GROUP BY "caseId", "justiceName")
WINDOW same_case AS (PARTITION BY "caseId" ORDER BY "voteId")
"""


def _recognise(sheet: Sheet) -> list[Piece]:
    if VOTES.matches(sheet):
        justice = next(column for column in sheet.frame if folded(column.name) == "justicename")
        is_vote = justice.alias("").cast(pl.String).ne_missing(_NO_JUSTICE)
        sheet = replace(sheet, frame=sheet.frame.filter(is_vote))
    pieces = recogniser(VOTES)(sheet)
    if not pieces and _BY_CASE.matches(sheet):
        raise SqlirtError(
            f"{sheet.label} is the Supreme Court Database without the justices' own votes. "
            "Download the justice-centred file."
        )
    return pieces


def _deliver(name: str, pieces: list[Piece]) -> Delivery:
    mapping = {
        "subject": "justiceName",
        "item": "caseId",
        "term": "term",
        "response": "direction",
        "yes": [1],
        "no": [2],
        "name": "justiceName",
        "item_attributes": ["caseName", "issueArea"],
    }
    comment = "Supreme Court Database: one row for each justice and case"
    return Delivery(
        Source(
            name,
            "scdb",
            "responses",
            mapping,
            lean="CASE direction WHEN 1 THEN 1 WHEN 2 THEN -1 END",
        ),
        [VOTES.table_of(rows_of(VOTES, pieces))],
        [View("responses", comment, _FIRST_OF_EACH_CASE)],
    )


FORMAT = Format("scdb", _recognise, _deliver)
