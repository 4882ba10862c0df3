"""Voteview's older matrices, as .ord or Stata files: a row a member, and a column a roll call."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from sqlirt.ingest.files.columns import required
from sqlirt.ingest.files.sheet import Sheet
from sqlirt.ingest.formats.layout import Column, Layout, Piece

_NUMBER = Column(pl.Int32, "")
_KEY = Column(pl.Int32, "", is_key=True)
_MEMBERS = Layout(
    "members",
    "",
    {"cong": _KEY, "id": _KEY, "state": _NUMBER, "dist": _NUMBER, "party": _NUMBER}
    | {"name": Column(pl.String, "")},
    marks=["cong", "id", "state", "lstate", "party", "name"],
)
_AS_TODAY = {
    "cong": "congress",
    "id": "icpsr",
    "state": "state_icpsr",
    "dist": "district_code",
    "party": "party_code",
    "name": "bioname",
}
# The Stata files were made by hand over the years, and their names vary.
_SYNONYMS = {
    "congress": "cong",
    "idno": "id",
    "statenm": "lstate",
    "district": "dist",
    "cd": "dist",
}
_PRESIDENT_STATE = 99
_LARGEST_SENATE = 150  # with those who left in mid-term


def recognise(sheet: Sheet, votes: Layout, members: Layout) -> list[Piece]:
    """The pieces of each congress, in the layouts of today's files."""
    numbered = _rollnumbers(sheet.frame.columns)
    if not (numbered or "votes" in sheet.frame):
        return []
    labels = {
        _SYNONYMS.get(column.name.lower(), column.name): column
        for column in sheet.frame
        if column.name not in numbered
    }
    about = replace(sheet, frame=pl.DataFrame(labels))
    if not _MEMBERS.matches(about):
        return []
    people = _MEMBERS.rows(about)
    if "dist" not in people:
        people = people.with_columns(dist=pl.lit(0, pl.Int32))
    people = people.select(*_AS_TODAY).rename(_AS_TODAY)
    pieces = []
    for congress in people["congress"].unique(maintain_order=True):
        is_in = people["congress"] == congress
        if numbered:
            rows = sheet.frame.filter(is_in)
            columns = [required(sheet, rows[name], pl.Int32).fill_null(0) for name in numbered]
            codes, numbers = np.column_stack(columns), np.array(list(numbered.values()))
        else:
            digits = "".join(required(sheet, sheet.frame["votes"].filter(is_in), pl.String))
            codes = (np.frombuffer(digits.encode(), np.uint8) - ord("0")).reshape(is_in.sum(), -1)
            numbers = np.arange(1, codes.shape[1] + 1)
        tables = _of_congress(people.filter(is_in), codes, numbers)
        pieces += [Piece(votes, sheet.label, tables[0]), Piece(members, sheet.label, tables[1])]
    return pieces


def _rollnumbers(names: list[str]) -> dict[str, int]:
    """V1 is the first roll call. Stata's own var9 counts the members' columns too."""

    def numbered(pattern: str) -> dict[str, int]:
        return {name: int(match[1]) for name in names if (match := re.fullmatch(pattern, name))}

    unnamed = numbered("var([0-9]{1,6})")
    before = min(unnamed.values(), default=1) - 1
    return numbered("[vV]([0-9]{1,6})") or {name: n - before for name, n in unnamed.items()}


def _of_congress(
    members: pl.DataFrame, codes: np.ndarray, rollnumbers: np.ndarray
) -> tuple[pl.DataFrame, pl.DataFrame]:
    is_president = pl.col("state_icpsr") == _PRESIDENT_STATE
    # The file does not name its chamber, but senators have no district.
    has_districts = members.filter(~is_president & (pl.col("district_code") > 0)).height > 0
    chamber = pl.lit("House" if has_districts or members.height > _LARGEST_SENATE else "Senate")
    seat, column = np.nonzero(codes)  # 0 pads the line of one who was not a member then
    votes = pl.DataFrame(
        {
            "rollnumber": rollnumbers[column],
            "icpsr": members["icpsr"].to_numpy()[seat],
            "cast_code": codes[seat, column],
        }
    ).cast(pl.Int32)
    congress = pl.lit(members["congress"][0], pl.Int32)
    seats = pl.when(is_president).then(pl.lit("President")).otherwise(chamber)
    return (
        votes.with_columns(congress=congress, chamber=chamber),
        members.with_columns(chamber=seats, from_ord=True),
    )
