# Passes at given parameters: a Metropolis step for every subject, and sums for the items.
#
# With H the precision and s the step size, a subject proposes
#
#     theta + s H^-1 gradient + sqrt(s (2 - s)) H^(-1/2) z,        z ~ N(0, I)
#
# which a Gaussian posterior would accept every time. A step size above 1 overrelaxes. The votes'
# curvature is fixed: taken at the point, it traps chains in flat tails.

cdef enum:  # a row's votes weighed at one point; the columns hold two such sets, then the records
    AT_LOG_P, AT_GRADIENT, AT_UPPER
    SET_SIZE

cdef struct Weighed:  # the rows of a chunk, at one point
    double* theta
    double* log_p
    double* gradient
    double* wide  # where items bend: (theta, theta^2 - 1), then the gradient in that

cdef enum Kind:  # of the likelihood
    STRAIGHT, BENT, TABULATED

cdef struct Moves:
    Noise noise
    Grid grid  # of a tabulated likelihood
    double* theta
    const double* curvature
    const double* prior_mean
    const double* prior_precision
    const double* weights
    const double* step_sizes
    const double* normals
    const double* exponentials
    uint8_t* accepted


cdef inline void gather_records(const Chunk* chunk, bint two_sided, int d) noexcept nogil:
    cdef vec record[MAX_FIELDS]
    cdef int64_t at, stride = chunk.stride
    cdef float* records = chunk.columns + 2 * SET_SIZE * stride
    cdef int k
    for at in range(vectors_in(chunk.n_votes)):
        gather(chunk, at * LANES, record, record_size(d, False) if two_sided else in_fours(d + 1))
        for k in range(d + 3 if two_sided else d + 1):
            store(records + k * stride + at * LANES, record[k])


cdef inline vec height_above_cut(
    const float* record, int64_t stride, const vec* theta, int d
) noexcept nogil:
    cdef vec m = load(record + d * stride)
    cdef int k
    for k in range(d):
        m += load(record + k * stride) * theta[k]
    return m


cdef inline void weigh_rows(
    const Chunk* chunk, const Noise* noise, const double* thetas, int which, bint two_sided, int d
) noexcept nogil:
    """Fill one set of columns. Heights come first, so that the costly part wastes no lane."""
    cdef vec theta[MAX_DIMS]
    cdef int64_t _, row, at, stride = chunk.stride
    cdef const float* records = chunk.columns + 2 * SET_SIZE * stride
    cdef float* columns = chunk.columns + which * SET_SIZE * stride
    cdef float* here
    cdef Derivatives vote
    cdef int k
    for row in range(chunk.first_row, chunk.stop_row):
        for k in range(d):
            theta[k] = splat(thetas[(row - chunk.first_row) * d + k])
        at = row_start(chunk, row)
        for _ in range(vectors_in(row_start(chunk, row + 1) - at)):
            store(columns + at, height_above_cut(records + at, stride, theta, d))
            at += LANES
    for at in range(vectors_in(chunk.n_votes)):
        here = columns + at * LANES
        exact_derivatives(noise, load(here), load(records + (d + 1) * stride + at * LANES),
                          two_sided, &vote)
        if two_sided:
            vote.log_p += load(records + (d + 2) * stride + at * LANES)
            store(here + AT_UPPER * stride, vote.upper)
        store(here + AT_LOG_P * stride, vote.log_p)
        store(here + AT_GRADIENT * stride, vote.gradient)


cdef inline void sum_rows(const Chunk* chunk, int which, const Weighed* out, int d) noexcept nogil:
    cdef vec gradient[MAX_DIMS]
    cdef vec log_p, by_height
    cdef int64_t _, row, at, stop, stride = chunk.stride
    cdef const float* here
    cdef int a
    for row in range(chunk.first_row, chunk.stop_row):
        at, stop, log_p = row_start(chunk, row), row_start(chunk, row + 1), splat(0)
        clear(gradient, d)
        for _ in range(vectors_in(stop - at)):
            here = chunk.columns + which * SET_SIZE * stride + at
            log_p += first_lanes(load(here + AT_LOG_P * stride), stop - at)
            by_height = first_lanes(load(here + AT_GRADIENT * stride), stop - at)
            for a in range(d):
                gradient[a] += by_height * load(chunk.columns + (2 * SET_SIZE + a) * stride + at)
            at += LANES
        out.log_p[row - chunk.first_row] = lane_sum(log_p)
        for a in range(d):
            out.gradient[(row - chunk.first_row) * d + a] = lane_sum(gradient[a])


cdef inline void scatter_weighed(
    const Chunk* chunk, int64_t row, const double* at_theta, double row_weight, int which,
    bint two_sided, int d,
) noexcept nogil:
    cdef vec theta[MAX_DIMS]
    cdef vec fields[MAX_FIELDS]
    cdef vec weight
    cdef int64_t _, at = row_start(chunk, row), stop = row_start(chunk, row + 1)
    cdef int64_t stride = chunk.stride
    cdef const float* here
    cdef int a
    for a in range(d):
        theta[a] = splat(at_theta[a])
    clear(fields, exact_sums_size(d, two_sided))
    for _ in range(vectors_in(stop - at)):
        here = chunk.columns + which * SET_SIZE * stride + at
        weight = first_lanes(splat(row_weight), stop - at)
        fields[d] = weight * load(here + AT_GRADIENT * stride)
        fields[log_p_field(d)] = weight * load(here + AT_LOG_P * stride)
        for a in range(d):
            fields[a] = fields[d] * theta[a]
        if two_sided:
            fields[d + 2] = weight * load(here + AT_UPPER * stride)
        scatter(chunk, at, fields, exact_sums_size(d, two_sided))
        at += LANES


cdef inline void weigh_point(
    const Chunk* chunk, const Moves* moves, int which, const Weighed* point, Kind kind,
    bint two_sided, int d,
) noexcept nogil:
    cdef int64_t r, count = chunk.stop_row - chunk.first_row
    cdef Weighed wide = Weighed(point.wide, point.log_p, point.wide + 2 * count, NULL)
    if kind == TABULATED:
        for r in range(count):
            point.log_p[r] = read_table(
                chunk, &moves.grid, chunk.first_row + r, point.theta[r], point.gradient + r)
    elif kind == BENT:
        for r in range(count):
            wide.theta[2 * r], wide.theta[2 * r + 1] = point.theta[r], point.theta[r] ** 2 - 1
        weigh_rows(chunk, &moves.noise, wide.theta, which, two_sided, 2)
        sum_rows(chunk, which, &wide, 2)
        for r in range(count):
            point.gradient[r] = wide.gradient[2 * r] + 2 * point.theta[r] * wide.gradient[2 * r + 1]
    else:
        weigh_rows(chunk, &moves.noise, point.theta, which, two_sided, d)
        sum_rows(chunk, which, point, d)


cdef inline double drift(
    const Career* career, const Weighed* point, int64_t r, const double* pivots,
    double step_size, double* step, int d,
) noexcept nogil:
    """Leave in `step` where proposals from the point are centred, and in the point's gradient the
    same times the precision. Return the career's log posterior there."""
    cdef double* gradient = point.gradient + r * d
    cdef double log_p = add_prior(career, point.theta + r * d, gradient, d)
    cdef int64_t k, size = career.length * d
    for k in range(career.length):
        log_p += point.log_p[r + k]
    solve_career(career, pivots, gradient, step, d)
    step_size *= drift_share(dot(gradient, step, size), size)
    for k in range(size):
        step[k] *= step_size
        gradient[k] *= step_size
    return log_p


cdef inline double drift_gain(
    const double* force, const double* step, const double* start, const double* end, int64_t size
) noexcept nogil:
    """|move|^2 - |move - step|^2 in the precision's norm, where force = precision @ step."""
    cdef double total = 0
    cdef int64_t k
    for k in range(size):
        total += force[k] * (2 * (end[k] - start[k]) - step[k])
    return total


cdef inline void sample_block(
    Chunk* chunk, const Moves* moves, Kind kind, bint two_sided, int d
) noexcept nogil:
    cdef int64_t subject, first, row, r, k, size, rows = chunk.row_stride
    cdef Weighed here, there
    cdef Career career
    cdef double step_size, variance, back
    cdef bint accept
    here.log_p = chunk.row_space
    there.log_p = here.log_p + rows
    cdef double* forward = there.log_p + rows  # by career: log posterior + log proposal density
    there.theta = forward + rows
    here.gradient = there.theta + rows * d
    there.gradient = here.gradient + rows * d
    cdef double* step = there.gradient + rows * d
    cdef double* noise = step + rows * d
    cdef double* pivots = noise + rows * d
    here.wide = pivots + rows * d * d
    there.wide = here.wide + 4 * rows
    while next_chunk(chunk):
        here.theta = moves.theta + chunk.first_row * d
        if kind != TABULATED:
            gather_records(chunk, two_sided, 2 if kind == BENT else d)
        weigh_point(chunk, moves, 0, &here, kind, two_sided, d)
        for subject in range(chunk.first_subject, chunk.stop_subject):
            career = career_of(chunk, subject, moves.prior_precision, moves.prior_mean, d)
            first, step_size = chunk.careers[subject], moves.step_sizes[subject]
            r, size = first - chunk.first_row, career.length * d
            variance = step_size * (2 - step_size)
            eliminate(&career, moves.curvature + first * d * d, pivots + r * d * d, d)
            forward[r] = drift(&career, &here, r, pivots + r * d * d, step_size, step, d)
            career_noise(&career, pivots + r * d * d, moves.normals + first * d, noise, d)
            for k in range(size):
                there.theta[r * d + k] = here.theta[r * d + k] + step[k] + sqrt(variance) * noise[k]
            forward[r] += drift_gain(here.gradient + r * d, step, here.theta + r * d,
                                     there.theta + r * d, size) / (2 * variance)
        weigh_point(chunk, moves, 1, &there, kind, two_sided, d)
        for subject in range(chunk.first_subject, chunk.stop_subject):
            career = career_of(chunk, subject, moves.prior_precision, moves.prior_mean, d)
            r, step_size = chunk.careers[subject] - chunk.first_row, moves.step_sizes[subject]
            back = drift(&career, &there, r, pivots + r * d * d, step_size, step, d)
            back += drift_gain(there.gradient + r * d, step, there.theta + r * d,
                               here.theta + r * d, career.length * d
                               ) / (2 * step_size * (2 - step_size))
            moves.accepted[subject] = back - forward[r] > -moves.exponentials[subject]
        for subject in range(chunk.first_subject, chunk.stop_subject):
            accept = moves.accepted[subject]
            for row in range(chunk.careers[subject], chunk.careers[subject + 1]):
                r = row - chunk.first_row
                for k in range(r * d, (r + 1) * d):
                    here.theta[k] = there.theta[k] if accept else here.theta[k]
                if kind == TABULATED:
                    count_at(chunk, &moves.grid, row, here.theta[r], moves.weights[row])
                elif kind == BENT:
                    scatter_weighed(chunk, row, (there.wide if accept else here.wide) + 2 * r,
                                    moves.weights[row], accept, two_sided, 2)
                else:
                    scatter_weighed(
                        chunk, row, here.theta + r * d, moves.weights[row], accept, two_sided, d)


cdef inline void weigh_block(
    Chunk* chunk, const Noise* noise, const double* theta, const double* weights,
    bint two_sided, int d,
) noexcept nogil:
    cdef int64_t row
    while next_chunk(chunk):
        gather_records(chunk, two_sided, d)
        weigh_rows(chunk, noise, theta + chunk.first_row * d, 0, two_sided, d)
        for row in range(chunk.first_row, chunk.stop_row):
            scatter_weighed(chunk, row, theta + row * d, weights[row], 0, two_sided, d)


cdef inline int row_space(int d) noexcept nogil:
    return 11 + 5 * d + d * d


cdef object open_exact(
    Chunk* chunk, Block block, const float[:, ::1] records, double[:, ::1] totals, int n_sums, int d
):
    return open_chunks(chunk, block, records, totals, record_size(d, False), n_sums,
                       2 * SET_SIZE + d + 3, row_space(d))


def sample_rows(
    Block block not None, link, const float[:, ::1] records not None,
    double[:, ::1] theta not None, const double[:, :, ::1] curvature not None,
    const double[:, ::1] prior_mean not None, const double[::1] prior_precision not None,
    const double[::1] weights not None, const double[::1] step_sizes not None,
    const double[::1] normals not None, const double[::1] exponentials not None,
    uint8_t[::1] accepted_out not None, double[:, ::1] sums_out not None,
    double first=0, double spacing=0, bint bent=False,
):
    """Move each subject in place, and add its votes, where it ends up, to the sums by slot.

    With the `spacing` of a table's nodes, `records` is that table and the sums are its counts.
    With `bent`, records and sums are those of two dimensions, theta and theta^2 - 1.
    """
    cdef int d = dims_of(block, theta)
    cdef Moves moves
    cdef Chunk chunk
    require(dims_of(block, prior_mean) == d and normals.shape[0] == block.n_rows * d, "shape")
    require(prior_precision.shape[0] == weights.shape[0] == block.n_rows, "prior")
    require(step_sizes.shape[0] == exponentials.shape[0] == accepted_out.shape[0]
            == block.n_subjects, "array of subjects")
    require(tuple(curvature.shape)[:3] == (block.n_rows, d, d), "curvature")
    moves.noise, moves.curvature = noise_of(link, block.levels), &curvature[0, 0, 0]
    moves.theta, moves.weights = &theta[0, 0], &weights[0]
    moves.prior_mean, moves.prior_precision = &prior_mean[0, 0], &prior_precision[0]
    moves.step_sizes, moves.normals = &step_sizes[0], &normals[0]
    moves.exponentials, moves.accepted = &exponentials[0], &accepted_out[0]
    require(d == 1 or not (spacing or bent), "shape")
    if spacing:
        moves.grid = grid_of(records, first, spacing)
        _scratch = open_chunks(
            &chunk, block, records, sums_out, moves.grid.count, moves.grid.count, 0, row_space(1))
    else:
        _scratch = open_exact(
            &chunk, block, records, sums_out, exact_sums_size(d + bent, moves.noise.two_sided),
            d + bent)
    with nogil:
        if spacing:
            sample_block(&chunk, &moves, TABULATED, False, 1)
        elif bent:
            sample_block(&chunk, &moves, BENT, moves.noise.two_sided, 1)
        elif d == 1 and not moves.noise.two_sided:
            sample_block(&chunk, &moves, STRAIGHT, False, 1)
        elif d == 1:
            sample_block(&chunk, &moves, STRAIGHT, True, 1)
        elif d == 2:
            sample_block(&chunk, &moves, STRAIGHT, moves.noise.two_sided, 2)
        else:
            sample_block(&chunk, &moves, STRAIGHT, moves.noise.two_sided, d)


def weigh_items(
    Block block not None, link, const float[:, ::1] records not None,
    const double[:, ::1] theta not None, const double[::1] weights not None,
    double[:, ::1] sums_out not None,
):
    """Add the block's votes to the sums by slot."""
    cdef int d = dims_of(block, theta)
    cdef Noise noise = noise_of(link, block.levels)
    cdef Chunk chunk
    require(weights.shape[0] == block.n_rows, "array of weights")
    _scratch = open_exact(&chunk, block, records, sums_out, exact_sums_size(d, noise.two_sided), d)
    with nogil:
        if d == 1 and not noise.two_sided:
            weigh_block(&chunk, &noise, &theta[0, 0], &weights[0], False, 1)
        elif d == 1:
            weigh_block(&chunk, &noise, &theta[0, 0], &weights[0], True, 1)
        elif d == 2:
            weigh_block(&chunk, &noise, &theta[0, 0], &weights[0], noise.two_sided, 2)
        else:
            weigh_block(&chunk, &noise, &theta[0, 0], &weights[0], noise.two_sided, d)
