"""Follows and counts: sums over the stored cells, and between rows and a lattice.

A row is a normal over (theta, intercept), as the five lines of `normals`: the two means, the
variance of theta, the covariance, and the variance of the intercept. With two lines it is a point.
Every index is checked where it is used.
"""

from libc.math cimport exp, floor, sqrt

include "layout.pxi"

ctypedef fused response:
    uint8_t
    int32_t

cdef enum:
    STENCIL = 6  # nodes along each axis
    MOST_COLUMNS = 24

NODES_BESIDE = STENCIL // 2

cdef struct Axis:
    double origin
    double per_step  # 0 for an intercept that only multiplies, by its exponential
    Py_ssize_t count

cdef struct Stencil:
    Py_ssize_t first
    int width
    double weights[STENCIL]

cdef struct Rule:
    int count
    double theta[4]
    double intercept[4]
    double weight[4]


def multiply(
    const int64_t[::1] offsets,
    const int32_t[::1] items,
    const response[::1] values,
    double[::1] by_item,
    double[::1] by_row,
    bint is_transposed,
):
    """Add responses @ by_item to `by_row` or, transposed, by_row @ responses to `by_item`."""
    require(offsets.shape[0] == by_row.shape[0] + 1, "offsets")
    require(items.shape[0] == values.shape[0], "values")
    cdef Py_ssize_t row, i
    cdef uint32_t n_items = min(by_item.shape[0], 2**31 - 1), item
    cdef bint is_sound = True
    cdef double x
    with nogil:
        for row in range(by_row.shape[0]):
            if offsets[row] < 0 or offsets[row + 1] > items.shape[0]:
                is_sound = False
                break
            x = by_row[row]
            for i in range(offsets[row], offsets[row + 1]):
                item = <uint32_t>items[i]
                if item >= n_items:
                    is_sound = False
                elif is_transposed:
                    by_item[item] += values[i] * x
                else:
                    x += values[i] * by_item[item]
            by_row[row] = x
    require(is_sound, "items")


cdef inline bint locate(const Axis* axis, double x, Stencil* at) noexcept nogil:
    """Lagrange's weights of the nodes around x. False if they are not all there."""
    if axis.per_step == 0:
        at.first, at.width, at.weights[0] = 0, 1, exp(x)
        return axis.count > 0
    cdef double place = (x - axis.origin) * axis.per_step
    if not (place >= 2 and place < axis.count - 3):
        return False
    cdef double t = place - floor(place)
    cdef double outer = (t + 2) * (t - 3), middle = (t + 1) * (t - 2), inner = t * (t - 1)
    at.first, at.width = <Py_ssize_t>place - 2, STENCIL
    at.weights[0] = (t - 3) * middle * inner * (-1.0 / 120)
    at.weights[1] = outer * (t - 2) * inner * (1.0 / 24)
    at.weights[2] = outer * middle * (t - 1) * (-1.0 / 12)
    at.weights[3] = outer * middle * t * (1.0 / 12)
    at.weights[4] = outer * (t + 1) * inner * (-1.0 / 24)
    at.weights[5] = (t + 2) * middle * inner * (1.0 / 120)
    return True


cdef inline void cubature(
    const double* x, Py_ssize_t stride, bint is_point, Rule* rule
) noexcept nogil:
    """Gauss-Hermite's three points in theta, with the middle one parted along the intercept.
    None lies further out than sqrt(3) SDs on either axis."""
    rule.count, rule.theta[0], rule.intercept[0], rule.weight[0] = 1, x[0], x[stride], 1
    if is_point:
        return
    cdef double out = sqrt(3 * x[2 * stride]), rate = x[3 * stride] / x[2 * stride]
    cdef double up = sqrt(1.5 * max(x[4 * stride] - rate * x[3 * stride], 0.0))
    cdef int k
    rule.count = 4
    for k in range(2):
        rule.theta[k], rule.intercept[k] = x[0] + out, x[stride] + rate * out
        rule.theta[k + 2], rule.intercept[k + 2] = x[0], x[stride] + up
        rule.weight[k], rule.weight[k + 2] = 1.0 / 6, 1.0 / 3
        out, up = -out, -up


def transfer(
    double[:, :, ::1] table,
    const double[::1] origins,
    const double[::1] steps,
    const double[:, ::1] normals,
    double[:, ::1] by_row,
    bint is_transposed,
):
    """Add each row's average of `table` [intercepts, thetas, columns] to `by_row` [columns, rows]
    or, transposed, spread `by_row` over the table. Origins and steps are of theta, then intercept.
    """
    cdef Py_ssize_t n_rows = normals.shape[1], width = table.shape[2], row, c
    require(origins.shape[0] == 2 and steps.shape[0] == 2 and steps[0] > 0, "steps")
    require(normals.shape[0] == 2 or normals.shape[0] == 5, "normals")
    require(0 < width <= MOST_COLUMNS and by_row.shape[0] == width, "table")
    require(by_row.shape[1] == n_rows, "by_row")
    cdef Axis across = Axis(origins[0], 1 / steps[0], table.shape[1])
    cdef Axis down = Axis(origins[1], 1 / steps[1] if steps[1] else 0, table.shape[0])
    cdef Stencil of_theta, of_intercept
    cdef Rule rule
    cdef double line[STENCIL * MOST_COLUMNS]
    cdef double weight
    cdef double* nodes
    cdef int point, i, k
    cdef bint is_inside = True
    with nogil:
        for row in range(n_rows):
            cubature(&normals[0, row], n_rows, normals.shape[0] == 2, &rule)
            for point in range(rule.count):
                if not (locate(&across, rule.theta[point], &of_theta)
                        and locate(&down, rule.intercept[point], &of_intercept)):
                    is_inside = False
                    continue
                # The nodes of one intercept are adjacent, so the long loops run over those.
                for k in range(STENCIL):
                    for c in range(width):
                        line[k * width + c] = (
                            of_theta.weights[k] * by_row[c, row] if is_transposed else 0)
                for i in range(of_intercept.width):
                    nodes = &table[of_intercept.first + i, of_theta.first, 0]
                    weight = rule.weight[point] * of_intercept.weights[i]
                    if is_transposed:
                        for c in range(STENCIL * width):
                            nodes[c] += weight * line[c]
                    else:
                        for c in range(STENCIL * width):
                            line[c] += weight * nodes[c]
                if is_transposed:
                    continue
                for c in range(width):
                    weight = 0
                    for k in range(STENCIL):
                        weight += of_theta.weights[k] * line[k * width + c]
                    by_row[c, row] += weight
    require(is_inside, "lattice")
