# Several items as one, for passes that add up a table over each row's votes.
#
# A *bundle* is a few consecutive items. Its level is their answers as the digits of one number,
# with 0 for no answer. Its table is the sum of theirs, so a row reads a fraction of the lines.

cdef enum:
    MOST_BUNDLE_LEVELS = 128
    MOST_BUNDLE_CELLS = 1 << 18  # of a table, which must stay in cache
    ROWS_A_BUNDLE_LEVEL = 4  # with fewer, the table takes longer than it saves


cdef int bundle_width(int levels) noexcept nogil:
    cdef int width = 0, codes = levels + 1
    while codes <= MOST_BUNDLE_LEVELS:
        width, codes = width + 1, codes * (levels + 1)
    return width


cdef Block bundles_of(Block block, int columns):
    """The same rows over bundles, or None where that saves nothing. The block keeps them."""
    cdef int k, width = bundle_width(block.levels), codes = 1
    cdef int64_t row, i, at = 0, n_items = block.n_slots // block.levels
    cdef int64_t votes = block.offsets[block.n_rows] - block.offsets[0]
    cdef int32_t item, last
    for k in range(width):
        codes *= block.levels + 1
    if (width < 2 or n_items * codes * columns > width * MOST_BUNDLE_CELLS
            or block.n_rows < ROWS_A_BUNDLE_LEVEL * codes or 2 * votes < block.n_rows * n_items):
        return None
    if block.bundles is not None:
        return block.bundles
    cdef int32_t[::1] bundle = np.arange(n_items, dtype="i4") // width
    cdef uint8_t[::1] digit = ((block.levels + 1) ** (np.arange(n_items) % width)).astype("u1")
    cdef int64_t[::1] offsets = np.zeros(block.n_rows + 1, "i8")
    cdef int32_t[::1] items = np.empty(votes, "i4")
    cdef uint8_t[::1] values = np.empty(votes, "u1")
    cdef const int32_t* own_items = &block.items[0]
    cdef const uint8_t* own_values = &block.values[0]
    cdef int code = 0
    with nogil:
        for row in range(block.n_rows):
            last = -1
            for i in range(block.offsets[row], block.offsets[row + 1]):
                item = own_items[i]
                # A repeated item would carry into the next digit.
                k = last < 0 or item <= last or bundle[item] != bundle[last]
                at, code, last = at + k, code * (1 - k) + digit[item] * (own_values[i] + 1), item
                items[at - 1], values[at - 1] = bundle[item], code
            offsets[row + 1] = at
    block.bundles = Block(offsets, np.array(items[:at]), np.array(values[:at]), block.careers,
                          bundle[n_items - 1] + 1, codes)
    return block.bundles


cdef inline int64_t top_slot(
    int64_t bundled, int codes, int levels, int width, int64_t* rest
) noexcept nogil:
    """The slot that a bundle's highest digit stands for. `rest` gets the bundle without it."""
    cdef int code = bundled % codes, place = 1
    cdef int64_t item = bundled // codes * width
    while place * (levels + 1) <= code:
        item, place = item + 1, place * (levels + 1)
    rest[0] = bundled - code // place * place
    return item * levels + code // place - 1 if code else -1


cdef object bundled_table(Block block, Block bundles, const float[:, ::1] table):
    cdef int k, width = bundle_width(block.levels)
    cdef int64_t at, slot, rest
    result = aligned_table(bundles.n_slots, table.shape[1])
    cdef float[:, ::1] out = result
    with nogil:
        for at in range(bundles.n_slots):
            slot = top_slot(at, bundles.levels, block.levels, width, &rest)
            for k in range(table.shape[1] // 4 if 0 <= slot < block.n_slots else 0):
                add_four(&out[at, 4 * k], &out[rest, 4 * k])
                add_four(&out[at, 4 * k], &table[slot, 4 * k])
    return result


cdef void unbundle(
    Block block, Block bundles, double[:, ::1] sums, double[:, ::1] sums_out
) noexcept nogil:
    """Add the sums by bundle, which are spent, to those by slot."""
    cdef int width = bundle_width(block.levels)
    cdef int64_t at, slot, rest
    for at in range(bundles.n_slots - 1, -1, -1):
        slot = top_slot(at, bundles.levels, block.levels, width, &rest)
        if 0 <= slot < block.n_slots:
            add_line(&sums_out[slot, 0], &sums[at, 0], sums.shape[1])
            add_line(&sums[rest, 0], &sums[at, 0], sums.shape[1])
