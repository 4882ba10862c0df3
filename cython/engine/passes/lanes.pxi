# Vectors of floats, and the special functions on them. The polynomials are near-minimax fits.

cdef extern from "passes/lanes.h" nogil:
    # Cython takes `vec` for a number, so arithmetic reads as usual; C sees a vector.
    ctypedef double vec
    enum: LANES
    vec splat(float x)
    vec load(const float* at)
    vec load_bytes(const int8_t* at)
    void store(float* at, vec x)
    vec magnitude(vec x)
    vec larger(vec a, vec b)
    vec smaller(vec a, vec b)
    vec root(vec x)
    vec rough_inverse(vec x)
    vec if_less(vec a, vec b, vec yes, vec no)
    vec first_lanes(vec x, int64_t count)
    vec times_power_of_two(vec x, vec rounded)
    vec split_exponent(vec x, vec* exponent)
    float lane_sum(vec x)
    float lane_max(vec x)
    bint any_above(vec x, vec limit)
    void add_four(float* at, const float* addend)
    void gather_four(const float* table, const uint32_t* at, vec* fields)
    void scatter_four(float* table, const uint32_t* at, const vec* fields)
    void gather_eight(const float* table, const uint32_t* at, vec* fields)
    void scatter_eight(float* table, const uint32_t* at, const vec* fields)


cdef inline vec clamp(vec x, vec lowest, vec highest) noexcept nogil:
    return smaller(larger(x, lowest), highest)


cdef inline vec decay(vec x) noexcept nogil:
    """exp(x) for x <= 0. It stops at exp(-30), so that squares of it are never subnormal."""
    cdef vec power = clamp(x, splat(-30), splat(0)) * splat(1.442695041)
    cdef vec rounded = power + splat(12582912)  # 1.5 * 2^23 leaves no bit for a fraction
    cdef vec f = power - (rounded - splat(12582912))
    cdef vec square = f * f
    cdef vec low = splat(1.000000049) + f * splat(0.6931470016)
    cdef vec middle = splat(0.2402222261) + f * splat(0.05550713364)
    cdef vec high = splat(0.009670278190) + f * splat(0.001326078107)
    return times_power_of_two(low + square * (middle + square * high), rounded)


cdef inline vec logarithm(vec x) noexcept nogil:
    cdef vec exponent
    cdef vec u = split_exponent(x, &exponent) - splat(1)
    cdef vec square = u * u
    cdef vec low = (splat(0.9999999819) - u * splat(0.4999999434)
                    + square * (splat(0.3333400046) - u * splat(0.2500136451)))
    cdef vec high = (splat(0.1996291287) - u * splat(0.1658292631)
                     + square * (splat(0.1490937486) - u * splat(0.1419901805)
                                 + square * splat(0.08634377645)))
    return exponent * splat(0.6931471806) + u * (low + square * square * high)


cdef inline vec mills_ratio(vec x) noexcept nogil:
    """The normal tail beyond x >= 0 over the density at x, to a relative error of 1e-6."""
    cdef vec t = splat(1) / (splat(1) + splat(0.33) * x)
    cdef vec square = t * t
    cdef vec low = (splat(0.330000324) + t * splat(0.329989961)
                    + square * (splat(0.293819725) + t * splat(0.228110958)))
    cdef vec high = (splat(0.0838059826) + t * splat(0.169005294)
                     + square * (t * splat(0.0834295722) - splat(0.264846475)))
    return t * (low + square * square * high)
