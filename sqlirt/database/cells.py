"""Which groups of a version may be shown without its individuals.

A cell is the subjects with one value of a label, or with that and one term, party or ideology. A
small cell is withheld. Its mean would still follow from its margin and the other cells of its row
or column, so others there are hidden with it, until what is hidden is never alone and never small.
This is the complementary suppression of official statistics. A large cell is hidden by rounding.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import polars as pl

from sqlirt.database.history import VersionRecord
from sqlirt.database.privacy import FEWEST_IN_A_GROUP
from sqlirt.database.results import labelled
from sqlirt.database.schema import Schema

FILTERS = ("term", "party", "ideology")

# Rounding leaves the sum of a cell's scores open by this much, which is more than a few subjects
# can move it. From this size on, the step is no more than the standard error of the cell's mean.
_SUM_LEFT_OPEN = 10
_FEWEST_TO_ROUND = 100

_NOT_ROUNDED = ("se", "n_effective", "overlap")

Cell = frozenset[tuple[str, str | None]]


@dataclass(frozen=True)
class Cells:
    sizes: dict[Cell, int]  # in subjects
    hidden: set[Cell]

    @classmethod
    def of(cls, db: Schema, record: VersionRecord) -> "Cells":
        sizes = _sizes(db, record)
        return cls(sizes, _hidden(sizes))

    def step(self, *values: tuple[str, str | None]) -> float | None:
        """To what a cell's numbers are rounded: 0 for not at all, and None where it is withheld."""
        size = self.sizes.get(cell := frozenset(values), 0)
        if size and cell not in self.hidden:
            return 0
        if size < _FEWEST_TO_ROUND:
            return None
        least = _SUM_LEFT_OPEN / size
        power = 10.0 ** math.floor(math.log10(least))
        return next(lead * power for lead in (1, 2, 5, 10) if lead * power >= least)

    def shown(self) -> list[dict[str, str | None]]:
        return [dict(cell) for cell in self.sizes if self.step(*cell) is not None]

    def steps_of_groups(
        self, values: pl.Series, label: str, *kept: tuple[str, str | None]
    ) -> pl.Series:
        """The step of each line of a summary by `label`, under the filter `kept`."""
        return pl.Series([self.step((label, value), *kept) for value in values], dtype=pl.Float64)

    def steps_of_gaps(self, gaps: pl.DataFrame) -> pl.Series:
        """The step of each line of `polarization`, which shows two cells."""
        found = []
        for line in gaps.iter_rows(named=True):
            term = [] if line["term"] is None else [("term", line["term"])]
            sides = (side for side in ("left", "right") if line[f"n_{side}"])
            steps = [self.step(("party", line[side]), *term) for side in sides]
            found.append(None if None in steps else max(filter(None, steps), default=0))
        return pl.Series(found, dtype=pl.Float64)


def protected(frame: pl.DataFrame, steps: pl.Series) -> pl.DataFrame:
    """Without the withheld lines, and with the others rounded. An interval only widens."""

    def rounded(name: str) -> pl.Expr:
        units, step = pl.col(name) / steps, pl.lit(steps)
        outward = {"lower": units.floor(), "upper": units.ceil()}
        whole = outward.get(name.rpartition("_")[2], units.round())
        return pl.when(step > 0).then((whole * step).round(9)).otherwise(name).alias(name)

    numbers = [n for n, kind in frame.schema.items() if kind.is_float() and n not in _NOT_ROUNDED]
    return frame.with_columns(map(rounded, numbers)).filter(steps.is_not_null())


def _sizes(db: Schema, record: VersionRecord) -> dict[Cell, int]:
    """A label of which no value has enough subjects has no cells."""

    def read(table: str, more: str = "") -> tuple[pl.Series, dict[str, pl.Series]]:
        frame = labelled(
            db.frame(
                f"SELECT subject, term, party, ideology, attributes FROM {{irt}}.{table} WHERE "
                f"serial = {record.serial} AND n_votes > 0 AND coalesce(weight, 1) > 0 {more}"
            )
        )
        others = frame["attributes"].struct.unnest().to_dict() if "attributes" in frame else {}
        return frame["subject"], others | {role: frame[role] for role in FILTERS}

    scores = read("ideal_points", "AND dim = 1")
    by_term = read("term_labels") if record.n_terms and not record.dynamic else scores

    def count(*labels: str) -> dict[Cell, int]:
        subjects, columns = by_term if "term" in labels else scores
        keys = {str(place): columns[label] for place, label in enumerate(labels)}
        counts = pl.DataFrame(keys | {"who": subjects}).group_by(*keys).n_unique()
        return {frozenset(zip(labels, values, strict=True)): n for *values, n in counts.rows()}

    query = "SELECT DISTINCT label FROM {irt}._label_names WHERE serial = ? ORDER BY label"
    sizes: dict[Cell, int] = {}
    open_labels = []
    for (label,) in db.rows(query, [record.serial]):
        if label in scores[1] and max((own := count(label)).values()) >= FEWEST_IN_A_GROUP:
            sizes |= own
            open_labels.append(label)
    for pair in combinations(open_labels, 2):
        sizes |= count(*pair) if set(pair) & set(FILTERS) else {}
    return sizes


def _hidden(sizes: dict[Cell, int]) -> set[Cell]:
    # The cells that add up to a margin, by that and the label that varies. The total of all is
    # taken as known, since the scale's convention tells it.
    lines: dict[tuple[Cell, str], list[Cell]] = defaultdict(list)
    for cell in sorted(sizes, key=lambda cell: (sizes[cell], sorted(map(str, cell)))):
        for entry in sorted(cell, key=str):
            lines[cell - {entry}, entry[0]].append(cell)
    hidden = {cell for cell, size in sizes.items() if size < FEWEST_IN_A_GROUP}
    count = -1
    while count < len(hidden):
        count = len(hidden)
        for (margin, _), cells in lines.items():
            for candidate in (*cells, margin):
                inside = [sizes[cell] for cell in cells if cell in hidden]
                if margin in hidden:
                    is_safe = bool(inside)
                else:
                    is_safe = not inside or (len(inside) > 1 and sum(inside) >= FEWEST_IN_A_GROUP)
                if is_safe:
                    break
                hidden |= {candidate} if candidate else set()
    return hidden
