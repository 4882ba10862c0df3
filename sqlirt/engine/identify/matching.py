"""Puts a new fit on the scale of an earlier one, through the rows and items that they share."""

from collections.abc import Callable

import numpy as np

from sqlirt.data import Previous, ScaleMap
from sqlirt.data.pages import summed
from sqlirt.engine.arrays import Array, diagonal, nearest_rotation, with_one
from sqlirt.engine.identify.affine import Affine

# In units of one precise observation. It decides only what the shared parts leave open.
_RIDGE = 1.0
# The correlation between the errors of two slopes, which lean on one prior. Taken as independent,
# a divided chamber's items outvote its members, and a change of prior moves every score by a tenth.
# It was set by trial on the weekly replay of a Senate, which the service's tests run.
_COMMON_ERROR = 0.1


def map_to(previous: Previous, theta: Array, scale: Affine, items: Array) -> ScaleMap:
    """Weighted least squares for `back` and `offset` in

        new theta = old theta @ back + offset
        old beta  = new beta @ back'
        old tau   = new tau - new beta . offset

    Further votes move an estimate by something that the old one cannot predict, so regressing
    new on old is unbiased, where matching spreads would shrink the scale with every refresh.

    The items are on `scale` already, and `theta` is put on it.
    """
    dims = theta.shape[1]
    shared = ~np.isnan(previous.beta[:, 0])

    def over_rows(terms: Callable[[Array, Array, Array], Array]) -> Array:
        """The sum over the shared rows, given their old variance, (old theta, 1) and new theta."""

        def of_slice(old: Array, old_sd: Array, new: Array) -> Array:
            rows = ~np.isnan(old[:, 0])
            variance = np.square(old_sd[rows]).mean(1) + 1e-6
            return terms(variance, with_one(old[rows]), scale.rows(new[rows]))

        return np.asarray(summed(of_slice, previous.theta, previous.theta_sd, theta))

    def products(weights: Array, old: Array, new: Array) -> Array:
        return np.einsum("r,ra,rb->ab", weights, old, np.c_[old, new])

    n_rows, variances = over_rows(lambda variance, *_: np.array([len(variance), variance.sum()]))
    counts = int(n_rows), int(shared.sum())
    if previous.settles:
        sums = over_rows(lambda variance, *rest: products(np.ones_like(variance), *rest))
        means = sums[:dims, dims] / max(n_rows, 1)
        agreement = np.diag(sums[:dims, dims + 1 :]) - means * sums[dims, dims + 1 :]
        return ScaleMap(np.diag(np.where(agreement < 0, -1.0, 1)), np.zeros(dims), *counts)

    # The best placed, such as those beside a gap, err together, and must not decide alone.
    least = variances / max(n_rows, 1)
    sums = over_rows(lambda variance, *rest: products(1 / np.maximum(variance, least), *rest))
    old_beta, beta = previous.beta[shared], items[shared, :dims]
    # A shared slope's SD is that of one parameter, which all the items repeat.
    is_one_slope = shared.any() and np.ptp(np.abs(old_beta)) < 1e-6
    repeats = 1 + max(len(beta) - 1, 0) * (1 if is_one_slope else _COMMON_ERROR)
    item_weights = 1 / (np.square(previous.beta_sd[shared]).mean(1) * repeats + 1e-6)
    tau_change = np.nanmean(items[shared, dims:] - previous.tau[shared], axis=1)

    # The unknowns are [dims + 1, dims]: `back` above `offset`.
    row_gram, right = np.split(sums, [dims + 1], axis=1)
    slope_gram = np.einsum("j,ja,jb->ab", item_weights, beta, beta)
    right[:dims] += np.einsum("j,ja,jb->ab", item_weights, old_beta, beta)
    right[dims] += np.einsum("j,j,jb->b", item_weights, tau_change, beta)
    right[:dims] += _RIDGE * nearest_rotation(right[:dims])
    gram = np.kron(row_gram, np.eye(dims)) + np.kron(np.eye(dims + 1), slope_gram)
    diagonal(gram)[:] += _RIDGE
    solution = np.linalg.solve(gram, right.ravel()).reshape(dims + 1, dims)
    matrix = np.linalg.inv(solution[:dims])
    return ScaleMap(matrix, -solution[dims] @ matrix, *counts)
