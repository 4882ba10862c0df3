# The likelihood of one vote, as a few numbers.
#
# A vote says that predictor + noise fell in an interval. `m` is the predictor's height above the
# lower end and `width` the interval's length, so P = F(m) - F(m - width). Binary votes and the
# outer levels of an ordinal item are turned so that the open end is the upper one.

cdef enum:
    MAX_COMPONENTS = 4

cdef struct Noise:
    # The noise as a scale mixture of normals, widest first. Its average has a closed form.
    int components
    float variances[MAX_COMPONENTS]
    float weights[MAX_COMPONENTS]
    float straight_beyond  # below minus this, log F is a straight line
    float variance  # the variance of the one normal that is most like it
    float least_variance  # 1 / the greatest curvature of a log likelihood
    bint logistic  # an exact pass uses the logistic function itself
    bint two_sided  # some interval has two ends

cdef enum Form:  # what is known of the noise where the code is compiled
    ANY_MIXTURE
    AVERAGED_PROBIT
    PLAIN_PROBIT  # and the predictor has no variance

cdef struct Derivatives:
    vec log_p
    vec gradient  # d log P / dm
    vec curvature  # -d gradient / dm
    vec third  # d curvature / dm
    vec upper  # d log P / d width
    vec upper_curvature  # the upper end's part of `curvature`

cdef struct Tail:
    vec mass
    vec density
    vec first  # -d density / dm
    vec second  # -d first / dm


cdef inline void add_tail(Tail* tail, vec z, vec per_sd, vec weight, vec log_scale) noexcept nogil:
    """Add one normal component at z, with all its numbers multiplied by exp(log_scale)."""
    cdef vec density = weight * splat(0.3989422804) * decay(log_scale - splat(0.5) * z * z)
    cdef vec beyond = density * mills_ratio(magnitude(z))
    density = density * per_sd
    tail.mass += if_less(z, splat(0), beyond, weight - beyond)
    tail.density += density
    density = density * per_sd
    tail.first += density * z
    tail.second += density * per_sd * (z * z - splat(1))


cdef inline vec third_of(vec gradient, vec curvature, vec second) noexcept nogil:
    return gradient * (gradient * gradient - splat(3) * curvature) - second


cdef inline void mixture_derivatives(
    const Noise* noise, vec m, vec variance, vec width, Form form, bint two_sided, Derivatives* at
) noexcept nogil:
    """Averaged over a predictor with this variance."""
    cdef bint exact = form == PLAIN_PROBIT, is_mixture = form == ANY_MIXTURE
    cdef vec zero = splat(0), one = splat(1), per_sd = one, weight = one, log_scale = zero
    cdef vec near_end = m, fade = one, lowest, z, inverse, gradient, near_part, far_part, most
    cdef vec near_curvature, far_curvature, middle = splat(0.5) * width
    cdef Tail near, far
    cdef int k
    near.mass = near.density = near.first = near.second = splat(-0.0)  # which adds nothing
    far = near
    if two_sided:  # mirror the interval into the lower tail, where nothing cancels
        near_end = smaller(m, width - m)
    if is_mixture:
        lowest = splat(-noise.straight_beyond) - variance
        fade = clamp(one + near_end - lowest, zero, one)
        near_end = larger(near_end, lowest)
    for k in range(noise.components if is_mixture else 1):
        if is_mixture:
            weight = splat(noise.weights[k])
        if not exact:
            per_sd = one / root(splat(noise.variances[k]) + variance)
        z = near_end * per_sd
        if k == 0:
            log_scale = splat(0.5) * smaller(z, zero) * smaller(z, zero)
        add_tail(&near, z, per_sd, weight, log_scale)
        if two_sided:
            add_tail(&far, (near_end - width) * per_sd, per_sd, weight, log_scale)
    if two_sided:
        near.mass = larger(near.mass - far.mass, splat(1e-5) * near.mass)
    if exact:
        at.log_p = logarithm(near.mass) - log_scale
    inverse = one / near.mass
    most = fade / (splat(noise.least_variance) + variance) if is_mixture else per_sd * per_sd
    gradient = near_part = near.density * inverse
    if not two_sided:
        at.gradient = gradient
        at.curvature = clamp(gradient * gradient + near.first * inverse, zero, most)
        at.third = third_of(gradient, at.curvature, near.second * inverse)
        return
    far_part = far.density * inverse
    gradient = near_part - far_part
    near_curvature = clamp(near_part * gradient + near.first * inverse, zero, most)
    far_curvature = clamp(-far_part * gradient - far.first * inverse, zero, most - near_curvature)
    at.gradient = if_less(middle, m, -gradient, gradient)
    at.curvature = near_curvature + far_curvature
    z = third_of(gradient, at.curvature, (near.second - far.second) * inverse)
    at.third = if_less(middle, m, -z, z)
    at.upper = if_less(middle, m, near_part, far_part)
    at.upper_curvature = if_less(middle, m, near_curvature, far_curvature)


cdef inline void logistic_derivatives(
    vec m, vec width, bint two_sided, Derivatives* at
) noexcept nogil:
    """Uses F(a) - F(b) = F(a) F(-b) (1 - exp(b - a)), which has nothing to cancel."""
    cdef vec zero = splat(0), one = splat(1), odds = decay(-magnitude(m))
    cdef vec likelier = one / (one + odds), room, other_likelier, above, closed
    at.gradient = if_less(m, zero, likelier, odds * likelier)
    if not two_sided:
        at.log_p = smaller(m, zero) + logarithm(likelier)
        return
    room = width - m
    odds = decay(-magnitude(room))
    other_likelier = one / (one + odds)
    above = if_less(room, zero, other_likelier, odds * other_likelier)
    closed = decay(-width)
    at.log_p = (smaller(m, zero) + smaller(room, zero)
                + logarithm(likelier * other_likelier * (one - closed)))
    at.gradient -= above
    at.upper = above + closed / (one - closed)


cdef inline void exact_derivatives(
    const Noise* noise, vec m, vec width, bint two_sided, Derivatives* at
) noexcept nogil:
    """Only `log_p`, `gradient` and `upper` are wanted here."""
    if noise.logistic:
        logistic_derivatives(m, width, two_sided, at)
    else:
        mixture_derivatives(noise, m, splat(0), width, PLAIN_PROBIT, two_sided, at)


cdef Noise noise_of(link, int levels) except *:
    cdef Noise noise
    cdef int k
    noise.components = len(link.mixture_variances)
    require(0 < noise.components <= MAX_COMPONENTS, "link")
    for k in range(noise.components):
        noise.variances[k] = link.mixture_variances[k]
        noise.weights[k] = link.mixture_weights[k]
    noise.straight_beyond = link.straight_beyond
    noise.variance = link.variance
    noise.least_variance = 1 / link.greatest_curvature
    noise.logistic = link.name == "logit"
    require(noise.logistic or link.name == "probit", "link")
    noise.two_sided = levels > 2
    return noise
