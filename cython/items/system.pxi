# One item's log posterior, to second order, from the sums over its slots.
#
# An item is (beta, tau_1 .. tau_K-1). Whatever must stay positive, the gap between thresholds or
# a slope of known sign, moves on the log scale: its Jacobian is the `barrier` below, which also
# keeps the gap of a level that nobody chose open.

cdef enum:
    MAX_SIZE = 108  # MAX_DIMS + 100 thresholds

cdef double NARROW = 0.02  # the passes see no narrower interval: float32 would cancel
cdef double OPEN_END = 1e4

cdef struct Shape:
    int d
    int levels  # the most of any item, to which arrays are padded
    bint shared_slope  # slopes move only with the scale
    const int32_t* n_levels
    const int8_t* signs
    const double* counts  # weighted votes by slot

cdef struct System:
    int size
    double log_p
    double* gradient
    double* curvature


cdef inline void add_pair(System* system, int a, int b, double amount) noexcept nogil:
    system.curvature[a * system.size + b] += amount
    system.curvature[b * system.size + a] += amount


cdef inline void add_end(
    System* system, const double* sums, int at, double share, int d
) noexcept nogil:
    """A share of a slot's curvature goes to the threshold at `at`."""
    cdef int a
    for a in range(d):
        add_pair(system, a, at, -share * sums[d + 1 + packed(d, a)])
    system.curvature[at * system.size + at] += share * sums[d + 1 + packed(d, d)]


cdef inline void add_votes(
    System* system, const Shape* shape, int64_t item, const double* all_sums, const double* value,
    int n_levels, int levels, int d,
) noexcept nogil:
    cdef const double* sums
    cdef const double* ends
    cdef double sign, gap, upper, spring, share, count
    cdef int level, a, b, low
    for level in range(n_levels):
        sums = all_sums + (item * levels + level) * sums_size(d, levels > 2)
        sign, low = 1 if level else -1, d + max(level - 1, 0)
        system.log_p += sums[log_p_field(d)]
        for a in range(d):
            system.gradient[a] += sign * sums[a]
            for b in range(d):
                system.curvature[a * system.size + b] += sums[d + 1 + packed(a, b)]
        system.gradient[low] -= sign * sums[d]
        if level == 0 or level == n_levels - 1:
            add_end(system, sums, low, 1, d)
            continue
        ends, gap = sums + log_p_field(d) + 1, value[low + 1] - value[low]
        upper, spring = ends[0], ends[2]
        share = min(ends[1] / at_least(sums[d + 1 + packed(d, d)], 1e-30), 1.0)
        if gap < NARROW:
            count = shape.counts[item * levels + level]
            upper, spring, share = count / gap - sums[d] / 2, count / (gap * gap), 0.5
        upper, spring = upper + 1 / gap, spring + 1 / (gap * gap)  # the barrier
        system.gradient[low] -= upper
        system.gradient[low + 1] += upper
        add_end(system, sums, low, 1 - share, d)
        add_end(system, sums, low + 1, share, d)
        add_pair(system, low, low + 1, -spring)
        system.curvature[low * system.size + low] += spring
        system.curvature[(low + 1) * system.size + low + 1] += spring


cdef inline void add_form(
    System* system, const double* form, const double* value, int at, int d
) noexcept nogil:
    """Add the prior exp(-z' form z / 2), where z is (beta, the threshold at `at`, 1)."""
    cdef double z[MAX_DIMS + 2]
    cdef double force[MAX_DIMS + 2]
    cdef int a, b
    for a in range(d):
        z[a] = value[a]
    z[d], z[d + 1] = value[at], 1
    apply(form, z, force, d + 2)
    system.log_p -= 0.5 * dot(z, force, d + 2)
    for a in range(d + 1):
        system.gradient[a if a < d else at] -= force[a]
        for b in range(d + 1):
            system.curvature[(a if a < d else at) * system.size + (b if b < d else at)] += (
                form[a * (d + 2) + b])


cdef inline void build_system(
    System* system, const Shape* shape, int64_t item, const double* sums, const double* value,
    const double* forms, int levels, int d,
) noexcept nogil:
    cdef int n_levels = 2 if levels == 2 else shape.n_levels[item]
    cdef int a, b, size = d + n_levels - 1
    system.size, system.log_p = size, 0
    for a in range(size):
        system.gradient[a] = 0
        for b in range(size):
            system.curvature[a * size + b] = 0
    add_votes(system, shape, item, sums, value, n_levels, levels, d)
    add_form(system, forms, value, d, d)
    for a in range(d, size):
        add_form(system, forms + (d + 2) * (d + 2), value, a, d)
    if shape.shared_slope:
        for a in range(d):
            system.gradient[a] = 0
            for b in range(size):
                system.curvature[a * size + b] = system.curvature[b * size + a] = a == b


cdef inline void take_step(
    const double* value, const double* step, double* out, double reach, int size, int d
) noexcept nogil:
    """Add the step, but move each gap by the same relative amount on the log scale."""
    cdef int k
    cdef double gap
    for k in range(d + 1):
        out[k] = value[k] + step[k]
    for k in range(d + 1, size):
        gap = value[k] - value[k - 1]
        out[k] = out[k - 1] + at_least(gap * exp(within((step[k] - step[k - 1]) / gap, reach)), 1e-12)
