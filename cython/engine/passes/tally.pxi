# The cheap passes: fit statistics, and products of the vote matrix with four columns.

cdef enum:  # the columns of a tally
    TALLY_LOG_P, TALLY_ERRORS

LOG_P_AT, ERRORS_AT = TALLY_LOG_P, TALLY_ERRORS


cdef inline void tally_block(
    Chunk* chunk, const Noise* noise, const double* thetas, const double* copies, double* rows_out,
    int d,
) noexcept nogil:
    cdef vec theta[MAX_DIMS]
    cdef vec fields[4]
    cdef vec m, log_p, error, row_log_p, row_errors, zero = splat(0), one = splat(1)
    cdef int64_t _, row, at, stop, stride = chunk.stride
    cdef const float* records = chunk.columns + 2 * SET_SIZE * stride
    cdef int k
    clear(fields, 4)
    while next_chunk(chunk):
        gather_records(chunk, noise.two_sided, d)
        weigh_rows(chunk, noise, thetas + chunk.first_row * d, 0, noise.two_sided, d)
        for row in range(chunk.first_row, chunk.stop_row):
            for k in range(d):
                theta[k] = splat(thetas[row * d + k])
            at, stop = row_start(chunk, row), row_start(chunk, row + 1)
            row_log_p = row_errors = zero
            for _ in range(vectors_in(stop - at)):
                m = height_above_cut(records + at, stride, theta, d)
                if noise.two_sided:
                    m = smaller(m, load(records + (d + 1) * stride + at) - m)
                error = first_lanes(if_less(zero, m, zero, one), stop - at)
                log_p = first_lanes(load(chunk.columns + AT_LOG_P * stride + at), stop - at)
                row_log_p += log_p
                row_errors += error
                fields[TALLY_LOG_P] = log_p * splat(copies[row])
                fields[TALLY_ERRORS] = error * splat(copies[row])
                scatter(chunk, at, fields, 4)
                at += LANES
            rows_out[2 * row + TALLY_LOG_P] = lane_sum(row_log_p)
            rows_out[2 * row + TALLY_ERRORS] = lane_sum(row_errors)


def tally(
    Block block not None, link, const float[:, ::1] records not None,
    const double[:, ::1] theta not None, const double[::1] copies not None,
    double[:, ::1] rows_out not None, double[:, ::1] sums_out not None,
):
    """Log likelihood and errors, by row and added by slot, where a row counts `copies` times."""
    cdef int d = dims_of(block, theta)
    cdef Noise noise = noise_of(link, block.levels)
    cdef Chunk chunk
    require(copies.shape[0] == block.n_rows and dims_of(block, rows_out) == 2, "array of rows")
    _scratch = open_exact(&chunk, block, records, sums_out, 4, d)
    with nogil:
        if d == 1:
            tally_block(&chunk, &noise, &theta[0, 0], &copies[0], &rows_out[0, 0], 1)
        else:
            tally_block(&chunk, &noise, &theta[0, 0], &copies[0], &rows_out[0, 0], d)


def sum_by_row(Block block not None, const float[:, ::1] table not None, bint is_once=False):
    """For each row, the sum of the four-column `table` over the slots of its votes. A block that
    is used only once is not worth bundling."""
    require(table.shape[0] == block.n_slots and table.shape[1] == 4, "table of slots")
    cdef Block bundles = None if is_once else bundles_of(block, NODE_GROUP)
    if bundles is not None:
        return sum_by_row(bundles, bundled_table(block, bundles, table))
    cdef float[:, ::1] out = np.zeros((block.n_rows, 4), "f4")
    cdef float totals[16]
    cdef int64_t row, i, stop, levels = block.levels
    cdef const float* slots
    cdef int k, turn
    slots = &table[0, 0]
    with nogil:
        for row in range(block.n_rows):
            i, stop = block.offsets[row], block.offsets[row + 1]
            for k in range(16):
                totals[k] = 0
            while i + 4 <= stop:  # four running sums, so that no addition waits for another
                for turn in range(4):
                    add_four(totals + 4 * turn,
                             slots + 4 * (block.items[i + turn] * levels + block.values[i + turn]))
                i += 4
            while i < stop:
                add_four(totals, slots + 4 * (block.items[i] * levels + block.values[i]))
                i += 1
            for k in range(4):
                out[row, k] = (totals[k] + totals[4 + k]) + (totals[8 + k] + totals[12 + k])
    return np.asarray(out)


def sum_by_slot(Block block not None, const float[:, ::1] table not None):
    """For each slot, the sum of the four-column `table` over the rows that voted in it."""
    cdef Block bundles = bundles_of(block, NODE_GROUP)
    if bundles is not None:
        totals = np.zeros((block.n_slots, 4))
        unbundle(block, bundles, sum_by_slot(bundles, table).astype(float), totals)
        return totals.astype("f4")
    cdef float[:, ::1] out = cleared((block.n_slots, 4), "f4")
    cdef float* slots = &out[0, 0]
    cdef float line[4]
    cdef int64_t row, i, levels = block.levels
    cdef const int32_t[::1] items = block.items
    cdef const uint8_t[::1] values = block.values
    cdef int k
    require(table.shape[0] == block.n_rows and table.shape[1] == 4, "table of rows")
    with nogil:
        for row in range(block.n_rows):
            for k in range(4):
                line[k] = table[row, k]
            for i in range(block.offsets[row], block.offsets[row + 1]):
                add_four(slots + 4 * (items[i] * levels + values[i]), line)
    return np.asarray(out)


def item_spans(Block block not None, const int32_t[::1] places not None):
    """For each item, the highest of -place and of place among the rows that voted on it."""
    cdef int32_t[:, ::1] out = np.full((block.n_slots // block.levels, 2), -2 ** 30, "i4")
    cdef int64_t row, i
    cdef int32_t item
    require(places.shape[0] == block.n_rows, "array of rows")
    with nogil:
        for row in range(block.n_rows):
            for i in range(block.offsets[row], block.offsets[row + 1]):
                item = block.items[i]
                out[item, 0] = max(out[item, 0], -places[row])
                out[item, 1] = max(out[item, 1], places[row])
    return np.asarray(out)


def votes_among(
    Block block not None, const uint8_t[::1] rows not None, const uint8_t[::1] items not None
):
    """The offsets, items and values of the votes by a marked row or on a marked item."""
    cdef int64_t row, i, count = 0
    cdef const int32_t[::1] voted_on = block.items
    cdef bint any_item = np.any(items)
    require(rows.shape[0] == block.n_rows, "array of rows")
    require(items.shape[0] * block.levels == block.n_slots, "array of items")
    # Only the pages that are written to take memory.
    result = (np.zeros(block.n_rows + 1, "i8"),
              np.empty(block.offsets[block.n_rows] - block.offsets[0], "i4"),
              np.empty(block.offsets[block.n_rows] - block.offsets[0], "u1"))
    cdef int64_t[::1] offsets_out = result[0]
    cdef int32_t[::1] items_out = result[1]
    cdef uint8_t[::1] values_out = result[2]
    cdef bint whole
    with nogil:
        for row in range(block.n_rows):
            whole = rows[row]
            if whole or any_item:
                for i in range(block.offsets[row], block.offsets[row + 1]):
                    if whole | items[voted_on[i]]:
                        items_out[count], values_out[count] = voted_on[i], block.values[i]
                        count += 1
            offsets_out[row + 1] = count
    return result[0], result[1][:count].copy(), result[2][:count].copy()
