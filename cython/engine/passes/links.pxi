# The likelihood of one vote, as a few numbers.
#
# A vote says that predictor + noise fell in an interval. `m` is the predictor's height above the
# lower end and `width` the interval's length, so P = F(m) - F(m - width). Binary votes and the
# outer levels of an ordinal item are turned so that the open end is the upper one.

cdef enum:
    MAX_COMPONENTS = 4

cdef struct Noise:
    # The noise as a scale mixture of normals, widest first. It can be blurred in closed form.
    int components
    float variances[MAX_COMPONENTS]
    float weights[MAX_COMPONENTS]
    float reach  # below -reach, log F is a straight line
    float spread  # the variance of the one normal that is most like it
    float least_variance  # 1 / the greatest curvature of a log likelihood
    bint logistic  # without blur, use the logistic function itself
    bint two_sided  # some interval has two ends

cdef struct Reply:
    vec log_p
    vec slope  # d log P / dm
    vec bend  # -d slope / dm
    vec twist  # d bend / dm
    vec upper  # d log P / d width
    vec upper_bend  # the upper end's part of `bend`

cdef struct Tail:
    vec mass
    vec density
    vec fall  # -d density / dm
    vec flex  # -d fall / dm


cdef inline void add_tail(Tail* tail, vec z, vec sharpness, vec weight, vec lift) noexcept nogil:
    """Add one normal component at z, with all three numbers multiplied by exp(lift)."""
    cdef vec density = weight * splat(0.3989422804) * decay(lift - splat(0.5) * z * z)
    cdef vec beyond = density * mills_ratio(magnitude(z))
    density = density * sharpness
    tail.mass += if_less(z, splat(0), beyond, weight - beyond)
    tail.density += density
    density = density * sharpness
    tail.fall += density * z
    tail.flex += density * sharpness * (z * z - splat(1))


cdef inline vec twist_of(vec slope, vec bend, vec flex) noexcept nogil:
    return slope * (slope * slope - splat(3) * bend) - flex


cdef inline void mixture_reply(
    const Noise* noise, vec m, vec blur, vec width, bint exact, bint two_sided, Reply* reply
) noexcept nogil:
    """The reply where the predictor has variance `blur`; with `exact`, that of the plain probit."""
    cdef vec zero = splat(0), one = splat(1), sharpness = one, weight = one, lift = zero
    cdef vec near_end = m, fade = one, lowest, z, inverse, slope, near_part, far_part, most
    cdef vec near_bend, far_bend, middle = splat(0.5) * width
    cdef Tail near, far
    cdef int k
    near.mass = near.density = near.fall = near.flex = zero
    far = near
    if two_sided:  # mirror the interval into the lower tail, where nothing cancels
        near_end = smaller(m, width - m)
    if not exact:
        lowest = splat(-noise.reach) - blur
        fade = clamp(one + near_end - lowest, zero, one)
        near_end = larger(near_end, lowest)
    for k in range(1 if exact else noise.components):
        if not exact:
            sharpness = one / root(splat(noise.variances[k]) + blur)
            weight = splat(noise.weights[k])
        z = near_end * sharpness
        if k == 0:
            lift = splat(0.5) * smaller(z, zero) * smaller(z, zero)
        add_tail(&near, z, sharpness, weight, lift)
        if two_sided:
            add_tail(&far, (near_end - width) * sharpness, sharpness, weight, lift)
    if two_sided:
        near.mass = larger(near.mass - far.mass, splat(1e-5) * near.mass)
    if exact:
        reply.log_p = logarithm(near.mass) - lift
    inverse = one / near.mass
    most = one if exact else fade / (splat(noise.least_variance) + blur)
    slope = near_part = near.density * inverse
    if not two_sided:
        reply.slope = slope
        reply.bend = clamp(slope * slope + near.fall * inverse, zero, most)
        reply.twist = twist_of(slope, reply.bend, near.flex * inverse)
        return
    far_part = far.density * inverse
    slope = near_part - far_part
    near_bend = clamp(near_part * slope + near.fall * inverse, zero, most)
    far_bend = clamp(-far_part * slope - far.fall * inverse, zero, most - near_bend)
    reply.slope = if_less(middle, m, -slope, slope)
    reply.bend = near_bend + far_bend
    z = twist_of(slope, reply.bend, (near.flex - far.flex) * inverse)
    reply.twist = if_less(middle, m, -z, z)
    reply.upper = if_less(middle, m, near_part, far_part)
    reply.upper_bend = if_less(middle, m, near_bend, far_bend)


cdef inline void logistic_reply(vec m, vec width, bint two_sided, Reply* reply) noexcept nogil:
    """Uses F(a) - F(b) = F(a) F(-b) (1 - exp(b - a)), which has nothing to cancel."""
    cdef vec zero = splat(0), one = splat(1), odds = decay(-magnitude(m))
    cdef vec likelier = one / (one + odds), room, other_likelier, above, closed
    reply.slope = if_less(m, zero, likelier, odds * likelier)
    if not two_sided:
        reply.log_p = smaller(m, zero) + logarithm(likelier)
        return
    room = width - m
    odds = decay(-magnitude(room))
    other_likelier = one / (one + odds)
    above = if_less(room, zero, other_likelier, odds * other_likelier)
    closed = decay(-width)
    reply.log_p = (smaller(m, zero) + smaller(room, zero)
                   + logarithm(likelier * other_likelier * (one - closed)))
    reply.slope -= above
    reply.upper = above + closed / (one - closed)


cdef inline void exact_reply(
    const Noise* noise, vec m, vec width, bint two_sided, Reply* reply
) noexcept nogil:
    """Only `log_p`, `slope` and `upper` are wanted here."""
    if noise.logistic:
        logistic_reply(m, width, two_sided, reply)
    else:
        mixture_reply(noise, m, splat(0), width, True, two_sided, reply)


cdef Noise noise_of(link, int levels) except *:
    cdef Noise noise
    cdef int k
    noise.components = len(link.variances)
    require(0 < noise.components <= MAX_COMPONENTS, "link")
    for k in range(noise.components):
        noise.variances[k] = link.variances[k]
        noise.weights[k] = link.weights[k]
    noise.reach = link.reach
    noise.spread = link.spread
    noise.least_variance = link.least_variance
    noise.logistic = link.logistic
    noise.two_sided = levels > 2
    return noise
