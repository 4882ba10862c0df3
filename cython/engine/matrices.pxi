# Small dense matrices, row-major and n x n. Inlined with a constant n, the loops vanish.

from libc.math cimport exp, fabs, log, sqrt


cdef inline double at_least(double x, double lowest) noexcept nogil:
    return x if x > lowest else lowest


cdef inline double within(double x, double limit) noexcept nogil:
    return limit if x > limit else at_least(x, -limit)


cdef inline void cholesky(const double* a, double* lower, int n) noexcept nogil:
    """lower lower' = a. A pivot that rounding has made negative counts as nearly zero."""
    cdef int i, j, k
    cdef double rest
    for i in range(n):
        for j in range(i + 1):
            rest = a[i * n + j]
            for k in range(j):
                rest -= lower[i * n + k] * lower[j * n + k]
            if i == j:
                lower[i * n + i] = sqrt(at_least(rest, 1e-13 * fabs(a[i * n + i]) + 1e-30))
            else:
                lower[i * n + j] = rest / lower[j * n + j]
                lower[j * n + i] = 0


cdef inline void solve_lower(const double* lower, double* x, int n) noexcept nogil:
    cdef int i, k
    for i in range(n):
        for k in range(i):
            x[i] -= lower[i * n + k] * x[k]
        x[i] /= lower[i * n + i]


cdef inline void solve_upper(const double* lower, double* x, int n) noexcept nogil:
    cdef int i, k
    for i in range(n - 1, -1, -1):
        for k in range(i + 1, n):
            x[i] -= lower[k * n + i] * x[k]
        x[i] /= lower[i * n + i]


cdef inline void invert(const double* a, double* inverse, double* work, int n) noexcept nogil:
    """Invert a positive definite matrix."""
    cdef int i, j
    cdef double scale
    if n == 1:
        inverse[0] = 1 / a[0]
        return
    if n == 2:
        scale = 1 / at_least(a[0] * a[3] - a[2] * a[2], 1e-13 * a[0] * a[3])
        inverse[0] = a[3] * scale
        inverse[1] = inverse[2] = -a[2] * scale
        inverse[3] = a[0] * scale
        return
    cholesky(a, work, n)
    for i in range(n):
        for j in range(n):
            inverse[i * n + j] = i == j
        solve_lower(work, inverse + i * n, n)
        solve_upper(work, inverse + i * n, n)


cdef inline double dot(const double* x, const double* y, int64_t n) noexcept nogil:
    cdef int64_t k
    cdef double total = x[0] * y[0]
    for k in range(1, n):
        total += x[k] * y[k]
    return total


cdef inline void apply(const double* a, const double* x, double* out, int n) noexcept nogil:
    cdef int i
    for i in range(n):
        out[i] = dot(a + i * n, x, n)


cdef inline void times_transposed(
    const double* a, const double* b, double* out, int n
) noexcept nogil:
    """out = a b'"""
    cdef int i, j
    for i in range(n):
        for j in range(n):
            out[i * n + j] = dot(a + i * n, b + j * n, n)


cdef inline double drift_share(double squared, int64_t size) noexcept nogil:
    """The share of a Newton step of this squared length, in SDs, that a proposal may follow.
    At the foot of a steep wall the whole step would land too far off ever to come back. The
    limit is near the 90th percentile of chi-squared, which a Gaussian posterior seldom passes."""
    cdef double limit = size + 1.5 * (1 + sqrt(<double>size))
    return 1 if squared <= limit else sqrt(limit / squared)
