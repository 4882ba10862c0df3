from sqlirt.engine.arrays import Array

NODES_BESIDE: int

def multiply(
    offsets: Array, items: Array, values: Array, by_item: Array, by_row: Array, is_transposed: bool
) -> None: ...
def transfer(
    table: Array, origins: Array, steps: Array, normals: Array, by_row: Array, is_transposed: bool
) -> None: ...
