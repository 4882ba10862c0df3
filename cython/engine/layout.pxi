# How the passes over votes and the kernels over items hand numbers to each other.
#
# A *slot* is one level of one item, at item * levels + level. With x = (theta, 1), a slot's
# predictor is psi . x, and symmetric matrices are packed by rows of their lower triangle.
# Expectation propagation's passes are *averaged* over the uncertainty of both sides. The sampler's
# are exact.
#
#   record   psi, width, then the covariance of psi (averaged) or a constant of log P (exact)
#   sums     the gradient in psi, then
#            averaged: the curvature in psi and, for ordinal items, the sums that part the
#                      interval's two ends: `upper`, `upper_curvature` and the spring between them
#            final:    the averaged sums, then the curvature's change as the slope grows
#            exact:    log P and `upper`
#
# Python reads these only at places that the modules export by name. For a likelihood that it
# tabulates, it gives the kernels over items one line *by item* in place of the sums by slot: the
# gradient in the item's padded parameters, then their curvature (for Newton) or log P (to sample).

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t

cdef enum:
    MAX_DIMS = 8
    MAX_SQUARE = 64
    MAX_FIELDS = 60

cdef enum:  # the matrices that a pass gives for each row
    ROW_COVARIANCE
    ROW_LAG  # the covariance with the row before
    ROW_EXCESS  # (curvature - information) @ covariance, which the gauge step needs
    ROW_CURVATURE  # of the votes
    ROW_MATRICES

cdef double NARROW = 0.02  # the passes see no narrower interval: float32 would cancel
cdef double OPEN_END = 1e4  # the width of an interval with one end


cdef inline int triangle(int n) noexcept nogil:
    return n * (n + 1) // 2


cdef inline int packed(int a, int b) noexcept nogil:
    return triangle(a) + b if a >= b else triangle(b) + a


cdef inline int in_fours(int n) noexcept nogil:
    return (n + 3) // 4 * 4


cdef inline int record_size(int d, bint averaged) noexcept nogil:
    return in_fours(d + 2 + (triangle(d + 1) if averaged else 1))


cdef inline int ends_field(int d) noexcept nogil:
    return d + 1 + triangle(d + 1)


cdef inline int sums_size(int d, bint two_sided) noexcept nogil:
    return in_fours(ends_field(d) + (3 if two_sided else 0))


cdef inline int final_sums_size(int d, bint two_sided) noexcept nogil:
    return sums_size(d, two_sided) + in_fours(triangle(d + 1))


cdef inline int log_p_field(int d) noexcept nogil:
    return d + 1


cdef inline int exact_sums_size(int d, bint two_sided) noexcept nogil:
    return in_fours(d + (3 if two_sided else 2))


cdef int require(bint holds, str what) except -1:
    """Kernels run unchecked, so every entry point checks its shapes and indices first."""
    if not holds:
        raise ValueError(f"a kernel was given an invalid {what}")
    return 0
