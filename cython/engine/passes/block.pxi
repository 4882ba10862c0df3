# A block of subjects, and the scratch space in which a pass works through it.
#
# A pass takes a *chunk* of whole subjects at a time, small enough to stay in cache, and keeps
# what it knows of each vote in columns. Rows lie end to end there, so a vector may overhang a
# row: its extra lanes are overwritten by the next row, or masked out of sums.

cdef extern from "passes/loops.h" nogil:
    void locate_slots(const int32_t* items, const uint8_t* values, int64_t count, uint32_t levels,
                      uint32_t n_record, uint32_t n_sums, uint32_t* record_at, uint32_t* sums_at)
    void flush_sums(float* sums, double* totals, int64_t count)
    void add_line(double* totals, const double* line, int64_t count)
    bint votes_in_range(const int32_t* items, const uint8_t* values, int64_t count,
                        uint32_t n_items, uint32_t levels)

cdef enum:
    CHUNK_VOTES = 384
    CHUNK_ROWS = 128
    FLUSH_VOTES = 16384  # sums move from float to double this often, before rounding builds up


@cython.final
cdef class Block:
    """The votes of whole subjects, checked once. `careers` holds each subject's first row."""

    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] items
    cdef const uint8_t[::1] values
    cdef const int64_t[::1] careers
    cdef readonly int64_t n_rows, n_subjects, n_slots
    cdef readonly int levels
    cdef int64_t most_votes, most_rows
    cdef object runs, bundles  # other layouts, once a pass has asked for them

    def __cinit__(
        self, const int64_t[::1] offsets not None, const int32_t[::1] items not None,
        const uint8_t[::1] values not None, const int64_t[::1] careers not None,
        int64_t n_items, int levels,
    ):
        cdef int64_t i, first, n_votes
        cdef bint ordered = True, in_range = True
        self.offsets, self.items, self.values, self.careers = offsets, items, values, careers
        self.n_rows, self.n_subjects = offsets.shape[0] - 1, careers.shape[0] - 1
        require(1 < levels < 256 and 0 < n_items < 2 ** 31 // levels, "count of items")
        self.levels, self.n_slots = levels, n_items * levels
        require(self.n_rows > 0 and self.n_subjects > 0, "count of rows")
        require(careers[0] == 0 and careers[self.n_subjects] == self.n_rows, "list of careers")
        require(offsets[0] >= 0 and offsets[self.n_rows] <= items.shape[0], "offset")
        require(items.shape[0] == values.shape[0], "count of votes")
        with nogil:
            for i in range(self.n_rows):
                ordered &= offsets[i] <= offsets[i + 1]
            for i in range(self.n_subjects):
                ordered &= careers[i] < careers[i + 1]
        require(ordered, "order of offsets")
        first, n_votes = offsets[0], offsets[self.n_rows] - offsets[0]
        with nogil:
            if n_votes:
                in_range = votes_in_range(&items[first], &values[first], n_votes, n_items, levels)
            for i in range(self.n_subjects):
                self.most_rows = max(self.most_rows, careers[i + 1] - careers[i])
                self.most_votes = max(
                    self.most_votes, offsets[careers[i + 1]] - offsets[careers[i]])
        require(in_range, "item or response")
        self.most_rows += CHUNK_ROWS
        self.most_votes += CHUNK_VOTES

    def as_static(self):
        """The same votes, with each row a subject of its own."""
        return self.part(0, self.n_rows)

    def part(self, int64_t first, int64_t stop):
        """These rows, each a subject of its own."""
        require(0 <= first < stop <= self.n_rows, "range of rows")
        if stop - first == self.n_subjects == self.n_rows:
            return self
        cdef Block part = Block(
            self.offsets[first:stop + 1], self.items, self.values, np.arange(stop - first + 1),
            self.n_slots // self.levels, self.levels)
        part.bundles = self.bundles and self.bundles.part(first, stop)
        return part

    def __reduce__(self):
        views = [self.offsets, self.items, self.values, self.careers]
        return Block, (*map(np.asarray, views), self.n_slots // self.levels, self.levels)


cdef struct Chunk:
    const int64_t* offsets
    const int32_t* items
    const uint8_t* values
    const int64_t* careers
    int64_t n_subjects
    int levels
    const int8_t* signs  # NULL, unless the pass is over runs: see runs.pxi
    const uint32_t* first_items
    # The present chunk: its subjects and rows, and where its votes start in the block.
    int64_t first_subject, stop_subject, first_row, stop_row, first_vote, n_votes
    # Scratch by vote, and by row.
    int64_t stride, row_stride
    float* columns
    uint32_t* record_at
    uint32_t* sums_at
    double* row_space
    # Sums by slot: those since the last flush, and the caller's totals.
    const float* records
    float* sums
    double* totals
    int64_t n_sums, unflushed
    int record_size, sums_size


cpdef object cleared(shape, kind=float):
    """Zeros to add to. Those of `np.zeros` may be a shared page until they are written, and to
    replace one that has been read, the system interrupts every other thread."""
    zeros = np.empty(shape, kind)
    zeros.view(np.uint8)[...] = 0
    return zeros


cdef inline float* aligned(float[::1] floats) noexcept:
    """The first cache line that starts within 16 floats."""
    return &floats[(64 - <size_t>&floats[0] % 64) // 4]


cdef object aligned_table(int64_t lines, int64_t columns):
    """Zeros. A vector that straddles two cache lines takes twice as long to read."""
    floats = np.zeros(lines * columns + 16, "f4")
    cdef float[::1] view = floats
    return floats[aligned(view) - &view[0]:][:lines * columns].reshape(lines, columns)


cdef object aligned_copy(table):
    result = aligned_table(len(table), table.size // len(table)).reshape(table.shape)
    result[...] = table
    return result


cdef object open_chunks(
    Chunk* chunk, Block block, const float[:, ::1] records, double[:, ::1] totals,
    int n_record, int n_sums, int n_columns, int row_doubles, int64_t run_lanes=0,
):
    """Prepare a pass. The caller holds the result, which owns the scratch space. A pass over runs
    gives the most lanes of a subject, and gets its sums from `open_runs`."""
    require(records.shape[0] == block.n_slots and records.shape[1] == n_record, "record table")
    require(totals.shape[0] == block.n_slots and totals.shape[1] == n_sums, "table of sums")
    require(block.n_slots * max(n_record, n_sums) < 2 ** 32, "count of items")
    chunk.offsets, chunk.careers = &block.offsets[0], &block.careers[0]
    if block.items.shape[0]:
        chunk.items, chunk.values = &block.items[0], &block.values[0]
    chunk.n_subjects, chunk.levels, chunk.signs = block.n_subjects, block.levels, NULL
    chunk.stop_subject = chunk.stop_row = chunk.unflushed = 0
    chunk.records, chunk.record_size = &records[0, 0], n_record
    chunk.totals, chunk.sums_size = &totals[0, 0], n_sums
    chunk.n_sums = block.n_slots * n_sums
    # An odd number of cache lines keeps the columns out of each other's cache sets.
    chunk.stride = ((max(block.most_votes, run_lanes + CHUNK_VOTES) // 16 + 3) | 1) * 16
    chunk.row_stride = block.most_rows
    cdef float[::1] floats = cleared(
        chunk.stride * (n_columns + 2) + (0 if run_lanes else chunk.n_sums) + 16, "f4")
    cdef double[::1] doubles = np.empty(block.most_rows * row_doubles + 1)
    chunk.columns = aligned(floats)
    chunk.record_at = <uint32_t*>(chunk.columns + chunk.stride * n_columns)
    chunk.sums_at = chunk.record_at + chunk.stride
    chunk.sums = <float*>(chunk.sums_at + chunk.stride)
    chunk.row_space = &doubles[0]
    return floats, doubles


cdef inline int64_t lane_at(int64_t item, int size) noexcept nogil:
    """Of an item's first field, in a table of runs. The next is LANES further on."""
    return (item & -LANES) * size + (item & LANES - 1)


cdef void flush_runs(Chunk* chunk) noexcept nogil:
    """All of an item's sums go to the slot of its yes."""
    cdef int64_t item
    cdef int k, size = chunk.sums_size
    cdef float* lane
    for item in range(chunk.n_sums // (2 * size)):
        lane = chunk.sums + lane_at(item, size)
        for k in range(size):
            chunk.totals[(2 * item + 1) * size + k] += lane[k * LANES]
            lane[k * LANES] = 0


cdef inline bint next_chunk(Chunk* chunk) noexcept nogil:
    """Step to the next subjects. After the last, the caller's totals are complete."""
    cdef int64_t stop = chunk.stop_subject, patience = 16 if chunk.signs else 2
    cdef bint finished = stop == chunk.n_subjects
    if finished or chunk.unflushed > max(<int64_t>FLUSH_VOTES, patience * chunk.n_sums):
        if not chunk.signs:
            flush_sums(chunk.sums, chunk.totals, chunk.n_sums)
        else:
            flush_runs(chunk)
        chunk.unflushed = 0
    if finished:
        return False
    chunk.first_subject, chunk.first_row = stop, chunk.stop_row
    chunk.first_vote, chunk.n_votes = chunk.offsets[chunk.first_row], 0
    while (stop < chunk.n_subjects and chunk.n_votes < CHUNK_VOTES
           and chunk.stop_row - chunk.first_row < CHUNK_ROWS):
        stop += 1
        chunk.stop_row = chunk.careers[stop]
        chunk.n_votes = chunk.offsets[chunk.stop_row] - chunk.first_vote
    chunk.stop_subject = stop
    chunk.unflushed += chunk.n_votes
    if chunk.signs:
        return True
    locate_slots(chunk.items + chunk.first_vote, chunk.values + chunk.first_vote, chunk.n_votes,
                 chunk.levels, chunk.record_size, chunk.sums_size, chunk.record_at, chunk.sums_at)
    return True


cdef inline int64_t row_start(const Chunk* chunk, int64_t row) noexcept nogil:
    return chunk.offsets[row] - chunk.first_vote


cdef inline int64_t vectors_in(int64_t votes) noexcept nogil:
    return (votes + LANES - 1) // LANES


cdef inline void gather(const Chunk* chunk, int64_t at, vec* fields, int size) noexcept nogil:
    cdef int k
    for k in range(size // 8):
        gather_eight(chunk.records + 8 * k, chunk.record_at + at, fields + 8 * k)
    if size % 8:
        gather_four(chunk.records + size - 4, chunk.record_at + at, fields + size - 4)


cdef inline void scatter(const Chunk* chunk, int64_t at, vec* fields, int size) noexcept nogil:
    cdef int k
    for k in range(size // 8):
        scatter_eight(chunk.sums + 8 * k, chunk.sums_at + at, fields + 8 * k)
    if size % 8:
        scatter_four(chunk.sums + size - 4, chunk.sums_at + at, fields + size - 4)


cdef inline void unpack_sums(const vec* lanes, double* square, int d) noexcept nogil:
    cdef int a, b
    for a in range(d):
        for b in range(a + 1):
            square[a * d + b] = square[b * d + a] = lane_sum(lanes[packed(a, b)])


cdef inline void clear(vec* fields, int count) noexcept nogil:
    cdef int k
    for k in range(count):
        fields[k] = splat(0)


cdef inline Career career_of(
    const Chunk* chunk, int64_t subject, const double* precision, const double* mean, int d
) noexcept nogil:
    cdef Career career
    cdef int64_t first = chunk.careers[subject]
    career.length = chunk.careers[subject + 1] - first
    career.precision = precision + first
    career.mean = mean + first * d
    return career


cdef int dims_of(Block block, const double[:, ::1] by_row) except -1:
    require(by_row.shape[0] == block.n_rows and 0 < by_row.shape[1] <= MAX_DIMS, "array of rows")
    return by_row.shape[1]
