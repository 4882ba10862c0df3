# An item that splits its voters cleanly has a skewed posterior, and then matching each vote's
# moments apart makes it too narrow. To second order (Opper, Paquet and Winther 2013) the
# covariance lacks T[a, c, d] T[b, c, d] / 2, where T holds the whitened third derivatives.
# The part of T that involves the slope's own direction is nearly all of it.

# A third derivative past this is beyond a second-order correction. It was set by hand, and the
# items of the references guard it.
cdef double MOST_SKEW = 1.5


cdef inline void widen_item(
    const double* thirds, int n_levels, int64_t slot_size, const double* state, double* covariance,
    double* work, int padded, int d,
) noexcept nogil:
    cdef int level, a, b, size = d + n_levels - 1
    cdef const double* factor = state + padded
    cdef double axis[MAX_SIZE]
    cdef double turned[MAX_SIZE]
    cdef double* half = work + size * size
    cdef double* root = half + size * size
    cdef System change = System(size, NULL, work)
    for a in range(size):
        axis[a] = 0
        for b in range(d):
            axis[a] += factor[b * padded + a] * state[b]
        for b in range(size):
            work[a * size + b], root[a * size + b] = 0, factor[b * padded + a]
    cdef double length = sqrt(dot(axis, axis, size))
    if not length > 1e-9:
        return
    for level in range(n_levels):
        add_curvature(&change, thirds + level * slot_size, level, n_levels, 0.5, d)
    times_transposed(root, work, half, size)
    times_transposed(half, root, work, size)
    for a in range(size):
        axis[a] /= length
    for a in range(size * size):
        work[a] = within(work[a] / length, MOST_SKEW)
    apply(work, axis, turned, size)
    cdef double own = (dot(work, work, size * size) - 2 * dot(turned, turned, size)
                       + dot(turned, axis, size) ** 2)
    times_transposed(work, work, half, size)
    for a in range(size):
        for b in range(size):
            half[a * size + b] += (own * axis[a] * axis[b] - turned[a] * turned[b]) / 2
            root[a * size + b] = factor[a * padded + b]
    times_transposed(root, half, work, size)
    times_transposed(work, root, half, size)
    for a in range(size):
        for b in range(size):
            covariance[a * padded + b] += half[a * size + b]
