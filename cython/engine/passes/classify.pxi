# The E step of a finite mixture: each row's posterior over the nodes of a table.
#
# A few classes leave most of a vector empty, so a table may hold several parameter vectors side by
# side. Its columns are then [nodes, SIDE_BY_SIDE], and each lane is a mixture of its own.

cdef enum:
    SIDE_BY_SIDE = 16  # the widest lanes
    MAX_COLUMNS = 1024

MIXTURES_AT_ONCE, MOST_COLUMNS = SIDE_BY_SIDE, MAX_COLUMNS


cdef inline void joint_densities(
    const Chunk* chunk, int64_t row, const float* log_prior, int width, float* out
) noexcept nogil:
    cdef vec total
    cdef int64_t at, first = row_start(chunk, row), stop = row_start(chunk, row + 1)
    cdef int k
    for k in range(width // LANES):
        total = load(log_prior + k * LANES)
        for at in range(first, stop):
            total += load(chunk.records + chunk.record_at[at] + k * LANES)
        store(out + k * LANES, total)


cdef inline vec normalise(float* shares, int count, int stride, bint is_one) noexcept nogil:
    """Turn log densities into shares, over `count` vectors, and return the log of their sum.
    Where the vectors hold one mixture, the sum runs over their lanes too."""
    cdef vec share, top = load(shares), total = splat(0)
    cdef int k
    for k in range(1, count):
        top = larger(top, load(shares + k * stride))
    if is_one:
        top = splat(lane_max(top))
    for k in range(count):
        share = decay(load(shares + k * stride) - top)
        store(shares + k * stride, share)
        total += share
    if is_one:
        total = splat(lane_sum(total))
    share = splat(1) / total
    for k in range(count):
        store(shares + k * stride, load(shares + k * stride) * share)
    return top + logarithm(total)


cdef inline void draw_nodes(
    float* shares, int nodes, int width, const double* uniforms, int64_t count
) noexcept nogil:
    """Replace the shares by those of `count` draws from them."""
    cdef double up_to[MAX_COLUMNS]
    cdef double total = 0
    cdef int64_t draw
    cdef int k, node
    for k in range(nodes):
        total += shares[k]
        up_to[k] = total
    for k in range(width // LANES):
        store(shares + k * LANES, splat(0))
    for draw in range(count):
        node = 0
        for k in range(nodes - 1):
            node += up_to[k] < uniforms[draw] * total
        shares[node] += 1.0 / count


def classify(
    Block block not None, const float[:, ::1] log_p not None, const float[::1] log_prior not None,
    int nodes, const double[::1] weights not None, double[:, ::1] counts_out not None,
    float[:, ::1] shares_out=None, const int64_t[::1] draws=None, const double[::1] uniforms=None,
    bint side_by_side=False,
):
    """The weighted log likelihood of each mixture, and the expected count of rows by column. That
    of votes by slot and column is added to `counts_out`.

    A single mixture has `nodes` columns, and is padded with a very low `log_prior`. With `draws`,
    its row r counts at nodes that are drawn by `uniforms[draws[r]:draws[r + 1]]`.
    """
    cdef Chunk chunk
    cdef float own[MAX_COLUMNS]
    cdef float* shares = own
    cdef float* sums
    cdef vec weight, height
    cdef int64_t row, at, rows = block.n_rows
    cdef int k, width = log_p.shape[1]
    cdef bint keep = shares_out is not None, drawn = draws is not None
    require(0 < log_p.shape[1] <= MAX_COLUMNS and width % SIDE_BY_SIDE == 0, "count of columns")
    require(log_prior.shape[0] == width and weights.shape[0] == rows, "prior")
    require(0 < nodes <= width and (not side_by_side or nodes * SIDE_BY_SIDE == width), "nodes")
    require(not keep or shares_out.shape[0] == rows and shares_out.shape[1] == width, "shape")
    if drawn:
        require(uniforms is not None and not side_by_side and draws.shape[0] == rows + 1, "draws")
        require(draws[0] == 0 and draws[rows] == uniforms.shape[0], "count of draws")
        for row in range(rows):
            require(draws[row] < draws[row + 1], "order of draws")
    _scratch = open_chunks(&chunk, block, log_p, counts_out, width, width, 0, 0)
    result = np.zeros(width + SIDE_BY_SIDE)  # the counts of rows, then the log likelihoods
    cdef double[::1] totals = result
    cdef float[::1] recent = np.zeros(width + SIDE_BY_SIDE, np.float32)
    with nogil:
        while next_chunk(&chunk):
            for row in range(chunk.first_row, chunk.stop_row):
                if keep:
                    shares = &shares_out[row, 0]
                weight = splat(weights[row])
                joint_densities(&chunk, row, &log_prior[0], width, shares)
                if side_by_side:
                    for k in range(SIDE_BY_SIDE // LANES):
                        height = normalise(shares + k * LANES, nodes, SIDE_BY_SIDE, False)
                        sums = &recent[width + k * LANES]
                        store(sums, load(sums) + weight * height)
                else:
                    height = normalise(shares, width // LANES, LANES, True)
                    totals[width] += weights[row] * lane_max(height)
                if drawn:
                    draw_nodes(
                        shares, nodes, width, &uniforms[draws[row]], draws[row + 1] - draws[row])
                for k in range(width // LANES):
                    height = weight * load(shares + k * LANES)
                    store(&recent[k * LANES], load(&recent[k * LANES]) + height)
                    for at in range(row_start(&chunk, row), row_start(&chunk, row + 1)):
                        sums = chunk.sums + chunk.sums_at[at] + k * LANES
                        store(sums, load(sums) + height)
            flush_sums(&recent[0], &totals[0], width + SIDE_BY_SIDE)
    return result[width : width + (SIDE_BY_SIDE if side_by_side else 1)], result[:width]
