"""Poole and Rosenthal's .ord files: a line for each member, and a digit for each roll call."""

import re

import numpy as np
import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.ingest.files.sheet import check_shape
from sqlirt.ingest.formats.layout import Piece
from sqlirt.ingest.formats.voteview import MEMBERS, VOTES

_LINE = re.compile(
    r"(?P<congress>[ 0-9]{2}[0-9])(?P<icpsr>[ 0-9]{4}[0-9])(?P<state>[ 0-9][0-9])"
    r"(?P<district>[ 0-9]{2})(?P<state_name>[A-Za-z][^,\t]{6})(?P<party>[ 0-9]{3}[0-9]).{2}"
    r"(?P<name>.{11})(?P<votes>[0-9]+)[ \t\x1a]*"
)
_NUMBERS = ("congress", "icpsr", "state", "district", "party")
_PRESIDENT_STATE = 99


def is_ord(text: str) -> bool:
    return bool(_LINE.fullmatch(re.split("[\r\n]", text[: 1 << 20].lstrip("\r\n"), maxsplit=1)[0]))


def read_ord(label: str, text: str) -> list[Piece]:
    congresses: dict[int, list[tuple[int, re.Match[str]]]] = {}
    for number, line in enumerate(re.split("\r\n|[\r\n]", text), 1):
        if not line.strip(" \t\x1a"):
            continue
        member = _LINE.fullmatch(line)
        if not member or any(" " in member[field].strip() for field in _NUMBERS):
            raise SqlirtError(
                f"Line {number} of {label} is not a member's line of an .ord file: {line[:60]!r}. "
                "It needs 36 characters about the member, then one digit for each roll call."
            )
        congresses.setdefault(int(member["congress"]), []).append((number, member))
    return [piece for lines in congresses.values() for piece in _read_congress(label, lines)]


def _read_congress(label: str, lines: list[tuple[int, re.Match[str]]]) -> list[Piece]:
    first_number, first = lines[0]
    n_rollcalls = len(first["votes"])
    check_shape(label, len(lines), n_rollcalls)
    for number, member in lines:
        if len(member["votes"]) != n_rollcalls:
            raise SqlirtError(
                f"Line {number} of {label} has {len(member['votes']):,} votes, and line "
                f"{first_number} has {n_rollcalls:,}. A file holds one chamber, and whole lines."
            )
    members = pl.DataFrame(
        [
            [*(int(m[field].strip() or 0) for field in _NUMBERS), m["name"].strip()]
            for _, m in lines
        ],
        schema=["congress", "icpsr", "state_icpsr", "district_code", "party_code", "bioname"],
        orient="row",
    ).cast({pl.Int64: pl.Int32})
    is_president = pl.col("state_icpsr") == _PRESIDENT_STATE
    # The file does not name its chamber, but senators have no district.
    has_districts = members.filter(~is_president & (pl.col("district_code") > 0)).height > 0
    chamber = pl.lit("House" if has_districts else "Senate")

    digits = "".join(member["votes"] for _, member in lines).encode()
    codes = (np.frombuffer(digits, np.uint8) - ord("0")).reshape(len(lines), n_rollcalls)
    seat, rollcall = np.nonzero(codes)  # 0 pads the line of one who was not a member then
    votes = pl.DataFrame(
        {
            "rollnumber": rollcall + 1,
            "icpsr": members["icpsr"].to_numpy()[seat],
            "cast_code": codes[seat, rollcall],
        }
    ).cast(pl.Int32)
    votes = votes.with_columns(congress=pl.lit(int(first["congress"]), pl.Int32), chamber=chamber)
    members = members.with_columns(
        chamber=pl.when(is_president).then(pl.lit("President")).otherwise(chamber), from_ord=True
    )
    return [Piece(VOTES, label, votes), Piece(MEMBERS, label, members)]
