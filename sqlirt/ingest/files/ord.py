"""Poole and Rosenthal's .ord files: a line for each member, and a digit for each roll call."""

import re

import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.ingest.files.sheet import Reader, ReadOptions, Sheet, check_shape
from sqlirt.ingest.files.unpack import File

# The fields have the names that the same files have in Stata.
_LINE = re.compile(
    r"(?P<cong>[ 0-9]{2}[0-9])(?P<id>[ 0-9]{4}[0-9])(?P<state>[ 0-9][0-9])"
    r"(?P<dist>[ 0-9]{2})(?P<lstate>[A-Za-z][^,\t]{6})(?P<party>[ 0-9]{3}[0-9]).{2}"
    r"(?P<name>.{11})(?P<votes>[0-9]+)[ \t\x1a]*"
)
_NUMBERS = ("cong", "id", "state", "dist", "party")


def _recognises(data: bytes) -> bool:
    head = data[: 1 << 20].decode(errors="ignore").lstrip("\r\n")
    return bool(_LINE.fullmatch(re.split("[\r\n]", head, maxsplit=1)[0]))


def _read(file: File, _: ReadOptions) -> Sheet:
    members = []
    first_lines: dict[int, tuple[int, int]] = {}  # by congress: the line's number, and its votes
    for number, line in enumerate(re.split("\r\n|[\r\n]", file.data.decode()), 1):
        if not line.strip(" \t\x1a"):
            continue
        member = _LINE.fullmatch(line)
        if not member or any(" " in member[field].strip() for field in _NUMBERS):
            raise SqlirtError(
                f"Line {number} of {file.label} is not a member's line of an .ord file: "
                f"{line[:60]!r}. It needs 36 characters about the member, then one digit for each "
                "roll call."
            )
        n_votes = len(member["votes"])
        first, n_rollcalls = first_lines.setdefault(int(member["cong"]), (number, n_votes))
        if n_votes != n_rollcalls:
            raise SqlirtError(
                f"Line {number} of {file.label} has {n_votes:,} votes, and line {first} has "
                f"{n_rollcalls:,}. A file holds one chamber, and whole lines."
            )
        numbers = (int(member[field].strip() or 0) for field in _NUMBERS)
        members.append([*numbers, member["lstate"], member["name"].strip(), member["votes"]])
    check_shape(file.label, len(members), max(n_votes for _, n_votes in first_lines.values()))
    columns = [*_NUMBERS, "lstate", "name", "votes"]
    return Sheet(file.label, pl.DataFrame(members, schema=columns, orient="row"))


READER = Reader(_recognises, _read)
