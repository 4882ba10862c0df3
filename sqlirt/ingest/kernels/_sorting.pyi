import numpy as np
from numpy.typing import NDArray

from sqlirt.ingest.encode.encoding import Counts, Indices

def look_up(table: Indices, indices: Indices, out: Indices | None = None) -> Indices: ...
def tally(keys: Indices, n_keys: int) -> Counts: ...
def scatter(
    keys: Indices, starts: Counts, values: np.ndarray, others: Indices | None = None
) -> tuple[np.ndarray, Indices]: ...
def rises_by_line(lines: Indices, choices: Indices, n_lines: int) -> bool: ...
def deduplicate(
    offsets: Counts,
    choices: Indices,
    latest: Counts | None,
    item_of: Indices,
    value_of: NDArray[np.uint8],
    kept_out: Counts,
    conflicts_out: Counts,
) -> tuple[int, int, int]: ...
def mark_neighbours(
    offsets: Counts, choices: Indices, is_marked: NDArray[np.uint8], found_out: NDArray[np.uint8]
) -> None: ...
def count_by_term(
    offsets: Counts,
    choices: Indices,
    term_of: Indices,
    cell_offsets: Counts,
    cell_terms: Indices,
    n_terms: int,
) -> Counts: ...
def decode(
    offsets: Counts, choices: Indices, item_of: Indices, value_of: NDArray[np.uint8]
) -> tuple[NDArray[np.uint8], Counts]: ...
