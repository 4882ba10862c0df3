/* A vector of floats, and the few operations on it that C has no operator for.

   The passes are compiled once for each instruction set. The compiler's flags decide the width
   here, and the plain path is whatever the compiler makes of four lanes. */
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#define WIDE(name) _mm512_##name
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 8
#define WIDE(name) _mm256_##name
#else
#define LANES 4
#endif

#if defined(__clang__)
#define SHUFFLE(type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(type, a, b, ...) __builtin_shuffle(a, b, (type){__VA_ARGS__})
#endif

#define PRIMITIVE static inline __attribute__((always_inline))

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef float quad __attribute__((vector_size(16)));

PRIMITIVE vec splat(float x) { return x - (vec){0}; }
PRIMITIVE vec load(const float *at) { vec x; memcpy(&x, at, sizeof x); return x; }
PRIMITIVE void store(float *at, vec x) { memcpy(at, &x, sizeof x); }
PRIMITIVE vec magnitude(vec x) { return (vec)((ivec)x & 0x7fffffff); }

PRIMITIVE void add_quad(float *at, quad x) {
    quad sum;
    memcpy(&sum, at, sizeof sum);
    sum += x;
    memcpy(at, &sum, sizeof sum);
}

PRIMITIVE void add_four(float *at, const float *from) {
    quad x;
    memcpy(&x, from, sizeof x);
    add_quad(at, x);
}

PRIMITIVE vec load_bytes(const int8_t *at) {
#if LANES == 16
    ivec whole = (ivec)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)at));
#elif LANES == 8
    ivec whole = (ivec)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)at));
#else
    /* Each byte is doubled into the top of its lane, and shifted back with its sign. */
    typedef int8_t bytes __attribute__((vector_size(16)));
    typedef int16_t shorts __attribute__((vector_size(16)));
    int32_t four;
    memcpy(&four, at, sizeof four);
    bytes x = (bytes)(ivec){four};
    shorts twice = (shorts)SHUFFLE(bytes, x, x, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7);
    ivec whole = (ivec)SHUFFLE(shorts, twice, twice, 0, 0, 1, 1, 2, 2, 3, 3) >> 24;
#endif
    return __builtin_convertvector(whole, vec);
}

/* a < b ? yes : no */
PRIMITIVE vec if_less(vec a, vec b, vec yes, vec no) {
#if LANES == 16
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
#elif LANES == 8
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
#else
    ivec less = a < b;
    return (vec)((less & (ivec)yes) | (~less & (ivec)no));
#endif
}

/* The first `count` lanes of x, and zero in the others. */
PRIMITIVE vec first_lanes(vec x, int64_t count) {
    static const float place[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return if_less(load(place), splat((float)count), x, splat(0));
}

/* x * 2^n, where n sits in the low bits of the float `rounded`. */
PRIMITIVE vec times_power_of_two(vec x, vec rounded) {
    return (vec)((uvec)x + ((uvec)rounded << 23));
}

/* Writes a positive x as fraction * 2^exponent, with the fraction in [sqrt(1/2), sqrt(2)). */
PRIMITIVE vec split_exponent(vec x, vec *exponent) {
    ivec power = (ivec)((uvec)x - 0x3f3504f3) >> 23;
    *exponent = __builtin_convertvector(power, vec);
    return (vec)((uvec)x - ((uvec)power << 23));
}

/* 1 / x to about three digits, which is enough for the length of a Newton step. */
PRIMITIVE vec rough_inverse(vec x) {
#if LANES == 16
    return _mm512_rcp14_ps(x);
#elif LANES == 8
    return _mm256_rcp_ps(x);
#else
    return 1 / x;
#endif
}

#if LANES > 4

PRIMITIVE vec larger(vec a, vec b) { return WIDE(max_ps)(a, b); }
PRIMITIVE vec smaller(vec a, vec b) { return WIDE(min_ps)(a, b); }
PRIMITIVE vec root(vec x) { return WIDE(sqrt_ps)(x); }

/* Turns every 4 x 4 square of floats, within each 128 bits of four vectors. */
PRIMITIVE void transpose(const vec *in, vec *out) {
    vec a = WIDE(unpacklo_ps)(in[0], in[1]), b = WIDE(unpacklo_ps)(in[2], in[3]);
    vec c = WIDE(unpackhi_ps)(in[0], in[1]), d = WIDE(unpackhi_ps)(in[2], in[3]);
    out[0] = WIDE(shuffle_ps)(a, b, 0x44);
    out[1] = WIDE(shuffle_ps)(a, b, 0xee);
    out[2] = WIDE(shuffle_ps)(c, d, 0x44);
    out[3] = WIDE(shuffle_ps)(c, d, 0xee);
}

#if LANES == 16
PRIMITIVE float lane_sum(vec x) { return _mm512_reduce_add_ps(x); }
PRIMITIVE float lane_max(vec x) { return _mm512_reduce_max_ps(x); }
PRIMITIVE int any_above(vec x, vec limit) { return _mm512_cmp_ps_mask(x, limit, _CMP_GT_OQ) != 0; }

PRIMITIVE vec read_quads(const float *table, const uint32_t *at) {
    vec x = _mm512_broadcast_f32x4(_mm_loadu_ps(table + at[0]));
    x = _mm512_mask_broadcast_f32x4(x, 0x00f0, _mm_loadu_ps(table + at[4]));
    x = _mm512_mask_broadcast_f32x4(x, 0x0f00, _mm_loadu_ps(table + at[8]));
    return _mm512_mask_broadcast_f32x4(x, 0xf000, _mm_loadu_ps(table + at[12]));
}

PRIMITIVE void add_quads(float *table, const uint32_t *at, vec x) {
    add_quad(table + at[0], _mm512_castps512_ps128(x));
    add_quad(table + at[4], _mm512_extractf32x4_ps(x, 1));
    add_quad(table + at[8], _mm512_extractf32x4_ps(x, 2));
    add_quad(table + at[12], _mm512_extractf32x4_ps(x, 3));
}
#else
PRIMITIVE float lane_sum(vec x) {
    quad half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

PRIMITIVE int any_above(vec x, vec limit) {
    return _mm256_movemask_ps(_mm256_cmp_ps(x, limit, _CMP_GT_OQ)) != 0;
}

PRIMITIVE vec read_quads(const float *table, const uint32_t *at) {
    vec x = _mm256_castps128_ps256(_mm_loadu_ps(table + at[0]));
    return _mm256_insertf128_ps(x, _mm_loadu_ps(table + at[4]), 1);
}

PRIMITIVE void add_quads(float *table, const uint32_t *at, vec x) {
    add_quad(table + at[0], _mm256_castps256_ps128(x));
    add_quad(table + at[4], _mm256_extractf128_ps(x, 1));
}
#endif

#else

#if defined(__SSE__)
#include <xmmintrin.h>
PRIMITIVE vec larger(vec a, vec b) { return _mm_max_ps(a, b); }
PRIMITIVE vec smaller(vec a, vec b) { return _mm_min_ps(a, b); }
#else
PRIMITIVE vec larger(vec a, vec b) { return if_less(b, a, a, b); }
PRIMITIVE vec smaller(vec a, vec b) { return if_less(a, b, a, b); }
#endif
PRIMITIVE float lane_sum(vec x) { return (x[0] + x[2]) + (x[1] + x[3]); }
PRIMITIVE vec read_quads(const float *table, const uint32_t *at) { return load(table + at[0]); }
PRIMITIVE void add_quads(float *table, const uint32_t *at, vec x) { add_quad(table + at[0], x); }

PRIMITIVE vec root(vec x) {
    for (int lane = 0; lane < 4; lane++) x[lane] = __builtin_sqrtf(x[lane]);
    return x;
}

PRIMITIVE int any_above(vec x, vec limit) {
    ivec above = x > limit;
    return (above[0] | above[1] | above[2] | above[3]) != 0;
}

PRIMITIVE void transpose(const vec *in, vec *out) {
    for (int k = 0; k < 4; k++) out[k] = (vec){in[0][k], in[1][k], in[2][k], in[3][k]};
}

#endif

#if LANES < 16
PRIMITIVE float lane_max(vec x) {
    float top = x[0];
    for (int lane = 1; lane < LANES; lane++) top = x[lane] > top ? x[lane] : top;
    return top;
}
#endif

/* fields[k] gets, in each lane, table[at[lane] + k]. Whole records and a transpose cost a
   fraction of the processor's own gather instruction. */
PRIMITIVE void gather_four(const float *table, const uint32_t *at, vec *fields) {
    vec records[4];
    for (int k = 0; k < 4; k++) records[k] = read_quads(table, at + k);
    transpose(records, fields);
}

/* The reverse of gather_four, adding. Two lanes may name the same record. */
PRIMITIVE void scatter_four(float *table, const uint32_t *at, const vec *fields) {
    vec records[4];
    transpose(fields, records);
    for (int k = 0; k < 4; k++) add_quads(table, at + k, records[k]);
}

/* The same for eight fields, with half as many loads and stores where a vector holds a record. */
#if LANES == 4
PRIMITIVE void gather_eight(const float *table, const uint32_t *at, vec *fields) {
    for (int k = 0; k < 8; k += 4) gather_four(table + k, at, fields + k);
}

PRIMITIVE void scatter_eight(float *table, const uint32_t *at, const vec *fields) {
    for (int k = 0; k < 8; k += 4) scatter_four(table + k, at, fields + k);
}
#else
PRIMITIVE void add_octet(float *at, __m256 x) { _mm256_storeu_ps(at, _mm256_loadu_ps(at) + x); }

#if LANES == 16
PRIMITIVE vec read_octets(const float *table, const uint32_t *at) {
    vec x = _mm512_castps256_ps512(_mm256_loadu_ps(table + at[0]));
    return _mm512_insertf32x8(x, _mm256_loadu_ps(table + at[8]), 1);
}

PRIMITIVE void add_octets(float *table, const uint32_t *at, vec x) {
    add_octet(table + at[0], _mm512_castps512_ps256(x));
    add_octet(table + at[8], _mm512_extractf32x8_ps(x, 1));
}
#define FIRST_QUADS (ivec){0, 1, 2, 3, 16, 17, 18, 19, 8, 9, 10, 11, 24, 25, 26, 27}
#define SWAP(a, b, second) _mm512_permutex2var_ps(a, (__m512i)(FIRST_QUADS + 4 * second), b)
#else
PRIMITIVE vec read_octets(const float *table, const uint32_t *at) { return load(table + at[0]); }
PRIMITIVE void add_octets(float *table, const uint32_t *at, vec x) { add_octet(table + at[0], x); }
#define SWAP(a, b, second) _mm256_permute2f128_ps(a, b, second ? 0x31 : 0x20)
#endif

/* Turns every 8 x 8 square of floats, within each 256 bits of eight vectors. */
PRIMITIVE void transpose_eight(const vec *in, vec *out) {
    vec low[4], high[4];
    transpose(in, low);
    transpose(in + 4, high);
    for (int k = 0; k < 4; k++) {
        out[k] = SWAP(low[k], high[k], 0);
        out[k + 4] = SWAP(low[k], high[k], 1);
    }
}

PRIMITIVE void gather_eight(const float *table, const uint32_t *at, vec *fields) {
    vec records[8];
    for (int k = 0; k < 8; k++) records[k] = read_octets(table, at + k);
    transpose_eight(records, fields);
}

PRIMITIVE void scatter_eight(float *table, const uint32_t *at, const vec *fields) {
    vec records[8];
    transpose_eight(fields, records);
    for (int k = 0; k < 8; k++) add_octets(table, at + k, records[k]);
}
#endif
