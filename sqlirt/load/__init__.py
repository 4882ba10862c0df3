"""Files into tables, with a record of how to fit them."""

from sqlirt.load.defaults import recorded, source_names
from sqlirt.load.loading import LoadReport, load

__all__ = ["LoadReport", "load", "recorded", "source_names"]
