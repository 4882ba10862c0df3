from sqlirt.engine.arrays import Array

def row_moments(
    mean: Array,
    squares: Array | None,
    centre: Array,
    pull: Array,
    weights: Array,
    follows: Array,
    eras: Array,
    n_eras: int,
) -> Array: ...
def item_moments(
    mean: Array, covariance: Array | None, n_levels: Array, eras: Array, n_eras: int, d: int
) -> Array: ...
def noise_needed(n_eras: int, d: int) -> int: ...
def find_maps(
    rows: Array,
    items: Array,
    forms: Array,
    shared_slope: bool,
    mirror: bool,
    scans: int,
    normals: Array | None = None,
    exponentials: Array | None = None,
) -> tuple[Array, bool]: ...
def map_rows(theta: Array, maps: Array, eras: Array) -> None: ...
def map_items(values: Array, n_levels: Array, maps: Array, eras: Array) -> None: ...
def advance_rows(
    old: Array, mean: Array, covariance: Array, maps: Array, eras: Array
) -> tuple[Array, Array]: ...
def advance_items(
    old: Array, mean: Array, covariance: Array, n_levels: Array, maps: Array, eras: Array
) -> tuple[Array, Array]: ...
