"""What a summary of a group needs, beyond the scores, to be free of their shrinkage."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Evidence:
    # Draws of the error that all the rows of a term share: see `Summary.term_errors`.
    term_errors: NDArray[np.floating] | None = None
