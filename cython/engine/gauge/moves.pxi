# Moves that leave every predictor as it is: an affine map of an era's ideal points, undone in its
# items. Only the priors resist them, so they are the slowest directions for any method that
# moves subjects and items in turn. Here each is maximised or sampled (Liu and Sabatti 2000)
# directly, one shear or stretch at a time, over single eras, pairs, fours and so on up to all.
#
# A learned prior moves with its items, and then only its own prior resists. That is the density
# of some pseudo-items under it: `base` ones that stay where they are, and `common` ones that tie
# each term to the others and follow a move of all terms.

cdef struct Gauge:
    int d
    int64_t n_terms
    bint shared_slope
    double* rows  # the tables of `row_moments`, kept up to date
    double* items  # those of `item_moments`, likewise
    double* precisions  # by term
    const uint8_t* learned  # for the slopes, and for the thresholds
    const double* base
    double* common
    const double* degrees  # by term: the power of a stretch in the density of `base`, of `common`
    const int64_t* edges  # each era's first term, and the end
    int64_t n_eras
    double* maps  # by term: what has been done to (theta, 1), then to (beta, tau)
    const double* normals  # NULL to maximise
    const double* exponentials

cdef struct Stretch:
    # log density of s: -a s^2 / 2 + b s - c / (2 s^2) - e / s + n log s
    double a, b, c, e, n


cdef inline double* row_table(const Gauge* gauge, int64_t term, int which) noexcept nogil:
    return gauge.rows + (term * N_TABLES + which) * (gauge.d + 1) ** 2


cdef inline int64_t item_table(const Gauge* gauge, int64_t term, int which) noexcept nogil:
    """The place of a table among the items' moments, precisions or pseudo-items."""
    return (term * 2 + which) * (gauge.d + 2) ** 2


cdef inline void resisting(
    const Gauge* gauge, int64_t at, int which, int k, bint is_whole, double* line
) noexcept nogil:
    """Row k of the moments that resist a move: the items' own, or the pseudo-items'."""
    cdef int a, n = gauge.d + 2
    for a in range(n):
        if gauge.learned[which]:
            line[a] = gauge.base[at + k * n + a] + (0 if is_whole else gauge.common[at + k * n + a])
        else:
            line[a] = gauge.items[at + k * n + a]


cdef inline void mix_rows(double* table, int n, int to, int source, double amount) noexcept nogil:
    cdef int k
    for k in range(n):
        table[to * n + k] += amount * table[source * n + k]


cdef inline void mix_columns(
    double* table, int n, int to, int source, double amount
) noexcept nogil:
    cdef int k
    for k in range(n):
        table[k * n + to] += amount * table[k * n + source]


cdef inline void mix_both(double* table, int n, int to, int source, double amount) noexcept nogil:
    mix_rows(table, n, to, source, amount)
    mix_columns(table, n, to, source, amount)


cdef void move(
    Gauge* gauge, int64_t first, int64_t stop, int k, int source, double amount
) noexcept nogil:
    """x[k] += amount * x[source] in these terms, and the reverse in their items."""
    cdef int which, n = gauge.d + 1
    cdef double reverse = (
        1 / (1 + amount) - 1 if source == k else amount if source == gauge.d else -amount)
    cdef int64_t term, at
    for term in range(first, stop):
        mix_both(row_table(gauge, term, OWN), n, k, source, amount)
        mix_columns(row_table(gauge, term, LINEAR), n, k, source, amount)
        mix_rows(row_table(gauge, term, CROSS), n, k, source, amount)
        if term + 1 < gauge.n_terms:
            mix_columns(row_table(gauge, term + 1, CROSS), n, k, source, amount)
        for which in range(2):
            at = item_table(gauge, term, which)
            mix_both(gauge.items + at, n + 1, source, k, reverse)
            if gauge.learned[which]:
                mix_both(gauge.precisions + at, n + 1, k, source,
                         amount if source == k else -reverse)
                if stop - first == gauge.n_terms:
                    mix_both(gauge.common + at, n + 1, source, k, reverse)
        mix_rows(gauge.maps + 2 * term * n * n, n, k, source, amount)
        mix_rows(gauge.maps + (2 * term + 1) * n * n, n, source, k, reverse)


cdef void shear(Gauge* gauge, int64_t first, int64_t stop, int k, int source) noexcept nogil:
    """Along a shear or a shift the priors are exactly Gaussian."""
    cdef int which, n = gauge.d + 1
    cdef double force = 0, stiffness = 0, sign = 1 if source == gauge.d else -1
    cdef const double* cross
    cdef const double* precision
    cdef double line[MAX_DIMS + 2]
    cdef int64_t term, at
    for term in range(first, stop):
        force += (row_table(gauge, term, LINEAR)[k * n + source]
                  + row_table(gauge, term, FORCE)[k * n + source]
                  - row_table(gauge, term, OWN)[k * n + source])
        stiffness += row_table(gauge, term, OWN)[source * n + source]
        cross = row_table(gauge, term, CROSS)
        force += cross[source * n + k]
        if term > first:
            stiffness -= 2 * cross[source * n + source]
        if term + 1 < gauge.n_terms:
            force += row_table(gauge, term + 1, CROSS)[k * n + source]
        for which in range(2):
            at = item_table(gauge, term, which)
            resisting(gauge, at, which, k, stop - first == gauge.n_terms, line)
            precision = gauge.precisions + at + source * (n + 1)
            force += (sign if gauge.learned[which] else -sign) * dot(precision, line, n + 1)
            stiffness += precision[source] * line[k]
    if not stiffness > 0:
        return
    if gauge.normals:
        force += gauge.normals[0] * sqrt(stiffness)
        gauge.normals += 1
    move(gauge, first, stop, k, source, force / stiffness)


cdef Stretch stretch_of(
    const Gauge* gauge, int64_t first, int64_t stop, int k, bint is_whole
) noexcept nogil:
    cdef int which, n = gauge.d + 1, at = k * (gauge.d + 1) + k
    cdef Stretch s = Stretch(0, 0, 0, 0, 0)
    cdef const double* precision
    cdef double line[MAX_DIMS + 2]
    cdef int64_t term
    for term in range(first, stop):
        s.a += row_table(gauge, term, OWN)[at]
        s.b += row_table(gauge, term, LINEAR)[at]
        if term > first:
            s.a -= 2 * row_table(gauge, term, CROSS)[at]
        s.n += row_table(gauge, term, FORCE)[at] + gauge.degrees[2 * term]
        if not is_whole:
            s.n += gauge.degrees[2 * term + 1]
        if not gauge.learned[0]:
            s.n -= gauge.items[item_table(gauge, term, 1) - 1]
        for which in range(2):
            resisting(gauge, item_table(gauge, term, which), which, k, is_whole, line)
            precision = gauge.precisions + item_table(gauge, term, which) + k * (n + 1)
            if gauge.learned[which]:
                s.a += precision[k] * line[k]
                s.b -= dot(precision, line, n + 1) - precision[k] * line[k]
            else:
                s.c += precision[k] * line[k]
                s.e += dot(precision, line, n + 1) - precision[k] * line[k]
    s.b += row_table(gauge, first, CROSS)[at]
    if stop < gauge.n_terms:
        s.b += row_table(gauge, stop, CROSS)[at]
    return s


cdef inline double stretch_density(
    Stretch s, double t, double* newton, double* stiffness
) noexcept nogil:
    """The log density at log s = t, with a Newton step from there and its curvature."""
    cdef double size = exp(t)
    cdef double a = s.a * size * size, b = s.b * size, c = s.c / (size * size), e = s.e / size
    stiffness[0] = at_least(a + fabs(a - b) + c + fabs(c + e), 1e-12)
    newton[0] = within((b - a + c + e + s.n) / stiffness[0], 1)
    return -a / 2 + b - c / 2 - e + s.n * t


cdef void stretch(Gauge* gauge, int64_t first, int64_t stop, int k) noexcept nogil:
    cdef Stretch s = stretch_of(gauge, first, stop, k, stop - first == gauge.n_terms)
    cdef double t, stiffness, back, back_stiffness, noise, log_ratio
    cdef double start = stretch_density(s, 0, &t, &stiffness)
    if gauge.normals:
        noise = gauge.normals[0]
        t += noise / sqrt(stiffness)
        log_ratio = stretch_density(s, t, &back, &back_stiffness) - start + 0.5 * (
            noise * noise - back_stiffness * (t + back) ** 2 + log(back_stiffness / stiffness))
        log_ratio += gauge.exponentials[0]
        gauge.normals += 1
        gauge.exponentials += 1
        if not log_ratio > 0:
            return
    move(gauge, first, stop, k, k, exp(t) - 1)


cdef void scan(Gauge* gauge) noexcept nogil:
    cdef int64_t era, first, stop, span = 1
    cdef int k, source
    while span < 2 * gauge.n_eras:
        era = 0
        while era < gauge.n_eras:
            first, stop = gauge.edges[era], gauge.edges[min(era + span, gauge.n_eras)]
            for k in range(gauge.d):
                for source in range(gauge.d, -1, -1):
                    if source != k:
                        shear(gauge, first, stop, k, source)
                    elif span >= gauge.n_eras or not gauge.shared_slope:
                        stretch(gauge, first, stop, k)
            era += span
        span *= 2


cdef bint mend_mirrors(Gauge* gauge) noexcept nogil:
    """Mirror all eras from some point on, where the priors prefer it. Small steps never would."""
    cdef int64_t era, first
    cdef int k
    cdef Stretch s
    cdef bint mirrored = False
    for era in range(gauge.n_eras - 1, -1, -1):
        first = gauge.edges[era]
        for k in range(gauge.d):
            if first == 0 or row_table(gauge, first, CROSS)[k * (gauge.d + 1) + k] < 0:
                # Which direction of its items an era calls the first is no evidence.
                s = stretch_of(gauge, first, gauge.n_terms, k, True)
                if s.b - s.e < -1e-6:
                    move(gauge, first, gauge.n_terms, k, k, -2)
                    mirrored = True
    return mirrored


def noise_needed(int64_t n_eras, int d):
    """An upper bound on the normals, and on the exponentials, that one sampled scan uses."""
    return (2 * n_eras + (<object>n_eras).bit_length()) * d * (d + 1)


cdef int check_tables(const double[:, :, :, ::1] tables, int64_t n_terms, int d) except -1:
    return require(tables.shape[0] == n_terms and tables.shape[1] == 2
                   and tables.shape[2] == tables.shape[3] == d + 2, "table of items")


def find_maps(
    double[:, :, :, ::1] rows not None, double[:, :, :, ::1] items not None,
    double[:, :, :, ::1] precisions not None, hyperprior, const int64_t[::1] edges not None,
    bint shared_slope, bint mirror, int scans,
    const double[::1] normals=None, const double[::1] exponentials=None,
):
    """Return the maps [terms, 2, dims + 1, dims + 1], and whether any era was mirrored.

    Given noise, the maps are sampled. The tables, and what is learned of the items' prior, are
    updated in place. `hyperprior` has `learned`, `base`, `common` and `stretch_degrees`.
    """
    cdef int _, k, d = rows.shape[2] - 1
    cdef int64_t term, n_terms = rows.shape[0], n_eras = edges.shape[0] - 1
    cdef const uint8_t[::1] learned = hyperprior.learned
    cdef const double[:, :, :, ::1] base = hyperprior.base
    cdef double[:, :, :, ::1] common = hyperprior.common
    cdef const double[:, ::1] degrees = hyperprior.stretch_degrees
    cdef bint mirrored = False, ordered = n_eras > 0 and edges[0] == 0 and edges[n_eras] == n_terms
    require(n_terms > 0 and 0 < d <= MAX_DIMS, "shape")
    require(rows.shape[1] == N_TABLES and rows.shape[3] == d + 1, "table of rows")
    check_tables(items, n_terms, d)
    check_tables(precisions, n_terms, d)
    check_tables(base, n_terms, d)
    check_tables(common, n_terms, d)
    require(learned.shape[0] == degrees.shape[1] == 2 and degrees.shape[0] == n_terms, "prior")
    for term in range(n_eras):
        ordered &= edges[term] < edges[term + 1]
    require(ordered, "list of eras")
    result = np.zeros((n_terms, 2, d + 1, d + 1))
    cdef double[:, :, :, ::1] maps = result
    cdef Gauge gauge = Gauge(
        d, n_terms, shared_slope, &rows[0, 0, 0, 0], &items[0, 0, 0, 0], &precisions[0, 0, 0, 0],
        &learned[0], &base[0, 0, 0, 0], &common[0, 0, 0, 0], &degrees[0, 0], &edges[0], n_eras,
        &maps[0, 0, 0, 0], NULL, NULL)
    if normals is not None and exponentials is not None:
        require(min(normals.shape[0], exponentials.shape[0])
                >= max(scans, 1) * noise_needed(n_eras, d), "noise")
        gauge.normals, gauge.exponentials = &normals[0], &exponentials[0]
    with nogil:
        for term in range(n_terms):
            for k in range(d + 1):
                maps[term, 0, k, k] = maps[term, 1, k, k] = 1
        if mirror:
            mirrored = mend_mirrors(&gauge)
        for _ in range(scans):
            scan(&gauge)
    return result, mirrored
