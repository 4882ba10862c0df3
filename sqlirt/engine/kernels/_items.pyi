from sqlirt.engine.arrays import Array

class Items:
    n_items: int
    size: int
    sums_size: int
    final_sums_size: int
    exact_sums_size: int
    log_p_at: int
    def __init__(
        self,
        n_levels: Array,
        medians: Array,
        signs: Array,
        terms: Array,
        counts: Array,
        dims: int,
        shared_slope: bool,
    ) -> None: ...
    def records(self, values: Array) -> Array: ...
    def newton(
        self, sums: Array, values: Array, precisions: Array, log_odds: float, kept: float = ...
    ) -> tuple[Array, Array, Array]: ...
    def turn(
        self, values: Array, precisions: Array, log_odds: float, uniforms: Array | None = None
    ) -> Array: ...
    def widen(self, final_sums: Array, states: Array, covariance: Array) -> None: ...
    def log_posteriors(
        self, sums: Array, values: Array, precisions: Array, log_odds: float
    ) -> Array: ...
    def propose(
        self,
        sums: Array,
        values: Array,
        precisions: Array,
        log_odds: float,
        curvature: Array,
        step_sizes: Array,
        normals: Array,
    ) -> tuple[Array, Array]: ...
    def accept(
        self,
        sums: Array,
        values: Array,
        precisions: Array,
        log_odds: float,
        step_sizes: Array,
        proposal: Array,
        memo: Array,
        exponentials: Array,
        accepted_out: Array,
    ) -> None: ...
