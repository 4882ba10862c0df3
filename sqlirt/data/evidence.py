"""What a summary of a group needs, beyond the scores, to be free of their shrinkage."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]


@dataclass(frozen=True)
class Evidence:
    """Each row's votes as a normal measurement of its ideal point. Arrays are [rows, dims]."""

    location: Floats
    noise: Floats  # the measurement's variance
    own_sd: Floats  # the score's SD, without the error that its whole term shares

    # Whether all rows have one prior, so that their scores and SDs say as much.
    is_in_scores: bool

    # Draws of the error that all the rows of a term share: see `Summary.term_errors`.
    term_errors: Floats | None = None

    # The same for the error that `location` has besides: see `equated`.
    equating_errors: Floats | None = None
