# Binary votes with the items side by side in the lanes, so that a pass needs no gather.
#
# A *panel* is a vector of items. It has an *entry* for each row that voted on any of them, with a
# sign in each lane: 1 for a yes, -1 for a no, and 0 where there is no vote.


@cython.final
cdef class Panels:
    """`places` gives each item its lane, counted through all panels. Neighbours should have the
    same voters."""

    cdef Block block
    cdef const int32_t[::1] places
    cdef int64_t[::1] starts  # by panel: its first entry
    cdef int32_t[::1] rows  # by entry
    cdef int8_t[:, ::1] signs
    cdef int64_t count

    def __cinit__(self, Block block not None, const int32_t[::1] places not None):
        cdef int64_t row, i, panel
        self.block, self.places = block, places
        entries = panel_entries(block, places)
        self.count, self.starts = len(entries), np.append(0, np.cumsum(entries))
        self.rows = np.full(self.starts[self.count] + 1, -1, "i4")
        self.signs = np.zeros((self.rows.shape[0], LANES), "i1")
        cdef int64_t[::1] ends = np.array(self.starts)
        with nogil:
            for row in range(block.n_rows):
                for i in range(block.offsets[row], block.offsets[row + 1]):
                    panel = places[block.items[i]] // LANES
                    if ends[panel] == self.starts[panel] or self.rows[ends[panel] - 1] != row:
                        self.rows[ends[panel]] = row
                        ends[panel] += 1
                    self.signs[ends[panel] - 1, places[block.items[i]] % LANES] = (
                        2 * block.values[i] - 1)


def panel_entries(Block block not None, const int32_t[::1] places not None):
    """How many entries each panel would have."""
    cdef int64_t row, i, panel, count = (places.shape[0] + LANES - 1) // LANES
    require(block.levels == 2 and 2 * places.shape[0] == block.n_slots, "count of items")
    require(np.array_equal(np.sort(places), np.arange(places.shape[0])), "order of items")
    cdef int64_t[::1] entries = np.zeros(count, "i8"), last = np.full(count, -1, "i8")
    with nogil:
        for row in range(block.n_rows):
            for i in range(block.offsets[row], block.offsets[row + 1]):
                panel = places[block.items[i]] // LANES
                entries[panel] += last[panel] != row
                last[panel] = row
    return np.asarray(entries)
