# Carrying rows and items through the maps. A *state* is a mean followed by the Cholesky factor of
# its covariance: any mixture of states is again a valid Gaussian.


cdef inline void map_row(const double* matrix, const double* x, double* out, int d) noexcept nogil:
    cdef int a
    for a in range(d):
        out[a] = dot(matrix + a * (d + 1), x, d) + matrix[a * (d + 1) + d]


cdef inline void map_item(
    const double* matrix, double* x, int step, int size, int d
) noexcept nogil:
    """In place, on the vector x[0], x[step], and so on."""
    cdef double beta[MAX_DIMS]
    cdef int a
    for a in range(d):
        beta[a] = x[a * step]
    for a in range(d):
        x[a * step] = dot(matrix + a * (d + 1), beta, d)
    for a in range(d, size):
        x[a * step] += dot(matrix + d * (d + 1), beta, d)


cdef int check_maps(const double[:, :, :, ::1] maps, const int32_t[::1] terms, int64_t n) except -1:
    require(maps.shape[1] == 2 and 1 < maps.shape[2] == maps.shape[3] <= MAX_DIMS + 1, "map")
    check_terms(terms, n, maps.shape[0])
    return maps.shape[2] - 1


def map_rows(
    double[:, ::1] theta not None, const double[:, :, :, ::1] maps not None,
    const int32_t[::1] terms not None,
):
    cdef int a, d = check_maps(maps, terms, theta.shape[0])
    cdef double moved[MAX_DIMS]
    cdef int64_t r
    require(theta.shape[1] == d, "array of rows")
    with nogil:
        for r in range(theta.shape[0]):
            map_row(&maps[terms[r], 0, 0, 0], &theta[r, 0], moved, d)
            for a in range(d):
                theta[r, a] = moved[a]


def map_items(
    double[:, ::1] values not None, const int32_t[::1] n_levels not None,
    const double[:, :, :, ::1] maps not None, const int32_t[::1] terms not None,
):
    cdef int d = check_maps(maps, terms, values.shape[0])
    cdef int64_t j
    check_items(values, None, n_levels, d)
    with nogil:
        for j in range(values.shape[0]):
            map_item(&maps[terms[j], 1, 0, 0], &values[j, 0], 1, d + n_levels[j] - 1, d)


cdef inline void advance_row(
    const double* matrix, const double* mean, const double* covariance, const float* old,
    float* new, float* change, int d,
) noexcept nogil:
    cdef double moved[MAX_DIMS]
    cdef double half[MAX_SQUARE]
    cdef double square[MAX_SQUARE]
    cdef double lower[MAX_SQUARE]
    cdef double per_sd
    cdef int a, b, at
    map_row(matrix, mean, moved, d)
    for a in range(d):
        for b in range(d):
            half[a * d + b] = dot(matrix + a * (d + 1), covariance + b * d, d)
    for a in range(d):
        for b in range(d):
            square[a * d + b] = dot(half + a * d, matrix + b * (d + 1), d)
    cholesky(square, lower, d)
    for a in range(d):
        per_sd = 1 / (lower[0] if a == 0 else sqrt(square[a * d + a]))
        new[a] = moved[a]
        change[a] = (new[a] - old[a]) * per_sd
        for b in range(d):
            at = d + a * d + b
            new[at] = lower[a * d + b]
            change[at] = (new[at] - old[at]) * per_sd


def advance_rows(
    const float[:, ::1] old not None, const double[:, ::1] mean not None,
    const double[:, :, ::1] covariance not None, const double[:, :, :, ::1] maps not None,
    const int32_t[::1] terms not None,
):
    """The rows' mapped states, and their change from `old` in posterior SDs."""
    cdef int64_t r, count = mean.shape[0]
    cdef int d = check_maps(maps, terms, count)
    require(old.shape[0] == count and old.shape[1] == d + d * d and mean.shape[1] == d
            and tuple(covariance.shape)[:3] == (count, d, d), "array of rows")
    result = np.empty((count, d + d * d), "f4"), np.empty((count, d + d * d), "f4")
    cdef float[:, ::1] new = result[0], change = result[1]
    with nogil:
        for r in range(count):
            if d == 1:
                advance_row(&maps[terms[r], 0, 0, 0], &mean[r, 0], &covariance[r, 0, 0], &old[r, 0],
                            &new[r, 0], &change[r, 0], 1)
            else:
                advance_row(&maps[terms[r], 0, 0, 0], &mean[r, 0], &covariance[r, 0, 0], &old[r, 0],
                            &new[r, 0], &change[r, 0], d)
    return result


cdef inline void advance_item(
    const double* matrix, const double* mean, const double* covariance, const double* old,
    double* new, double* change, double* square, int size, int padded, int d,
) noexcept nogil:
    cdef double* lower = square + size * size
    cdef double per_sd
    cdef int a, b, at
    for a in range(size):
        new[a] = mean[a]
        for b in range(size):
            square[a * size + b] = covariance[a * padded + b]
    map_item(matrix, new, 1, size, d)
    for a in range(size):
        map_item(matrix, square + a * size, 1, size, d)
    for a in range(size):
        map_item(matrix, square + a, size, size, d)
    cholesky(square, lower, size)
    for a in range(size):
        # A shared slope has no variance of its own, and its change shows in the rows.
        per_sd = 1 / sqrt(square[a * size + a]) if square[a * size + a] > 1e-24 else 0
        change[a] = (new[a] - old[a]) * per_sd
        for b in range(size):
            at = padded + a * padded + b
            new[at] = lower[a * size + b]
            change[at] = (new[at] - old[at]) * per_sd


def advance_items(
    const double[:, ::1] old not None, const double[:, ::1] mean not None,
    const double[:, :, ::1] covariance not None, const int32_t[::1] n_levels not None,
    const double[:, :, :, ::1] maps not None, const int32_t[::1] terms not None,
):
    """The items' mapped states, and their change from `old` in posterior SDs."""
    cdef int64_t j, count = mean.shape[0], size = mean.shape[1]
    cdef int d = check_maps(maps, terms, count)
    cdef double small[8]
    check_items(mean, covariance, n_levels, d)
    require(old.shape[0] == count and old.shape[1] == size + size * size, "array of items")
    result = np.zeros((count, old.shape[1])), np.zeros((count, old.shape[1]))
    cdef double[:, ::1] new = result[0], change = result[1]
    cdef double[::1] work = np.empty(2 * size * size)
    with nogil:
        for j in range(count):
            if size == 2:
                advance_item(&maps[terms[j], 1, 0, 0], &mean[j, 0], &covariance[j, 0, 0],
                             &old[j, 0], &new[j, 0], &change[j, 0], small, 2, 2, 1)
            else:
                advance_item(&maps[terms[j], 1, 0, 0], &mean[j, 0], &covariance[j, 0, 0],
                             &old[j, 0], &new[j, 0], &change[j, 0], &work[0], d + n_levels[j] - 1,
                             size, d)
    return result
