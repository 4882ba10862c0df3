from sqlirt.engine.arrays import Array
from sqlirt.engine.links import Link

class Block:
    n_rows: int
    n_subjects: int
    n_slots: int
    levels: int
    def __init__(
        self, offsets: Array, items: Array, values: Array, careers: Array, n_items: int, levels: int
    ) -> None: ...

def supported_lanes() -> int: ...
def propagate(
    block: Block,
    link: Link,
    records: Array,
    state: Array,
    centre: Array,
    pull: Array,
    weights: Array,
    final: bool,
    slack: float,
    mean_out: Array,
    squares_out: Array,
    sums_out: Array,
) -> None: ...
def integrate(
    block: Block,
    nodes: Array,
    log_p: Array,
    centre: Array,
    pull: Array,
    weights: Array,
    moments_out: Array,
    counts_out: Array,
    shares_out: Array | None = None,
) -> None: ...
def sample_rows(
    block: Block,
    link: Link,
    records: Array,
    theta: Array,
    curvature: Array,
    centre: Array,
    pull: Array,
    weights: Array,
    strides: Array,
    normals: Array,
    exponentials: Array,
    accepted_out: Array,
    sums_out: Array,
) -> None: ...
def weigh_items(
    block: Block, link: Link, records: Array, theta: Array, weights: Array, sums_out: Array
) -> None: ...
def tally(
    block: Block,
    link: Link,
    records: Array,
    theta: Array,
    copies: Array,
    rows_out: Array,
    sums_out: Array,
) -> None: ...
def sum_by_row(block: Block, table: Array) -> Array: ...
def sum_by_slot(block: Block, table: Array) -> Array: ...
def item_spans(block: Block, places: Array) -> Array: ...
def votes_among(block: Block, rows: Array, items: Array) -> tuple[Array, Array, Array]: ...
