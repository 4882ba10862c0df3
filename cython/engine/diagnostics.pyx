"""Rank-normalised split R-hat, and bulk and tail ESS (Vehtari et al. 2021), from one sort."""

from libc.math cimport NAN, fabs, log10, sqrt

import numpy as np

include "layout.pxi"

cdef struct Chains:
    int64_t count  # half-chains
    int64_t length
    double* values
    double* correlations


cdef inline double lagged_sum(const double* x, int64_t length, int64_t lag) noexcept nogil:
    cdef double sums[8]
    cdef int64_t i = 0
    cdef int k
    for k in range(8):
        sums[k] = 0
    while i + lag + 8 <= length:
        for k in range(8):
            sums[k] += x[i + k] * x[i + k + lag]
        i += 8
    while i + lag < length:
        sums[0] += x[i] * x[i + lag]
        i += 1
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7]


cdef inline double autocovariance(const Chains* chains, int64_t lag) noexcept nogil:
    cdef double total = 0
    cdef int64_t c
    for c in range(chains.count):
        total += lagged_sum(chains.values + c * chains.length, chains.length, lag)
    return total / (chains.count * chains.length)


cdef double centre(Chains* chains, double* within) noexcept nogil:
    """Centre each chain. Return the pooled variance, and put the chains' own in `within`."""
    cdef double mean, total = 0, squares = 0
    cdef int64_t c, i, n = chains.length
    cdef double* x
    for c in range(chains.count):
        x, mean = chains.values + c * n, 0
        for i in range(n):
            mean += x[i]
        mean /= n
        for i in range(n):
            x[i] -= mean
        total, squares = total + mean, squares + mean * mean
    within[0] = autocovariance(chains, 0) * n / (n - 1)
    return within[0] * (n - 1) / n + (squares - total * total / chains.count) / (chains.count - 1)


cdef double effective_size(Chains* chains, double pooled, double within) noexcept nogil:
    """Geyer's initial monotone sequence. Lags are taken one by one, as few are ever needed."""
    cdef double* rho = chains.correlations
    cdef double even = 1, odd, time = -1, total = chains.count * chains.length
    cdef int64_t t = 1, k
    if not pooled > 0:
        return total
    odd = 1 - (within - autocovariance(chains, 1)) / pooled
    rho[0], rho[1] = even, odd
    while t < chains.length - 3 and even + odd > 0:
        even = 1 - (within - autocovariance(chains, t + 1)) / pooled
        odd = 1 - (within - autocovariance(chains, t + 2)) / pooled
        rho[t + 1], rho[t + 2] = even * (even + odd >= 0), odd * (even + odd >= 0)
        t += 2
    if even > 0:
        rho[t - 1] = even
    for k in range(2, t - 2, 2):
        if rho[k] + rho[k + 1] > rho[k - 2] + rho[k - 1]:
            rho[k] = rho[k + 1] = (rho[k - 2] + rho[k - 1]) / 2
    for k in range(t - 1):
        time += 2 * rho[k]
    return total / max(time + rho[t - 1], 1 / log10(total))


cdef void normal_scores(
    const double* ordered, const int64_t* order, const double* scores, double* out, int64_t n
) noexcept nogil:
    """Ties share their mean rank, so `scores` has an entry for every half rank."""
    cdef int64_t first = 0, last, i
    while first < n:
        last = first
        while last + 1 < n and ordered[last + 1] == ordered[first]:
            last += 1
        for i in range(first, last + 1):
            out[order[i]] = scores[first + last]
        first = last + 1


cdef void fold(
    const double* ordered, const int64_t* order, double* folded, int64_t* folded_order, int64_t n
) noexcept nogil:
    """Sort the distances from the median, by merging the two halves."""
    cdef double median = (ordered[n // 2 - 1] + ordered[n // 2]) / 2
    cdef int64_t i, at, low = n // 2 - 1, high = n // 2
    cdef bint take_low
    for i in range(n):
        take_low = high == n or (low >= 0 and median - ordered[low] < ordered[high] - median)
        at = low if take_low else high
        folded[i], folded_order[i] = fabs(ordered[at] - median), order[at]
        low, high = low - take_low, high + 1 - take_low


def diagnose(
    const float[:, ::1] draws not None, const int64_t[:, ::1] order not None,
    const double[:, ::1] tails not None, const double[::1] scores not None, int64_t n_chains,
):
    """[parameters, 3]: R-hat, bulk ESS and tail ESS.

    Each line of `draws` holds `n_chains` half-chains end to end, and `order` sorts it. `tails`
    holds its 5% and 95% quantiles.
    """
    cdef int64_t p, i, n = draws.shape[1]
    cdef int side
    cdef double pooled, within, size
    require(n_chains > 1 and n_chains % 2 == 0 and n % n_chains == 0 and n >= 2 * n_chains,
            "count of draws")
    require(order.shape[0] == tails.shape[0] == draws.shape[0] and order.shape[1] == n
            and tails.shape[1] == 2 and scores.shape[0] == 2 * n - 1, "shape")
    require(draws.shape[0] == 0 or 0 <= np.min(order) <= np.max(order) < n, "order")
    result = np.empty((draws.shape[0], 3))
    cdef double[:, ::1] out = result, work = np.zeros((4, n))
    cdef int64_t[::1] folded_order = np.empty(n, "i8")
    cdef double* ordered = &work[0, 0]
    cdef Chains chains = Chains(n_chains, n // n_chains, &work[1, 0], &work[2, 0])
    with nogil:
        for p in range(draws.shape[0]):
            for i in range(n):
                ordered[i] = draws[p, order[p, i]]
            if not ordered[0] < ordered[n - 1]:
                out[p, 0], out[p, 1], out[p, 2] = NAN, n, n
                continue
            normal_scores(ordered, &order[p, 0], &scores[0], chains.values, n)
            pooled = centre(&chains, &within)
            out[p, 0], out[p, 1] = sqrt(pooled / within), effective_size(&chains, pooled, within)
            fold(ordered, &order[p, 0], &work[3, 0], &folded_order[0], n)
            normal_scores(&work[3, 0], &folded_order[0], &scores[0], chains.values, n)
            pooled = centre(&chains, &within)
            out[p, 0] = max(sqrt(pooled / within), out[p, 0])
            for side in range(2):
                for i in range(n):
                    chains.values[i] = draws[p, i] <= tails[p, side]
                pooled = centre(&chains, &within)
                size = effective_size(&chains, pooled, within)
                out[p, 2] = size if side == 0 else min(size, out[p, 2])
    return result
