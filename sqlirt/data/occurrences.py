"""What a fit of follows or counts has besides ideal points and items."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from sqlirt.data.posterior import Estimates, Floats


class RowDispersion(NamedTuple):
    """By how much a row's noise exceeds what its weighted counts would have as Poisson's:
    max(1, exp(level) x total^power), with the total kept within the range that was seen."""

    level: float = 0.0
    power: float = 0.0
    shortest: float = 1.0
    longest: float = 1.0

    def at(self, totals: "Floats") -> "Floats":
        lengths = np.clip(totals, self.shortest, self.longest)
        return np.asarray(np.maximum(np.exp(self.level) * lengths**self.power, 1))


@dataclass(frozen=True)
class Occurrences:
    intercept: "Estimates"  # [rows, 1]

    # [3, items]: with the item's uncertainty averaged out, a new subject's predictor is its
    # intercept + log_rates . (1, theta, theta^2).
    log_rates: "Floats"
    item_weights: "Floats"  # the power to which each item's likelihood is raised
    row_dispersion: RowDispersion
