"""Files into tables, with a record of how to fit them."""

from sqlirt.ingest.load.defaults import recorded, source_names
from sqlirt.ingest.load.loading import LoadReport, load

__all__ = ["LoadReport", "load", "recorded", "source_names"]
