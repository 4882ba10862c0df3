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
    a square root of its covariance. `forms` [terms, 2, dims + 2, dims + 2] is the prior of the
    items of each term: see `add_form`. An item has that prior with `log_odds`, and otherwise its
    mirror image, in which it points the other way.
    """

    cdef Shape shape
    cdef object arrays
    cdef int32_t last_term
    cdef readonly int64_t n_items
    cdef readonly int size, sums_size, final_sums_size, exact_sums_size

    def __cinit__(
        self, const int32_t[::1] n_levels not None, const int32_t[::1] anchors not None,
        const int8_t[::1] signs not None, const int32_t[::1] terms not None,
        const double[:, ::1] counts not None, int dims, bint shared_slope,
    ):
        cdef int64_t item
        cdef int levels = counts.shape[1]
        self.n_items = n_levels.shape[0]
        require(0 < dims <= MAX_DIMS and 1 < counts.shape[1] <= MAX_SIZE - MAX_DIMS + 1, "shape")
        require(0 < self.n_items == anchors.shape[0] == signs.shape[0] == counts.shape[0]
                == terms.shape[0], "count of items")
        require(dims == 1 or not shared_slope, "shape")
        for item in range(self.n_items):
            require(1 < n_levels[item] <= levels, "count of levels")
            require(0 <= anchors[item] < n_levels[item] - 1, "anchor")
            require(terms[item] >= 0, "term")
            self.last_term = max(self.last_term, terms[item])
        self.arrays = n_levels, anchors, signs, terms, counts
        self.shape = Shape(
            dims, levels, shared_slope, &n_levels[0], &anchors[0], &signs[0], &terms[0],
            &counts[0, 0])
        self.final_sums_size = final_sums_size(dims, levels > 2)
        self.exact_sums_size = exact_sums_size(dims, levels > 2)
        self.size, self.sums_size = dims + levels - 1, sums_size(dims, levels > 2)

    cdef int check(
        self, const double[:, ::1] sums, int width, const double[:, ::1] values,
        const double[:, :, :, ::1] forms,
    ) except -1:
        require(sums.shape[0] == self.n_items * self.shape.levels and sums.shape[1] == width,
                "table of sums")
        return self.check_prior(values, forms)

    cdef int check_prior(
        self, const double[:, ::1] values, const double[:, :, :, ::1] forms
    ) except -1:
        require(values.shape[0] == self.n_items and values.shape[1] >= self.size, "array of items")
        return require(forms.shape[0] > self.last_term and forms.shape[1] == 2
                       and forms.shape[2] == forms.shape[3] == self.shape.d + 2, "prior")

    def records(self, const double[:, ::1] values not None):
        """The records of values (exact) or of states (blurred)."""
        cdef bint blurred = values.shape[1] > self.size
        cdef int d = self.shape.d, levels = self.shape.levels
        cdef int64_t j
        require(values.shape[0] == self.n_items
                and values.shape[1] == self.size + blurred * self.size ** 2, "array of items")
        table = np.zeros((self.n_items * levels, record_size(d, blurred)), "f4")
        cdef float[:, ::1] out = table
        with nogil:
            for j in range(self.n_items):
                if d == 1 and levels == 2:
                    write_records(&self.shape, j, &values[j, 0], &out[0, 0], blurred, 2, 1)
                else:
                    write_records(&self.shape, j, &values[j, 0], &out[0, 0], blurred, levels, d)
        return table

    def newton(
        self, const double[:, ::1] sums not None, const double[:, ::1] values not None,
        const double[:, :, :, ::1] forms not None, double log_odds, double kept=0.3,
    ):
        """From states, each item's mean, covariance and turned mean after one Newton step.

        A share of the old covariance is `kept`. Without it, an item that splits its voters
        cleanly swings: a wide covariance blurs in more votes, which narrow it.
        """
        cdef int d = self.shape.d, levels = self.shape.levels
        cdef int64_t j
        cdef double small[12]
        self.check(sums, self.sums_size, values, forms)
        require(values.shape[1] == self.size * (self.size + 1), "state")
        shapes = [self.size], [self.size, self.size], [self.size + 1]
        result = tuple([np.zeros((self.n_items, *shape)) for shape in shapes])
        cdef double[:, ::1] mean = result[0], turned = result[2]
        cdef double[:, :, ::1] covariance = result[1]
        cdef double[::1] work = np.empty(3 * self.size ** 2)
        with nogil:
            for j in range(self.n_items):
                if d == 1 and levels == 2:
                    newton_item(&self.shape, j, &sums[0, 0], &values[j, 0], &forms[0, 0, 0, 0],
                                log_odds, kept, &mean[j, 0], &covariance[j, 0, 0], &turned[j, 0],
                                small, 2, 1)
                else:
                    newton_item(&self.shape, j, &sums[0, 0], &values[j, 0], &forms[0, 0, 0, 0],
                                log_odds, kept, &mean[j, 0], &covariance[j, 0, 0], &turned[j, 0],
                                &work[0], levels, d)
        return result

    def turn(
        self, const double[:, ::1] values not None, const double[:, :, :, ::1] forms not None,
        double log_odds, const double[::1] uniforms=None,
    ):
        """Each item's values times its direction, and that direction: its mean, or a draw."""
        cdef int a, size, d = self.shape.d
        cdef int64_t j
        cdef double direction
        cdef double force[MAX_SIZE]
        self.check_prior(values, forms)
        cdef bint drawn = uniforms is not None
        require(not drawn or uniforms.shape[0] == self.n_items, "noise")
        result = np.zeros((self.n_items, self.size + 1))
        cdef double[:, ::1] turned = result
        with nogil:
            for j in range(self.n_items):
                size = d + self.shape.n_levels[j] - 1
                prior_force(forms_of(&self.shape, &forms[0, 0, 0, 0], j, d), force, size, d)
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
        const double[:, :, :, ::1] forms not None, double log_odds,
    ):
        """Of each item, less a constant, given the exact sums at these values."""
        cdef int64_t j
        cdef double gradient[MAX_SIZE]
        self.check(sums, self.exact_sums_size, values, forms)
        cdef Step step = Step(&self.shape, &sums[0, 0], &forms[0, 0, 0, 0], log_odds, NULL, NULL)
        cdef double[::1] out = np.empty(self.n_items)
        with nogil:
            for j in range(self.n_items):
                out[j] = log_posterior(&step, j, &values[j, 0], gradient, self.shape.n_levels[j],
                                       self.shape.levels, self.shape.d)
        return np.asarray(out)

    def propose(
        self, const double[:, ::1] sums not None, const double[:, ::1] values not None,
        const double[:, :, :, ::1] forms not None, double log_odds,
        const double[:, :, ::1] curvature not None, const double[::1] strides not None,
        const double[::1] normals not None,
    ):
        """A proposal for each item, and a memo for `accept`. A memo's first column is the forward
        half of the log Metropolis ratio."""
        cdef int d = self.shape.d, levels = self.shape.levels, size = self.size
        cdef int64_t j, count = self.n_items
        cdef double small[4]
        self.check(sums, self.exact_sums_size, values, forms)
        require(strides.shape[0] == count and normals.shape[0] == count * size, "noise")
        require(tuple(curvature.shape)[:3] == (count, size, size), "curvature")
        result = np.zeros((count, size)), np.empty((count, 1 + size + size * size))
        cdef double[:, ::1] proposal = result[0], memo = result[1]
        cdef double[::1] work = np.empty(size * size)
        cdef Step step = Step(
            &self.shape, &sums[0, 0], &forms[0, 0, 0, 0], log_odds, &curvature[0, 0, 0],
            &strides[0])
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
        const double[:, :, :, ::1] forms not None, double log_odds,
        const double[::1] strides not None, const double[:, ::1] proposal not None,
        const double[:, ::1] memo not None, const double[::1] exponentials not None,
        uint8_t[::1] accepted_out not None,
    ):
        """Given the sums at the proposals, copy those that pass into `values`."""
        cdef int k, d = self.shape.d, levels = self.shape.levels, size = self.size
        cdef int64_t j
        cdef double back
        cdef double work[MAX_SIZE]
        self.check(sums, self.exact_sums_size, values, forms)
        self.check(sums, self.exact_sums_size, proposal, forms)
        require(self.n_items == strides.shape[0] == memo.shape[0] == exponentials.shape[0]
                == accepted_out.shape[0] and memo.shape[1] == 1 + size + size * size, "memo")
        cdef Step step = Step(
            &self.shape, &sums[0, 0], &forms[0, 0, 0, 0], log_odds, NULL, &strides[0])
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
