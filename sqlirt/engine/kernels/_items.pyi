from sqlirt.engine.arrays import Array

class Items:
    n_items: int
    size: int
    sums_size: int
    def __init__(
        self, n_levels: Array, signs: Array, counts: Array, dims: int, shared_slope: bool
    ) -> None: ...
    def records(self, values: Array) -> Array: ...
    def newton(self, sums: Array, values: Array, forms: Array) -> tuple[Array, Array]: ...
    def propose(
        self, sums: Array, values: Array, forms: Array, strides: Array, normals: Array
    ) -> tuple[Array, Array]: ...
    def accept(
        self,
        sums: Array,
        values: Array,
        forms: Array,
        strides: Array,
        proposal: Array,
        forward: Array,
        exponentials: Array,
        accepted_out: Array,
    ) -> None: ...
