# One item's log posterior, to second order, from the sums over its slots.
#
# An item is (beta, tau_1 .. tau_K-1). One threshold, the best known, is its `anchor`. The others
# move by the logs of the gaps that lead to it, which keeps them in order. The Jacobian of that is
# the barrier below, and it also holds open the gap of a level that nobody chose.

cdef enum:
    MAX_SIZE = 108  # MAX_DIMS + 100 thresholds

cdef double NARROW = 0.02  # the passes see no narrower interval: float32 would cancel
cdef double OPEN_END = 1e4

cdef struct Shape:
    int d
    int levels  # the most of any item, to which arrays are padded
    bint shared_slope  # slopes move only with the scale
    const int32_t* n_levels
    const int32_t* anchors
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
        upper, spring = upper + 1 / gap, spring + 1 / (gap * gap)  # the barrier
        system.gradient[low] -= upper
        system.gradient[low + 1] += upper
        add_curvature(system, sums + d + 1, level, n_levels, share, d)
        add_pair(system, low, low + 1, -spring)
        system.curvature[low * system.size + low] += spring
        system.curvature[(low + 1) * system.size + low + 1] += spring


cdef inline const double* forms_of(
    const Shape* shape, const double* forms, int64_t item, int d
) noexcept nogil:
    return forms + <int64_t>shape.terms[item] * 2 * (d + 2) * (d + 2)


cdef inline double add_form(
    double* gradient, const double* form, const double* value, int at, int d
) noexcept nogil:
    """The prior is exp(-z' form z / 2), where z is (beta, the threshold at `at`, 1). Add its
    gradient, and return its log."""
    cdef double z[MAX_DIMS + 2]
    cdef double force[MAX_DIMS + 2]
    cdef int a
    for a in range(d):
        z[a] = value[a]
    z[d], z[d + 1] = value[at], 1
    apply(form, z, force, d + 2)
    for a in range(d + 1):
        gradient[a if a < d else at] -= force[a]
    return -0.5 * dot(z, force, d + 2)


cdef inline double add_prior(
    double* gradient, const double* forms, const double* value, int size, int d
) noexcept nogil:
    cdef double log_p = add_form(gradient, forms, value, d, d)
    cdef int at
    for at in range(d, size):
        log_p += add_form(gradient, forms + (d + 2) * (d + 2), value, at, d)
    return log_p


cdef inline double mean_direction(double lean) noexcept nogil:
    """tanh(lean), which for most items is 1 or -1 to eight digits."""
    return 1 if lean > 10 else -1 if lean < -10 else 1 - 2 / (1 + exp(2 * lean))


cdef inline void prior_force(const double* forms, double* force, int size, int d) noexcept nogil:
    """The prior's linear term h. An item that points the other way has -h, so under both
    directions the log odds of the first are 2 h . value, plus those of the prior."""
    cdef int a, n = d + 2
    cdef const double* slopes = forms + (d + 1) * n
    cdef const double* thresholds = slopes + n * n
    for a in range(size):
        force[a] = -slopes[a] - (size - d) * thresholds[a] if a < d else -thresholds[d]


cdef inline void add_form_curvature(
    double* curvature, const double* form, double times, int at, int size, int d
) noexcept nogil:
    cdef int a, b
    for a in range(d + 1):
        for b in range(d + 1):
            curvature[(a if a < d else at) * size + (b if b < d else at)] += (
                times * form[a * (d + 2) + b])


cdef inline void hold_slope(double* curvature, int size) noexcept nogil:
    cdef int k
    for k in range(size):
        curvature[k] = curvature[k * size] = k == 0


cdef inline void build_system(
    System* system, const Shape* shape, int64_t item, const double* sums, const double* value,
    const double* forms, int levels, int d,
) noexcept nogil:
    cdef int n_levels = 2 if levels == 2 else shape.n_levels[item]
    cdef int a, b, size = d + n_levels - 1
    system.size, forms = size, forms_of(shape, forms, item, d)
    for a in range(size):
        system.gradient[a] = 0
        for b in range(size):
            system.curvature[a * size + b] = 0
    add_votes(system, shape, item, sums, value, n_levels, levels, d)
    add_prior(system.gradient, forms, value, size, d)
    add_form_curvature(system.curvature, forms, 1, d, size, d)
    for a in range(d, size):
        add_form_curvature(system.curvature, forms + (d + 2) * (d + 2), 1, a, size, d)
    if shape.shared_slope:
        system.gradient[0] = 0
        hold_slope(system.curvature, size)


cdef inline int toward(int k, int anchor) noexcept nogil:
    return k - 1 if k > anchor else k + 1


cdef inline void take_step(
    const double* value, const double* step, double* out, int anchor, int size, int d
) noexcept nogil:
    """For a threshold other than the anchor, `step` is that of the log of its gap."""
    cdef int k
    for k in range(d):
        out[k] = value[k] + step[k]
    out[anchor] = value[anchor] + step[anchor]
    for k in range(anchor + 1, size):
        out[k] = out[k - 1] + at_least((value[k] - value[k - 1]) * exp(step[k]), 1e-12)
    for k in range(anchor - 1, d - 1, -1):
        out[k] = out[k + 1] - at_least((value[k + 1] - value[k]) * exp(step[k]), 1e-12)
