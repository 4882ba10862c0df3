# How the passes over votes and the kernels over items hand numbers to each other.
#
# A *slot* is one level of one item, at item * levels + level. With x = (theta, 1), a slot's
# predictor is psi . x, and symmetric matrices are packed by rows of their lower triangle.
# EM's passes are *blurred*, by the uncertainty of both sides. Gibbs's are exact.
#
#   record   psi, width, then the covariance of psi (blurred) or a constant of log P (exact)
#   sums     the gradient in psi, then
#            blurred: the curvature in psi and, for ordinal items, the sums that part the
#                     interval's two ends: `upper`, `upper_bend` and the spring between them
#            final:   the blurred sums, then the curvature's change as the slope grows
#            exact:   log P and `upper`

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t

cdef enum:
    MAX_DIMS = 8
    MAX_SQUARE = 64
    MAX_FIELDS = 60


cdef inline int triangle(int n) noexcept nogil:
    return n * (n + 1) // 2


cdef inline int packed(int a, int b) noexcept nogil:
    return triangle(a) + b if a >= b else triangle(b) + a


cdef inline int in_fours(int n) noexcept nogil:
    return (n + 3) // 4 * 4


cdef inline int record_size(int d, bint blurred) noexcept nogil:
    return in_fours(d + 2 + (triangle(d + 1) if blurred else 1))


cdef inline int ends_field(int d) noexcept nogil:
    return d + 1 + triangle(d + 1)


cdef inline int sums_size(int d, bint two_sided) noexcept nogil:
    return in_fours(ends_field(d) + (3 if two_sided else 0))


cdef inline int final_sums_size(int d, bint two_sided) noexcept nogil:
    return sums_size(d, two_sided) + in_fours(triangle(d + 1))


cdef inline int exact_sums_size(int d, bint two_sided) noexcept nogil:
    return in_fours(d + (3 if two_sided else 2))


cdef int require(bint holds, str what) except -1:
    """Kernels run unchecked, so every entry point checks its shapes and indices first."""
    if not holds:
        raise ValueError(f"a kernel was given an invalid {what}")
    return 0
