"""Numbers the distinct values of columns, so that later passes work on small tables.

Touching fresh memory costs more than any of these loops, so they write in place.
"""

import numpy as np

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint32_t, uint64_t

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
