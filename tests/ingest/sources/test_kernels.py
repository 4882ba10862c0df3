"""The kernels index by data, so any input must give a result or a `ValueError`."""

from contextlib import suppress
from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sqlirt.ingest.kernels import _distinct, _sorting
from sqlirt.ingest.kernels._connectivity import Blocks, Clusters
from sqlirt.ingest.kernels._differences import match_votes


def components(records, n_items):
    pairs = np.array([(0, 0), *(pair for items in records for pair in combinations(items, 2))])
    graph = coo_array((np.ones(len(pairs)), pairs.T), shape=(n_items, n_items))
    return connected_components(graph, directed=False)[1]


def together(labels):
    return labels[:, None] == labels


def packed(records):
    return np.cumsum([0, *map(len, records)]), np.concatenate(records).astype(np.int32)


@pytest.mark.parametrize("seed", range(10))
def test_clusters_outlast_the_loss_of_any_subject(seed):
    rng = np.random.default_rng(seed)
    records = [np.unique(rng.integers(0, 12, rng.integers(1, 5))) for _ in range(12)]
    clusters = Clusters(12)
    clusters.merge(*packed(records), 2)
    firm = together(clusters.roots())
    for lost in range(12):
        assert together(components(records[:lost] + records[lost + 1 :], 12))[firm].all()
    clusters.merge(*packed(records), 1)
    np.testing.assert_array_equal(together(clusters.roots()), together(components(records, 12)))


@pytest.mark.parametrize("seed", range(20))
def test_blocks_meet_at_the_items_whose_loss_parts_the_rest(seed):
    rng = np.random.default_rng(seed)
    names = rng.permutation(14)
    records = [np.sort(names[[item, rng.integers(item)]]) for item in range(1, 14)]
    records += [np.unique(rng.integers(0, 14, 3)) for _ in range(seed % 4)]
    records = [records[place] for place in rng.permutation(len(records))]
    clusters = Clusters(14)
    clusters.merge(*packed(records), 1)
    blocks = Blocks(clusters)
    blocks.merge(*packed(records))
    block_of, above = blocks.members()
    for item in range(14):
        edges = [edge for edge in range(1, 14) if item in (edge, above[edge])]
        rest = components([items[items != item] for items in records], 14)
        assert len(set(block_of[edges])) == len(set(rest)) - 1


def test_no_input_reaches_outside_an_array():
    rng = np.random.default_rng(0)

    def noise(kind):
        values = np.sort(rng.integers(0, 4, rng.choice([0, 3, 4, 4, 4, 4, 4, 5]))).astype(kind)
        if len(values) and rng.random() < 0.15:
            limits = np.iinfo(kind)
            values[rng.integers(len(values))] = rng.choice([limits.min, limits.max, 4, 5])
        return values

    def blocks():
        clusters = Clusters(4)
        clusters.merge(np.array([0, 4]), np.arange(4, dtype=np.int32), 1)
        return Blocks(clusters)

    i8, i32, i64 = np.uint8, np.int32, np.int64
    calls = [
        (_distinct.append_digit, i32, i64, -3, 7),
        (_distinct.number_in_range, i32, 4),
        (_distinct.number_by_hash, i64, i32),
        (_sorting.look_up, i32, i32, i32),
        (_sorting.tally, i32, 4),
        (_sorting.scatter, i32, i64, i64),
        (_sorting.scatter, i32, i64, i32, i32),
        (_sorting.rises_by_line, i32, i32, 4),
        (_sorting.deduplicate, i64, i32, i64, i32, i8, i64, np.zeros((1, 2), i64)),
        (_sorting.mark_neighbours, i64, i32, i8, i8),
        (_sorting.count_by_term, i64, i32, i32, i64, i32, 4),
        (_sorting.decode, i64, i32, i32, i8),
        (lambda *given: Clusters(4).merge(*given), i64, i32, 2),
        (lambda *given: blocks().merge(*given), i64, i32),
    ]
    for kernel, *kinds in calls:
        passed = 0
        for _ in range(300):
            with suppress(ValueError):
                kernel(*(noise(kind) if isinstance(kind, type) else kind for kind in kinds))
                passed += 1
        assert 0 < passed < 300, kernel


@pytest.mark.parametrize("seed", range(10))
def test_votes_are_matched_with_those_of_a_base_in_any_order(seed):
    rng = np.random.default_rng(seed)
    votes = np.unique(rng.integers(0, 5, (rng.integers(20), 2), np.int32), axis=0)
    base = rng.integers(-1, 7, (30, 2), np.int32)
    new_point, new_answer = (rng.permutation(np.arange(-1, 5, dtype=np.int32)) for _ in "pa")
    is_added, is_removed = np.ones(len(votes), bool), np.zeros(len(base), bool)
    offsets = np.searchsorted(votes[:, 0], np.arange(1, 5))  # of the points 1 to 3
    numbers = new_point, new_answer
    match_votes(offsets, votes[:, 1].copy(), 1, *base.T.copy(), *numbers, is_added, is_removed)
    before = [
        (new_point[p], new_answer[a]) if 0 <= p < 6 and 0 <= a < 6 else (-1, -1) for p, a in base
    ]
    after = [*map(tuple, votes)]
    assert is_added.tolist() == [vote not in before or not 1 <= vote[0] <= 3 for vote in after]
    assert is_removed.tolist() == [
        1 <= p <= 3 and a >= 0 and (p, a) not in after for p, a in before
    ]
