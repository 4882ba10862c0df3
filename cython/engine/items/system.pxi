# One item's log posterior, to second order, from the sums over its votes.
#
# An item is (beta, tau_1 .. tau_K-1). One threshold, the best known, is its `median`. The others
# move by the logs of the gaps that lead to it, which keeps them in order. The Jacobian of that is
# the barrier below, and it also holds open the gap of a level that nobody chose.

cdef enum:
    MAX_SIZE = 108  # MAX_DIMS + 100 thresholds

cdef struct Shape:
    int d
    int levels  # the most of any item, to which arrays are padded
    bint shared_slope  # slopes move only with the scale
    const int32_t* n_levels
    const int32_t* medians
    const int8_t* signs
    const int32_t* terms  # whose prior each item has
    const double* counts  # weighted votes by slot

cdef struct System:
    int size
    double* gradient
    double* curvature


cdef inline void add_pair(System* system, int a, int b, double amount) noexcept nogil:
    system.curvature[a * system.size + b] += amount
    system.curvature[b * system.size + a] += amount


cdef inline void add_end(
    System* system, const double* square, int at, double share, int d
) noexcept nogil:
    cdef int a
    for a in range(d):
        add_pair(system, a, at, -share * square[packed(d, a)])
    system.curvature[at * system.size + at] += share * square[packed(d, d)]


cdef inline void add_curvature(
    System* system, const double* square, int level, int n_levels, double upper_share, int d
) noexcept nogil:
    """Add a slot's packed curvature, which an inner level parts between its two thresholds."""
    cdef int a, b, low = d + max(level - 1, 0)
    for a in range(d):
        for b in range(d):
            system.curvature[a * system.size + b] += square[packed(a, b)]
    if 0 < level < n_levels - 1:
        add_end(system, square, low, 1 - upper_share, d)
        add_end(system, square, low + 1, upper_share, d)
    else:
        add_end(system, square, low, 1, d)


cdef inline void add_gap(System* system, int low, double gradient, double curvature) noexcept nogil:
    """A term that depends on the gap above the threshold at `low`."""
    system.gradient[low] -= gradient
    system.gradient[low + 1] += gradient
    add_pair(system, low, low + 1, -curvature)
    system.curvature[low * system.size + low] += curvature
    system.curvature[(low + 1) * system.size + low + 1] += curvature


cdef inline void add_votes(
    System* system, const Shape* shape, int64_t item, const double* all_sums, const double* value,
    int n_levels, int levels, int d,
) noexcept nogil:
    cdef const double* sums
    cdef const double* ends
    cdef double sign, gap, upper, spring, share, count
    cdef int level, a, low
    for level in range(n_levels):
        sums = all_sums + (item * levels + level) * sums_size(d, levels > 2)
        sign, low = 1 if level else -1, d + max(level - 1, 0)
        for a in range(d):
            system.gradient[a] += sign * sums[a]
        system.gradient[low] -= sign * sums[d]
        if level == 0 or level == n_levels - 1:
            add_curvature(system, sums + d + 1, level, n_levels, 0, d)
            continue
        ends, gap = sums + ends_field(d), value[low + 1] - value[low]
        upper, spring = ends[0], ends[2]
        share = min(ends[1] / at_least(sums[d + 1 + packed(d, d)], 1e-30), 1.0)
        if gap < NARROW:
            count = shape.counts[item * levels + level]
            upper, spring, share = count / gap - sums[d] / 2, count / (gap * gap), 0.5
        add_curvature(system, sums + d + 1, level, n_levels, share, d)
        add_gap(system, low, upper, spring)


cdef inline void add_line(System* system, const double* line, int padded) noexcept nogil:
    """The same from a line by item."""
    cdef int a, b
    for a in range(system.size):
        system.gradient[a] += line[a]
        for b in range(system.size):
            system.curvature[a * system.size + b] += line[(1 + a) * padded + b]


cdef inline const double* precisions_of(
    const Shape* shape, const double* precisions, int64_t item, int d
) noexcept nogil:
    return precisions + <int64_t>shape.terms[item] * 2 * (d + 2) * (d + 2)


cdef inline double add_quadratic(
    double* gradient, const double* precision, const double* value, int at, int d
) noexcept nogil:
    """The prior is exp(-z' precision z / 2), where z is (beta, the threshold at `at`, 1). Add
    its gradient, and return its log."""
    cdef double z[MAX_DIMS + 2]
    cdef double force[MAX_DIMS + 2]
    cdef int a
    for a in range(d):
        z[a] = value[a]
    z[d], z[d + 1] = value[at], 1
    apply(precision, z, force, d + 2)
    for a in range(d + 1):
        gradient[a if a < d else at] -= force[a]
    return -0.5 * dot(z, force, d + 2)


cdef inline double add_prior(
    double* gradient, const double* precisions, const double* value, int size, int d
) noexcept nogil:
    cdef double log_p = add_quadratic(gradient, precisions, value, d, d)
    cdef int at
    for at in range(d, size):
        log_p += add_quadratic(gradient, precisions + (d + 2) * (d + 2), value, at, d)
    return log_p


cdef inline double mean_direction(double lean) noexcept nogil:
    """tanh(lean), which for most items is 1 or -1 to eight digits."""
    return 1 if lean > 10 else -1 if lean < -10 else 1 - 2 / (1 + exp(2 * lean))


cdef inline void prior_force(
    const double* precisions, double* force, int size, int d
) noexcept nogil:
    """The prior's linear term h. An item that points the other way has -h, so under both
    directions the log odds of the first are 2 h . value, plus those of the prior."""
    cdef int a, n = d + 2
    cdef const double* slopes = precisions + (d + 1) * n
    cdef const double* thresholds = slopes + n * n
    for a in range(size):
        force[a] = -slopes[a] - (size - d) * thresholds[a] if a < d else -thresholds[d]


cdef inline void add_prior_curvature(
    double* curvature, const double* precision, double times, int at, int size, int d
) noexcept nogil:
    cdef int a, b
    for a in range(d + 1):
        for b in range(d + 1):
            curvature[(a if a < d else at) * size + (b if b < d else at)] += (
                times * precision[a * (d + 2) + b])


cdef inline void hold_slope(double* curvature, int size) noexcept nogil:
    cdef int k
    for k in range(size):
        curvature[k] = curvature[k * size] = k == 0


cdef inline void build_system(
    System* system, const Shape* shape, int64_t item, const double* sums, bint by_item,
    const double* value, const double* precisions, int levels, int d,
) noexcept nogil:
    cdef int n_levels = 2 if levels == 2 else shape.n_levels[item]
    cdef int a, b, size = d + n_levels - 1, padded = d + levels - 1
    cdef double per_gap
    system.size, precisions = size, precisions_of(shape, precisions, item, d)
    for a in range(size):
        system.gradient[a] = 0
        for b in range(size):
            system.curvature[a * size + b] = 0
    if by_item:
        add_line(system, sums + item * padded * (1 + padded), padded)
    else:
        add_votes(system, shape, item, sums, value, n_levels, levels, d)
    for a in range(d, size - 1):  # the barrier, log(gap)
        per_gap = 1 / (value[a + 1] - value[a])
        add_gap(system, a, per_gap, per_gap * per_gap)
    add_prior(system.gradient, precisions, value, size, d)
    add_prior_curvature(system.curvature, precisions, 1, d, size, d)
    for a in range(d, size):
        add_prior_curvature(system.curvature, precisions + (d + 2) * (d + 2), 1, a, size, d)
    if shape.shared_slope:
        system.gradient[0] = 0
        hold_slope(system.curvature, size)


cdef inline int toward(int k, int median) noexcept nogil:
    return k - 1 if k > median else k + 1


cdef inline void take_step(
    const double* value, const double* step, double* out, int median, int size, int d
) noexcept nogil:
    """For a threshold other than the median, `step` is that of the log of its gap."""
    cdef int k
    for k in range(d):
        out[k] = value[k] + step[k]
    out[median] = value[median] + step[median]
    for k in range(median + 1, size):
        out[k] = out[k - 1] + at_least((value[k] - value[k - 1]) * exp(step[k]), 1e-12)
    for k in range(median - 1, d - 1, -1):
        out[k] = out[k + 1] - at_least((value[k + 1] - value[k]) * exp(step[k]), 1e-12)
