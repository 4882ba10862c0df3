"""Reads votes from any table, view or SELECT. Run each call inside one transaction."""

from sqlirt.database.read.dataset import read_dataset
from sqlirt.database.read.fingerprints import fingerprint
from sqlirt.database.read.groups import split_by

__all__ = ["fingerprint", "read_dataset", "split_by"]
