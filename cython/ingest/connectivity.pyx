"""Union-find over items, fed one run of whole subjects at a time, in memory for the items alone.

In each pass `offsets` parts `items` by subject.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t


cdef inline int32_t _root(int32_t* parent, int32_t node) noexcept nogil:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


cdef inline int32_t _item(const int32_t[::1] items, int64_t at, int32_t n_items) except -1 nogil:
    if at < 0 or at >= items.shape[0] or items[at] < 0 or items[at] >= n_items:
        raise ValueError("an index is out of range")
    return items[at]


cdef class Clusters:
    """Sets of items that cannot be parted by removing fewer than `witnesses` subjects.

    Two clusters merge once that many subjects have stepped from one to the other. Steps are
    counted in a table that forgets on a collision, so a merge may be missed but is never wrong.
    With one witness none is missed, and the clusters are the connected components.
    """

    cdef readonly int32_t count
    cdef int32_t n_items
    cdef int32_t[::1] parent, size
    cdef int64_t[:, ::1] steps  # pair of clusters, witnesses so far, the last of them
    cdef int64_t subject
    # The merging steps span the items. Each item's degree and the XOR of its neighbours hold them.
    cdef int32_t[::1] degree, neighbours

    def __cinit__(self, int32_t n_items):
        if n_items < 1:
            raise ValueError("there is no item")
        self.count = self.n_items = n_items
        self.parent = np.arange(n_items, dtype=np.int32)
        self.size = np.ones(n_items, np.int32)
        self.degree = np.zeros(n_items, np.int32)
        self.neighbours = np.zeros(n_items, np.int32)
        self.steps = np.zeros((1 << min(int(n_items).bit_length() + 2, 21), 3), np.int64)

    def merge(self, const int64_t[::1] offsets, const int32_t[::1] items, int witnesses):
        cdef int32_t* parent = &self.parent[0]
        cdef Py_ssize_t s
        cdef int64_t i
        cdef int32_t before, item, largest
        cdef bint is_split
        with nogil:
            for s in range(offsets.shape[0] - 1):
                if self.count == 1:
                    break
                self.subject += 1
                before = largest = -1
                is_split = False
                for i in range(offsets[s], offsets[s + 1]):
                    item = _item(items, i, self.n_items)
                    if before < 0:
                        largest = item
                    elif parent[before] != parent[item]:
                        is_split = True
                        self._step(before, item, witnesses)
                        if self.size[_root(parent, item)] > self.size[_root(parent, largest)]:
                            largest = item
                    before = item
                # Few subjects of a sparse design share a pair of adjacent items, so each item
                # is also paired with the subject's largest cluster.
                if is_split and self.size[_root(parent, largest)] > 1:
                    for i in range(offsets[s], offsets[s + 1]):
                        if parent[largest] != parent[items[i]]:
                            self._step(largest, items[i], witnesses)

    cdef inline void _step(self, int32_t one, int32_t other, int witnesses) noexcept nogil:
        cdef int32_t* parent = &self.parent[0]
        cdef int32_t low = _root(parent, one), high = _root(parent, other)
        if low == high:
            return
        if low > high:
            low, high = high, low
        # Count by item too, since a merge renames the clusters and so restarts their count.
        if self._witness(low, high) >= witnesses or self._witness(one, other) >= witnesses:
            if self.size[low] < self.size[high]:
                low, high = high, low
            parent[high] = low
            self.size[low] += self.size[high]
            self.count -= 1
            self.degree[one] += 1
            self.degree[other] += 1
            self.neighbours[one] ^= other
            self.neighbours[other] ^= one

    cdef inline int64_t _witness(self, int32_t low, int32_t high) noexcept nogil:
        cdef int64_t pair = (<int64_t>low << 32) | high
        cdef uint64_t mixed = (<uint64_t>pair * 0x9E3779B97F4A7C15ULL) >> 40
        cdef int64_t* step = &self.steps[mixed & (self.steps.shape[0] - 1), 0]
        if step[0] != pair:
            step[0], step[1], step[2] = pair, 0, 0
        if step[2] != self.subject:
            step[1] += 1
            step[2] = self.subject
        return step[1]

    def restart(self):
        """Forget the steps, so that another pass counts no subject twice."""
        self.steps[:, :] = 0

    def roots(self):
        """For each item, the one that stands for its cluster."""
        cdef int32_t item
        for item in range(self.n_items):
            self.parent[item] = _root(&self.parent[0], item)
        return np.array(self.parent)


cdef class Blocks:
    """Sets of connected items that cannot be parted by removing one item.

    These are biconnected components, after Westbrook and Tarjan (1992). An item stands for the
    edge above it in a spanning tree, and a subject merges the edges on the paths between its items.
    """

    cdef readonly int32_t count
    cdef int32_t n_items
    cdef int32_t[::1] above, depth, parent  # a block's root is its highest edge

    def __cinit__(self, Clusters connected not None):
        if connected.count != 1:
            raise ValueError("the items are not connected")
        self.n_items = connected.n_items
        self.count = self.n_items - 1
        self.parent = np.arange(self.n_items, dtype=np.int32)
        self.depth = np.zeros(self.n_items, np.int32)
        self.above = np.array(connected.neighbours)
        # Root the tree at item 0 by removing leaves: a leaf's one neighbour left is its parent.
        cdef int32_t[::1] degree = np.array(connected.degree)
        cdef int32_t[::1] removed = np.empty(self.n_items, np.int32)
        cdef int32_t start, leaf, k, n_removed = 0
        for start in range(1, self.n_items):
            leaf = start
            while leaf != 0 and degree[leaf] == 1:
                degree[leaf] = 0
                removed[n_removed] = leaf
                n_removed += 1
                self.above[self.above[leaf]] ^= leaf
                leaf = self.above[leaf]
                degree[leaf] -= 1
        for k in range(n_removed - 1, -1, -1):
            self.depth[removed[k]] = self.depth[self.above[removed[k]]] + 1

    def merge(self, const int64_t[::1] offsets, const int32_t[::1] items):
        cdef int32_t* parent = &self.parent[0]
        cdef Py_ssize_t s
        cdef int64_t i
        cdef int32_t a, b, edge, block
        with nogil:
            for s in range(offsets.shape[0] - 1):
                if self.count <= 1:
                    break
                block = -1
                for i in range(offsets[s], offsets[s + 1]):
                    b = _item(items, i, self.n_items)
                    if i == offsets[s]:
                        continue
                    a = items[i - 1]
                    if parent[a] == block and parent[b] == block:
                        continue
                    while a != b:
                        if self.depth[a] < self.depth[b]:
                            a, b = b, a
                        edge = _root(parent, a)
                        a = self.above[edge]
                        if block >= 0 and block != edge:
                            if self.depth[block] < self.depth[edge]:
                                block, edge = edge, block
                            parent[block] = edge
                            self.count -= 1
                        block = edge

    def members(self):
        """The block of the edge above each item but the first, and the item above that edge."""
        cdef int32_t item
        for item in range(self.n_items):
            self.parent[item] = _root(&self.parent[0], item)
        return np.array(self.parent), np.array(self.above)
