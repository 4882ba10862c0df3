"""The compiled loops of the check of pairs, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sqlirt.checks.kernels import _replicates


def floats(*shape, seed=2_000_000):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def test_levels_have_the_noise_of_the_table_and_no_item_shares_it():
    noise = ((np.arange(_replicates.NOISES) + 0.5) / _replicates.NOISES).astype(np.float32)
    latent, levels = np.zeros((2, 40_001), np.float32), np.empty((2, 40_001), np.uint8)
    thresholds = np.array([[0.2, 0.7], [0.5, np.inf]], np.float32)
    _replicates.draw_levels(latent, thresholds, noise, 2_000_000, levels)
    assert_array_equal(levels, (latent[..., None] > thresholds[:, None]).sum(2))
    assert_allclose(np.bincount(levels[0]) / 40_001, [0.2, 0.5, 0.3], atol=0.01)
    neighbours = np.corrcoef([latent[0, 1:], latent[0, :-1], latent[1, 1:]])
    assert_allclose(neighbours, np.eye(3), atol=0.02)
    assert latent.min() > 0


@pytest.mark.parametrize("rank", [1, 3])
def test_a_tally_has_the_sums_and_the_ends(rank):
    drawn, observed, sums = floats(9, 11), floats(11, seed=2_000_001), np.zeros((2, 11), np.float32)
    lowest = np.full((rank, 11), np.inf, np.float32)
    highest = -lowest
    for line in drawn:
        _replicates.tally(line, observed, sums, lowest, highest)
    assert_allclose(sums, [((drawn - observed) ** k).sum(0) for k in (1, 2)], atol=1e-4)
    assert_array_equal(lowest, np.sort(drawn, 0)[:rank])
    assert_array_equal(highest, np.sort(drawn, 0)[::-1][:rank])


@pytest.mark.parametrize("widest", [0, 1, 2])
@pytest.mark.parametrize("columns", [1, 8, 13])
def test_every_build_counts_the_bits_that_items_share(widest, columns):
    rng = np.random.default_rng(2_000_000)
    a, b = (rng.integers(1 << 64, size=(3, 16), dtype=np.uint64) for _ in range(2))
    shared = np.empty((5, columns), np.float32)
    _replicates.overlaps(a, b, shared, widest)
    assert_array_equal(shared, np.bitwise_count(a[:, :5, None] & b[:, None, :columns]).sum(0))
    for wrong in (b[1:], b[:, 1:].copy(), b[:, :0].copy()):
        with pytest.raises(ValueError, match="differ in shape"):
            _replicates.overlaps(a, wrong, shared, widest)


def test_arrays_of_another_shape_are_refused():
    noise, levels = floats(_replicates.NOISES), np.empty((2, 3), np.uint8)
    calls = {
        _replicates.draw_levels: [floats(2, 3), floats(2, 1), noise, 0, levels],
        _replicates.correlate: [floats(2, 3) for _ in range(6)],
        _replicates.tally: [floats(3), floats(3), floats(2, 3), floats(2, 3), floats(2, 3)],
    }
    for kernel, arguments in calls.items():
        kernel(*arguments)
        for at in (at for at, each in enumerate(arguments) if isinstance(each, np.ndarray)):
            with pytest.raises(ValueError, match="differ in shape"):
                kernel(*arguments[:at], arguments[at][1:], *arguments[at + 1 :])
