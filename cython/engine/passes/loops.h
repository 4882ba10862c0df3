/* The plain loops over votes and slots that the compiler should vectorise.

   The passes are built without GCC's search for such loops. It would also take every short loop
   over dimensions, which doubles the time to compile and gains no speed. */
#include <stdint.h>

/* Where each vote's record and sums start. */
static inline void locate_slots(const int32_t *items, const uint8_t *values, int64_t count,
                                uint32_t levels, uint32_t n_record, uint32_t n_sums,
                                uint32_t *record_at, uint32_t *sums_at) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        uint32_t slot = (uint32_t)items[i] * levels + values[i];
        record_at[i] = slot * n_record;
        sums_at[i] = slot * n_sums;
    }
}

static inline void flush_sums(float *sums, double *totals, int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        totals[i] += sums[i];
        sums[i] = 0;
    }
}

static inline void add_line(double *totals, const double *line, int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) totals[i] += line[i];
}

/* Whether every item is below n_items, and every response below levels. */
static inline int votes_in_range(const int32_t *items, const uint8_t *values, int64_t count,
                                 uint32_t n_items, uint32_t levels) {
    uint32_t outside = 0;
#pragma omp simd reduction(| : outside)
    for (int64_t i = 0; i < count; i++)
        outside |= ((uint32_t)items[i] >= n_items) | (values[i] >= levels);
    return !outside;
}
