# One sweep of expectation propagation (Minka 2001), with no stored sites.
#
# At a fixed point a vote's site follows from the marginals: it is the one whose cavity, tilted by
# the vote, gives the marginals back. So each sweep solves for the cavity, on the scale of the
# predictor, whose variance has a part from the item, one from the subject and one from both.
# Subjects then take a Newton step, and the sums for the items allow for it to first order.

cdef enum:  # columns by vote
    MEAN, FROM_ITEM, FROM_ROW, FROM_BOTH, WIDTH
    CAVITY, ITEM_GROWTH, ROW_GROWTH  # its mean, and its variances over the posterior's
    GRADIENT, CURVATURE, THIRD, UPPER, UPPER_CURVATURE
    BETA  # then Cov(beta, predictor), then Cov(beta)

cdef enum:
    TILE_VECTORS = 32
    MAX_CAVITY_STEPS = 16

# Guards for early sweeps, whose marginals no cavity explains. They were set by hand, and
# `test_a_votes_cavity_gives_its_marginals_back` shows that they leave an ordinary cavity alone.
cdef float MOST_GROWTH = 5, LEAST_RATE = 0.2, LEAST_SHRINKAGE = 0.02, MOST_CHANGE = 0.3
cdef double LONGEST_ROW_STEP = 1.5  # in SDs of the prior

cdef struct Sweep:
    Noise noise
    bint final  # give the information that is reported, not the curvature that is iterated on
    float slack  # in each cavity
    const float* state  # by row: the mean, then a square root of the covariance
    const double* prior_mean
    const double* prior_precision
    const double* weights
    double* mean
    double* covariance
    double* lag
    double* excess
    double* curvature


cdef inline void read_row(const float* state, vec* mean, vec* variance, int d) noexcept nogil:
    cdef int a, b, k
    cdef float total
    for a in range(d):
        mean[a] = splat(state[a])
        for b in range(a + 1):
            total = 0
            for k in range(d):
                total += state[d + a * d + k] * state[d + b * d + k]
            variance[packed(a, b)] = splat(total)


cdef inline void predict_row(
    const Chunk* chunk, const Sweep* sweep, int64_t row, bint two_sided, int d
) noexcept nogil:
    """The mean and the three variances of each vote's predictor."""
    cdef vec theta[MAX_DIMS]
    cdef vec variance[MAX_FIELDS]
    cdef vec record[MAX_FIELDS]
    cdef vec* covariance = record + d + 2
    cdef vec mean, from_item, from_row, from_both, shared
    cdef int64_t _, at = row_start(chunk, row), stride = chunk.stride
    cdef float* here
    cdef int a, b
    read_row(sweep.state + row * (d + d * d), theta, variance, d)
    for _ in range(vectors_in(row_start(chunk, row + 1) - at)):
        here = chunk.columns + at
        if d == 1 and not two_sided and chunk.signs:
            gather_run(chunk, at, record, record_size(d, True), d + 1)
        else:
            gather(chunk, at, record, record_size(d, True))
        mean, from_item = record[d], covariance[packed(d, d)]
        from_row = from_both = splat(0)
        for a in range(d):
            shared = covariance[packed(d, a)]
            for b in range(d):
                shared += covariance[packed(a, b)] * theta[b]
                from_row += variance[packed(a, b)] * record[a] * record[b]
                from_both += variance[packed(a, b)] * covariance[packed(a, b)]
            mean += record[a] * theta[a]
            from_item += (shared + covariance[packed(d, a)]) * theta[a]
            store(here + (BETA + a) * stride, record[a])
            store(here + (BETA + d + a) * stride, shared)
        for a in range(triangle(d)):
            store(here + (BETA + 2 * d + a) * stride, covariance[a])
        store(here + MEAN * stride, mean)
        store(here + FROM_ITEM * stride, larger(from_item, splat(0)))
        store(here + FROM_ROW * stride, from_row)
        store(here + FROM_BOTH * stride, from_both)
        if two_sided:
            store(here + WIDTH * stride, record[d + 1])
        at += LANES


cdef inline vec growth_at(const float* at, bint is_first) noexcept nogil:
    """The first cavity is the marginal itself, and is not stored."""
    return splat(1) if is_first else load(at)


cdef inline vec cavity_variance(const float* here, int64_t stride, bint is_first) noexcept nogil:
    return (load(here + FROM_ITEM * stride) * growth_at(here + ITEM_GROWTH * stride, is_first)
            + load(here + FROM_ROW * stride) * growth_at(here + ROW_GROWTH * stride, is_first)
            + load(here + FROM_BOTH * stride))


cdef inline void tilt(
    const Noise* noise, float* here, int64_t stride, Form form, bint two_sided, bint is_first
) noexcept nogil:
    cdef Derivatives at
    mixture_derivatives(noise, load(here + (MEAN if is_first else CAVITY) * stride),
                        cavity_variance(here, stride, is_first), load(here + WIDTH * stride), form,
                        two_sided, &at)
    store(here + GRADIENT * stride, at.gradient)
    store(here + CURVATURE * stride, at.curvature)
    store(here + THIRD * stride, at.third)
    if two_sided:
        store(here + UPPER * stride, at.upper)
        store(here + UPPER_CURVATURE * stride, at.upper_curvature)


cdef inline vec better_growth(
    vec growth, vec variance, vec curvature, vec per_total
) noexcept nogil:
    """A Newton step on growth = 1 + curvature * variance * growth^2."""
    cdef vec one = splat(1), part = variance * growth, leverage = curvature * part
    cdef vec rate = larger(one + leverage * (part * per_total - splat(2)), splat(LEAST_RATE))
    growth += (one + (leverage - one) * growth) * rough_inverse(rate)
    return clamp(growth, one, splat(MOST_GROWTH))


cdef inline bint correct_cavity(
    const Sweep* sweep, float* here, int64_t stride, bint two_sided, bint is_first
) noexcept nogil:
    """Move the cavity toward the solution, and say whether it is worth another look."""
    cdef vec one = splat(1), spread = splat(sweep.noise.variance)
    cdef vec curvature = load(here + CURVATURE * stride)
    cdef vec per_total = one / (spread + cavity_variance(here, stride, is_first))
    cdef vec from_item = load(here + FROM_ITEM * stride), from_row = load(here + FROM_ROW * stride)
    cdef vec item_growth = better_growth(
        growth_at(here + ITEM_GROWTH * stride, is_first), from_item, curvature, per_total)
    cdef vec row_growth = better_growth(
        growth_at(here + ROW_GROWTH * stride, is_first), from_row, curvature, per_total)
    cdef vec variance = (
        from_item * item_growth + from_row * row_growth + load(here + FROM_BOTH * stride))
    # The wider cavity keeps its standardised mean; holding the mean itself would oscillate.
    cdef vec stretch = root((spread + variance) * per_total), shrink = one / stretch
    cdef vec cavity = load(here + (MEAN if is_first else CAVITY) * stride) * stretch
    cdef vec gradient = load(here + GRADIENT * stride) * shrink
    curvature *= shrink * shrink
    cdef vec move = ((load(here + MEAN * stride) - cavity - gradient * variance)
                     * rough_inverse(larger(one - curvature * variance, splat(LEAST_SHRINKAGE))))
    cdef vec most = splat(MOST_CHANGE) * curvature
    cdef vec change = clamp(load(here + THIRD * stride) * move, -most, most)
    store(here + ITEM_GROWTH * stride, item_growth)
    store(here + ROW_GROWTH * stride, row_growth)
    store(here + CAVITY * stride, cavity + move)
    store(here + GRADIENT * stride, gradient - (curvature + splat(0.5) * change) * move)
    store(here + CURVATURE * stride, curvature + change)
    if two_sided:
        store(here + UPPER * stride,
              load(here + UPPER * stride) + load(here + UPPER_CURVATURE * stride) * move)
    # What is left is of second order in the move and in the vote's leverage.
    cdef vec leverage = curvature * variance
    return any_above(
        (curvature * move * move + magnitude(stretch - one)) * (leverage + splat(0.01)),
        splat(sweep.slack))


cdef inline int step_cavities(
    const Sweep* sweep, float** pending, int count, int64_t stride, Form form, bint two_sided,
    bint is_first,
) noexcept nogil:
    """Short loops over a list of unsettled vectors let the processor overlap their long chains.
    Returns how many are left in it."""
    cdef Sweep own = sweep[0]  # which no store to the columns can be taken to change
    cdef float* here
    cdef int k, kept = 0
    for k in range(count):
        tilt(&own.noise, pending[k], stride, form, two_sided, is_first)
    for k in range(count):
        here = pending[kept] = pending[k]
        kept += correct_cavity(&own, here, stride, two_sided, is_first)
    return kept


cdef void solve_cavities(const Chunk* chunk, const Sweep* sweep) noexcept nogil:
    """Few need a second step, so the first has code for each common case."""
    cdef float* pending[TILE_VECTORS]
    cdef int64_t first = 0, stride = chunk.stride, n_vectors = vectors_in(chunk.n_votes)
    cdef bint two_sided = sweep.noise.two_sided
    cdef int k, count
    while first < n_vectors:
        count = min(<int64_t>TILE_VECTORS, n_vectors - first)
        for k in range(count):
            pending[k] = chunk.columns + (first + k) * LANES
        first += count
        if two_sided:
            count = step_cavities(sweep, pending, count, stride, ANY_MIXTURE, True, True)
        elif sweep.noise.logistic:
            count = step_cavities(sweep, pending, count, stride, ANY_MIXTURE, False, True)
        else:
            count = step_cavities(sweep, pending, count, stride, AVERAGED_PROBIT, False, True)
        for k in range(1, MAX_CAVITY_STEPS):
            if count == 0:
                break
            count = step_cavities(sweep, pending, count, stride, ANY_MIXTURE, two_sided, False)


cdef inline vec saturation(
    const Noise* noise, const float* here, int64_t stride, bint two_sided
) noexcept nogil:
    """m / (noise variance + v). Under the probit, a vote depends on m / sqrt(1 + v) alone, so a
    move that changes both acts as dm - saturation * dv / 2."""
    cdef vec height = load(here + CAVITY * stride), width
    if two_sided:
        width = load(here + WIDTH * stride)
        height -= if_less(width, splat(1e3), splat(0.5) * width, splat(0))
    return height / (splat(noise.variance) + cavity_variance(here, stride, False))


cdef inline void sum_row(
    const Chunk* chunk, const Sweep* sweep, int64_t row,
    double* gradient, double* curvature, double* information, bint two_sided, int d,
) noexcept nogil:
    """A row's gradient, its derivative (for the step) and its information (for the variance)."""
    cdef vec gradients[MAX_DIMS]
    cdef vec curvatures[MAX_FIELDS]
    cdef vec informations[MAX_FIELDS]
    cdef vec beta[MAX_DIMS]
    cdef vec effective[MAX_DIMS]
    cdef vec vote_gradient, vote_curvature, site, shared, offset = splat(0)
    cdef int64_t _, at = row_start(chunk, row), stop = row_start(chunk, row + 1)
    cdef int64_t stride = chunk.stride
    cdef const float* here
    cdef int a, b
    clear(gradients, d)
    clear(curvatures, triangle(d))
    clear(informations, triangle(d))
    for _ in range(vectors_in(stop - at)):
        here = chunk.columns + at
        vote_gradient = first_lanes(load(here + GRADIENT * stride), stop - at)
        vote_curvature = first_lanes(load(here + CURVATURE * stride), stop - at)
        site = vote_curvature * load(here + ROW_GROWTH * stride)
        if sweep.final:
            offset = saturation(&sweep.noise, here, stride, two_sided)
        for a in range(d):
            beta[a] = load(here + (BETA + a) * stride)
            shared = load(here + (BETA + d + a) * stride) * load(here + ITEM_GROWTH * stride)
            effective[a] = beta[a] - offset * shared
            gradients[a] += vote_gradient * beta[a] - vote_curvature * shared
            for b in range(a + 1):
                curvatures[packed(a, b)] += (
                    site * beta[a] * beta[b]
                    + vote_curvature * load(here + (BETA + 2 * d + packed(a, b)) * stride))
                informations[packed(a, b)] += site * effective[a] * effective[b]
        at += LANES
    for a in range(d):
        gradient[a] = lane_sum(gradients[a])
    unpack_sums(curvatures, curvature, d)
    unpack_sums(informations, information, d)


cdef inline void step_career(
    const Sweep* sweep, const Career* career, int64_t first,
    double* gradient, double* curvature, const double* information, double* work, int d,
) noexcept nogil:
    cdef double* mean = sweep.mean + first * d
    cdef double* step = work
    cdef double* pivots = work + career.length * d
    cdef double longest = LONGEST_ROW_STEP
    cdef int64_t r
    cdef int k, square = d * d
    for r in range(career.length):
        for k in range(d):
            mean[r * d + k] = sweep.state[(first + r) * (d + square) + k]
    add_prior(career, mean, gradient, d)
    eliminate(career, curvature, pivots, d)
    solve_career(career, pivots, gradient, step, d)
    for r in range(career.length * d):
        longest = at_least(fabs(step[r]), longest)
    for r in range(career.length * d):
        mean[r] += step[r] if longest == LONGEST_ROW_STEP else step[r] * LONGEST_ROW_STEP / longest
    eliminate(career, information, pivots, d)
    career_covariance(
        career, pivots, sweep.covariance + first * square, sweep.lag + first * square, d)
    for r in range(career.length):
        for k in range(square):
            sweep.curvature[(first + r) * square + k] = curvature[r * square + k]
            curvature[r * square + k] -= information[r * square + k]
        times_transposed(curvature + r * square, sweep.covariance + (first + r) * square,
                         sweep.excess + (first + r) * square, d)


cdef inline void scatter_row(
    const Chunk* chunk, const Sweep* sweep, int64_t row, bint two_sided, int d
) noexcept nogil:
    cdef vec old[MAX_DIMS]
    cdef vec theta[MAX_DIMS]
    cdef vec effective[MAX_DIMS]
    cdef vec variance[MAX_FIELDS]
    cdef vec fields[MAX_FIELDS]
    cdef vec* curvature = fields + d + 1
    cdef vec* ends = fields + ends_field(d)
    cdef vec weight, vote_gradient, vote_curvature, site, row_growth, moved, shared, upper
    cdef vec offset = splat(0)
    cdef vec row_weight = splat(sweep.weights[row]), iterating = splat(0 if sweep.final else 1)
    cdef int64_t _, at = row_start(chunk, row), stop = row_start(chunk, row + 1)
    cdef int64_t stride = chunk.stride
    cdef const float* here
    cdef int a, b
    read_row(sweep.state + row * (d + d * d), old, variance, d)
    for a in range(d):
        theta[a] = splat(sweep.mean[row * d + a])
    clear(fields, sums_size(d, two_sided))
    for _ in range(vectors_in(stop - at)):
        here = chunk.columns + at
        weight = first_lanes(row_weight, stop - at)
        row_growth = load(here + ROW_GROWTH * stride)
        moved = splat(0)
        for a in range(d):
            moved += load(here + (BETA + a) * stride) * (theta[a] - old[a]) * row_growth
        vote_gradient = load(here + GRADIENT * stride) - load(here + CURVATURE * stride) * moved
        if two_sided:
            upper = load(here + UPPER * stride) + load(here + UPPER_CURVATURE * stride) * moved
            ends[0] = weight * upper
            ends[1] = (weight * load(here + UPPER_CURVATURE * stride)
                       * load(here + ITEM_GROWTH * stride))
            ends[2] = weight * larger(upper, splat(0)) * larger(upper + vote_gradient, splat(0))
        vote_gradient *= weight
        vote_curvature = weight * load(here + CURVATURE * stride)
        site = vote_curvature * load(here + ITEM_GROWTH * stride)
        if sweep.final:
            offset = saturation(&sweep.noise, here, stride, two_sided)
        for a in range(d):
            shared = splat(0)
            for b in range(d):
                shared += variance[packed(a, b)] * load(here + (BETA + b) * stride) * row_growth
            effective[a] = theta[a] - offset * shared
            fields[a] = vote_gradient * theta[a] - vote_curvature * shared
            for b in range(a + 1):
                curvature[packed(a, b)] = (
                    site * effective[a] * effective[b]
                    + vote_curvature * iterating * variance[packed(a, b)])
            curvature[packed(d, a)] = site * effective[a]
        fields[d] = vote_gradient
        curvature[packed(d, d)] = site
        if d == 1 and not two_sided and chunk.signs:
            scatter_run(chunk, at, fields, 0, ends_field(d), d + 1)
        else:
            scatter(chunk, at, fields, sums_size(d, two_sided))
        at += LANES


cdef inline void scatter_third(
    const Chunk* chunk, const Sweep* sweep, int64_t row, bint two_sided, int d
) noexcept nogil:
    """The derivative of each item's curvature along Cov(psi, beta) beta."""
    cdef vec x[MAX_DIMS + 1]
    cdef vec fields[MAX_FIELDS]
    cdef vec growth, along
    cdef int64_t _, at = row_start(chunk, row), stop = row_start(chunk, row + 1)
    cdef int64_t stride = chunk.stride
    cdef const float* here
    cdef int a, b
    for a in range(d + 1):
        x[a] = splat(sweep.mean[row * d + a] if a < d else 1)
    clear(fields, in_fours(triangle(d + 1)))
    for _ in range(vectors_in(stop - at)):
        here, along = chunk.columns + at, splat(0)
        for a in range(d):
            along += load(here + (BETA + a) * stride) * load(here + (BETA + d + a) * stride)
        growth = load(here + ITEM_GROWTH * stride)
        along *= load(here + THIRD * stride) * growth * growth * growth
        along = first_lanes(along * splat(sweep.weights[row]), stop - at)
        for a in range(d + 1):
            for b in range(a + 1):
                fields[packed(a, b)] = along * x[a] * x[b]
        if d == 1 and not two_sided and chunk.signs:
            scatter_run(chunk, at, fields, sums_size(d, two_sided), triangle(d + 1), 0)
        else:
            for a in range(in_fours(triangle(d + 1)) // 4):
                scatter_four(chunk.sums + sums_size(d, two_sided) + 4 * a, chunk.sums_at + at,
                             fields + 4 * a)
        at += LANES


cdef inline void propagate_block(
    Chunk* chunk, const Sweep* sweep, bint two_sided, int d
) noexcept nogil:
    cdef double* gradient = chunk.row_space
    cdef double* curvature = gradient + chunk.row_stride * d
    cdef double* information = curvature + chunk.row_stride * d * d
    cdef double* work = information + chunk.row_stride * d * d
    cdef int64_t row, subject, r
    cdef Career career
    while next_chunk(chunk):
        for row in range(chunk.first_row, chunk.stop_row):
            predict_row(chunk, sweep, row, two_sided, d)
        solve_cavities(chunk, sweep)
        for row in range(chunk.first_row, chunk.stop_row):
            r = row - chunk.first_row
            sum_row(chunk, sweep, row, gradient + r * d, curvature + r * d * d,
                    information + r * d * d, two_sided, d)
        for subject in range(chunk.first_subject, chunk.stop_subject):
            career = career_of(chunk, subject, sweep.prior_precision, sweep.prior_mean, d)
            r = chunk.careers[subject] - chunk.first_row
            step_career(sweep, &career, chunk.careers[subject], gradient + r * d,
                        curvature + r * d * d, information + r * d * d, work, d)
        for row in range(chunk.first_row, chunk.stop_row):
            scatter_row(chunk, sweep, row, two_sided, d)
            if sweep.final:
                scatter_third(chunk, sweep, row, two_sided, d)


def propagate(
    Block block not None, link, const float[:, ::1] records not None,
    const float[:, ::1] state not None, const double[:, ::1] prior_mean not None,
    const double[::1] prior_precision not None, const double[::1] weights not None,
    bint final, float slack, double[:, ::1] mean_out not None,
    double[:, :, :, ::1] covariances_out not None, double[:, ::1] sums_out not None,
):
    """Update the block's rows, and add their votes to the sums by slot.

    `covariances_out` [matrices, rows, dims, dims] gets each row's matrices: see layout.pxi.
    The sums of a binary item may all go to its yes, with those of its no turned round.
    """
    cdef int d = dims_of(block, prior_mean)
    cdef int64_t rows = block.n_rows
    cdef Sweep sweep
    cdef Chunk chunk
    require(dims_of(block, mean_out) == d, "array of means")
    require(state.shape[0] == rows and state.shape[1] == d + d * d, "state")
    require(prior_precision.shape[0] == rows and weights.shape[0] == rows, "prior")
    require(tuple(covariances_out.shape)[:4] == (ROW_MATRICES, rows, d, d), "covariance")
    sweep.noise = noise_of(link, block.levels)
    cdef bint two_sided = sweep.noise.two_sided
    sweep.final, sweep.slack = final, slack
    sweep.curvature = &covariances_out[ROW_CURVATURE, 0, 0, 0]
    sweep.state, sweep.prior_mean = &state[0, 0], &prior_mean[0, 0]
    sweep.prior_precision, sweep.weights = &prior_precision[0], &weights[0]
    sweep.mean = &mean_out[0, 0]
    sweep.covariance = &covariances_out[ROW_COVARIANCE, 0, 0, 0]
    sweep.lag = &covariances_out[ROW_LAG, 0, 0, 0]
    sweep.excess = &covariances_out[ROW_EXCESS, 0, 0, 0]
    cdef Runs runs = runs_of(block) if d == 1 else None
    _scratch = open_chunks(
        &chunk, block, records, sums_out, record_size(d, True),
        final_sums_size(d, two_sided) if final else sums_size(d, two_sided),
        BETA + 2 * d + triangle(d), 2 * d + 3 * d * d, runs.most_lanes if runs else 0)
    _tables = open_runs(&chunk, runs, block.n_slots // 2) if runs else None
    with nogil:  # the common shapes get their own unrolled code
        if d == 1 and not two_sided:
            propagate_block(&chunk, &sweep, False, 1)
        elif d == 1:
            propagate_block(&chunk, &sweep, True, 1)
        elif d == 2:
            propagate_block(&chunk, &sweep, two_sided, 2)
        else:
            propagate_block(&chunk, &sweep, two_sided, d)
