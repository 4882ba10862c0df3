import numpy as np
from numpy.typing import NDArray

_Numbers = NDArray[np.int32]

def match_votes(
    offsets: NDArray[np.int64],
    answers: _Numbers,
    first_point: int,
    base_points: _Numbers,
    base_answers: _Numbers,
    new_point: _Numbers,
    new_answer: _Numbers,
    is_added: NDArray[np.bool_],
    is_removed: NDArray[np.bool_],
) -> None: ...
