from sqlirt.engine.arrays import Array
from sqlirt.engine.priors import Hyperprior

OWN_TABLE: int
CROSS_TABLE: int
LINEAR_TABLE: int
FORCE_TABLE: int
STEPS_AT: int
SQUARES_AT: int
PAIRS_AT: int
PRODUCTS_AT: int

def row_moments(
    mean: Array,
    covariances: Array | None,
    prior_mean: Array,
    prior_precision: Array,
    weights: Array,
    follows: Array,
    terms: Array,
    n_terms: int,
) -> tuple[Array, Array]: ...
def item_moments(
    mean: Array,
    turned: Array,
    covariance: Array | None,
    n_levels: Array,
    terms: Array,
    n_terms: int,
    d: int,
) -> Array: ...
def noise_needed(n_eras: int, d: int) -> int: ...
def find_maps(
    rows: Array,
    items: Array,
    precisions: Array,
    hyperprior: Hyperprior,
    edges: Array,
    shared_slope: bool,
    mirror: bool,
    scans: int,
    normals: Array | None = None,
    exponentials: Array | None = None,
) -> tuple[Array, bool]: ...
def map_rows(theta: Array, maps: Array, terms: Array) -> None: ...
def map_items(values: Array, n_levels: Array, maps: Array, terms: Array) -> None: ...
def advance_rows(
    old: Array, mean: Array, covariance: Array, maps: Array, terms: Array
) -> tuple[Array, Array]: ...
def advance_items(
    old: Array, mean: Array, covariance: Array, n_levels: Array, maps: Array, terms: Array
) -> tuple[Array, Array]: ...
def solve_roots(moments: Array, degrees: Array) -> Array: ...
