# EM's update of an item: a Newton step.

# In SDs of the noise. It binds only far from the answer.
cdef double LONGEST_ITEM_STEP = 2


cdef inline void truncate(
    double* mean, double* covariance, double* column, int sign, int size
) noexcept nogil:
    """Replace a Gaussian by the moments of its part where sign * mean[0] is positive."""
    cdef double sd = sqrt(covariance[0]), z = sign * mean[0] / sd, hazard, shrink
    cdef int a, b
    if z > -20:
        hazard = 0.7978845608028654 * exp(-z * z / 2) / erfc(-z * 0.7071067811865476)
        shrink = hazard * (hazard + z)
    else:
        hazard, shrink = -z - 1 / z + 2 / (z * z * z), 1 - 1 / (z * z)
    for a in range(size):
        column[a] = covariance[a] / sd
    for a in range(size):
        mean[a] += sign * hazard * column[a]
        for b in range(size):
            covariance[a * size + b] -= shrink * column[a] * column[b]


cdef inline double mix_directions(
    const double* force, const double* value, double log_odds, double* step, double* covariance,
    double* spread, int size,
) noexcept nogil:
    """From the posterior under the first direction, the moments under both: two Gaussians that lie
    `spread` to either side of a middle. Return the mean direction, from -1 to 1."""
    cdef int a, b
    cdef double lean = log_odds / 2
    apply(covariance, force, spread, size)
    for a in range(size):
        lean += force[a] * (value[a] + step[a] - spread[a])
    cdef double direction = mean_direction(lean)
    for a in range(size):
        step[a] += (direction - 1) * spread[a]
        for b in range(size):
            covariance[a * size + b] += (1 - direction * direction) * spread[a] * spread[b]
    return direction


cdef inline void newton_item(
    const Shape* shape, int64_t item, const double* sums, bint by_item, const double* value,
    const double* precisions, double log_odds, double kept, double* mean, double* covariance,
    double* turned, double* work, int levels, int d,
) noexcept nogil:
    """`turned` gets E[direction * value], and after it E[direction]."""
    cdef int a, b, median, padded = d + levels - 1
    cdef double step[MAX_SIZE]
    cdef double gradient[MAX_SIZE]
    cdef double* inverse = work + padded * padded
    cdef double longest = LONGEST_ITEM_STEP, direction = 1
    cdef System system
    system.gradient, system.curvature = gradient, work
    build_system(&system, shape, item, sums, by_item, value, precisions, levels, d)
    invert(system.curvature, inverse, inverse + padded * padded, system.size)
    apply(inverse, gradient, step, system.size)
    if log_odds < INFINITY:
        prior_force(precisions_of(shape, precisions, item, d), gradient, system.size, d)
        direction = mix_directions(gradient, value, log_odds, step, inverse, turned, system.size)
    if shape.shared_slope:
        inverse[0] = 0
    elif shape.signs[item]:
        step[0] += value[0]
        truncate(step, inverse, gradient, shape.signs[item], system.size)
        step[0] -= value[0]
    for a in range(system.size):
        longest = at_least(fabs(step[a]), longest)
    for a in range(system.size):
        step[a] *= LONGEST_ITEM_STEP / longest
        for b in range(system.size):
            covariance[a * padded + b] = (1 - kept) * inverse[a * system.size + b] + kept * dot(
                value + (1 + a) * padded, value + (1 + b) * padded, padded)
    median = d if levels == 2 else d + shape.medians[item]
    for a in range(system.size):
        gradient[a] = step[a]
        if a >= d and a != median:
            b = toward(a, median)
            gradient[a] = within((step[a] - step[b]) / (value[a] - value[b]), 1)
    take_step(value, gradient, mean, median, system.size, d)
    for a in range(system.size):
        turned[a] = direction * mean[a] + (1 - direction * direction) * turned[a]
    turned[padded] = direction
