# A learned prior of the items, as regressions: of each slope on 1 and the slopes before it, and of
# the thresholds on the slopes.
#
# Its *root* R has a row for each regression, over (beta, tau, 1), such that R z is standard normal.
# With L L' the moments in the order (1, beta, tau), a row is that of L^-1 times the root of its
# degrees of freedom.


def solve_roots(const double[:, :, :, ::1] moments not None, const double[:, ::1] degrees not None):
    """Roots [terms, dims + 1, dims + 2]. `degrees` are the slopes' and the thresholds'."""
    cdef int a, b, row, size, shift, n = moments.shape[2], d = n - 2
    cdef int64_t term, n_terms = moments.shape[0]
    cdef double table[(MAX_DIMS + 2) * (MAX_DIMS + 2)]
    cdef double lower[(MAX_DIMS + 2) * (MAX_DIMS + 2)]
    cdef double line[MAX_DIMS + 2]
    require(0 < d <= MAX_DIMS and tuple(degrees.shape)[:2] == (n_terms, 2), "shape")
    check_tables(moments, n_terms, d)
    result = np.zeros((n_terms, d + 1, n))
    cdef double[:, :, ::1] roots = result
    for term in range(n_terms):
        for row in range(d + 1):
            size, shift = (d + 1, 0) if row == d else (row + 2, n - 1)
            for a in range(size):
                line[a] = sqrt(degrees[term, <int>(row == d)]) if a == size - 1 else 0
                for b in range(size):
                    table[a * size + b] = moments[
                        term, <int>(row == d), (a + shift) % n, (b + shift) % n]
            cholesky(table, lower, size)
            solve_upper(lower, line, size)
            for a in range(size):
                roots[term, row, (a + shift) % n] = line[a]
    return result
