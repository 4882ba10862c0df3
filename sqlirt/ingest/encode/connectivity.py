"""Refuses votes whose groups cannot be put on one scale.

A subject counts once however many terms it has, since a career connects its terms. A cheap
union-find over the items proposes the groups. Maximum flow and biconnected components then test
them exactly, so a sparse design is never refused merely for being sparse.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from sqlirt.data import Dataset, SparseVotes
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.encode.blocks import BLOCK_VOTES
from sqlirt.ingest.encode.encoding import Counts, Indices
from sqlirt.ingest.kernels import _sorting
from sqlirt.ingest.kernels._connectivity import Blocks, Clusters

# A smaller group has no scale of its own to confuse with the others'.
_FEWEST_ITEMS = 3
_FEWEST_SUBJECTS = 4

# Bounds on the search for weak connections, which keep its time and memory below those of the fit.
_MOST_PASSES = 4
_MOST_GROUPS_TRIED = 64
_MOST_EDGES = 1_000_000  # summed over the groups that are tried

_REMEDY = "Fit each group apart, with by (a column such as the chamber) or where"


def check_connectivity(dataset: Dataset, row_starts: Counts, bridges: int) -> None:
    """`row_starts` has each subject's first row, and the end."""
    graph = _Graph(dataset, row_starts)
    clusters = Clusters(graph.n_items)
    for _ in range(_MOST_PASSES):
        before = clusters.count
        graph.merge(clusters, bridges)
        dense = clusters.roots()
        if clusters.count == before or np.count_nonzero(np.bincount(dense) >= _FEWEST_ITEMS) < 2:
            break
        clusters.restart()
    graph.merge(clusters, 1)
    if clusters.count > 1:
        raise SqlirtError(
            f"The votes fall into {clusters.count:,} unconnected groups with no item in common, "
            f"which cannot be compared: {graph.describe(clusters.roots())}. {_REMEDY}."
        )
    if bridges > 1:
        _check_shared_subjects(graph, dense, bridges)
        _check_shared_item(graph, Blocks(clusters))


class _Graph:
    def __init__(self, dataset: Dataset, row_starts: Counts) -> None:
        self._dataset, self._row_starts = dataset, row_starts
        self.n_items = len(dataset.items)
        self.item_votes = dataset.items["n_votes"].to_numpy()

    def passes(self) -> Iterator[tuple[int, Counts, Indices]]:
        """For each run of subjects: its first subject, its subjects' offsets, and their items."""
        votes, starts = self._dataset.votes, self._row_starts
        if isinstance(votes, SparseVotes):
            offsets = votes.offsets[starts]
            cuts = np.searchsorted(offsets, np.arange(0, votes.n_votes, BLOCK_VOTES))
            for first, end in pairwise(np.unique(np.append(cuts, len(offsets) - 1)).tolist()):
                items = votes.items[offsets[first] : offsets[end]]
                yield first, offsets[first : end + 1] - offsets[first], items
            return
        for piece in votes:
            first, end = np.searchsorted(starts, [piece.first_row, piece.first_row + piece.n_rows])
            loaded = piece.load()
            yield first, loaded.offsets[starts[first : end + 1] - piece.first_row], loaded.items

    def merge(self, clusters: Clusters, witnesses: int) -> None:
        if clusters.count == 1:
            return
        for _, offsets, items in self.passes():
            clusters.merge(offsets, items, witnesses)
            if clusters.count == 1:
                return

    def spanning(self, cluster_of: Indices) -> tuple[Counts, Counts] | None:
        """The distinct pairs of subject and cluster, for subjects that are in several clusters.

        None says that there are too many.
        """
        pairs = []
        for first, offsets, items in self.passes():
            clusters = _sorting.look_up(cluster_of, items)
            steps = np.flatnonzero(clusters[1:] != clusters[:-1]) + 1
            subjects = np.searchsorted(offsets, steps, side="right") - 1
            is_within = offsets[subjects] != steps
            codes = (first + subjects[is_within]) * self.n_items
            ends = [codes + clusters[steps[is_within] - back] for back in (0, 1)]
            pairs.append(np.unique(np.concatenate(ends)))
            if sum(map(len, pairs)) > _MOST_EDGES:
                return None
        return np.divmod(np.concatenate(pairs), self.n_items)

    def subject_keys(self, subjects: Counts) -> pl.Series:
        return self._dataset.rows["subject"].gather(self._row_starts[subjects])

    def item_keys(self, items: Counts) -> pl.Series:
        return self._dataset.items["item"].gather(items)

    def describe(self, group_of: Indices) -> str:
        """The largest groups. A subject counts in its items' group, unless it is in two."""
        groups = []
        for _, offsets, items in self.passes():
            of_vote = _sorting.look_up(group_of, items)
            highest = np.maximum.reduceat(of_vote, offsets[:-1])
            lowest = np.minimum.reduceat(np.where(of_vote < 0, self.n_items, of_vote), offsets[:-1])
            groups.append(np.where(lowest == highest, highest, -1))
        subject_groups = np.concatenate(groups)
        sizes = np.bincount(subject_groups + 1, minlength=group_of.max() + 2)[1:]
        largest = np.argsort(-sizes, kind="stable")[: len(np.unique(group_of[group_of >= 0]))]
        texts = []
        for group in largest[:4]:
            members, own = (np.flatnonzero(of == group) for of in (subject_groups, group_of))
            texts.append(
                f"{len(members):,} subject(s) (such as {listed(self.subject_keys(members[:2]))}) "
                f"on {len(own):,} item(s) (such as {listed(self.item_keys(own[:2]))})"
            )
        return "; ".join(texts) + (f"; and {len(largest) - 4:,} more" if len(largest) > 4 else "")


def _check_shared_subjects(graph: _Graph, cluster_of: Indices, bridges: int) -> None:
    """By Menger's theorem, the fewest subjects that part two clusters equal the greatest flow."""
    n_items = graph.n_items
    sizes = np.bincount(cluster_of, minlength=n_items)
    n_groups = np.count_nonzero(sizes >= _FEWEST_ITEMS)
    if n_groups < 2 or (pairs := graph.spanning(cluster_of)) is None:
        return
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow

    subjects, clusters = pairs
    n_tried = min(n_groups, _MOST_GROUPS_TRIED, 1 + _MOST_EDGES // len(subjects))
    main, *others = np.argsort(-sizes, kind="stable")[:n_tried]
    seats = np.zeros(n_items, np.int64)
    np.maximum.at(seats, cluster_of, graph.item_votes)

    # Each subject is an entry and an exit, between which one unit can pass.
    spanning, place = np.unique(subjects, return_inverse=True)
    entries = n_items + np.arange(len(spanning))
    exits = entries + len(spanning)
    tails = np.concatenate([entries, clusters, exits[place]]).astype(np.int32)
    heads = np.concatenate([exits, entries[place], clusters]).astype(np.int32)
    capacity = np.where(np.arange(len(tails)) < len(spanning), 1, bridges).astype(np.int32)
    network = csr_array((capacity, (tails, heads)), shape=(n_items + 2 * len(spanning),) * 2)

    for other in others:
        flow = maximum_flow(network, int(other), int(main))
        # A small body may have fewer seats than `bridges`, so half of its seats are enough.
        if flow.flow_value >= min(bridges, min(seats[main], seats[other]) / 2):
            continue
        is_reached = np.zeros(network.shape[0], bool)
        is_reached[breadth_first_order(network - flow.flow > 0, other, True, False)] = True
        shared = graph.subject_keys(spanning[is_reached[entries] & ~is_reached[exits]])
        groups = graph.describe(is_reached[cluster_of].astype(np.int32))
        raise _too_little(f"{len(shared)} subject(s), {listed(shared)}", groups, len(shared))


def _check_shared_item(graph: _Graph, blocks: Blocks) -> None:
    for _, offsets, items in graph.passes():
        blocks.merge(offsets, items)
        if blocks.count <= 1:
            return
    # A block's items are those of its edges, and the one above its highest edge.
    block_of, above = blocks.members()
    sizes = np.bincount(block_of[1:], minlength=graph.n_items) + 1
    seats = np.zeros(graph.n_items, np.int64)
    np.maximum.at(seats, block_of, graph.item_votes)
    groups = np.flatnonzero((sizes > _FEWEST_ITEMS) & (seats >= _FEWEST_SUBJECTS))
    if len(groups) < 2:
        return
    for group in groups:
        # In the spanning tree, the item above a group is a cut vertex if another is not below it.
        is_below = _is_below(block_of == group, above)
        if not is_below[groups].all():
            sides = is_below.astype(np.int32)
            sides[above[group]] = -1
            [shared] = graph.item_keys(above[[group]].astype(np.int64))
            raise _too_little(f"the item {shared!r}", graph.describe(sides), 1)


def _is_below(is_marked: np.ndarray, above: Indices) -> np.ndarray:
    """Whether each item of a tree is marked or has a marked one above it, by pointer doubling."""
    for _ in range(len(above).bit_length()):
        is_marked, above = is_marked | is_marked[above], above[above]
    return is_marked


def _too_little(shared: str, groups: str, bridges: int) -> SqlirtError:
    return SqlirtError(
        f"The votes fall into two groups that are connected only by {shared}, which is too little "
        f"to fix one scale: {groups}. {_REMEDY}, or accept so weak a connection with "
        f"min_bridges={bridges}."
    )
