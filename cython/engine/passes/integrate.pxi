# Integration of one-dimensional ideal points over the nodes of a table (Bock and Aitkin 1981).
#
# A long record's posterior is narrower than the nodes' spacing, but its log is as smooth as one
# vote's. So it is read at finer nodes around the row, from the table's own.

cdef enum:
    GROUP_VECTORS = 16  # at the narrowest lanes
    MOST_SUBDIVISIONS = 64
    ROWS_ABREAST = 8  # each stage takes so many rows, so that their long chains overlap

# The trapezoid rule misses exp(-2 pi^2 (SD / spacing)^2) of a normal: 2e-5 at this ratio.
cdef double LEAST_SD = 0.75
cdef double NEGLIGIBLE = 16  # this far below the peak of a log density


cdef inline float log_density(
    const Chunk* chunk, const Grid* grid, int64_t row, const float* nodes, float mean,
    float precision, float* out,
) noexcept nogil:
    """The row's log posterior at each node, less a constant. Returns the highest."""
    cdef vec sums[GROUP_VECTORS]
    cdef vec away, top = splat(-3e38)
    cdef int64_t at
    cdef int group, k, first
    for group in range(grid.count // NODE_GROUP):
        first = group * NODE_GROUP
        for k in range(NODE_GROUP // LANES):
            away = load(nodes + first + k * LANES) - splat(mean)
            sums[k] = splat(-0.5 * precision) * away * away
        for at in range(row_start(chunk, row), row_start(chunk, row + 1)):
            for k in range(NODE_GROUP // LANES):
                sums[k] += load(chunk.records + chunk.record_at[at] + first + k * LANES)
        for k in range(NODE_GROUP // LANES):
            top = larger(top, sums[k])
            store(out + first + k * LANES, sums[k])
    return lane_max(top)


cdef inline double weigh_nodes(
    const Grid* grid, const float* nodes, const float* density, float top, float* shares,
    double* moments,
) noexcept nogil:
    """Fill `shares` and the first two `moments`, and return the total by which to divide them."""
    cdef vec share, node, total = splat(0), first = splat(0), second = splat(0)
    cdef int k
    for k in range(grid.count // LANES):
        share, node = decay(load(density + k * LANES) - splat(top)), load(nodes + k * LANES)
        store(shares + k * LANES, share)
        total += share
        first += share * node
        second += share * node * node
    moments[0], moments[1] = lane_sum(first), lane_sum(second)
    return lane_sum(total)


cdef double weigh_finer_nodes(
    const Grid* grid, const float* density, float top, float* shares, double* moments, double total
) noexcept nogil:
    """The same for a narrow posterior. One at the end of the table stays as it is."""
    cdef double weights[4]
    cdef double height, share, theta, drop, peak
    cdef int cell, part, parts, k, best = 0
    while best < grid.count - 1 and density[best] != top:
        best += 1
    if not 1 < best < grid.count - 2:
        return total
    drop = at_least(2 * top - density[best - 1] - density[best + 1], 1)  # (spacing / SD)^2
    peak = top + (density[best + 1] - density[best - 1]) ** 2 / (8 * drop)
    parts = <int>min(2 + LEAST_SD * sqrt(drop), <double>MOST_SUBDIVISIONS)
    total = moments[0] = moments[1] = 0
    for k in range(grid.count):
        shares[k] = 0
    for cell in range(1, grid.count - 2):
        if not max(density[cell], density[cell + 1]) + drop / 8 > peak - NEGLIGIBLE:
            continue
        for part in range(parts):
            cubic_weights(part / <double>parts, weights)
            height = -peak
            for k in range(4):
                height += weights[k] * density[cell - 1 + k]
            share = exp(min(height, 50.0))
            theta = grid.first + (cell + part / <double>parts) * grid.spacing
            total += share
            moments[0] += share * theta
            moments[1] += share * theta * theta
            for k in range(4):
                shares[cell - 1 + k] += share * weights[k]
    return total


cdef inline void scale_line(const float* line, float factor, int count, float* out) noexcept nogil:
    cdef int k
    for k in range(count // LANES):
        store(out + k * LANES, load(line + k * LANES) * splat(factor))


cdef inline void count_row(
    const Chunk* chunk, const Grid* grid, int64_t row, const float* shares, float weight
) noexcept nogil:
    cdef vec counted[GROUP_VECTORS]
    cdef vec most
    cdef float* sums
    cdef int64_t at
    cdef int group, k
    for group in range(grid.count // NODE_GROUP if weight else 0):
        most = splat(0)
        for k in range(NODE_GROUP // LANES):
            counted[k] = load(shares + group * NODE_GROUP + k * LANES)
            most = larger(most, magnitude(counted[k]))
            counted[k] *= splat(weight)
        if grid.count > NODE_GROUP and not any_above(most, splat(1e-9)):
            continue
        for at in range(row_start(chunk, row), row_start(chunk, row + 1)):
            sums = chunk.sums + chunk.sums_at[at] + group * NODE_GROUP
            for k in range(NODE_GROUP // LANES):
                store(sums + k * LANES, load(sums + k * LANES) + counted[k])


def integrate(
    Block block not None, const float[:, ::1] log_p not None, double first, double spacing,
    const double[:, ::1] prior_mean not None, const double[::1] prior_precision not None,
    const double[::1] weights not None, double[:, ::1] counts_out not None,
    float[:, ::1] shares_out=None,
):
    """Each row's posterior mean and variance, given `log_p` [slots, nodes] and a normal prior for
    the row alone, and the log of its likelihood times exp(-z^2 / 2), summed over the nodes. The
    expected count of votes by slot and node is added to `counts_out`."""
    cdef Grid grid = grid_of(log_p, first, spacing)
    cdef Chunk chunk
    cdef float[:, ::1] lines = aligned_table(1 + 2 * ROWS_ABREAST, grid.count)
    cdef float* nodes = &lines[0, 0]
    cdef float* density = &lines[1, 0]
    cdef float* shares = &lines[1 + ROWS_ABREAST, 0]
    cdef float tops[ROWS_ABREAST]
    cdef double moments[ROWS_ABREAST][2]
    cdef double total
    cdef int64_t row, start, rows = block.n_rows
    cdef int r, count
    cdef int k
    cdef bint keep = shares_out is not None
    require(dims_of(block, prior_mean) == 1, "array of rows")
    require(prior_precision.shape[0] == weights.shape[0] == rows, "prior")
    require(not keep or shares_out.shape[0] == rows and shares_out.shape[1] == grid.count, "shape")
    require(log_p.shape[0] == counts_out.shape[0] == block.n_slots
            and counts_out.shape[1] == grid.count, "table of slots")
    cdef Block bundles = bundles_of(block, grid.count)
    cdef const float[:, ::1] table = (
        bundled_table(block, bundles, log_p) if bundles else aligned_copy(np.asarray(log_p)))
    cdef double[:, ::1] counts = np.zeros((table.shape[0], grid.count)) if bundles else counts_out
    _scratch = open_chunks(&chunk, bundles or block, table, counts, grid.count, grid.count, 0, 0)
    result = np.empty((4, rows))
    cdef double[:, ::1] out = result
    with nogil:
        for k in range(grid.count):
            nodes[k] = first + k * spacing
        while next_chunk(&chunk):
            start = chunk.first_row
            while start < chunk.stop_row:
                count = min(<int64_t>ROWS_ABREAST, chunk.stop_row - start)
                for r in range(count):
                    tops[r] = log_density(&chunk, &grid, start + r, nodes, prior_mean[start + r, 0],
                                          prior_precision[start + r], density + r * grid.count)
                for r in range(count):
                    out[2, start + r] = tops[r]
                    out[3, start + r] = weigh_nodes(&grid, nodes, density + r * grid.count, tops[r],
                                                    shares + r * grid.count, moments[r])
                for r in range(count):
                    row, k, total = start + r, r * grid.count, out[3, start + r]
                    if (moments[r][1] * total - moments[r][0] ** 2
                            < (LEAST_SD * spacing * total) ** 2):
                        total = weigh_finer_nodes(
                            &grid, density + k, tops[r], shares + k, moments[r], total)
                    total = 1 / total
                    out[0, row] = moments[r][0] * total
                    out[1, row] = at_least(moments[r][1] * total - out[0, row] ** 2, 1e-9)
                    scale_line(shares + k, total, grid.count,
                               &shares_out[row, 0] if keep else shares + k)
                for r in range(count):
                    count_row(&chunk, &grid, start + r,
                              &shares_out[start + r, 0] if keep else shares + r * grid.count,
                              weights[start + r])
                start += count
        if bundles is not None:
            unbundle(block, bundles, counts, counts_out)
    return result[0], result[1], result[2] + np.log(result[3])


cdef inline float weighed_line(const float* shares, const float* line, int count) noexcept nogil:
    cdef vec total = splat(-0.0)
    cdef int k
    for k in range(NODE_GROUP // LANES):  # unrolled, and mostly all
        total += load(shares + k * LANES) * load(line + k * LANES)
    for k in range(NODE_GROUP // LANES, count // LANES):
        total += load(shares + k * LANES) * load(line + k * LANES)
    return lane_sum(total)


def row_scores(
    Block block not None, const float[:, ::1] shares not None,
    const float[:, :, ::1] scores not None,
):
    """[rows, items, parameters]: the scores of each row's votes, weighed by its `shares` of the
    nodes. A slot's parts are its slope, the thresholds below and above it, and any extras."""
    cdef int64_t row, i
    cdef int k, level, levels = block.levels, count = shares.shape[1]
    cdef int64_t extras = scores.shape[1] - 3
    cdef const float* lines
    cdef float* item
    require(shares.shape[0] == block.n_rows and 0 < shares.shape[1] <= MAX_NODES
            and count % NODE_GROUP == 0, "array of rows")
    require(scores.shape[0] == block.n_slots and extras >= 0 and scores.shape[2] == count, "table")
    result = np.zeros((block.n_rows, block.n_slots // levels, levels + extras), "f4")
    cdef float[:, :, ::1] out = result, table = aligned_copy(np.asarray(scores))
    cdef float[:, ::1] line = aligned_table(1, count)
    cdef float* own = &line[0, 0]
    with nogil:
        for row in range(block.n_rows):
            scale_line(&shares[row, 0], 1, count, own)
            for i in range(block.offsets[row], block.offsets[row + 1]):
                level, item = block.values[i], &out[row, block.items[i], 0]
                lines = &table[block.items[i] * levels + level, 0, 0]
                item[0] = weighed_line(own, lines, count)
                if levels == 2:  # with no branch on the vote, which could not be predicted
                    item[1] = weighed_line(own, lines + (2 - level) * count, count)
                else:
                    for k in range(level == 0, 1 + (level < levels - 1)):
                        item[level + k] = weighed_line(own, lines + (1 + k) * count, count)
                for k in range(extras):
                    item[levels + k] = weighed_line(own, lines + (3 + k) * count, count)
    return result


def smooth_careers(
    Block block not None, const double[:, ::1] prior_mean not None,
    const double[::1] prior_precision not None, const double[::1] gradient not None,
    const double[::1] curvature not None,
):
    """In one dimension, each row's mean, variance and covariance with the row before, where its
    votes have the log likelihood gradient * theta - curvature * theta^2 / 2."""
    cdef int64_t subject, first, rows = block.n_rows
    cdef Career career
    require(dims_of(block, prior_mean) == 1, "array of rows")
    require(prior_precision.shape[0] == gradient.shape[0] == curvature.shape[0] == rows, "prior")
    result = np.zeros((3, rows))
    cdef double[:, ::1] out = result
    cdef double[::1] force = np.array(gradient), pivots = np.empty(block.most_rows)
    with nogil:
        for subject in range(block.n_subjects):
            first = block.careers[subject]
            career = Career(
                block.careers[subject + 1] - first, &prior_precision[first], &prior_mean[first, 0])
            add_prior(&career, &out[0, first], &force[first], 1)
            eliminate(&career, &curvature[first], &pivots[0], 1)
            solve_career(&career, &pivots[0], &force[first], &out[0, first], 1)
            career_covariance(&career, &pivots[0], &out[1, first], &out[2, first], 1)
    return tuple(result)
