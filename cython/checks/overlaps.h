/* The bits that two sets of rows share. Cython cannot compile one loop for several processors. */
#include <stdint.h>

#define OVERLAP_LANES 8

/* `a` is [words, n_a] and `b` is [words, n_b], with n_b a multiple of the lanes. `shared` is
   [rows, columns], for the first items of each. */
#define OVERLAP_PARAMETERS \
    const uint64_t *a, const uint64_t *b, int64_t words, int64_t n_a, int64_t n_b, \
    int64_t rows, int64_t columns, float *shared
#define OVERLAP_ARGUMENTS a, b, words, n_a, n_b, rows, columns, shared

static inline __attribute__((always_inline)) void overlaps_plain(OVERLAP_PARAMETERS) {
    for (int64_t i = 0; i < rows; i++, shared += columns)
        for (int64_t j = 0; j < columns; j += OVERLAP_LANES) {
            int64_t counts[OVERLAP_LANES] = {0};
            for (int64_t word = 0; word < words; word++)
#pragma omp simd
                for (int lane = 0; lane < OVERLAP_LANES; lane++)
                    counts[lane] +=
                        __builtin_popcountll(a[word * n_a + i] & b[word * n_b + j + lane]);
            if (j + OVERLAP_LANES <= columns)
#pragma omp simd
                for (int lane = 0; lane < OVERLAP_LANES; lane++) shared[j + lane] = counts[lane];
            else
                for (int lane = 0; j + lane < columns; lane++) shared[j + lane] = counts[lane];
        }
}

#if defined(__x86_64__)
__attribute__((target("popcnt"))) static void overlaps_popcnt(OVERLAP_PARAMETERS) {
    overlaps_plain(OVERLAP_ARGUMENTS);
}

__attribute__((target("avx512vpopcntdq,avx512dq,avx512vl")))
static void overlaps_avx512(OVERLAP_PARAMETERS) {
    overlaps_plain(OVERLAP_ARGUMENTS);
}
#endif

/* With `widest` at 0 it is the plain build, at 1 no vectors, and otherwise the best that runs. */
static void count_overlaps(OVERLAP_PARAMETERS, int widest) {
#if defined(__x86_64__)
    if (widest > 1 && __builtin_cpu_supports("avx512vpopcntdq") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return overlaps_avx512(OVERLAP_ARGUMENTS);
    if (widest > 0 && __builtin_cpu_supports("popcnt")) return overlaps_popcnt(OVERLAP_ARGUMENTS);
#endif
    overlaps_plain(OVERLAP_ARGUMENTS);
}
