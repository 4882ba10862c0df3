"""The plain data types on which the database side and the engine meet."""

from sqlirt.data.dataset import Dataset, SparseVotes, VoteSlice
from sqlirt.data.posterior import (
    Draws,
    Estimates,
    FitCounts,
    Posterior,
    Previous,
    Progress,
    ScaleMap,
)

__all__ = [
    "Dataset",
    "Draws",
    "Estimates",
    "FitCounts",
    "Posterior",
    "Previous",
    "Progress",
    "ScaleMap",
    "SparseVotes",
    "VoteSlice",
]
