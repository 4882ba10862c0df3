from sqlirt.engine.arrays import Array
from sqlirt.likelihoods import Link

COVARIANCE_AT: int
LAG_AT: int
CURVATURE_AT: int
EXCESS_AT: int
N_ROW_MATRICES: int
LOG_P_AT: int
ERRORS_AT: int
NODES_AT_ONCE: int
MOST_NODES: int
MIXTURES_AT_ONCE: int
MOST_COLUMNS: int
PANEL_WIDTH: int

class Block:
    n_rows: int
    n_subjects: int
    n_slots: int
    levels: int
    def __init__(
        self, offsets: Array, items: Array, values: Array, careers: Array, n_items: int, levels: int
    ) -> None: ...
    def as_static(self) -> Block: ...
    def part(self, first: int, stop: int) -> Block: ...

class Panels:
    def __init__(self, block: Block, places: Array) -> None: ...

def panel_entries(block: Block, places: Array) -> Array: ...
def follow_path(
    panels: Panels,
    link: Link,
    theta: Array,
    items: Array,
    row_curvature: Array,
    prior_mean: Array,
    prior_precision: Array,
    groups: Array | None,
    pools: Array | None,
    item_curvature: Array,
    terms: Array,
    precisions: Array,
    log_odds: float,
    tilt: Array,
    normals: Array,
    steps: Array,
    before: float,
) -> tuple[float, tuple[float, float]]: ...
def cleared(shape: tuple[int, ...], kind: type = ...) -> Array: ...
def exact_forces(
    panels: Panels,
    link: Link,
    theta: Array,
    items: Array,
    terms: Array,
    precisions: Array,
    log_odds: float,
) -> tuple[Array, Array]: ...
def propagate(
    block: Block,
    link: Link,
    records: Array,
    state: Array,
    prior_mean: Array,
    prior_precision: Array,
    weights: Array,
    final: bool,
    slack: float,
    mean_out: Array,
    covariances_out: Array,
    sums_out: Array,
) -> None: ...
def tabulate(
    link: Link, records: Array, levels: int, nodes: Array, bends: Array
) -> tuple[Array, Array, Array]: ...
def count_nodes(
    block: Block,
    log_p: Array,
    first: float,
    spacing: float,
    theta: Array,
    weights: Array,
    counts_out: Array,
) -> None: ...
def integrate(
    block: Block,
    log_p: Array,
    first: float,
    spacing: float,
    prior_mean: Array,
    prior_precision: Array,
    weights: Array,
    counts_out: Array,
    shares_out: Array | None = None,
) -> tuple[Array, Array, Array]: ...
def row_scores(block: Block, shares: Array, scores: Array) -> Array: ...
def classify(
    block: Block,
    log_p: Array,
    log_prior: Array,
    nodes: int,
    weights: Array,
    counts_out: Array,
    shares_out: Array | None = None,
    draws: Array | None = None,
    uniforms: Array | None = None,
    side_by_side: bool = False,
) -> tuple[Array, Array]: ...
def smooth_careers(
    block: Block, prior_mean: Array, prior_precision: Array, gradient: Array, curvature: Array
) -> tuple[Array, Array, Array]: ...
def sample_rows(
    block: Block,
    link: Link,
    records: Array,
    theta: Array,
    curvature: Array,
    prior_mean: Array,
    prior_precision: Array,
    weights: Array,
    step_sizes: Array,
    normals: Array,
    exponentials: Array,
    accepted_out: Array,
    sums_out: Array,
    first: float = 0,
    spacing: float = 0,
    bent: bool = False,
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
def sum_by_row(block: Block, table: Array, is_once: bool = False) -> Array: ...
def sum_by_slot(block: Block, table: Array) -> Array: ...
def item_spans(block: Block, places: Array) -> Array: ...
def votes_among(block: Block, rows: Array, items: Array) -> tuple[Array, Array, Array]: ...
