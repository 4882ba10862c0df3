"""Sums over the last few sweeps' arrays, which are all single or all double."""

import numpy as np

include "layout.pxi"

cdef enum:
    MOST_REMEMBERED = 16
    STRETCH = 1024  # values of each array that are taken together, and stay in cache

ctypedef fused real:
    float
    double


cdef object locate_arrays(tuple arrays, const void** starts, bint is_single):
    """The caller holds the result, which keeps the memory."""
    cdef const float[::1] singles
    cdef const double[::1] doubles
    cdef int k
    require(0 < len(arrays) <= MOST_REMEMBERED, "count of arrays")
    flat = [np.ravel(array) for array in arrays]
    for k in range(len(flat)):
        require(0 < len(flat[k]) == len(flat[0]), "length of arrays")
        if is_single:
            singles = flat[k]
            starts[k] = &singles[0]
        else:
            doubles = flat[k]
            starts[k] = &doubles[0]
    return flat


cdef void add_products(const real** arrays, int count, int64_t size, double* out) noexcept nogil:
    cdef const real* newest = arrays[count - 1]
    cdef const real* other
    cdef real sums[16]
    cdef int64_t i, first = 0, stop
    cdef int k, lane
    while first < size:
        stop = min(first + STRETCH, size)
        for k in range(count):
            other, i = arrays[k], first
            for lane in range(16):
                sums[lane] = 0
            while i + 16 <= stop:
                for lane in range(16):
                    sums[lane] += newest[i + lane] * other[i + lane]
                i += 16
            for lane in range(stop - i):
                out[k] += newest[i + lane] * other[i + lane]
            for lane in range(16):
                out[k] += sums[lane]
        first = stop


cdef void add_leaps(
    const real** arrays, int count, int64_t size, const double* weights, real* out
) noexcept nogil:
    cdef const real* newest = arrays[count - 1]
    cdef const real* other
    cdef real weight
    cdef int64_t i, first = 0, stop
    cdef int k
    while first < size:
        stop = min(first + STRETCH, size)
        for i in range(first, stop):
            out[i] = newest[i]
        for k in range(count - 2, -1, -1):
            other, weight = arrays[k], weights[k]
            for i in range(first, stop):
                out[i] += weight * (other[i] - newest[i])
        first = stop


def products_with_last(tuple arrays not None):
    cdef const void* starts[MOST_REMEMBERED]
    cdef bint is_single = len(arrays) and np.asarray(arrays[0]).itemsize == 4
    flat = locate_arrays(arrays, starts, is_single)
    cdef int count = len(flat)
    cdef int64_t size = len(flat[0])
    result = np.zeros(count)
    cdef double[::1] out = result
    with nogil:
        if is_single:
            add_products(<const float**>starts, count, size, &out[0])
        else:
            add_products(<const double**>starts, count, size, &out[0])
    return result


def weighted_sum(tuple arrays not None, const double[::1] weights not None):
    """The weights sum to one, so it is taken as a leap from the last array."""
    cdef const void* starts[MOST_REMEMBERED]
    cdef const void* out
    cdef bint is_single = len(arrays) and np.asarray(arrays[0]).itemsize == 4
    flat = locate_arrays(arrays, starts, is_single)
    cdef int count = len(flat)
    cdef int64_t size = len(flat[0])
    require(weights.shape[0] == count, "array of weights")
    result = np.empty(np.shape(arrays[0]), flat[0].dtype)
    locate_arrays((result,), &out, is_single)
    with nogil:
        if is_single:
            add_leaps(<const float**>starts, count, size, &weights[0], <float*>out)
        else:
            add_leaps(<const double**>starts, count, size, &weights[0], <double*>out)
    return result
