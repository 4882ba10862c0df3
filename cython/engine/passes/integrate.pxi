# Exact integration of static, one-dimensional ideal points over a grid (Bock and Aitkin 1981).

cdef enum:
    NODES = 64
    NODE_VECTORS = 16  # at the narrowest lanes


cdef inline void integrate_row(
    const Chunk* chunk, int64_t row, const float* nodes, float centre, float pull, float* shares,
    double* mean, double* variance,
) noexcept nogil:
    """Leave the row's posterior share of each node in `shares`."""
    cdef vec density[NODE_VECTORS]
    cdef vec away, top = splat(-3e38), total = splat(0), first = splat(0), second = splat(0)
    cdef float highest
    cdef int64_t at
    cdef int k
    for k in range(NODES // LANES):
        away = load(nodes + k * LANES) - splat(centre)
        density[k] = splat(-0.5 * pull) * away * away
    for at in range(row_start(chunk, row), row_start(chunk, row + 1)):
        for k in range(NODES // LANES):
            density[k] += load(chunk.records + chunk.record_at[at] + k * LANES)
    for k in range(NODES // LANES):
        top = larger(top, density[k])
    highest = lane_max(top)
    for k in range(NODES // LANES):
        density[k] = decay(density[k] - splat(highest))
        away = load(nodes + k * LANES)
        total += density[k]
        first += density[k] * away
        second += density[k] * away * away
    cdef double scale = 1.0 / lane_sum(total)
    mean[0] = lane_sum(first) * scale
    variance[0] = at_least(lane_sum(second) * scale - mean[0] * mean[0], 1e-6)
    for k in range(NODES // LANES):
        store(shares + k * LANES, density[k] * splat(scale))


cdef inline void count_row(
    const Chunk* chunk, int64_t row, const float* shares, float weight
) noexcept nogil:
    cdef vec counted[NODE_VECTORS]
    cdef float* sums
    cdef int64_t at
    cdef int k
    for k in range(NODES // LANES):
        counted[k] = load(shares + k * LANES) * splat(weight)
    for at in range(row_start(chunk, row), row_start(chunk, row + 1)):
        sums = chunk.sums + chunk.sums_at[at]
        for k in range(NODES // LANES):
            store(sums + k * LANES, load(sums + k * LANES) + counted[k])


def integrate(
    Block block not None, const float[::1] nodes not None, const float[:, ::1] log_p not None,
    const double[:, ::1] centre not None, const double[::1] pull not None,
    const double[::1] weights not None, double[:, ::1] moments_out not None,
    double[:, ::1] counts_out not None, float[:, ::1] shares_out=None,
):
    """Each row's posterior mean and variance, given `log_p` [slots, nodes]. The expected count of
    votes by slot and node is added to `counts_out`."""
    cdef Chunk chunk
    cdef float own[NODES]
    cdef float* shares = own
    cdef int64_t row, rows = block.n_rows
    cdef bint keep = shares_out is not None
    require(nodes.shape[0] == NODES and dims_of(block, centre) == 1, "grid")
    require(pull.shape[0] == weights.shape[0] == rows and dims_of(block, moments_out) == 2, "prior")
    require(not keep or shares_out.shape[0] == rows and shares_out.shape[1] == NODES, "shape")
    _scratch = open_chunks(&chunk, block, log_p, counts_out, NODES, NODES, 0, 0)
    with nogil:
        while next_chunk(&chunk):
            for row in range(chunk.first_row, chunk.stop_row):
                if keep:
                    shares = &shares_out[row, 0]
                integrate_row(&chunk, row, &nodes[0], centre[row, 0], pull[row], shares,
                              &moments_out[row, 0], &moments_out[row, 1])
                count_row(&chunk, row, shares, weights[row])
