"""Kernels that visit each item once, between the passes over votes."""

cimport cython
from libc.math cimport INFINITY, erfc

import numpy as np

include "layout.pxi"
include "matrices.pxi"
include "items/system.pxi"
include "items/records.pxi"
include "items/newton.pxi"
include "items/skew.pxi"
include "items/metropolis.pxi"


@cython.final
cdef class Items:
    """The fixed facts of all items. `counts` is [items, most levels].

    Values are [items, size], with size = dims + most levels - 1. A state has, after each value,
    a square root of its covariance. `precisions` [terms, 2, dims + 2, dims + 2] is the prior of the
    items of each term: see `add_quadratic`. An item has that prior with `log_odds`, and
    otherwise its mirror image, in which it points the other way.
    """

    cdef Shape shape
    cdef object arrays
    cdef int32_t last_term
    cdef readonly int64_t n_items
    cdef readonly int size, sums_size, final_sums_size, exact_sums_size
    cdef readonly int log_p_at  # among the exact sums

    def __cinit__(
        self, const int32_t[::1] n_levels not None, const int32_t[::1] medians not None,
        const int8_t[::1] signs not None, const int32_t[::1] terms not None,
        const double[:, ::1] counts not None, int dims, bint shared_slope,
    ):
        cdef int64_t item
        cdef int levels = counts.shape[1]
        self.n_items = n_levels.shape[0]
        require(0 < dims <= MAX_DIMS and 1 < counts.shape[1] <= MAX_SIZE - MAX_DIMS + 1, "shape")
        require(0 < self.n_items == medians.shape[0] == signs.shape[0] == counts.shape[0]
                == terms.shape[0], "count of items")
        require(dims == 1 or not shared_slope, "shape")
        for item in range(self.n_items):
            require(1 < n_levels[item] <= levels, "count of levels")
            require(0 <= medians[item] < n_levels[item] - 1, "median")
            require(terms[item] >= 0, "term")
            self.last_term = max(self.last_term, terms[item])
        self.arrays = n_levels, medians, signs, terms, counts
        self.shape = Shape(
            dims, levels, shared_slope, &n_levels[0], &medians[0], &signs[0], &terms[0],
            &counts[0, 0])
        self.final_sums_size = final_sums_size(dims, levels > 2)
        self.exact_sums_size = exact_sums_size(dims, levels > 2)
        self.log_p_at = log_p_field(dims)
        self.size, self.sums_size = dims + levels - 1, sums_size(dims, levels > 2)

    cdef bint is_by_item(self, const double[:, ::1] sums, int by_slot, int by_item) except -1:
        """Which kind of sums these are, given the width of each."""
        cdef bint found = sums.shape[0] == self.n_items
        require(found or sums.shape[0] == self.n_items * self.shape.levels, "table of sums")
        require(sums.shape[1] == (by_item if found else by_slot), "table of sums")
        return found

    cdef Step step_from(
        self, const double[:, ::1] sums, const double[:, ::1] values,
        const double[:, :, :, ::1] precisions, double log_odds,
    ) except *:
        cdef bint by_item = self.is_by_item(sums, self.exact_sums_size, self.size + 1)
        self.check_prior(values, precisions)
        return Step(
            &self.shape, &sums[0, 0], by_item, &precisions[0, 0, 0, 0], log_odds, NULL, NULL)

    cdef int check_prior(
        self, const double[:, ::1] values, const double[:, :, :, ::1] precisions
    ) except -1:
        require(values.shape[0] == self.n_items and values.shape[1] >= self.size, "array of items")
        return require(precisions.shape[0] > self.last_term and precisions.shape[1] == 2
                       and precisions.shape[2] == precisions.shape[3] == self.shape.d + 2, "prior")

    def records(self, const double[:, ::1] values not None):
        """The records of values (exact) or of states (averaged)."""
        cdef bint averaged = values.shape[1] > self.size
        cdef int d = self.shape.d, levels = self.shape.levels
        cdef int64_t j
        require(values.shape[0] == self.n_items
                and values.shape[1] == self.size + averaged * self.size ** 2, "array of items")
        table = np.zeros((self.n_items * levels, record_size(d, averaged)), "f4")
        cdef float[:, ::1] out = table
        with nogil:
            for j in range(self.n_items):
                if d == 1 and levels == 2:
                    write_records(&self.shape, j, &values[j, 0], &out[0, 0], averaged, 2, 1)
                else:
                    write_records(&self.shape, j, &values[j, 0], &out[0, 0], averaged, levels, d)
        return table

    def newton(
        self, const double[:, ::1] sums not None, const double[:, ::1] values not None,
        const double[:, :, :, ::1] precisions not None, double log_odds, double kept=0.3,
    ):
        """From states, each item's mean, covariance and turned mean after one Newton step.

        A share of the old covariance is `kept`, which moves no fixed point. Without it, an item
        that splits its voters cleanly swings: a wide covariance lets more votes bear on it, and
        they narrow it.
        """
        cdef int d = self.shape.d, levels = self.shape.levels
        cdef int64_t j
        cdef double small[12]
        cdef bint by_item = self.is_by_item(sums, self.sums_size, self.size * (self.size + 1))
        self.check_prior(values, precisions)
        require(values.shape[1] == self.size * (self.size + 1), "state")
        shapes = [self.size], [self.size, self.size], [self.size + 1]
        result = tuple([np.zeros((self.n_items, *shape)) for shape in shapes])
        cdef double[:, ::1] mean = result[0], turned = result[2]
        cdef double[:, :, ::1] covariance = result[1]
        cdef double[::1] work = np.empty(3 * self.size ** 2)
        with nogil:
            for j in range(self.n_items):
                if d == 1 and levels == 2:
                    newton_item(&self.shape, j, &sums[0, 0], by_item, &values[j, 0],
                                &precisions[0, 0, 0, 0], log_odds, kept, &mean[j, 0],
                                &covariance[j, 0, 0], &turned[j, 0], small, 2, 1)
                else:
                    newton_item(&self.shape, j, &sums[0, 0], by_item, &values[j, 0],
                                &precisions[0, 0, 0, 0], log_odds, kept, &mean[j, 0],
                                &covariance[j, 0, 0], &turned[j, 0], &work[0], levels, d)
        return result

    def turn(
        self, const double[:, ::1] values not None, const double[:, :, :, ::1] precisions not None,
        double log_odds, const double[::1] uniforms=None,
    ):
        """Each item's values times its direction, and that direction: its mean, or a draw."""
        cdef int a, size, d = self.shape.d
        cdef int64_t j
        cdef double direction
        cdef double force[MAX_SIZE]
        self.check_prior(values, precisions)
        cdef bint drawn = uniforms is not None
        require(not drawn or uniforms.shape[0] == self.n_items, "noise")
        result = np.zeros((self.n_items, self.size + 1))
        cdef double[:, ::1] turned = result
        with nogil:
            for j in range(self.n_items):
                size = d + self.shape.n_levels[j] - 1
                prior_force(precisions_of(&self.shape, &precisions[0, 0, 0, 0], j, d), force,
                            size, d)
                direction = mean_direction(log_odds / 2 + dot(force, &values[j, 0], size))
                if drawn:
                    direction = 1 if 2 * uniforms[j] < 1 + direction else -1
                for a in range(size):
                    turned[j, a] = direction * values[j, a]
                turned[j, self.size] = direction
        return result

    def widen(
        self, const double[:, ::1] final_sums not None, const double[:, ::1] states not None,
        double[:, :, ::1] covariance not None,
    ):
        """Add to each item's covariance what its skewness hides."""
        cdef int64_t j, levels = self.shape.levels, size = self.size
        require(tuple(final_sums.shape)[:2] == (self.n_items * levels, self.final_sums_size),
                "table of sums")
        require(tuple(states.shape)[:2] == (self.n_items, size * (size + 1)), "state")
        require(tuple(covariance.shape)[:3] == (self.n_items, size, size), "array of covariances")
        cdef double[::1] work = np.empty(3 * size * size)
        with nogil:
            for j in range(self.n_items):
                widen_item(&final_sums[j * levels, self.sums_size], self.shape.n_levels[j],
                           self.final_sums_size, &states[j, 0], &covariance[j, 0, 0], &work[0],
                           size, self.shape.d)

    def log_posteriors(
        self, const double[:, ::1] sums not None, const double[:, ::1] values not None,
        const double[:, :, :, ::1] precisions not None, double log_odds,
    ):
        """Of each item, less a constant, given the exact sums at these values."""
        cdef int64_t j
        cdef double gradient[MAX_SIZE]
        cdef Step step = self.step_from(sums, values, precisions, log_odds)
        cdef double[::1] out = np.empty(self.n_items)
        with nogil:
            for j in range(self.n_items):
                out[j] = log_posterior(&step, j, &values[j, 0], gradient, self.shape.n_levels[j],
                                       self.shape.levels, self.shape.d)
        return np.asarray(out)

    def propose(
        self, const double[:, ::1] sums not None, const double[:, ::1] values not None,
        const double[:, :, :, ::1] precisions not None, double log_odds,
        const double[:, :, ::1] curvature not None, const double[::1] step_sizes not None,
        const double[::1] normals not None,
    ):
        """A proposal for each item, and a memo for `accept`. A memo's first column is the forward
        half of the log Metropolis ratio."""
        cdef int d = self.shape.d, levels = self.shape.levels, size = self.size
        cdef int64_t j, count = self.n_items
        cdef double small[4]
        cdef Step step = self.step_from(sums, values, precisions, log_odds)
        require(step_sizes.shape[0] == count and normals.shape[0] == count * size, "noise")
        require(tuple(curvature.shape)[:3] == (count, size, size), "curvature")
        result = np.zeros((count, size)), np.empty((count, 1 + size + size * size))
        cdef double[:, ::1] proposal = result[0], memo = result[1]
        cdef double[::1] work = np.empty(size * size)
        step.curvature, step.step_sizes = &curvature[0, 0, 0], &step_sizes[0]
        with nogil:
            for j in range(count):
                if size == 2:
                    memo[j, 0] = propose_item(
                        &step, j, &values[j, 0], &normals[j * 2], &proposal[j, 0],
                        &memo[j, 3], &memo[j, 1], small, 2, 1)
                else:
                    memo[j, 0] = propose_item(
                        &step, j, &values[j, 0], &normals[j * size], &proposal[j, 0],
                        &memo[j, 1 + size], &memo[j, 1], &work[0], levels, d)
        return result

    def accept(
        self, const double[:, ::1] sums not None, double[:, ::1] values not None,
        const double[:, :, :, ::1] precisions not None, double log_odds,
        const double[::1] step_sizes not None, const double[:, ::1] proposal not None,
        const double[:, ::1] memo not None, const double[::1] exponentials not None,
        uint8_t[::1] accepted_out not None,
    ):
        """Given the sums at the proposals, copy those that pass into `values`."""
        cdef int k, d = self.shape.d, levels = self.shape.levels, size = self.size
        cdef int64_t j
        cdef double back
        cdef double work[MAX_SIZE]
        cdef Step step = self.step_from(sums, values, precisions, log_odds)
        self.check_prior(proposal, precisions)
        require(self.n_items == step_sizes.shape[0] == memo.shape[0] == exponentials.shape[0]
                == accepted_out.shape[0] and memo.shape[1] == 1 + size + size * size, "memo")
        step.step_sizes = &step_sizes[0]
        with nogil:
            for j in range(self.n_items):
                if size == 2:
                    back = reverse_item(
                        &step, j, &proposal[j, 0], &memo[j, 3], &memo[j, 1], work, 2, 1)
                else:
                    back = reverse_item(
                        &step, j, &proposal[j, 0], &memo[j, 1 + size], &memo[j, 1], work, levels, d)
                accepted_out[j] = back - memo[j, 0] > -exponentials[j]
                for k in range(size):
                    values[j, k] = proposal[j, k] if accepted_out[j] else values[j, k]
