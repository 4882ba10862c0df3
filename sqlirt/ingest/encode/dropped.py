"""The account of what was read and not used."""

from typing import SupportsInt

import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.ingest.encode.encoding import Counts
from sqlirt.spec import Votes

# A few lost votes are slips of typing, in data of any size.
_FEW_VOTES = 3
_MOST_KEYLESS = 0.01
# With an item key that is too narrow, two items pass for one, and about a fifth of the votes or
# more differ from a later one. People who change their minds replace far fewer.
_MOST_REPLACED = 0.2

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

    def name(self, reason: str | pl.Series, n_votes: Counts, **keys: pl.Series) -> None:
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


def check_losses(keyless: dict[str, int], n_replaced: int, n_kept: int, votes: Votes) -> None:
    """Stop at an unusual share of votes lost for another reason than absence or unanimity.

    `keyless` counts the votes with no subject, no item and no term.
    """
    n_keyless = sum(keyless.values())
    n_cast = n_kept + n_keyless + n_replaced

    def is_unusual(n_lost: int, usual: float) -> bool:
        share = usual if votes.max_lost is None else votes.max_lost
        return n_lost > max(share * n_cast, _FEW_VOTES if votes.max_lost is None else 0)

    def refusal(n_lost: int, cause: str, remedy: str) -> SqlirtError:
        enough = -(-100 * n_lost // n_cast) / 100
        return SqlirtError(
            f"{n_lost:,} of {n_cast:,} votes ({n_lost / n_cast:.1%}) would be lost, as they "
            f"{cause}. {remedy}, or accept the loss with max_lost={enough}."
        )

    if is_unusual(n_keyless, _MOST_KEYLESS):
        columns = {"subject": votes.subject, "item": votes.item, "term": votes.term or "term"}
        blank = " or ".join(f"no {key} in {columns[key]!r}" for key, n in keyless.items() if n)
        remedy = "Fill in the blank cells, name another column, leave the rows out with where"
        raise refusal(n_keyless, f"have {blank}", remedy)
    if is_unusual(n_replaced, _MOST_REPLACED):
        cause = f"differ from a vote with the same keys and a later {votes.latest!r}"
        raise refusal(n_replaced, cause, "If different items share a key, give item more columns")
