# The two ways in which an item moves: a Newton step, and a Metropolis step shaped like one.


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


cdef inline void newton_item(
    const Shape* shape, int64_t item, const double* sums, const double* value, const double* forms,
    double* mean, double* covariance, double* work, int levels, int d,
) noexcept nogil:
    cdef int a, b, padded = d + levels - 1
    cdef double step[MAX_SIZE]
    cdef double gradient[MAX_SIZE]
    cdef double* inverse = work + padded * padded
    cdef double longest = 2
    cdef System system
    system.gradient, system.curvature = gradient, work
    build_system(&system, shape, item, sums, value, forms, levels, d)
    invert(system.curvature, inverse, inverse + padded * padded, system.size)
    apply(inverse, gradient, step, system.size)
    if shape.shared_slope:
        inverse[0] = 0
    elif shape.signs[item]:
        step[0] += value[0]
        truncate(step, inverse, gradient, shape.signs[item], system.size)
        step[0] -= value[0]
    for a in range(system.size):
        longest = at_least(fabs(step[a]), longest)
    for a in range(system.size):
        step[a] *= 2 / longest
        for b in range(system.size):
            covariance[a * padded + b] = inverse[a * system.size + b]
    take_step(value, step, mean, 1, system.size, d)


cdef inline double prepare_move(
    System* system, const Shape* shape, int64_t item, const double* sums, const double* value,
    const double* forms, double* lower, int levels, int d,
) noexcept nogil:
    """Leave the whitened gradient in the system, and return all that this end adds to the
    Metropolis ratio but for the noise."""
    cdef double volume = 1, log_volume = 0
    cdef int k
    build_system(system, shape, item, sums, value, forms, levels, d)
    if shape.signs[item] and not shape.shared_slope:
        system.gradient[0] += 1 / value[0]
        system.curvature[0] += 1 / (value[0] * value[0])
        volume = value[0] * value[0]
    cholesky(system.curvature, lower, system.size)
    solve_lower(lower, system.gradient, system.size)
    # A log-scale coordinate counts twice: in the target's density and in the proposal's.
    for k in range(system.size):
        if k <= d:
            volume *= lower[k * system.size + k]
        else:
            log_volume += log(lower[k * system.size + k] * (value[k] - value[k - 1]) ** 2)
    return system.log_p + log(volume) + log_volume


cdef inline double propose_item(
    const Shape* shape, int64_t item, const double* sums, const double* value, const double* forms,
    double stride, const double* normals, double* proposal, double* work, int levels, int d,
) noexcept nogil:
    cdef int k, padded = d + levels - 1
    cdef double step[MAX_SIZE]
    cdef double* lower = work + padded * padded
    cdef double noise_scale = sqrt(stride * (2 - stride))
    cdef System system
    system.gradient, system.curvature = step, work
    cdef double forward = prepare_move(&system, shape, item, sums, value, forms, lower, levels, d)
    for k in range(d if shape.shared_slope else 0, system.size):
        step[k] = stride * step[k] + noise_scale * normals[k]
        forward -= 0.5 * normals[k] * normals[k]
    solve_upper(lower, step, system.size)
    take_step(value, step, proposal, 30, system.size, d)
    if shape.signs[item]:
        proposal[0] = value[0] * exp(within(step[0] / value[0], 30))
    return forward


cdef inline double reverse_item(
    const Shape* shape, int64_t item, const double* sums, const double* value, const double* forms,
    double stride, const double* proposal, double* work, int levels, int d,
) noexcept nogil:
    """The proposal's log posterior, plus the log density of proposing `value` from it."""
    cdef int a, k, padded = d + levels - 1
    cdef double gradient[MAX_SIZE]
    cdef double step[MAX_SIZE]
    cdef double* lower = work + padded * padded
    cdef double gap, noise, squares = 0
    cdef System system
    system.gradient, system.curvature = gradient, work
    cdef double back = prepare_move(&system, shape, item, sums, proposal, forms, lower, levels, d)
    for k in range(d + 1):
        step[k] = value[k] - proposal[k]
    if shape.signs[item]:
        step[0] = proposal[0] * log(value[0] / proposal[0])
    for k in range(d + 1, system.size):
        gap = proposal[k] - proposal[k - 1]
        step[k] = step[k - 1] + gap * log((value[k] - value[k - 1]) / gap)
    for a in range(system.size):
        noise = -stride * gradient[a]
        for k in range(a, system.size):
            noise += lower[k * system.size + a] * step[k]
        squares += noise * noise
    return back - squares / (2 * stride * (2 - stride))
