# The sampler's update of an item: a Langevin step with a fixed curvature, as for the subjects.

cdef struct Step:
    const Shape* shape
    const double* sums
    bint by_item
    const double* precisions
    double log_odds  # of the prior's first direction
    const double* curvature  # of the votes, in the coordinates of `take_step`
    const double* step_sizes


cdef inline double add_other_direction(
    double* gradient, const double* precisions, double log_odds, const double* value, int size,
    int d,
) noexcept nogil:
    """log(1 + the odds of the prior's second direction), and its gradient."""
    cdef double force[MAX_SIZE]
    cdef int a
    prior_force(precisions, force, size, d)
    cdef double lean = log_odds / 2 + dot(force, value, size), direction = mean_direction(lean)
    for a in range(size):
        gradient[a] += (direction - 1) * force[a]
    return fabs(lean) - lean + (0 if fabs(lean) > 10 else log(2 / (1 + fabs(direction))))


cdef inline double add_slots(
    const Step* step, int64_t item, const double* value, double* gradient, int n_levels,
    int levels, int d,
) noexcept nogil:
    """Add the gradient of the item's votes, and return their log likelihood."""
    cdef int a, level, low
    cdef const double* sums
    cdef double sign, gap, upper, log_p = 0
    for level in range(n_levels):
        sums = step.sums + (item * levels + level) * exact_sums_size(d, levels > 2)
        sign, low = 1 if level else -1, d + max(level - 1, 0)
        log_p += sums[log_p_field(d)]
        for a in range(d):
            gradient[a] += sign * sums[a]
        gradient[low] -= sign * sums[d]
        if 0 < level < n_levels - 1:
            gap, upper = value[low + 1] - value[low], sums[d + 2]
            if gap < NARROW:
                upper = step.shape.counts[item * levels + level] / gap - sums[d] / 2
            gradient[low] -= upper
            gradient[low + 1] += upper
    return log_p


cdef inline double log_posterior(
    const Step* step, int64_t item, const double* value, double* gradient, int n_levels,
    int levels, int d,
) noexcept nogil:
    """With its gradient, both in the coordinates of `take_step`."""
    cdef int a, size = d + n_levels - 1
    cdef int median = d if levels == 2 else d + step.shape.medians[item]
    for a in range(size):
        gradient[a] = step.sums[item * (d + levels) + a] if step.by_item else 0
    cdef const double* precisions = precisions_of(step.shape, step.precisions, item, d)
    cdef double log_p = add_prior(gradient, precisions, value, size, d)
    if step.log_odds < INFINITY:
        log_p += add_other_direction(gradient, precisions, step.log_odds, value, size, d)
    if step.by_item:
        log_p += step.sums[(item + 1) * (d + levels) - 1]
    else:
        log_p += add_slots(step, item, value, gradient, n_levels, levels, d)
    for a in range(d, size - 1):  # the Jacobian of the log gaps
        log_p += log(value[a + 1] - value[a])
    for a in range(size - 1, median, -1):  # a gap carries every threshold beyond it
        gradient[a - 1] += gradient[a]
        gradient[a] = gradient[a] * (value[a] - value[a - 1]) + 1
    for a in range(d, median):
        gradient[a + 1] += gradient[a]
        gradient[a] = gradient[a] * (value[a] - value[a + 1]) + 1
    if step.shape.shared_slope:
        gradient[0] = 0
    return log_p


cdef inline void whitened_drift(
    const double* lower, double* gradient, double step_size, int size
) noexcept nogil:
    cdef int k
    solve_lower(lower, gradient, size)
    step_size *= drift_share(dot(gradient, gradient, size), size)
    for k in range(size):
        gradient[k] *= step_size


cdef inline double propose_item(
    const Step* step, int64_t item, const double* value, const double* normals, double* proposal,
    double* lower, double* move, double* work, int levels, int d,
) noexcept nogil:
    """`lower` gets the curvature's factor, and `move` the whitened step, for the way back."""
    cdef int n_levels = 2 if levels == 2 else step.shape.n_levels[item]
    cdef int median = d if levels == 2 else d + step.shape.medians[item]
    cdef int a, b, size = d + n_levels - 1, padded = d + levels - 1
    cdef double step_size = step.step_sizes[item], noise_scale = sqrt(step_size * (2 - step_size))
    cdef const double* precisions = precisions_of(step.shape, step.precisions, item, d)
    for a in range(size):
        for b in range(size):
            work[a * size + b] = step.curvature[(item * padded + a) * padded + b]
    add_prior_curvature(work, precisions, 1, median, size, d)
    add_prior_curvature(work, precisions + (d + 2) * (d + 2), n_levels - 1, median, size, d)
    if step.shape.shared_slope:
        hold_slope(work, size)
    cholesky(work, lower, size)
    cdef double forward = log_posterior(step, item, value, move, n_levels, levels, d)
    whitened_drift(lower, move, step_size, size)
    for a in range(size):
        if a > 0 or not step.shape.shared_slope:
            move[a] += noise_scale * normals[a]
            forward -= 0.5 * normals[a] * normals[a]
        work[a] = move[a]
    solve_upper(lower, work, size)
    take_step(value, work, proposal, median, size, d)
    return forward


cdef inline double reverse_item(
    const Step* step, int64_t item, const double* proposal, const double* lower, const double* move,
    double* noise, int levels, int d,
) noexcept nogil:
    """The proposal's log posterior, plus the log density of proposing the way back."""
    cdef int n_levels = 2 if levels == 2 else step.shape.n_levels[item]
    cdef int a, size = d + n_levels - 1
    cdef double step_size = step.step_sizes[item]
    if proposal[0] * step.shape.signs[item] < 0:
        return -INFINITY
    cdef double back = log_posterior(step, item, proposal, noise, n_levels, levels, d)
    whitened_drift(lower, noise, step_size, size)
    for a in range(size):
        noise[a] += move[a]
    return back - dot(noise, noise, size) / (2 * step_size * (2 - step_size))
