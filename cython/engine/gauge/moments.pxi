# The priors as quadratic forms, so that their value after any affine map costs nothing a vote.
#
# With x = (theta, 1), each term has four (dims + 1)-square tables. The subjects' energy is the sum
# over dimensions k of OWN[k, k] / 2 - CROSS[k, k] - LINEAR[k, k], where CROSS ties a term to the
# one before. FORCE holds the entropy's gradient in the map, with the rows' count on its diagonal.
# The steps of the walk have a second set of tables, so that their variance can be changed later.

cdef enum:
    OWN, CROSS, LINEAR, FORCE
    N_TABLES

OWN_TABLE, CROSS_TABLE, LINEAR_TABLE, FORCE_TABLE = OWN, CROSS, LINEAR, FORCE

cdef enum:  # sums over the walk's steps: their count and squares, and the same for pairs of them
    STEPS, STEP_SQUARES, PAIRS, PAIR_PRODUCTS
    N_STEP_SUMS

STEPS_AT, SQUARES_AT, PAIRS_AT, PRODUCTS_AT = STEPS, STEP_SQUARES, PAIRS, PAIR_PRODUCTS


cdef inline void add_outer(
    double* table, double weight, const double* x, const double* y, const double* covariance, int d
) noexcept nogil:
    """table += weight * E[(x, 1) (y, 1)']"""
    cdef int a, b
    for a in range(d):
        for b in range(d):
            table[a * (d + 1) + b] += weight * (
                x[a] * y[b] + (covariance[a * d + b] if covariance else 0))
        table[a * (d + 1) + d] += weight * x[a]
        table[d * (d + 1) + a] += weight * y[a]
    table[d * (d + 1) + d] += weight


cdef inline void add_linear(
    double* table, double weight, const double* target, const double* x, int d
) noexcept nogil:
    cdef int a, b
    for a in range(d):
        for b in range(d):
            table[a * (d + 1) + b] += weight * target[a] * x[b]
        table[a * (d + 1) + d] += weight * target[a]


cdef struct Rows:
    int64_t count
    const double* mean
    const double* covariances  # as `propagate` gives them; NULL for a draw
    const double* prior_mean
    const double* prior_precision
    const double* weights
    const uint8_t* follows
    const int32_t* terms


cdef inline double step_into(const Rows* rows, int64_t r, int a, int d) noexcept nogil:
    cdef int64_t at = r * d + a
    return rows.mean[at] - rows.prior_mean[at] - rows.mean[at - d] + rows.prior_mean[at - d]


cdef inline void add_step(double* sums, const Rows* rows, int64_t r, int d) noexcept nogil:
    """Over the prior's variance: E[step^2] and, where there is one, E[step * the step before]."""
    cdef int a, square = d * d
    cdef double step, own, lagged, weight = rows.weights[r] * rows.prior_precision[r]
    cdef const double* variance
    cdef const double* lag
    for a in range(d):
        step = step_into(rows, r, a, d)
        own = step * step
        lagged = step * step_into(rows, r - 1, a, d) if rows.follows[r - 1] else 0
        if rows.covariances:
            variance = rows.covariances + r * square + a * d + a
            lag = variance + ROW_LAG * rows.count * square
            own += variance[0] + variance[-square] - 2 * lag[0]
            if rows.follows[r - 1]:  # a Markov chain's covariance at lag two follows from lag one
                lagged += (lag[0] - variance[-square]) * (1 - lag[-square] / variance[-square])
        sums[STEPS] += rows.weights[r]
        sums[STEP_SQUARES] += weight * own
        sums[PAIRS] += rows.weights[r] * rows.follows[r - 1]
        sums[PAIR_PRODUCTS] += weight * lagged


cdef inline void add_rows(
    const Rows* rows, double* firsts, double* walk, double* steps, int d
) noexcept nogil:
    cdef int a, b, n = d + 1, square = d * d
    cdef double target[MAX_DIMS]
    cdef double weight
    cdef const double* x
    cdef const double* covariance = NULL
    cdef double* term
    cdef double* before
    cdef int64_t r
    for r in range(rows.count):
        term = (walk if rows.follows[r] else firsts) + rows.terms[r] * N_TABLES * n * n
        x = rows.mean + r * d
        weight = rows.weights[r] * rows.prior_precision[r]
        if rows.covariances:
            covariance = rows.covariances + r * square
        for a in range(d):
            target[a] = rows.prior_mean[r * d + a]
            if rows.follows[r]:
                target[a] -= rows.prior_mean[(r - 1) * d + a]
            term[FORCE * n * n + a * n + a] += rows.weights[r]
            if covariance:
                for b in range(d):
                    term[FORCE * n * n + a * n + b] += (
                        rows.weights[r] * covariance[ROW_EXCESS * rows.count * square
                                                     + a * d + b])
        add_outer(term + OWN * n * n, weight, x, x, covariance, d)
        add_linear(term + LINEAR * n * n, weight, target, x, d)
        if not rows.follows[r]:
            continue
        add_step(steps + N_STEP_SUMS * rows.terms[r], rows, r, d)
        before = walk + rows.terms[r - 1] * N_TABLES * n * n
        add_outer(before + OWN * n * n, weight, x - d, x - d,
                  covariance - square if covariance else NULL, d)
        add_linear(before + LINEAR * n * n, -weight, target, x - d, d)
        if covariance:
            covariance += ROW_LAG * rows.count * square
        add_outer(term + CROSS * n * n, weight, x, x - d, covariance, d)


cdef int check_terms(const int32_t[::1] terms, int64_t count, int64_t n_terms) except -1:
    cdef int64_t k
    cdef uint32_t top = 0
    require(0 < count == terms.shape[0], "array of terms")
    for k in range(count):
        top = max(top, <uint32_t>terms[k])
    return require(top < n_terms, "term")


def row_moments(
    const double[:, ::1] mean not None, const double[:, :, :, ::1] covariances,
    const double[:, ::1] prior_mean not None, const double[::1] prior_precision not None,
    const double[::1] weights not None, const uint8_t[::1] follows not None,
    const int32_t[::1] terms not None, int64_t n_terms,
):
    """The tables [2, terms, 4, dims + 1, dims + 1] of first rows and of the walk, and the sums of
    `add_step` [terms, 4]. `follows` marks rows after a subject's first."""
    cdef int d = mean.shape[1]
    cdef int64_t count = mean.shape[0]
    check_terms(terms, count, n_terms)
    require(0 < d <= MAX_DIMS and tuple(prior_mean.shape)[:2] == (count, d), "shape")
    require(count == prior_precision.shape[0] == weights.shape[0] == follows.shape[0]
            and not follows[0], "prior")
    cdef Rows rows = Rows(
        count, &mean[0, 0], NULL, &prior_mean[0, 0], &prior_precision[0], &weights[0],
        &follows[0], &terms[0])
    if covariances is not None:
        require(tuple(covariances.shape)[:4] == (ROW_MATRICES, count, d, d), "covariance")
        rows.covariances = &covariances[0, 0, 0, 0]
    result = np.zeros((2, n_terms, N_TABLES, d + 1, d + 1)), np.zeros((n_terms, N_STEP_SUMS))
    cdef double[:, :, :, :, ::1] out = result[0]
    cdef double[:, ::1] steps = result[1]
    with nogil:
        if d == 1:
            add_rows(&rows, &out[0, 0, 0, 0, 0], &out[1, 0, 0, 0, 0], &steps[0, 0], 1)
        else:
            add_rows(&rows, &out[0, 0, 0, 0, 0], &out[1, 0, 0, 0, 0], &steps[0, 0], d)
    return result


cdef inline void add_item(
    double* table, const double* mean, const double* turned, const double* covariance, int at,
    int size, int d,
) noexcept nogil:
    """table += E[z z'], where z is (beta, the threshold at `at`, its direction)."""
    cdef int a, b, i, j, n = d + 2
    for a in range(d + 1):
        i = a if a < d else at
        for b in range(d + 1):
            j = b if b < d else at
            table[a * n + b] += mean[i] * mean[j] + (covariance[i * size + j] if covariance else 0)
        table[a * n + d + 1] += turned[i]
        table[(d + 1) * n + a] += turned[i]
    table[n * n - 1] += 1


cdef int check_items(
    const double[:, ::1] mean, const double[:, :, ::1] covariance, const int32_t[::1] n_levels,
    int d,
) except -1:
    cdef int64_t j, size = mean.shape[1]
    cdef bint fits = 0 < d <= MAX_DIMS and n_levels.shape[0] == mean.shape[0]
    if covariance is not None:
        fits &= tuple(covariance.shape)[:3] == (mean.shape[0], size, size)
    for j in range(n_levels.shape[0]):
        fits &= 1 < n_levels[j] <= size - d + 1
    return require(fits, "array of items")


def item_moments(
    const double[:, ::1] mean not None, const double[:, ::1] turned not None,
    const double[:, :, ::1] covariance, const int32_t[::1] n_levels not None,
    const int32_t[::1] terms not None, int64_t n_terms, int d,
):
    """[terms, 2, d + 2, d + 2]: the sums of E[z z'] over items, and over all their thresholds."""
    cdef int k, size = mean.shape[1]
    cdef int64_t j
    cdef const double* square = NULL
    check_terms(terms, mean.shape[0], n_terms)
    check_items(mean, covariance, n_levels, d)
    require(turned.shape[0] == mean.shape[0] and turned.shape[1] >= size, "array of items")
    result = np.zeros((n_terms, 2, d + 2, d + 2))
    cdef double[:, :, :, ::1] out = result
    cdef bint averaged = covariance is not None
    with nogil:
        for j in range(mean.shape[0]):
            if averaged:
                square = &covariance[j, 0, 0]
            if size == 2:
                add_item(&out[terms[j], 0, 0, 0], &mean[j, 0], &turned[j, 0], square, 1, 2, 1)
                continue
            add_item(&out[terms[j], 0, 0, 0], &mean[j, 0], &turned[j, 0], square, d, size, d)
            for k in range(d + 1, d + n_levels[j] - 1):
                add_item(&out[terms[j], 1, 0, 0], &mean[j, 0], &turned[j, 0], square, k, size, d)
    result[:, 1] += result[:, 0]
    return result
