"""Numbers the distinct values of a column, so that later passes work on small tables."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t

ctypedef fused integer:
    int32_t
    int64_t


def number_in_range(const integer[::1] values, int64_t lowest, Py_ssize_t span):
    """Number values of `lowest` to `lowest + span - 1` as they first appear, by direct lookup.

    Returns each value's number, and each number's first position.
    """
    cdef Py_ssize_t i, n = values.shape[0]
    numbers_array = np.empty(n, np.int32)
    firsts_array = np.empty(min(n, span), np.int64)
    cdef int32_t[::1] numbers = numbers_array
    cdef int64_t[::1] firsts = firsts_array
    cdef int32_t[::1] seen = np.zeros(span, np.int32)  # a number plus one
    cdef int32_t found = 0
    cdef uint64_t slot
    with nogil:
        for i in range(n):
            slot = <uint64_t>values[i] - <uint64_t>lowest
            if slot >= <uint64_t>span:
                raise ValueError("a value is out of range")
            if not seen[slot]:
                firsts[found] = i
                found += 1
                seen[slot] = found
            numbers[i] = seen[slot] - 1
    return numbers_array, firsts_array[:found]


def number_by_hash(const int64_t[::1] values):
    """The same for any values, through an open-addressing table that doubles as it fills."""
    cdef Py_ssize_t i, n = values.shape[0]
    numbers_array = np.empty(n, np.int32)
    firsts_array = np.empty(n, np.int64)
    cdef int32_t[::1] numbers = numbers_array
    cdef int64_t[::1] firsts = firsts_array
    cdef int64_t[::1] known = np.empty(n + 1, np.int64)
    cdef int32_t[::1] table = np.zeros(1024, np.int32)  # a number plus one
    cdef int32_t k, found = 0
    cdef uint64_t slot, mask = 1023
    with nogil:
        for i in range(n):
            slot = _slot(&table[0], mask, &known[0], values[i])
            if table[slot]:
                numbers[i] = table[slot] - 1
                continue
            firsts[found] = i
            known[found] = values[i]
            numbers[i] = found
            found += 1
            table[slot] = found
            if 3 * <uint64_t>found > mask:
                mask = 4 * mask + 3
                with gil:
                    table = np.zeros(mask + 1, np.int32)
                for k in range(found):
                    table[_slot(&table[0], mask, &known[0], known[k])] = k + 1
    return numbers_array, firsts_array[:found].copy()


cdef inline uint64_t _slot(
    const int32_t* table, uint64_t mask, const int64_t* known, int64_t value
) noexcept nogil:
    cdef uint64_t slot = <uint64_t>value
    slot = (slot ^ (slot >> 32)) * 0x9E3779B97F4A7C15ULL
    slot = (slot ^ (slot >> 32)) & mask
    while table[slot] and known[table[slot] - 1] != value:
        slot = (slot + 1) & mask
    return slot
