# Items as the passes read them: one record a slot.


cdef inline void write_records(
    const Shape* shape, int64_t item, const double* value, float* all_records, bint averaged,
    int levels, int d,
) noexcept nogil:
    cdef int n_levels = 2 if levels == 2 else shape.n_levels[item]
    cdef int level, a, b, low, size = d + levels - 1
    cdef const double* factor = value + size
    cdef double cut[MAX_SIZE]
    cdef double sign, width, lower_end, share, log_share
    cdef float* record
    for level in range(n_levels):
        record = all_records + (item * levels + level) * record_size(d, averaged)
        sign, low = 1 if level else -1, d + max(level - 1, 0)
        lower_end, width, share, log_share = value[low], OPEN_END, 0, 0
        if 0 < level < n_levels - 1:
            width = value[low + 1] - value[low]
            if width < NARROW:
                log_share = log(width / NARROW)
                lower_end, width = lower_end + (width - NARROW) / 2, NARROW
            if averaged:  # one variance serves both ends; the better known end has more votes
                share = dot(factor + low * size, factor + low * size, size)
                share /= at_least(
                    share + dot(factor + (low + 1) * size, factor + (low + 1) * size, size), 1e-30)
        for a in range(d):
            record[a] = sign * value[a]
        record[d], record[d + 1] = -sign * lower_end, width
        if not averaged:
            record[d + 2] = log_share
            continue
        for a in range(size):
            cut[a] = -factor[low * size + a]
            if share > 0:
                cut[a] += share * (factor[low * size + a] - factor[(low + 1) * size + a])
        for a in range(d):
            for b in range(a + 1):
                record[d + 2 + packed(a, b)] = dot(factor + a * size, factor + b * size, size)
            record[d + 2 + packed(d, a)] = dot(factor + a * size, cut, size)
        record[d + 2 + packed(d, d)] = dot(cut, cut, size)
