from sqlirt.engine.arrays import Array

class Items:
    n_items: int
    size: int
    sums_size: int
    final_sums_size: int
    exact_sums_size: int
    def __init__(
        self,
        n_levels: Array,
        anchors: Array,
        signs: Array,
        terms: Array,
        counts: Array,
        dims: int,
        shared_slope: bool,
    ) -> None: ...
    def records(self, values: Array) -> Array: ...
    def newton(
        self, sums: Array, values: Array, forms: Array, log_odds: float, kept: float = ...
    ) -> tuple[Array, Array, Array]: ...
    def turn(
        self, values: Array, forms: Array, log_odds: float, uniforms: Array | None = None
    ) -> Array: ...
    def widen(self, final_sums: Array, states: Array, covariance: Array) -> None: ...
    def log_posteriors(
        self, sums: Array, values: Array, forms: Array, log_odds: float
    ) -> Array: ...
    def propose(
        self,
        sums: Array,
        values: Array,
        forms: Array,
        log_odds: float,
        curvature: Array,
        strides: Array,
        normals: Array,
    ) -> tuple[Array, Array]: ...
    def accept(
        self,
        sums: Array,
        values: Array,
        forms: Array,
        log_odds: float,
        strides: Array,
        proposal: Array,
        memo: Array,
        exponentials: Array,
        accepted_out: Array,
    ) -> None: ...
