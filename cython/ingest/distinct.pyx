"""Numbers the distinct values of columns, so that later passes work on small tables.

Touching fresh memory costs more than any of these loops, so they write in place.
"""

import mmap
from contextlib import suppress

import numpy as np

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from *:
    void prefetch "__builtin_prefetch" (const void* address) noexcept nogil


ctypedef fused integer:
    int8_t
    int16_t
    int32_t
    int64_t


def append_digit(int32_t[::1] codes, const integer[::1] digits, int64_t lowest, uint32_t base):
    """`codes = codes * base + digits - lowest`. A base of 0 starts afresh."""
    if codes.shape[0] != digits.shape[0]:
        raise ValueError("arrays differ in length")
    cdef Py_ssize_t i
    with nogil:
        if base == 0:
            for i in range(codes.shape[0]):
                codes[i] = <uint32_t>digits[i] - <uint32_t>lowest
        else:
            for i in range(codes.shape[0]):
                codes[i] = <uint32_t>codes[i] * base + <uint32_t>digits[i] - <uint32_t>lowest


def number_in_range(int32_t[::1] codes, int32_t span):
    """Replace each code, from 0 to below `span`, with its place among the distinct ones.

    Returns a position of each distinct code, and its count.
    """
    if codes.shape[0] > 0x7FFFFFFF:
        raise ValueError("there are too many codes")
    positions_array, counts_array = np.empty(span, np.int32), np.zeros(span, np.int32)
    cdef int32_t[::1] positions = positions_array, counts = counts_array, places
    cdef Py_ssize_t i
    cdef int32_t code
    with nogil:
        for i in range(codes.shape[0]):
            code = codes[i]
            if code < 0 or code >= span:
                raise ValueError("a code is out of range")
            positions[code] = i
            counts[code] += 1
    seen = np.flatnonzero(counts_array)
    if len(seen) == span:
        return positions_array, counts_array
    found = positions_array[seen], counts_array[seen]
    positions_array[seen] = np.arange(len(seen), dtype=np.int32)
    places = positions_array
    with nogil:
        for i in range(codes.shape[0]):
            codes[i] = places[codes[i]]
    return found


def number_by_hash(const int64_t[::1] values, int32_t[::1] codes_out):
    """Number any values as they first appear, and return how many are distinct."""
    cdef Py_ssize_t i, n = values.shape[0]
    if codes_out.shape[0] != n or n > 0x7FFFFFFF:
        raise ValueError("arrays differ in length, or are too long")
    cdef int64_t[::1] known = np.empty(n + 1, np.int64)
    cdef int32_t[::1] table = np.zeros(1024, np.int32)  # open addressing; a code plus one
    cdef int32_t k, code = 0, found = 0
    cdef uint64_t slot, mask = 1023
    with nogil:
        for i in range(n):
            # In a table sorted by subject or by item, a key is mostly the last or the next one.
            if found and values[i] == known[code]:
                pass
            elif code + 1 < found and values[i] == known[code + 1]:
                code += 1
            else:
                slot = _slot(&table[0], mask, &known[0], values[i])
                if not table[slot]:
                    known[found] = values[i]
                    found += 1
                    table[slot] = found
                code = table[slot] - 1
                if 2 * <uint64_t>found > mask:
                    mask = 4 * mask + 3
                    with gil:
                        table = np.zeros(mask + 1, np.int32)
                    for k in range(found):
                        table[_slot(&table[0], mask, &known[0], known[k])] = k + 1
            codes_out[i] = code
    return found


cdef inline uint64_t _slot(
    const int32_t* table, uint64_t mask, const int64_t* known, int64_t value
) noexcept nogil:
    cdef uint64_t slot = <uint64_t>value
    slot = (slot ^ (slot >> 32)) * 0x9E3779B97F4A7C15ULL
    slot = (slot ^ (slot >> 32)) & mask
    while table[slot] and known[table[slot] - 1] != value:
        slot = (slot + 1) & mask
    return slot


cdef enum:
    # Lines lie in pages, so that growth never copies them.
    PAGE_BITS = 19
    MOST_PAGES = 1 << (31 - PAGE_BITS)
    # This many lines are fetched from memory together.
    GROUP = 64


@cython.final
cdef class LineTable:
    """Numbers lines of `width` words as they first appear, over many calls, and counts them.

    A slot holds a line's number plus one, and above that the bits of its hash that there is room
    for. A line is kept as its count, in two words, and then its own words.
    """

    cdef uint32_t* pages[MOST_PAGES]
    cdef list held
    cdef uint32_t[::1] slots
    cdef uint32_t mask
    cdef Py_ssize_t width
    cdef readonly Py_ssize_t size

    def __cinit__(self, Py_ssize_t width):
        if width < 1:
            raise ValueError("a line has no words")
        self.width, self.held = width, []
        self.slots, self.mask = np.zeros(1024, np.uint32), 1023

    def add(self, const uint32_t[:, ::1] words not None, const int64_t[::1] counts not None):
        """Each line's number, and the positions of those that are new."""
        cdef Py_ssize_t n = words.shape[0], n_new = 0, first = 0, i, end
        if words.shape[1] != self.width or counts.shape[0] != n:
            raise ValueError("arrays differ in shape")
        if self.slots is None or self.size + n >= 0x7FFFFFFF:
            raise ValueError("the lines are finished, or too many")
        numbers_array, new_array = np.empty(n, np.int32), np.empty(n, np.int32)
        cdef int32_t[::1] numbers = numbers_array, new = new_array
        cdef uint64_t hashes[GROUP]
        cdef uint32_t slot
        cdef uint32_t* line
        cdef int64_t count
        with nogil:
            while first < n:
                end = min(first + GROUP, n)
                self._make_room()
                for i in range(first, end):
                    hashes[i - first] = self._hash(&words[i, 0])
                    prefetch(&self.slots[hashes[i - first] & self.mask])
                for i in range(first, end):
                    slot = self._likely(hashes[i - first], hashes[i - first])
                    if self.slots[slot]:
                        line = self._line((self.slots[slot] & self.mask) - 1)
                        prefetch(line)
                        prefetch(line + self.width + 1)
                for i in range(first, end):
                    slot = self._find(hashes[i - first], &words[i, 0])
                    if not self.slots[slot]:
                        memcpy(self._line(self.size) + 2, &words[i, 0], 4 * self.width)
                        self.size += 1
                        self.slots[slot] = self._tag(hashes[i - first]) | self.size
                        new[n_new] = i
                        n_new += 1
                    numbers[i] = (self.slots[slot] & self.mask) - 1
                    line = self._line(numbers[i])
                    memcpy(&count, line, 8)
                    count += counts[i]
                    memcpy(line, &count, 8)
                first = end
        return numbers_array, new_array[:n_new]

    def finish(self):
        """The count of each line. No more can be added."""
        self.slots = None
        counts = np.empty(self.size, np.int64)
        while self.held:
            page = self.held.pop()
            part = counts[len(self.held) << PAGE_BITS:][:len(page)]
            part.view(np.uint32).reshape(-1, 2)[:] = page[:len(part), :2]
        return counts

    cdef inline uint32_t* _line(self, Py_ssize_t number) noexcept nogil:
        cdef Py_ssize_t within = number & ((1 << PAGE_BITS) - 1)
        return self.pages[number >> PAGE_BITS] + within * (self.width + 2)

    cdef inline uint64_t _hash(self, const uint32_t* words) noexcept nogil:
        cdef uint64_t mixed = 0
        cdef Py_ssize_t k
        for k in range(self.width):
            mixed = (mixed ^ words[k]) * 0x9E3779B97F4A7C15ULL
            mixed ^= mixed >> 32
        return mixed

    cdef inline uint32_t _tag(self, uint64_t mixed) noexcept nogil:
        return <uint32_t>(mixed >> 32) & ~self.mask

    cdef inline uint32_t _likely(self, uint64_t mixed, uint64_t start) noexcept nogil:
        """The first slot from `start` on that is empty or has the tag."""
        cdef uint32_t slot = start & self.mask, tag = self._tag(mixed)
        while self.slots[slot] and (self.slots[slot] & ~self.mask) != tag:
            slot = (slot + 1) & self.mask
        return slot

    cdef inline uint32_t _find(self, uint64_t mixed, const uint32_t* words) noexcept nogil:
        cdef uint32_t slot = self._likely(mixed, mixed), differs
        cdef const uint32_t* known
        cdef Py_ssize_t k
        while self.slots[slot]:
            known, differs = self._line((self.slots[slot] & self.mask) - 1) + 2, 0
            for k in range(self.width):
                differs |= known[k] ^ words[k]
            if not differs:
                break
            slot = self._likely(mixed, slot + 1)
        return slot

    cdef int _make_room(self) except -1 nogil:
        """For a group of new lines, with the slots at most half full."""
        cdef Py_ssize_t number, last = min(self.size + GROUP, 0x7FFFFFFF) >> PAGE_BITS
        cdef uint64_t mixed
        cdef uint32_t slot
        if self.pages[last] == NULL:
            with gil:
                self._add_page()
        if 2 * (self.size + GROUP) <= self.mask or self.mask == 0xFFFFFFFFU:
            return 0
        with gil:
            self.slots = None
            self.slots = np.zeros(2 * (<int64_t>self.mask + 1), np.uint32)
        self.mask = 2 * self.mask + 1
        for number in range(self.size):
            if number + GROUP < self.size:
                prefetch(&self.slots[self._hash(self._line(number + GROUP) + 2) & self.mask])
            mixed = self._hash(self._line(number) + 2)
            slot = mixed & self.mask
            while self.slots[slot]:
                slot = (slot + 1) & self.mask
            self.slots[slot] = self._tag(mixed) | <uint32_t>(number + 1)
        return 0

    cdef int _add_page(self) except -1:
        # Unlike the heap's, mapped memory goes back to the system when it is freed.
        memory = mmap.mmap(-1, 4 * (self.width + 2) << PAGE_BITS, access=mmap.ACCESS_COPY)
        if self.held and hasattr(mmap, "MADV_HUGEPAGE"):
            with suppress(OSError):
                memory.madvise(mmap.MADV_HUGEPAGE)
        page = np.frombuffer(memory, np.uint32).reshape(-1, self.width + 2)
        cdef uint32_t[:, ::1] view = page
        self.pages[len(self.held)] = &view[0, 0]
        self.held.append(page)
        return 0
