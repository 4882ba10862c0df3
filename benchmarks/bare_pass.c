/* The least that a sweep can do: gather each vote's item, evaluate one logistic, and sum the
   subject's gradient and curvature. The compiler vectorises the inner loop. */
#include <stdint.h>

static inline float exponential(float x) {
    x = __builtin_fminf(__builtin_fmaxf(x, -80), 80) * 1.44269504f;
    int32_t whole = (int32_t)(x + 127.5f); /* the nearest power of two, as a biased exponent */
    float r = (x - (whole - 127)) * 0.69314718f;
    union { int32_t bits; float value; } power = {whole << 23};
    return power.value * (1 + r * (1 + r * (0.5f + r * (1.f / 6 + r * (1.f / 24 + r / 120)))));
}

void bare_pass(int64_t n_rows, const int64_t *offsets, const int32_t *items, const uint8_t *values,
               const float *theta, const float *beta, const float *tau, float *sums_out) {
    for (int64_t row = 0; row < n_rows; row++) {
        float gradient = 0, curvature = 0;
        for (int64_t vote = offsets[row]; vote < offsets[row + 1]; vote++) {
            float slope = beta[items[vote]];
            float p = 1 / (1 + exponential(tau[items[vote]] - slope * theta[row]));
            gradient += slope * (values[vote] - p);
            curvature += slope * slope * p * (1 - p);
        }
        sums_out[2 * row] = gradient;
        sums_out[2 * row + 1] = curvature;
    }
}
