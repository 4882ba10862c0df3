# Binary votes where most rows answer most of their neighbouring items, as in a chamber.
#
# A row is padded to whole *runs*: vectors of consecutive items, with a sign in each lane, which is
# 1 for a yes, -1 for a no, and 0 where there is no vote. Records and sums are kept by item and
# field by field, so a run needs no gather and no scatter. A no counts as a yes turned round.

cdef double LEAST_RUN_FILL = 0.7  # a lane of a run costs about 0.6 of a gathered one
cdef int64_t RUN_SAMPLE = 4096  # votes that are enough to rule runs out


@cython.final
@cython.internal
cdef class Runs:
    cdef int64_t[::1] offsets  # by row, in lanes
    cdef uint32_t[::1] first_items  # by run
    cdef int8_t[::1] signs
    cdef int64_t most_lanes  # of a subject


cdef inline bint starts_run(const int32_t* items, int64_t i, int64_t first) noexcept nogil:
    return i == first or <uint32_t>(items[i] ^ items[i - 1]) >= LANES


cdef Runs runs_of(Block block):
    """None where they would hold too few votes. The block keeps the answer."""
    cdef const int64_t* offsets = &block.offsets[0]
    cdef int64_t row, i, stop, at = 0, votes = offsets[block.n_rows] - offsets[0]
    cdef int64_t most = <int64_t>(votes / LEAST_RUN_FILL) // LANES
    cdef bint fits = True
    if block.runs is not None or block.levels > 2 or most == 0:
        return block.runs or None
    cdef const int32_t* items = &block.items[0]
    cdef const uint8_t* values = &block.values[0]
    cdef Runs runs = Runs()
    # Only the pages that are written to take memory.
    runs.offsets, runs.first_items = np.zeros(block.n_rows + 1, "i8"), np.empty(most, "u4")
    runs.signs = np.zeros(most * LANES, "i1")
    cdef int8_t* signs = &runs.signs[0]
    cdef uint32_t* first_items = &runs.first_items[0]
    with nogil:
        for row in range(block.n_rows):
            stop = offsets[row + 1]
            for i in range(offsets[row], stop):
                at += starts_run(items, i, offsets[row])
                if at > most:
                    break
                first_items[at - 1] = items[i] & -LANES
                signs[(at - 1) * LANES + (items[i] & LANES - 1)] = 2 * values[i] - 1
            runs.offsets[row + 1] = at * LANES
            fits = at <= most and at * LANES <= 2 * (stop - offsets[0]) + RUN_SAMPLE
            if not fits:
                break
        for i in range(block.n_subjects if fits else 0):
            runs.most_lanes = max(runs.most_lanes, runs.offsets[block.careers[i + 1]]
                                  - runs.offsets[block.careers[i]])
    block.runs = runs if fits else False
    return runs if fits else None


cdef inline void gather_run(
    const Chunk* chunk, int64_t at, vec* fields, int size, int turned
) noexcept nogil:
    """The first `turned` fields change sign with the vote. An empty lane gets zeros."""
    cdef vec sign = load_bytes(chunk.signs + chunk.first_vote + at)
    cdef size_t first = chunk.first_items[<size_t>(chunk.first_vote + at) // LANES]
    cdef int k
    for k in range(size):
        fields[k] = load(chunk.records + first * size + k * LANES) * (
            sign if k < turned else magnitude(sign))


cdef inline void scatter_run(
    const Chunk* chunk, int64_t at, const vec* fields, int skipped, int count, int turned
) noexcept nogil:
    cdef vec sign = load_bytes(chunk.signs + chunk.first_vote + at)
    cdef size_t first = chunk.first_items[<size_t>(chunk.first_vote + at) // LANES]
    cdef float* sums = chunk.sums + first * chunk.sums_size + skipped * LANES
    cdef int k
    for k in range(count):
        store(sums + k * LANES,
              load(sums + k * LANES) + fields[k] * (sign if k < turned else magnitude(sign)))


cdef object open_runs(Chunk* chunk, Runs runs, int64_t n_items):
    """Turn a pass that has been opened into one over runs. The caller holds the result."""
    cdef int64_t item, padded = vectors_in(n_items) * LANES
    cdef int k, size = chunk.record_size
    cdef float[::1] floats = cleared(padded * (size + chunk.sums_size) + 16, "f4")
    cdef float* records = aligned(floats)
    with nogil:
        for item in range(n_items):
            for k in range(size):
                records[lane_at(item, size) + k * LANES] = chunk.records[(2 * item + 1) * size + k]
    chunk.offsets, chunk.signs = &runs.offsets[0], &runs.signs[0]
    chunk.first_items = &runs.first_items[0]
    chunk.records, chunk.sums = records, records + padded * size
    return floats
