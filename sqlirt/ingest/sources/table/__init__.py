"""Reads votes from any table, view or SELECT. Run each call inside one transaction."""

from sqlirt.ingest.sources.table.dataset import read_dataset
from sqlirt.ingest.sources.table.fingerprints import fingerprint
from sqlirt.ingest.sources.table.groups import split_by

__all__ = ["fingerprint", "read_dataset", "split_by"]
