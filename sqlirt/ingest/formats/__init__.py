"""What a table means: the publishers' formats, and any other file with the user's mapping."""

from sqlirt.ingest.formats import legiscan, polis, scdb, voteview

FORMATS = (voteview.FORMAT, scdb.FORMAT, legiscan.FORMAT, polis.FORMAT)
