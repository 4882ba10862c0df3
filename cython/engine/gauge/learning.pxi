# A learned prior of the items, as regressions of each of z = (beta, tau) on 1 and those before it.
#
# Its *root* R has a row for each regression, over (beta, tau, 1), such that R z is standard normal.
# With L L' the moments in the order (1, beta, tau), a row is that of L^-1 times the root of its
# degrees of freedom.


def solve_roots(const double[:, :, :, ::1] moments not None, const double[:, ::1] degrees not None):
    """Roots [terms, dims + 1, dims + 2]. `degrees` has those of the slopes and of the thresholds."""
    cdef int a, b, row, n = moments.shape[2], d = n - 2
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
            for a in range(row + 2):
                line[a] = sqrt(degrees[term, <int>(row == d)]) if a > row else 0
                for b in range(row + 2):
                    table[a * (row + 2) + b] = moments[
                        term, <int>(row == d), (a + n - 1) % n, (b + n - 1) % n]
            cholesky(table, lower, row + 2)
            solve_upper(lower, line, row + 2)
            for a in range(row + 2):
                roots[term, row, (a + n - 1) % n] = line[a]
    return result
