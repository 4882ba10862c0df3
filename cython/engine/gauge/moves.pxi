# Moves that leave every predictor as it is: an affine map of an era's ideal points, undone in its
# items. Only the priors resist them, so they are the slowest directions for any method that
# moves subjects and items in turn. Here each is maximised or sampled (Liu and Sabatti 2000)
# directly, one shear or stretch at a time, over single eras, pairs, fours and so on up to all.

cdef struct Gauge:
    int d
    int64_t n_eras
    bint shared_slope
    double* rows  # the tables of `row_moments`, kept up to date
    double* items  # those of `item_moments`, likewise
    const double* forms
    double* maps  # by era: what has been done to (theta, 1), then to (beta, tau)
    const double* normals  # NULL to maximise
    const double* exponentials

cdef struct Stretch:
    # log density of s: -a s^2 / 2 + b s - c / (2 s^2) - e / s + n log s
    double a, b, c, e, n


cdef inline double* row_table(const Gauge* gauge, int64_t era, int which) noexcept nogil:
    return gauge.rows + (era * N_TABLES + which) * (gauge.d + 1) ** 2


cdef inline double* item_table(const Gauge* gauge, int64_t era, int which) noexcept nogil:
    return gauge.items + (era * 2 + which) * (gauge.d + 2) ** 2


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


cdef void move(
    Gauge* gauge, int64_t first, int64_t stop, int k, int source, double amount
) noexcept nogil:
    """x[k] += amount * x[source] in these eras, and the reverse in their items."""
    cdef int which, n = gauge.d + 1
    cdef double reverse = (
        1 / (1 + amount) - 1 if source == k else amount if source == gauge.d else -amount)
    cdef int64_t era
    for era in range(first, stop):
        mix_rows(row_table(gauge, era, OWN), n, k, source, amount)
        mix_columns(row_table(gauge, era, OWN), n, k, source, amount)
        mix_columns(row_table(gauge, era, LINEAR), n, k, source, amount)
        mix_rows(row_table(gauge, era, CROSS), n, k, source, amount)
        if era + 1 < gauge.n_eras:
            mix_columns(row_table(gauge, era + 1, CROSS), n, k, source, amount)
        for which in range(2):
            mix_rows(item_table(gauge, era, which), n + 1, source, k, reverse)
            mix_columns(item_table(gauge, era, which), n + 1, source, k, reverse)
        mix_rows(gauge.maps + 2 * era * n * n, n, k, source, amount)
        mix_rows(gauge.maps + (2 * era + 1) * n * n, n, source, k, reverse)


cdef void shear(Gauge* gauge, int64_t first, int64_t stop, int k, int source) noexcept nogil:
    """Along a shear or a shift the priors are exactly Gaussian."""
    cdef int which, n = gauge.d + 1
    cdef double force = 0, stiffness = 0, sign = 1 if source == gauge.d else -1
    cdef const double* cross
    cdef const double* form
    cdef int64_t era
    for era in range(first, stop):
        force += (row_table(gauge, era, LINEAR)[k * n + source]
                  + row_table(gauge, era, FORCE)[k * n + source]
                  - row_table(gauge, era, OWN)[k * n + source])
        stiffness += row_table(gauge, era, OWN)[source * n + source]
        cross = row_table(gauge, era, CROSS)
        force += cross[source * n + k]
        if era > first:
            stiffness -= 2 * cross[source * n + source]
        if era + 1 < gauge.n_eras:
            force += row_table(gauge, era + 1, CROSS)[k * n + source]
        for which in range(2):
            form = gauge.forms + (which * (n + 1) + source) * (n + 1)
            force -= sign * dot(form, item_table(gauge, era, which) + k * (n + 1), n + 1)
            stiffness += form[source] * item_table(gauge, era, which)[k * (n + 1) + k]
    if not stiffness > 0:
        return
    if gauge.normals:
        force += gauge.normals[0] * sqrt(stiffness)
        gauge.normals += 1
    move(gauge, first, stop, k, source, force / stiffness)


cdef Stretch stretch_of(const Gauge* gauge, int64_t first, int64_t stop, int k) noexcept nogil:
    cdef int which, n = gauge.d + 1, at = k * (gauge.d + 1) + k
    cdef Stretch s = Stretch(0, 0, 0, 0, 0)
    cdef const double* form
    cdef const double* table
    cdef int64_t era
    for era in range(first, stop):
        s.a += row_table(gauge, era, OWN)[at]
        s.b += row_table(gauge, era, LINEAR)[at]
        if era > first:
            s.a -= 2 * row_table(gauge, era, CROSS)[at]
        s.n += row_table(gauge, era, FORCE)[at] - item_table(gauge, era, 0)[(n + 1) ** 2 - 1]
        for which in range(2):
            form = gauge.forms + (which * (n + 1) + k) * (n + 1)
            table = item_table(gauge, era, which) + k * (n + 1)
            s.c += form[k] * table[k]
            s.e += dot(form, table, n + 1) - form[k] * table[k]
    s.b += row_table(gauge, first, CROSS)[at]
    if stop < gauge.n_eras:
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
    cdef Stretch s = stretch_of(gauge, first, stop, k)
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
    cdef int64_t first, stop, span = 1
    cdef int k, source
    while span < 2 * gauge.n_eras:
        first = 0
        while first < gauge.n_eras:
            stop = min(first + span, gauge.n_eras)
            for k in range(gauge.d):
                for source in range(gauge.d, -1, -1):
                    if source != k:
                        shear(gauge, first, stop, k, source)
                    elif span >= gauge.n_eras or not gauge.shared_slope:
                        stretch(gauge, first, stop, k)
            first = stop
        span *= 2


cdef bint mend_mirrors(Gauge* gauge) noexcept nogil:
    """Mirror all eras from some point on, where the priors prefer it. Small steps never would."""
    cdef int64_t era
    cdef int k
    cdef Stretch s
    cdef bint mirrored = False
    for era in range(gauge.n_eras - 1, -1, -1):
        for k in range(gauge.d):
            if era == 0 or row_table(gauge, era, CROSS)[k * (gauge.d + 1) + k] < 0:
                s = stretch_of(gauge, era, gauge.n_eras, k)
                if s.b - s.e < -1e-6:
                    move(gauge, era, gauge.n_eras, k, k, -2)
                    mirrored = True
    return mirrored


def noise_needed(int64_t n_eras, int d):
    """An upper bound on the normals, and on the exponentials, that one sampled scan uses."""
    return (2 * n_eras + (<object>n_eras).bit_length()) * d * (d + 1)


def find_maps(
    double[:, :, :, ::1] rows not None, double[:, :, :, ::1] items not None,
    const double[:, :, ::1] forms not None, bint shared_slope, bint mirror, int scans,
    const double[::1] normals=None, const double[::1] exponentials=None,
):
    """Return the maps [eras, 2, dims + 1, dims + 1], and whether any era was mirrored.

    Given noise, the maps are sampled. The tables are updated in place.
    """
    cdef int _, k, d = rows.shape[2] - 1
    cdef int64_t era, n_eras = rows.shape[0]
    cdef bint mirrored = False
    require(n_eras > 0 and 0 < d <= MAX_DIMS, "shape")
    require(rows.shape[1] == N_TABLES and rows.shape[3] == d + 1, "table of rows")
    require(items.shape[0] == n_eras and items.shape[1] == forms.shape[0] == 2
            and d + 2 == items.shape[2] == items.shape[3] == forms.shape[1] == forms.shape[2],
            "table of items")
    result = np.zeros((n_eras, 2, d + 1, d + 1))
    cdef double[:, :, :, ::1] maps = result
    cdef Gauge gauge = Gauge(d, n_eras, shared_slope, &rows[0, 0, 0, 0], &items[0, 0, 0, 0],
                             &forms[0, 0, 0], &maps[0, 0, 0, 0], NULL, NULL)
    if normals is not None and exponentials is not None:
        require(min(normals.shape[0], exponentials.shape[0])
                >= max(scans, 1) * noise_needed(n_eras, d), "noise")
        gauge.normals, gauge.exponentials = &normals[0], &exponentials[0]
    with nogil:
        for era in range(n_eras):
            for k in range(d + 1):
                maps[era, 0, k, k] = maps[era, 1, k, k] = 1
        if mirror:
            mirrored = mend_mirrors(&gauge)
        for _ in range(scans):
            scan(&gauge)
    return result, mirrored
