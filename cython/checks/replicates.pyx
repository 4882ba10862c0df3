"""The loops over one replicate of a tile, for the check of pairs of items."""

from libc.math cimport sqrtf
from libc.stdint cimport int64_t, uint8_t, uint64_t

cdef extern from "../checks/overlaps.h" nogil:
    enum: OVERLAP_LANES
    void count_overlaps(
        const uint64_t* a, const uint64_t* b, int64_t words, int64_t n_a, int64_t n_b,
        int64_t rows, int64_t columns, float* shared, int widest)

cdef enum:
    _NOISES = 65536

NOISES, LANES = _NOISES, OVERLAP_LANES

# A product of two SDs, below which rounding would pass for a correlation.
cdef float _LEAST_SDS = 1e-4


cdef inline uint64_t _mixed(uint64_t x) noexcept nogil:
    """SplitMix64 (Steele, Lea and Flood 2014)."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline float _lower(float x, float y) noexcept nogil:
    return x if x < y else y


cdef inline float _higher(float x, float y) noexcept nogil:
    return x if x > y else y


cdef inline void _add_noise(
    float* values, Py_ssize_t count, const float* noise, uint64_t bits,
) noexcept nogil:
    cdef Py_ssize_t k
    cdef float[4] drawn
    for k in range(4):
        drawn[k] = noise[bits >> 16 * k & _NOISES - 1]
    for k in range(count):
        values[k] += drawn[k]


def draw_levels(
    float[:, ::1] latent, const float[:, ::1] thresholds, const float[::1] noise, uint64_t seed,
    uint8_t[:, ::1] levels,
):
    """Add one of `noise` to each of `latent` [items, subjects], and count the thresholds passed."""
    cdef Py_ssize_t n_items = latent.shape[0], count = latent.shape[1], item, i, k
    if not (thresholds.shape[0] == levels.shape[0] == n_items and levels.shape[1] == count
            and noise.shape[0] == _NOISES and count > 0):
        raise ValueError("arrays differ in shape")
    cdef float threshold
    cdef float* values
    cdef uint8_t* passed
    with nogil:
        for item in range(n_items):
            values, passed = &latent[item, 0], &levels[item, 0]
            for i in range(0, count, 4):
                seed += 0x9E3779B97F4A7C15ULL
                if i + 4 <= count:  # a constant length unrolls
                    _add_noise(values + i, 4, &noise[0], _mixed(seed))
                else:
                    _add_noise(values + i, count - i, &noise[0], _mixed(seed))
            for i in range(count):
                passed[i] = 0
            for k in range(thresholds.shape[1]):
                threshold = thresholds[item, k]
                for i in range(count):
                    passed[i] += values[i] > threshold


def overlaps(
    const uint64_t[:, ::1] a, const uint64_t[:, ::1] b, float[:, ::1] shared, int widest = 2
):
    """Count the bits that each item of `a` shares with each of `b`.

    Both are [words, items], padded with items up to a multiple of `LANES`.
    """
    cdef Py_ssize_t words = a.shape[0], rows = shared.shape[0], columns = shared.shape[1]
    if not (b.shape[0] == words > 0 and 0 < rows <= a.shape[1] and 0 < columns <= b.shape[1]
            and b.shape[1] % OVERLAP_LANES == 0):
        raise ValueError("arrays differ in shape")
    with nogil:
        count_overlaps(&a[0, 0], &b[0, 0], words, a.shape[1], b.shape[1], rows, columns,
                       &shared[0, 0], widest)


def correlate(
    const float[:, ::1] mass, const float[:, ::1] a, const float[:, ::1] b,
    const float[:, ::1] aa, const float[:, ::1] bb, float[:, ::1] ab,
):
    """From each pair's weight and weighted sums. The correlations take the place of `ab`.

    They are about 0 where an item does not vary. A binary item has aa = a, and then its variance
    loses no digits.
    """
    cdef Py_ssize_t rows = ab.shape[0], columns = ab.shape[1], i, j
    if not (mass.shape[0] == a.shape[0] == b.shape[0] == aa.shape[0] == bb.shape[0] == rows and
            mass.shape[1] == a.shape[1] == b.shape[1] == aa.shape[1] == bb.shape[1] == columns):
        raise ValueError("arrays differ in shape")
    cdef float m, x, y, least = _LEAST_SDS, tiny = 1e-35, floor
    with nogil:
        for i in range(rows):
            for j in range(columns):
                m, x, y = mass[i, j], a[i, j], b[i, j]
                floor = least * m * m
                ab[i, j] = (ab[i, j] * m - x * y) / sqrtf(_higher(
                    ((m - x) * x + m * (aa[i, j] - x)) * ((m - y) * y + m * (bb[i, j] - y)),
                    floor * floor + tiny))


def tally(
    const float[::1] drawn, const float[::1] observed, float[:, ::1] sums,
    float[:, ::1] lowest, float[:, ::1] highest,
):
    """Add the differences from `observed`, and their squares, to `sums`. Each end is kept sorted,
    the most extreme first."""
    cdef Py_ssize_t count = drawn.shape[0], rank = lowest.shape[0], i, k
    if not (observed.shape[0] == sums.shape[1] == lowest.shape[1] == highest.shape[1] == count
            and sums.shape[0] == 2 and highest.shape[0] == rank > 0):
        raise ValueError("arrays differ in shape")
    cdef float difference
    with nogil:
        for k in range(rank - 1, 0, -1):
            for i in range(count):
                lowest[k, i] = _lower(lowest[k, i], _higher(lowest[k - 1, i], drawn[i]))
            for i in range(count):
                highest[k, i] = _higher(highest[k, i], _lower(highest[k - 1, i], drawn[i]))
        for i in range(count):
            lowest[0, i] = _lower(lowest[0, i], drawn[i])
            highest[0, i] = _higher(highest[0, i], drawn[i])
        for i in range(count):
            difference = drawn[i] - observed[i]
            sums[0, i] += difference
            sums[1, i] += difference * difference
