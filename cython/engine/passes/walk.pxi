# One subject's career as a block-tridiagonal Gaussian, solved in time linear in its length.
#
# With u = theta - mean, the prior is u[0] ~ N(0, I / precision[0]) and
# u[r] - u[r - 1] ~ N(0, I / precision[r]). A static subject is a career of one row.

cdef struct Career:  # its prior
    int64_t length
    const double* precision
    const double* mean


cdef inline double add_prior(
    const Career* career, const double* theta, double* gradient, int d
) noexcept nogil:
    """Add the prior's gradient, and return its log density."""
    cdef int64_t r, at
    cdef int k
    cdef double step, log_density = 0
    for r in range(career.length):
        for k in range(d):
            at = r * d + k
            step = theta[at] - career.mean[at]
            if r > 0:
                step -= theta[at - d] - career.mean[at - d]
                gradient[at - d] += career.precision[r] * step
            gradient[at] -= career.precision[r] * step
            log_density -= 0.5 * career.precision[r] * step * step
    return log_density


cdef inline void eliminate(
    const Career* career, const double* curvature, double* pivots, int d
) noexcept nogil:
    """Fill `pivots` with each row's covariance given the next row."""
    cdef double block[MAX_SQUARE]
    cdef double work[MAX_SQUARE]
    cdef double precision
    cdef int64_t r
    cdef int k, square = d * d
    for r in range(career.length):
        precision = career.precision[r]
        for k in range(square):
            block[k] = curvature[r * square + k]
            if r > 0:
                block[k] -= precision * precision * pivots[(r - 1) * square + k]
        if r + 1 < career.length:
            precision += career.precision[r + 1]
        for k in range(d):
            block[k * d + k] += precision
        invert(block, pivots + r * square, work, d)


cdef inline void solve_career(
    const Career* career, const double* pivots, const double* gradient, double* step, int d
) noexcept nogil:
    cdef double right[MAX_DIMS]
    cdef int64_t r
    cdef int k
    for r in range(career.length):
        for k in range(d):
            right[k] = gradient[r * d + k]
            if r > 0:
                right[k] += career.precision[r] * step[(r - 1) * d + k]
        apply(pivots + r * d * d, right, step + r * d, d)
    for r in range(career.length - 2, -1, -1):
        apply(pivots + r * d * d, step + (r + 1) * d, right, d)
        for k in range(d):
            step[r * d + k] += career.precision[r + 1] * right[k]


cdef inline void career_covariance(
    const Career* career, const double* pivots, double* covariance, double* lag, int d
) noexcept nogil:
    """Each row's covariance, and in `lag` its covariance with the row before."""
    cdef int64_t r
    cdef int a, b, k, square = d * d
    cdef double precision
    for k in range(square):
        covariance[(career.length - 1) * square + k] = pivots[(career.length - 1) * square + k]
        lag[k] = 0
    for r in range(career.length - 1, 0, -1):
        precision = career.precision[r]
        times_transposed(covariance + r * square, pivots + (r - 1) * square, lag + r * square, d)
        for k in range(square):
            lag[r * square + k] *= precision
            covariance[(r - 1) * square + k] = pivots[(r - 1) * square + k]
        for a in range(d):
            for b in range(d):
                for k in range(d):
                    covariance[(r - 1) * square + a * d + b] += (
                        precision * pivots[(r - 1) * square + a * d + k]
                        * lag[r * square + k * d + b])


cdef inline void career_noise(
    const Career* career, const double* pivots, const double* normals, double* noise, int d
) noexcept nogil:
    """Turn independent normals into a draw with the career's covariance."""
    cdef double lower[MAX_SQUARE]
    cdef double carried[MAX_DIMS]
    cdef int64_t r
    cdef int k
    for r in range(career.length - 1, -1, -1):
        cholesky(pivots + r * d * d, lower, d)
        apply(lower, normals + r * d, noise + r * d, d)
        if r + 1 < career.length:
            apply(pivots + r * d * d, noise + (r + 1) * d, carried, d)
            for k in range(d):
                noise[r * d + k] += career.precision[r + 1] * carried[k]
