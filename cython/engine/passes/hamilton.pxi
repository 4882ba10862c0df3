# A Hamiltonian trajectory of all ideal points and all binary items together, in one dimension.
#
# The mass of an item, and of a career, is its votes' fixed curvature plus its prior's. Kicks may
# follow any force that depends on the position alone, so they take a cheap one. The energies at
# the two ends are exact, and the Metropolis test on them leaves the posterior as it is.

cdef enum:  # the vectors of a panel
    SLOPE, THRESHOLD
    FIRST_SPEED, SECOND_SPEED  # in the coordinates where the mass is I
    ROOT_SLOPE, ROOT_BOTH, ROOT_THRESHOLD  # the Cholesky factor of the inverse mass
    PRIOR_SLOPE, PRIOR_BOTH, PRIOR_THRESHOLD  # the prior's precision
    LINEAR_SLOPE, LINEAR_THRESHOLD  # its linear term, which an item's direction turns round
    TILT_SLOPE, TILT_THRESHOLD
    PANEL_FIELDS

cdef enum:
    MAX_GROUPS = 2
    FLUSH_ENTRIES = 128

cdef struct Path:
    Noise noise
    int64_t n_panels, n_rows, n_subjects
    const int64_t* starts
    const int32_t* rows
    const int8_t* signs
    const int64_t* careers
    float* panels
    float log_odds
    # By row.
    double* theta
    float* short_theta
    float* lane_gradients
    double* speed
    double* gradient
    double* step
    double* pivots
    const double* tilt
    const double* prior_mean
    const double* prior_precision
    double* precision  # the same, times its group's factor
    const int8_t* groups
    const double* pools
    double row_kinetic  # its change so far


cdef inline vec rough_gradient(vec m, bint logistic) noexcept nogil:
    """d log F / dm. The probit's is the fourth power of a polynomial. It was fitted closest where
    a vote is all but certain, to 3e-5, because there a whole bloc repeats the same error."""
    cdef Derivatives vote
    if logistic:
        logistic_derivatives(m, m, False, &vote)
        return vote.gradient
    cdef vec above = larger(m, splat(-3)), x = smaller(above, splat(5)), square = x * x
    cdef vec low = (splat(0.9451952101) - x * splat(0.1885252727)
                    - square * (splat(0.0245611343) + x * splat(1.247088769e-3)))
    cdef vec high = (splat(1.071374e-3) + x * splat(3.09833989e-4)
                     - square * (splat(1.318169939e-5) + x * splat(8.984472958e-6)))
    x = low + square * square * high
    x *= x
    return x * x + splat(0.9588455153) * (above - m)


cdef inline vec field(const float* panel, int which) noexcept nogil:
    return load(panel + which * LANES)


cdef inline vec add_to(float* panel, int which, vec amount) noexcept nogil:
    amount += field(panel, which)
    store(panel + which * LANES, amount)
    return amount


cdef inline vec item_prior(const Path* path, const float* panel, vec* gradient) noexcept nogil:
    """Its log density and gradient under both directions, as in items/metropolis.pxi."""
    cdef vec beta = field(panel, SLOPE), tau = field(panel, THRESHOLD), two = splat(2)
    cdef vec on_beta = field(panel, PRIOR_SLOPE) * beta + field(panel, PRIOR_BOTH) * tau
    cdef vec on_tau = field(panel, PRIOR_BOTH) * beta + field(panel, PRIOR_THRESHOLD) * tau
    cdef vec lean = field(panel, LINEAR_SLOPE) * beta + field(panel, LINEAR_THRESHOLD) * tau
    cdef Derivatives first
    logistic_derivatives(splat(path.log_odds) + two * lean, two, False, &first)
    cdef vec direction = splat(1) - two * first.gradient
    gradient[0] = direction * field(panel, LINEAR_SLOPE) - on_beta
    gradient[1] = direction * field(panel, LINEAR_THRESHOLD) - on_tau
    return lean - first.log_p - (on_beta * beta + on_tau * tau) / two


cdef inline void push_items(
    const Path* path, float kick, float glide, bint logistic
) noexcept nogil:
    """Kick and move each panel, and add up the votes' force on the rows meanwhile."""
    cdef const int32_t* rows = path.rows
    cdef const int8_t* signs = path.signs
    cdef const float* thetas = path.short_theta
    cdef float* by_row = path.lane_gradients
    cdef float* panel
    cdef float* sums
    cdef vec gradient[2]
    cdef vec beta, tau, theta, sign, force, on_beta, on_tau, first, second
    cdef int64_t p, entry, row
    for p in range(path.n_panels):
        panel = path.panels + p * PANEL_FIELDS * LANES
        beta, tau = field(panel, SLOPE), field(panel, THRESHOLD)
        on_beta, on_tau = field(panel, TILT_SLOPE), field(panel, TILT_THRESHOLD)
        for entry in range(path.starts[p], path.starts[p + 1]):
            row = rows[entry]
            theta, sign = splat(thetas[row]), load_bytes(signs + entry * LANES)
            force = sign * rough_gradient(sign * (beta * theta - tau), logistic)
            on_beta += force * theta
            on_tau -= force
            sums = by_row + row * LANES
            store(sums, load(sums) + force * beta)
        item_prior(path, panel, gradient)
        on_beta = splat(kick) * (on_beta + gradient[0])
        on_tau = splat(kick) * (on_tau + gradient[1])
        first = splat(glide) * add_to(
            panel, FIRST_SPEED,
            field(panel, ROOT_SLOPE) * on_beta + field(panel, ROOT_BOTH) * on_tau)
        second = splat(glide) * add_to(panel, SECOND_SPEED, field(panel, ROOT_THRESHOLD) * on_tau)
        add_to(panel, SLOPE, field(panel, ROOT_SLOPE) * first)
        add_to(panel, THRESHOLD,
               field(panel, ROOT_BOTH) * first + field(panel, ROOT_THRESHOLD) * second)


cdef inline double scale_groups(const Path* path) noexcept nogil:
    """A group's rows share a factor of their precision, whose gamma prior is integrated out. Set
    it to its mean, and return what the groups' log density has beyond the normal one at that."""
    cdef double squares[MAX_GROUPS + 1]
    cdef double factors[MAX_GROUPS + 1]
    cdef double total, log_p = 0
    cdef int64_t r
    cdef int k
    if path.groups == NULL:
        return 0
    for k in range(MAX_GROUPS + 1):
        squares[k], factors[k] = 0, 1
    for r in range(path.n_rows):
        squares[path.groups[r]] += (
            path.prior_precision[r] * (path.theta[r] - path.prior_mean[r]) ** 2)
    for k in range(MAX_GROUPS):
        total = path.pools[2 * k + 1] + squares[k + 1]
        factors[k + 1] = path.pools[2 * k] / total
        log_p += (factors[k + 1] * squares[k + 1] - path.pools[2 * k] * log(total)) / 2
    for r in range(path.n_rows):
        path.precision[r] = path.prior_precision[r] * factors[path.groups[r]]
    return log_p


cdef inline Career career_on(const Path* path, int64_t subject, bint static) noexcept nogil:
    cdef int64_t first = subject if static else path.careers[subject]
    return Career(1 if static else path.careers[subject + 1] - first, path.precision + first,
                  path.prior_mean + first)


cdef inline void push_rows(Path* path, double kick, double glide, bint static) noexcept nogil:
    cdef double* theta = path.theta
    cdef double* speed = path.speed
    cdef double* gradient = path.gradient
    cdef double* step = path.step
    cdef float* by_row = path.lane_gradients
    cdef float* short_theta = path.short_theta
    cdef int64_t subject, first, r
    cdef double change, kinetic = 0
    cdef Career career
    scale_groups(path)
    for subject in range(path.n_subjects):
        career = career_on(path, subject, static)
        first = career.mean - path.prior_mean
        for r in range(first, first + career.length):
            gradient[r] = path.tilt[r] + lane_sum(load(by_row + r * LANES))
            store(by_row + r * LANES, splat(0))
        add_prior(&career, theta + first, gradient + first, 1)
        solve_career(&career, path.pivots + first, gradient + first, step + first, 1)
        for r in range(first, first + career.length):
            change = kick * step[r]
            kinetic += gradient[r] * (speed[r] + change / 2)
            speed[r] += change
            theta[r] += glide * speed[r]
            short_theta[r] = theta[r]
    path.row_kinetic += kick * kinetic


cdef double log_likelihood_on(const Path* path) noexcept nogil:
    cdef const float* panel
    cdef vec log_p = splat(0), sign, m
    cdef double total = 0
    cdef Derivatives vote
    cdef int64_t p, entry
    for p in range(path.n_panels):
        panel = path.panels + p * PANEL_FIELDS * LANES
        for entry in range(path.starts[p], path.starts[p + 1]):
            sign = load_bytes(path.signs + entry * LANES)
            m = field(panel, SLOPE) * splat(path.short_theta[path.rows[entry]])
            m = sign * (m - field(panel, THRESHOLD))
            exact_derivatives(&path.noise, m, m, False, &vote)
            log_p += magnitude(sign) * vote.log_p
            if entry % FLUSH_ENTRIES == 0:
                total, log_p = total + lane_sum(log_p), splat(0)
    return total + lane_sum(log_p)


cdef double log_prior_on(const Path* path) noexcept nogil:
    """Of the positions and of the speeds, less a constant."""
    cdef double total = scale_groups(path) - path.row_kinetic
    cdef const float* panel
    cdef vec gradient[2]
    cdef vec first, second
    cdef Career career
    cdef int64_t p, subject, r
    for p in range(path.n_panels):
        panel = path.panels + p * PANEL_FIELDS * LANES
        first, second = field(panel, FIRST_SPEED), field(panel, SECOND_SPEED)
        total += lane_sum(
            item_prior(path, panel, gradient) - splat(0.5) * (first * first + second * second)
            + field(panel, TILT_SLOPE) * field(panel, SLOPE)
            + field(panel, TILT_THRESHOLD) * field(panel, THRESHOLD))
    total += dot(path.tilt, path.theta, path.n_rows)
    for subject in range(path.n_subjects):
        career, r = career_on(path, subject, False), path.careers[subject]
        total += add_prior(&career, path.theta + r, path.gradient + r, 1)
    return total


cdef inline float* lane_of(const Path* path, int64_t place) noexcept nogil:
    return path.panels + place // LANES * PANEL_FIELDS * LANES + place % LANES


cdef inline void place_item(
    float* lane, const double* value, const double* precisions
) noexcept nogil:
    cdef int k
    for k in range(2):
        lane[(SLOPE + k) * LANES] = value[k]
        lane[(LINEAR_SLOPE + k) * LANES] = -precisions[6 + k] - precisions[15 + k]
    for k in range(3):  # the entries 0, 1 and 4 of each matrix
        lane[(PRIOR_SLOPE + k) * LANES] = precisions[k * k] + precisions[9 + k * k]


cdef inline void launch_item(
    float* lane, const double* curvature, const double* normals, const double* tilt
) noexcept nogil:
    cdef int k
    for k in range(2):
        lane[(FIRST_SPEED + k) * LANES], lane[(TILT_SLOPE + k) * LANES] = normals[k], tilt[k]
    for k in range(3):
        lane[(ROOT_SLOPE + k) * LANES] = curvature[triangle(k)] + lane[(PRIOR_SLOPE + k) * LANES]


cdef float[::1] place_items(
    Path* path, Panels panels, link, const double[:, ::1] theta, const double[:, ::1] items,
    const int32_t[::1] terms, const double[:, :, :, ::1] precisions, double log_odds,
):
    """Start a path at these values. It points into the array that is returned."""
    cdef int64_t j, rows = panels.block.n_rows, n_items = panels.places.shape[0]
    require(dims_of(panels.block, theta) == 1, "array of rows")
    require(items.shape[0] == terms.shape[0] == n_items and items.shape[1] == 2, "array of items")
    require(tuple(precisions.shape)[1:4] == (2, 3, 3), "prior")
    cdef float[::1] floats = np.zeros(
        (panels.count * PANEL_FIELDS + rows) * LANES + rows + 16, "f4")
    path.noise, path.log_odds = noise_of(link, 2), log_odds
    path.n_panels, path.n_rows = panels.count, rows
    path.starts, path.rows, path.signs = &panels.starts[0], &panels.rows[0], &panels.signs[0, 0]
    path.panels = aligned(floats)
    path.lane_gradients = path.panels + panels.count * PANEL_FIELDS * LANES
    path.short_theta = path.lane_gradients + rows * LANES
    for j in range(n_items):
        if not 0 <= terms[j] < precisions.shape[0]:
            require(False, "term")
        place_item(lane_of(path, panels.places[j]), &items[j, 0], &precisions[terms[j], 0, 0, 0])
    for j in range(rows):
        path.short_theta[j] = theta[j, 0]
    return floats


cdef inline void take_roots(float* panel) noexcept nogil:
    """From the mass, which `launch_item` left in their place. A lane with no item gets zeros."""
    cdef vec zero = splat(0), slope = field(panel, ROOT_SLOPE), both = field(panel, ROOT_BOTH)
    cdef vec threshold = field(panel, ROOT_THRESHOLD)
    cdef vec ratio = both / threshold, second = splat(1) / root(threshold)
    cdef vec first = splat(1) / root(larger(slope - ratio * both, splat(1e-6) * slope))
    store(panel + ROOT_SLOPE * LANES, if_less(zero, threshold, first, zero))
    store(panel + ROOT_BOTH * LANES, if_less(zero, threshold, -ratio * first, zero))
    store(panel + ROOT_THRESHOLD * LANES, if_less(zero, threshold, second, zero))


def follow_path(
    Panels panels not None, link, double[:, ::1] theta not None, double[:, ::1] items not None,
    const double[:, :, ::1] row_curvature not None, const double[:, ::1] prior_mean not None,
    const double[::1] prior_precision not None, const int8_t[::1] groups,
    const double[:, ::1] pools, const double[:, :, ::1] item_curvature not None,
    const int32_t[::1] terms not None, const double[:, :, :, ::1] precisions not None,
    double log_odds, const double[::1] tilt not None, const double[::1] normals not None,
    const double[:, ::1] steps not None, double before,
):
    """Move `theta` and `items` in place. Return the log of the Metropolis ratio, and the votes'
    log likelihoods at the start and at the end. The first is `before`, unless that is NaN.

    `tilt` is a further constant force. Like `normals`, it has the rows and then the items.
    Each line of `steps` is the length of a kick, then that of a glide. They must read the same
    from both ends, but for a last glide of zero. A static row may be in one of the `groups` 1 and
    2, or else in 0. Their `pools` are the degrees of freedom, with the rows', and the prior's sum
    of squares.
    """
    cdef Block block = panels.block
    cdef int64_t j, r, subject, rows = block.n_rows, n_items = panels.places.shape[0]
    cdef bint static = block.n_subjects == rows
    cdef double log_ratio, after
    cdef Career career
    cdef Path path
    cdef float[::1] _held = place_items(
        &path, panels, link, theta, items, terms, precisions, log_odds)
    require(dims_of(block, prior_mean) == 1 and prior_precision.shape[0] == rows, "prior")
    require(normals.shape[0] == tilt.shape[0] == rows + 2 * n_items, "noise")
    require(tuple(row_curvature.shape)[:3] == (rows, 1, 1)
            and tuple(item_curvature.shape)[:3] == (n_items, 2, 2), "curvature")
    require(steps.shape[1] == 2, "shape")
    path.groups = NULL
    if groups is not None:
        require(static and groups.shape[0] == rows and pools is not None
                and tuple(pools.shape)[:2] == (MAX_GROUPS, 2), "group")
        for r in range(rows):
            if not 0 <= groups[r] <= MAX_GROUPS:
                require(False, "group")
        path.groups, path.pools = &groups[0], &pools[0, 0]
    cdef double[:, ::1] doubles = np.zeros((5, rows))
    path.n_subjects, path.row_kinetic = block.n_subjects, 0
    path.careers, path.theta, path.tilt = &block.careers[0], &theta[0, 0], &tilt[0]
    path.prior_mean, path.prior_precision = &prior_mean[0, 0], &prior_precision[0]
    path.speed, path.gradient, path.step = &doubles[0, 0], &doubles[1, 0], &doubles[2, 0]
    path.pivots, path.precision = &doubles[3, 0], &doubles[4, 0]
    with nogil:
        for j in range(n_items):
            launch_item(lane_of(&path, panels.places[j]), &item_curvature[j, 0, 0],
                        &normals[rows + 2 * j], &tilt[rows + 2 * j])
        for j in range(path.n_panels):
            take_roots(path.panels + j * PANEL_FIELDS * LANES)
        for r in range(rows):
            path.precision[r] = prior_precision[r]
        for subject in range(path.n_subjects):
            career, r = career_on(&path, subject, False), path.careers[subject]
            eliminate(&career, &row_curvature[r, 0, 0], path.pivots + r, 1)
            career_noise(&career, path.pivots + r, &normals[r], path.speed + r, 1)
        if before != before:
            before = log_likelihood_on(&path)
        log_ratio = -log_prior_on(&path)
        for j in range(steps.shape[0]):
            if path.noise.logistic:
                push_items(&path, steps[j, 0], steps[j, 1], True)
            else:
                push_items(&path, steps[j, 0], steps[j, 1], False)
            if static:
                push_rows(&path, steps[j, 0], steps[j, 1], True)
            else:
                push_rows(&path, steps[j, 0], steps[j, 1], False)
        after = log_likelihood_on(&path)
        log_ratio += log_prior_on(&path) + after - before
        for j in range(n_items):
            items[j, 0] = lane_of(&path, panels.places[j])[SLOPE * LANES]
            items[j, 1] = lane_of(&path, panels.places[j])[THRESHOLD * LANES]
    return log_ratio, (before, after)


def exact_forces(
    Panels panels not None, link, const double[:, ::1] theta not None,
    const double[:, ::1] items not None, const int32_t[::1] terms not None,
    const double[:, :, :, ::1] precisions not None, double log_odds,
):
    """The gradient of the votes' log likelihood and the items' log prior, by row and by item."""
    cdef Path path
    cdef float[::1] _held = place_items(
        &path, panels, link, theta, items, terms, precisions, log_odds)
    of_rows, of_items = np.empty((theta.shape[0], 1)), np.empty((items.shape[0], 2))
    cdef double[:, ::1] on_rows = of_rows, on_items = of_items
    cdef float* panel
    cdef float* sums
    cdef vec gradient[2]
    cdef vec beta, tau, at, sign, m
    cdef Derivatives vote
    cdef int64_t p, entry, j
    with nogil:
        for p in range(path.n_panels):
            panel = path.panels + p * PANEL_FIELDS * LANES
            beta, tau = field(panel, SLOPE), field(panel, THRESHOLD)
            item_prior(&path, panel, gradient)
            for entry in range(path.starts[p], path.starts[p + 1]):
                at = splat(path.short_theta[path.rows[entry]])
                sign = load_bytes(path.signs + entry * LANES)
                m = sign * (beta * at - tau)
                exact_derivatives(&path.noise, m, m, False, &vote)
                gradient[0] += sign * vote.gradient * at
                gradient[1] -= sign * vote.gradient
                sums = path.lane_gradients + path.rows[entry] * LANES
                store(sums, load(sums) + sign * vote.gradient * beta)
            add_to(panel, FIRST_SPEED, gradient[0])
            add_to(panel, SECOND_SPEED, gradient[1])
        for j in range(path.n_rows):
            on_rows[j, 0] = lane_sum(load(path.lane_gradients + j * LANES))
        for j in range(items.shape[0]):
            on_items[j, 0] = lane_of(&path, panels.places[j])[FIRST_SPEED * LANES]
            on_items[j, 1] = lane_of(&path, panels.places[j])[SECOND_SPEED * LANES]
    return of_rows, of_items
