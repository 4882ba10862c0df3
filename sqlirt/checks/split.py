"""Which votes are held out. It follows from the seed and the keys, and from nothing in a model."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.data import Dataset, SparseVotes
from sqlirt.errors import SqlirtError

Hashes = NDArray[np.uint64]

_VOTES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Split:
    training: Dataset  # with every row and item of the whole, in the same places
    held: pl.DataFrame  # `point`, `item_index`, `level`


def split(dataset: Dataset, share: float, seed: int) -> Split:
    """Each subject and item draw a lot together, and the lowest `share` of lots are held out.

    The highest lot of each subject and of each item stays, so that none loses all its votes.
    """
    votes = dataset.votes
    assert isinstance(votes, SparseVotes)
    rows, lots = draw_lots(dataset, seed)
    subjects = dataset.rows["subject"].rle_id().to_numpy()[rows]
    is_held = lots < int(share * 2**32)
    for owners in (subjects, votes.items):
        highest = np.zeros(owners.max() + 1, np.uint32)
        np.maximum.at(highest, owners, lots)
        is_held &= lots < highest[owners]
    check_enough(int(is_held.sum()), votes.n_votes, share)

    by_row = np.bincount(rows[~is_held], minlength=votes.n_rows)
    kept = SparseVotes(np.r_[0, by_row.cumsum()], votes.items[~is_held], votes.values[~is_held])
    held: dict[str, np.ndarray] = {"point": rows, "item_index": votes.items, "level": votes.values}
    # The counts of votes stay as they were: a row that has none left is no gap in its career, and
    # keeps its own covariates.
    return Split(
        replace(dataset, votes=kept),
        pl.DataFrame({name: values[is_held] for name, values in held.items()}),
    )


def draw_lots(dataset: Dataset, seed: int) -> tuple[NDArray[np.int32], NDArray[np.uint32]]:
    """Each vote's row and lot."""
    votes = dataset.votes
    assert isinstance(votes, SparseVotes)
    rows = votes.rows()
    of_row = _hashes(dataset.rows["subject"], 2 * seed)
    of_item = _hashes(dataset.items["item"], 2 * seed + 1)
    lots = np.empty(votes.n_votes, np.uint32)
    for start in range(0, votes.n_votes, _VOTES_AT_ONCE):
        part = slice(start, start + _VOTES_AT_ONCE)
        lots[part] = _mixed(of_row[rows[part]] + of_item[votes.items[part]]) >> 32
    return rows, lots


def check_enough(n_held: int, n_votes: int, share: float) -> None:
    if n_held < 2:
        raise SqlirtError(
            f"A share of {share} holds out {n_held} of {n_votes:,} votes, too few to judge a fit "
            "by. Raise share."
        )


def _mixed(x: np.ndarray) -> Hashes:
    """The output function of SplitMix64."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


def _hashes(keys: pl.Series, salt: int) -> Hashes:
    """Polars' own hash may change between its releases, and the split must not."""
    marked = "#" + keys  # no key is empty then
    lengths = marked.str.len_bytes().to_numpy().astype(np.int64)
    starts = lengths.cumsum() - lengths
    text = np.frombuffer(marked.str.join("").item().encode(), np.uint8)
    places = (np.arange(len(text)) - starts.repeat(lengths)).astype(np.uint64)
    salted = (places << 8 | text) + _mixed(np.array([salt + 1], np.uint64))
    return _mixed(np.add.reduceat(_mixed(salted), starts))
