# Any likelihood in one dimension, as a table of log probabilities by slot and node.
#
# The nodes are evenly spaced ideal points. Between them a table is read by the cubic through the
# four nearest, whose error falls with the fourth power of the spacing. A vote's weight is shared
# among those four in the same way, so that `counts` . table is the log likelihood under any table.

cdef enum:
    NODE_GROUP = 64  # a table has a multiple of this many, which fill the registers
    MAX_NODES = 512

NODES_AT_ONCE, MOST_NODES = NODE_GROUP, MAX_NODES

cdef struct Grid:
    int count
    double first, spacing


cdef Grid grid_of(const float[:, ::1] log_p, double first, double spacing) except *:
    require(0 < log_p.shape[1] <= MAX_NODES and log_p.shape[1] % NODE_GROUP == 0, "count of nodes")
    return Grid(log_p.shape[1], first, spacing)


cdef inline void cubic_weights(double f, double* weights) noexcept nogil:
    """Lagrange's, of the nodes -1, 0, 1 and 2 at f."""
    weights[0] = -f * (f - 1) * (f - 2) / 6
    weights[1] = (f + 1) * (f - 1) * (f - 2) / 2
    weights[2] = -(f + 1) * f * (f - 2) / 2
    weights[3] = (f + 1) * f * (f - 1) / 6


cdef inline int locate(const Grid* grid, double theta, double* fraction) noexcept nogil:
    """The first of the four nodes around theta. Past the ends, a table is constant."""
    cdef double place = min(at_least((theta - grid.first) / grid.spacing, 1), grid.count - 2.001)
    fraction[0] = place - <int>place
    return <int>place - 1


cdef inline double read_table(
    const Chunk* chunk, const Grid* grid, int64_t row, double theta, double* gradient
) noexcept nogil:
    """A row's log likelihood at theta, and its gradient."""
    cdef double f
    cdef double weights[4]
    cdef float y[4]
    cdef const float* table = chunk.records + locate(grid, theta, &f)
    cdef int64_t at
    y[0] = y[1] = y[2] = y[3] = 0
    for at in range(row_start(chunk, row), row_start(chunk, row + 1)):
        add_four(y, table + chunk.record_at[at])
    cubic_weights(f, weights)
    gradient[0] = (y[2] - y[1] + (f - 0.5) * (y[0] - 2 * y[1] + y[2])
                   + (f * f / 2 - 1 / 6.0) * (y[3] - 3 * y[2] + 3 * y[1] - y[0])) / grid.spacing
    return weights[0] * y[0] + weights[1] * y[1] + weights[2] * y[2] + weights[3] * y[3]


cdef inline void count_at(
    const Chunk* chunk, const Grid* grid, int64_t row, double theta, double weight
) noexcept nogil:
    cdef double f
    cdef double weights[4]
    cdef float shares[4]
    cdef float* counts = chunk.sums + locate(grid, theta, &f)
    cdef int64_t at
    cubic_weights(f, weights)
    for at in range(4):
        shares[at] = weight * weights[at]
    for at in range(row_start(chunk, row), row_start(chunk, row + 1)):
        add_four(counts + chunk.sums_at[at], shares)


def count_nodes(
    Block block not None, const float[:, ::1] log_p not None, double first, double spacing,
    const double[:, ::1] theta not None, const double[::1] weights not None,
    double[:, ::1] counts_out not None,
):
    """Add the block's votes to the counts by slot and node of this table."""
    cdef Grid grid = grid_of(log_p, first, spacing)
    cdef Chunk chunk
    cdef int64_t row
    require(dims_of(block, theta) == 1 and weights.shape[0] == block.n_rows, "array of rows")
    _scratch = open_chunks(&chunk, block, log_p, counts_out, grid.count, grid.count, 0, 0)
    with nogil:
        while next_chunk(&chunk):
            for row in range(chunk.first_row, chunk.stop_row):
                count_at(&chunk, &grid, row, theta[row, 0], weights[row])


def tabulate(
    link, const float[:, ::1] records not None, int levels, const float[::1] nodes not None,
    const double[::1] bends not None,
):
    """From exact records in one dimension, three arrays [slots, nodes]: the log probability that
    predictor and noise fall in the slot's level, and its gradients in the predictor and in the
    threshold above. All are zero for a level that the item lacks. `bends` is by item."""
    cdef Noise noise = noise_of(link, levels)
    cdef Derivatives at
    cdef int64_t slot, k, count = nodes.shape[0]
    cdef float slope, intercept, width, log_share, bend
    cdef vec upper, node
    require(levels > 1 and records.shape[1] == record_size(1, False), "record table")
    require(count % NODE_GROUP == 0, "count of nodes")
    require(bends.shape[0] * levels == records.shape[0], "array of items")
    result = np.zeros((3, records.shape[0], count), "f4")
    cdef float[:, :, ::1] out = result
    with nogil:
        for slot in range(records.shape[0]):
            slope, intercept = records[slot, 0], records[slot, 1]
            width, log_share = records[slot, 2], records[slot, 3]
            bend = bends[slot // levels] * (1 if slot % levels else -1)
            for k in range(count // LANES if width else 0):
                node = load(&nodes[k * LANES])
                node = (splat(slope) + splat(bend) * node) * node + splat(intercept - bend)
                exact_derivatives(&noise, node, splat(width), noise.two_sided, &at)
                upper = at.upper if noise.two_sided and width < OPEN_END else splat(0)
                if log_share < 0:  # q is in proportion to a narrow interval's width
                    upper = splat(exp(-log_share) / NARROW) - splat(0.5) * at.gradient
                if slot % levels == 0:  # the lowest level is turned round
                    upper, at.gradient = at.gradient, -at.gradient
                store(&out[0, slot, k * LANES], at.log_p + splat(log_share))
                store(&out[1, slot, k * LANES], at.gradient)
                store(&out[2, slot, k * LANES], upper)
    return tuple(result)
