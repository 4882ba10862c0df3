# Passes at given parameters: a Metropolis step for every subject, and sums for the items.
#
# A subject's proposal moves a share `stride` of its Newton step and adds noise with the inverse
# curvature, scaled so that a Gaussian posterior would accept every time. A stride above 1
# overrelaxes. The curvature is taken afresh at both ends, so no frame or scale is assumed.

cdef enum:  # a row's votes weighed at one point; the columns hold two such sets, then the records
    AT_LOG_P, AT_SLOPE, AT_BEND, AT_UPPER, AT_UPPER_BEND
    SET_SIZE

cdef struct Weighed:  # the rows of a chunk, at one point
    double* theta
    double* log_p
    double* gradient
    double* curvature

cdef struct Moves:
    Noise noise
    double* theta
    const double* centre
    const double* pull
    const double* weights
    const double* strides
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
    cdef Reply reply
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
        exact_reply(noise, load(here), load(records + (d + 1) * stride + at * LANES), two_sided,
                    &reply)
        if two_sided:
            reply.log_p += load(records + (d + 2) * stride + at * LANES)
            store(here + AT_UPPER * stride, reply.upper)
            store(here + AT_UPPER_BEND * stride, reply.upper_bend)
        store(here + AT_LOG_P * stride, reply.log_p)
        store(here + AT_SLOPE * stride, reply.slope)
        store(here + AT_BEND * stride, reply.bend)


cdef inline void sum_rows(const Chunk* chunk, int which, const Weighed* out, int d) noexcept nogil:
    cdef vec gradient[MAX_DIMS]
    cdef vec curvature[MAX_FIELDS]
    cdef vec beta[MAX_DIMS]
    cdef vec log_p, slope, bend
    cdef int64_t _, row, r, at, stop, stride = chunk.stride
    cdef const float* here
    cdef int a, b
    for row in range(chunk.first_row, chunk.stop_row):
        at, stop, log_p = row_start(chunk, row), row_start(chunk, row + 1), splat(0)
        clear(gradient, d)
        clear(curvature, triangle(d))
        for _ in range(vectors_in(stop - at)):
            here = chunk.columns + which * SET_SIZE * stride + at
            log_p += first_lanes(load(here + AT_LOG_P * stride), stop - at)
            slope = first_lanes(load(here + AT_SLOPE * stride), stop - at)
            bend = first_lanes(load(here + AT_BEND * stride), stop - at)
            for a in range(d):
                beta[a] = load(chunk.columns + (2 * SET_SIZE + a) * stride + at)
                gradient[a] += slope * beta[a]
                for b in range(a + 1):
                    curvature[packed(a, b)] += bend * beta[a] * beta[b]
            at += LANES
        r = row - chunk.first_row
        out.log_p[r] = lane_sum(log_p)
        for a in range(d):
            out.gradient[r * d + a] = lane_sum(gradient[a])
        unpack_sums(curvature, out.curvature + r * d * d, d)


cdef inline void scatter_weighed(
    const Chunk* chunk, int64_t row, const double* at_theta, double row_weight, int which,
    bint two_sided, int d,
) noexcept nogil:
    cdef vec theta[MAX_DIMS]
    cdef vec fields[MAX_FIELDS]
    cdef vec* curvature = fields + d + 1
    cdef vec* ends = fields + log_p_field(d) + 1
    cdef vec weight, slope, bend
    cdef int64_t _, at = row_start(chunk, row), stop = row_start(chunk, row + 1)
    cdef int64_t stride = chunk.stride
    cdef const float* here
    cdef int a, b
    for a in range(d):
        theta[a] = splat(at_theta[a])
    clear(fields, sums_size(d, two_sided))
    for _ in range(vectors_in(stop - at)):
        here = chunk.columns + which * SET_SIZE * stride + at
        weight = first_lanes(splat(row_weight), stop - at)
        slope = fields[d] = weight * load(here + AT_SLOPE * stride)
        bend = curvature[packed(d, d)] = weight * load(here + AT_BEND * stride)
        fields[log_p_field(d)] = weight * load(here + AT_LOG_P * stride)
        for a in range(d):
            fields[a] = slope * theta[a]
            curvature[packed(d, a)] = bend * theta[a]
            for b in range(a + 1):
                curvature[packed(a, b)] = bend * theta[a] * theta[b]
        if two_sided:
            ends[0] = weight * load(here + AT_UPPER * stride)
            ends[1] = weight * load(here + AT_UPPER_BEND * stride)
            ends[2] = (ends[0] + slope) * load(here + AT_UPPER * stride)
        scatter(chunk, at, fields, sums_size(d, two_sided))
        at += LANES


cdef inline double newton_step(
    const Career* career, const Weighed* point, int64_t r, double* pivots, double* step,
    double* determinant, int d,
) noexcept nogil:
    """Return the career's log posterior at the point, whose gradient gains the prior's."""
    cdef double log_p = add_prior(career, point.theta + r * d, point.gradient + r * d, d)
    cdef int64_t k
    for k in range(career.length):
        log_p += point.log_p[r + k]
    determinant[0] = eliminate(career, point.curvature + r * d * d, pivots, career.length > 1, d)
    solve_career(career, pivots, point.gradient + r * d, step, d)
    return log_p


cdef inline void sample_block(Chunk* chunk, const Moves* moves, bint two_sided, int d) noexcept nogil:
    cdef int64_t subject, first, row, r, k, rows = chunk.row_stride
    cdef Weighed here, there
    cdef Career career
    cdef double stride, noise_scale, log_ratio, determinant
    cdef bint accept
    here.log_p = chunk.row_space
    there.log_p = here.log_p + rows
    cdef double* forward = there.log_p + rows  # by career: log posterior + log proposal density
    cdef double* determinants = forward + rows
    there.theta = determinants + rows
    here.gradient = there.theta + rows * d
    there.gradient = here.gradient + rows * d
    cdef double* step = there.gradient + rows * d
    cdef double* noise = step + rows * d
    here.curvature = noise + rows * d
    there.curvature = here.curvature + rows * d * d
    cdef double* pivots = there.curvature + rows * d * d
    while next_chunk(chunk):
        here.theta = moves.theta + chunk.first_row * d
        gather_records(chunk, two_sided, d)
        weigh_rows(chunk, &moves.noise, here.theta, 0, two_sided, d)
        sum_rows(chunk, 0, &here, d)
        for subject in range(chunk.first_subject, chunk.stop_subject):
            career = career_of(chunk, subject, moves.pull, moves.centre, d)
            first, stride = chunk.careers[subject], moves.strides[subject]
            r, noise_scale = first - chunk.first_row, sqrt(stride * (2 - stride))
            forward[r] = newton_step(&career, &here, r, pivots, step, determinants + r, d)
            career_noise(&career, pivots, moves.normals + first * d, noise, d)
            for k in range(career.length * d):
                there.theta[r * d + k] = (
                    here.theta[r * d + k] + stride * step[k] + noise_scale * noise[k])
                forward[r] -= 0.5 * moves.normals[first * d + k] * moves.normals[first * d + k]
        weigh_rows(chunk, &moves.noise, there.theta, 1, two_sided, d)
        sum_rows(chunk, 1, &there, d)
        for subject in range(chunk.first_subject, chunk.stop_subject):
            career = career_of(chunk, subject, moves.pull, moves.centre, d)
            r, stride = chunk.careers[subject] - chunk.first_row, moves.strides[subject]
            log_ratio = newton_step(&career, &there, r, pivots, step, &determinant, d) - forward[r]
            for k in range(career.length * d):
                noise[k] = here.theta[r * d + k] - there.theta[r * d + k] - stride * step[k]
            log_ratio -= (career_length_squared(&career, there.curvature + r * d * d, noise, d)
                          / (2 * stride * (2 - stride)))
            log_ratio += 0.5 * (determinant - determinants[r] if career.length > 1
                                else log(determinant / determinants[r]))
            moves.accepted[subject] = log_ratio > -moves.exponentials[subject]
        for subject in range(chunk.first_subject, chunk.stop_subject):
            accept = moves.accepted[subject]
            for row in range(chunk.careers[subject], chunk.careers[subject + 1]):
                r = row - chunk.first_row
                for k in range(r * d, (r + 1) * d):
                    here.theta[k] = there.theta[k] if accept else here.theta[k]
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


cdef object open_exact(
    Chunk* chunk, Block block, const float[:, ::1] records, double[:, ::1] totals, int n_sums, int d
):
    return open_chunks(chunk, block, records, totals, record_size(d, False), n_sums,
                       2 * SET_SIZE + d + 3, 4 + 5 * d + 3 * d * d)


def sample_rows(
    Block block not None, link, const float[:, ::1] records not None,
    double[:, ::1] theta not None, const double[:, ::1] centre not None,
    const double[::1] pull not None, const double[::1] weights not None,
    const double[::1] strides not None, const double[::1] normals not None,
    const double[::1] exponentials not None, uint8_t[::1] accepted_out not None,
    double[:, ::1] sums_out not None,
):
    """Move each subject in place, and add its votes, where it ends up, to the sums by slot."""
    cdef int d = dims_of(block, theta)
    cdef Moves moves
    cdef Chunk chunk
    require(dims_of(block, centre) == d and normals.shape[0] == block.n_rows * d, "array of rows")
    require(pull.shape[0] == weights.shape[0] == block.n_rows, "prior")
    require(strides.shape[0] == exponentials.shape[0] == accepted_out.shape[0] == block.n_subjects,
            "array of subjects")
    moves.noise = noise_of(link, block.levels)
    moves.theta, moves.centre, moves.pull = &theta[0, 0], &centre[0, 0], &pull[0]
    moves.weights, moves.strides, moves.normals = &weights[0], &strides[0], &normals[0]
    moves.exponentials, moves.accepted = &exponentials[0], &accepted_out[0]
    _scratch = open_exact(&chunk, block, records, sums_out, sums_size(d, moves.noise.two_sided), d)
    with nogil:
        if d == 1 and not moves.noise.two_sided:
            sample_block(&chunk, &moves, False, 1)
        elif d == 1:
            sample_block(&chunk, &moves, True, 1)
        elif d == 2:
            sample_block(&chunk, &moves, moves.noise.two_sided, 2)
        else:
            sample_block(&chunk, &moves, moves.noise.two_sided, d)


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
    _scratch = open_exact(&chunk, block, records, sums_out, sums_size(d, noise.two_sided), d)
    with nogil:
        if d == 1 and not noise.two_sided:
            weigh_block(&chunk, &noise, &theta[0, 0], &weights[0], False, 1)
        elif d == 1:
            weigh_block(&chunk, &noise, &theta[0, 0], &weights[0], True, 1)
        elif d == 2:
            weigh_block(&chunk, &noise, &theta[0, 0], &weights[0], noise.two_sided, 2)
        else:
            weigh_block(&chunk, &noise, &theta[0, 0], &weights[0], noise.two_sided, d)
