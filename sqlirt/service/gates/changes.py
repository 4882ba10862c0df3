"""What became of the published subjects and items, counted by the kind of change."""

from dataclasses import dataclass

import polars as pl

from sqlirt.data import Dataset
from sqlirt.data.buckets import by_subject
from sqlirt.service.gates.baseline import Baseline
from sqlirt.spec.votes import ROLES

_USED = ("subject", "term", *ROLES, "n_votes", "attributes")

# Whether a line was in the published version, and whether it is in the input.
WAS, IS = pl.col("was"), pl.col("was now")


@dataclass(frozen=True)
class Changes:
    """A *cell* is a subject in one term.

    `cells` and `items` have a line for some that are alike, published ones first, and `n` counts
    them. The columns are `term`; `was`, `n_votes` and `party`, as published and with " now"; and
    whether each label is there, as ":name" and " now:name".
    """

    cells: pl.DataFrame
    items: pl.DataFrame
    subjects: tuple[int, int, int]  # published, read now, and gone

    @classmethod
    def of(cls, dataset: Dataset, baseline: Baseline) -> "Changes":
        sides = [
            (side.rows if side.term_labels is None else side.term_labels)
            for side in (baseline, dataset)
        ]
        cells, subjects = [], []
        for before, now in by_subject(dataset.folder, _USED, *sides):
            both = _joined(before, now.filter(pl.col("n_votes") > 0), "subject")
            cells.append(_counted(both, "subject"))
            if both["term"].null_count() < len(both):
                both = both.group_by("subject").agg(WAS.any(), IS.any())
            subjects.append(both.select(WAS.sum(), IS.sum(), gone=(WAS & ~IS).sum()))
        old, new = (side.with_row_index("line") for side in (baseline.items, dataset.items))
        return cls(
            pl.concat(cells).sort("line", "line now", nulls_last=True),
            _counted(_joined(old, new, "item"), "item").sort("line", nulls_last=True),
            pl.concat(subjects).sum().row(0),
        )


def _joined(before: pl.DataFrame, now: pl.DataFrame, key: str) -> pl.DataFrame:
    both = _described(before, key, "").join(
        _described(now, key, " now"), [key, "term"], "full", nulls_equal=True, coalesce=True
    )
    return both.with_columns(pl.col(pl.Boolean).fill_null(False))


def _described(frame: pl.DataFrame, key: str, suffix: str) -> pl.DataFrame:
    """A colon keeps a label's name apart from the others."""
    labels = {role: frame[role] for role in ROLES if role in frame}
    labels |= frame["attributes"].struct.unnest().to_dict() if "attributes" in frame else {}
    columns = {
        key: frame[key].cast(pl.String),
        "term": frame["term"].cast(pl.String),
        f"line{suffix}": frame["line"],
        f"was{suffix}": frame["line"].is_not_null(),
        f"n_votes{suffix}": frame["n_votes"].cast(pl.Int64),
        **({f"party{suffix}": frame["party"].cast(pl.String)} if "party" in frame else {}),
    }
    flags = {f"{suffix}:{name}": values.is_not_null() for name, values in labels.items()}
    return pl.DataFrame(columns | flags)


def _counted(both: pl.DataFrame, key: str) -> pl.DataFrame:
    lines, votes = ["line", "line now"], ["n_votes", "n_votes now"]
    return both.group_by(pl.exclude(key, *lines, *votes)).agg(
        pl.col(lines).min(), pl.col(votes).sum(), n=pl.len().cast(pl.Int64)
    )
