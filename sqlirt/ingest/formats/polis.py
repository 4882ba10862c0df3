"""One Polis conversation: its votes, long or wide, and its comments."""

from dataclasses import replace

import polars as pl

from sqlirt.data.delivery import Delivery, Source, View
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.files.columns import required
from sqlirt.ingest.files.sheet import Sheet
from sqlirt.ingest.formats.layout import (
    Column,
    Format,
    Layout,
    Piece,
    labels_of,
    recogniser,
    rows_of,
)
from sqlirt.spec.values import key_text

_COMMENT = Column(pl.Int32, "Counts from 0 in each conversation", is_key=True)
_TIMESTAMP = Column(pl.Int64, "Time since 1970, as exported; empty in votes from the wide file")

VOTES = Layout(
    "votes",
    "Polis: one row for each vote cast. Of a participant's votes on a comment, the latest stands",
    {
        "voter_id": Column(pl.Int32, "The participant", is_key=True),
        "comment_id": _COMMENT,
        "vote": Column(pl.Int32, "1 agree, -1 disagree, 0 pass"),
        "timestamp": _TIMESTAMP,
        "turn": Column(pl.Int32, "Counts a participant's votes on the comment, by time and row"),
    },
    marks=["voter_id", "comment_id", "vote", "timestamp"],
)
PARTICIPANTS = Layout(
    "participants",
    "Polis: one row for each participant, from the wide file",
    {
        "participant": Column(pl.Int32, "The voter_id of the votes", is_key=True),
        "group_id": Column(pl.Int32, "The opinion group that Polis found"),
    },
    marks=["participant", "group_id", "n_votes", "n_agree", "n_disagree"],
)
COMMENTS = Layout(
    "comments",
    "Polis: one row for each comment",
    {
        "comment_id": _COMMENT,
        "comment_body": Column(pl.String, "The comment's text"),
        "moderated": Column(pl.Int32, "1 accepted, -1 rejected, 0 not yet seen"),
        "is_meta": Column(pl.Boolean, "True for a question about the participant"),
        "timestamp": _TIMESTAMP,
    },
    marks=["comment_id", "author_id", "comment_body"],
)

_EXTRAS = ("summary", "stats-history", "comment-groups", "comment-clusters", "importance")

_RESPONSES = """
SELECT v.voter_id, v.comment_id, v.vote, coalesce(v."timestamp", 0) AS "timestamp",
       coalesce(v.turn, v."timestamp", 0) AS turn, p.group_id, c.moderated,
       if(c.moderated = -1, NULL, c.comment_body) AS comment_body,
       CASE WHEN c.moderated = -1 THEN 'rejected comment' WHEN c.is_meta THEN 'meta comment' END
           AS drop_reason
FROM {votes} v
LEFT JOIN (SELECT participant, min(group_id) AS group_id FROM {participants} GROUP BY ALL) p
       ON p.participant = v.voter_id
LEFT JOIN (SELECT DISTINCT ON (comment_id) * FROM {comments} ORDER BY comment_id, comment_body) c
       ON c.comment_id = v.comment_id
"""


def _recognise(sheet: Sheet) -> list[Piece]:
    if not PARTICIPANTS.matches(sheet):
        return recogniser(VOTES, COMMENTS)(sheet)
    numbers = {name: key_text(name) for name in sheet.frame.columns}
    comments = [name for name, number in numbers.items() if number.isdecimal() and len(number) < 9]
    if not comments:
        raise SqlirtError(f"{sheet.label} has no column of votes. Export it from Polis again.")
    people = PARTICIPANTS.rows(replace(sheet, frame=sheet.frame.drop(comments)))
    votes = pl.concat(
        pl.DataFrame(
            {
                "voter_id": people["participant"],
                "vote": required(sheet, sheet.frame[name], pl.Int32),
            }
        )
        .drop_nulls()
        .with_columns(comment_id=pl.lit(int(numbers[name]), pl.Int32))
        for name in comments
    )
    return [Piece(PARTICIPANTS, sheet.label, people), Piece(VOTES, sheet.label, votes)]


def _deliver(name: str, pieces: list[Piece]) -> Delivery:
    wide_files = labels_of(piece for piece in pieces if piece.layout is PARTICIPANTS)
    # The long file holds all that the wide one does, and the votes that people later changed.
    long_votes = [p for p in pieces if p.layout is VOTES and p.label not in wide_files]
    kept = [p for p in pieces if p.layout is not VOTES or not long_votes] + long_votes
    for layout in (VOTES, PARTICIPANTS, COMMENTS):
        if len(files := labels_of(piece for piece in kept if piece.layout is layout)) > 1:
            raise SqlirtError(
                f"{listed(files)} each hold the {layout.table} of a Polis conversation, and all "
                "conversations count from 0. Load one at a time, each with its own --source."
            )
    votes, participants, comments = (
        layout.table_of(rows_of(layout, kept)) for layout in (VOTES, PARTICIPANTS, COMMENTS)
    )
    # Today's exports give whole seconds, within which the later row stands.
    turn = pl.col("timestamp").fill_null(0).rank("ordinal").over("voter_id", "comment_id")
    votes = replace(votes, rows=votes.rows.with_columns(turn=turn.cast(pl.Int32)))
    mapping = {
        "subject": "voter_id",
        "item": "comment_id",
        "response": "vote",
        "yes": [1],
        "no": [-1],
        "missing": [0],
        "latest": "turn",
        "drop_items": "drop_reason",
        "attributes": ["group_id"],
        "item_attributes": ["comment_body"],
    }
    return Delivery(
        Source(name, "polis", "responses", mapping),
        [
            replace(votes, continuity=("voter_id", "comment_id", "vote")),
            participants,
            replace(comments, continuity=("comment_id", "comment_body")),
        ],
        [View("responses", "Polis: every vote with its comment and group", _RESPONSES)],
    )


FORMAT = Format("polis", _recognise, _deliver, extras=_EXTRAS)
