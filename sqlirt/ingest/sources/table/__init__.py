"""Reads votes from any table, view or SELECT. Run each call inside one transaction."""

from sqlirt.ingest.sources.table.fingerprints import fingerprint
from sqlirt.ingest.sources.table.groups import split_by
from sqlirt.ingest.sources.table.read import read_dataset

__all__ = ["fingerprint", "read_dataset", "split_by"]
