"""The account of what was read and not used."""

from typing import SupportsInt

import polars as pl

from sqlirt.ingest.encode.dictionary import Counts

_SCHEMA = pl.Schema(
    dict.fromkeys(("subject", "item", "term", "reason"), pl.String) | {"n_votes": pl.Int64}
)


class Dropped:
    def __init__(self) -> None:
        self._totals: dict[str, int] = {}
        self._named: list[pl.DataFrame] = []

    def count(self, reason: str, n_votes: SupportsInt) -> None:
        """One line for all the votes that were left out for `reason`."""
        if int(n_votes):
            self._totals[reason] = int(n_votes)

    def name(self, reason: str, n_votes: Counts, **keys: pl.Series) -> None:
        """One line for each subject or item."""
        lines = pl.DataFrame({**keys, "n_votes": n_votes})
        self._named.append(lines.with_columns(reason=pl.lit(reason)))

    def frame(self) -> pl.DataFrame:
        nulls = dict.fromkeys(_SCHEMA, [None] * len(self._totals))
        counted = {"reason": list(self._totals), "n_votes": list(self._totals.values())}
        totals = pl.DataFrame(nulls | counted, schema=_SCHEMA)
        return pl.concat([totals, *self._named], how="diagonal") if self._named else totals

    def summary(self) -> str:
        totals = self.frame().group_by("reason", maintain_order=True).agg(pl.sum("n_votes"))
        return "; ".join(f"{reason}: {n_votes:,}" for reason, n_votes in totals.rows() if n_votes)
