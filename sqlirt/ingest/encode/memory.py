"""What a job will need, so that one that cannot fit is refused before it starts."""

from dataclasses import dataclass

import polars as pl

from sqlirt.data.pages import ROWS_AT_ONCE
from sqlirt.errors import SqlirtError
from sqlirt.ingest.encode.blocks import BLOCK_VOTES
from sqlirt.ingest.encode.encoding import Side
from sqlirt.limits import MAX_EM_DRAWN
from sqlirt.spec import Model
from sqlirt.threads import available_memory

# Bytes at the peak of a whole job, engine included.
_PROGRAM = 170_000_000
_VOTE = 12
_VOTE_IN_A_BLOCK = 40
_DATABASE = 32  # for each of the first votes, whose blocks DuckDB keeps
_DATABASE_VOTES = 4_000_000
_LATEST = 12
_ROW = 300
_ROW_AND_DIM = 100
_DRAWN_ROW_AND_DIM = 7000
_ROW_WITH_ZEROS, _BLOCK_VOTE_WITH_ZEROS = 350, 40  # more, under follows and counts
_LABEL = 40
_ITEM_AND_DIM = 1000
TABULATED_ITEM = 70_000  # under guessing, and under unfolding on a survey

# Where the rows are paged, the most is held while subjects are told apart and put in order.
_PAGING = 70_000_000  # batches on their way, and what the allocators keep
_PAGED_ROW, _PAGED_LABEL, _PAGED_SQUARED_DIM = 50, 12, 8
_DISTINCT_TEXT = 100  # beside its letters, for a key or a name
_JOINED_ROW = 100

_ANY_MACHINE = 500_000_000


@dataclass(frozen=True)
class Size:
    votes: int
    rows: int
    items: int
    labels: int
    dims: int
    has_latest: bool
    may_draw: bool = False
    has_zeros: bool = False
    is_tabulated: bool = False
    paged_row: int | None = None  # the bytes of a row, where streaming pages them all

    def bytes_needed(self, is_streamed: bool) -> int:
        latest = _LATEST * self.has_latest
        drawn = self.rows * self.dims * self.may_draw
        row = _ROW + _ROW_AND_DIM * self.dims + _LABEL * self.labels
        own = (
            _PROGRAM
            + (drawn * _DRAWN_ROW_AND_DIM if drawn <= MAX_EM_DRAWN else 0)
            + self.has_zeros * self.rows * _ROW_WITH_ZEROS
            + self.has_zeros * min(self.votes, BLOCK_VOTES) * _BLOCK_VOTE_WITH_ZEROS
            + self.items * (_ITEM_AND_DIM * self.dims + TABULATED_ITEM * self.is_tabulated)
            + min(self.votes, BLOCK_VOTES) * (_VOTE_IN_A_BLOCK + 2 * latest)
            + (0 if is_streamed else self.votes * (_VOTE + latest))
        )
        whole = own + self.rows * row + min(self.votes, _DATABASE_VOTES) * _DATABASE
        if not is_streamed or self.paged_row is None:
            return whole
        own += _PAGING + min(self.rows, ROWS_AT_ONCE) * row + self.rows * self.paged_row
        # DuckDB may take a quarter of the limit.
        return min(whole, own + max(own // 3, _DATABASE_VOTES * _DATABASE))

    def threads_within(self, limit: int, is_streamed: bool) -> int:
        """How many blocks can be sorted at once, in a part of what is to spare."""
        spare = limit - self.bytes_needed(is_streamed)
        return 1 + spare // (3 * BLOCK_VOTES * _VOTE_IN_A_BLOCK)


def is_tabulated(model: Model, n_rows: int, n_items: int) -> bool:
    """Whether the fit may hold a table by item and node. Items that bend need it on a survey."""
    if model.occurrence:
        return False
    likelihood = model.response_function
    return n_rows >= 2 * n_items if likelihood.bends else not likelihood.is_compiled


def paged_row_bytes(voters: Side, model: Model) -> int | None:
    """None for a model that holds more than a few numbers for each row, even when it streams."""
    is_plain = not model.loadings and model.scale == "standard"
    if not is_plain or voters.term or model.is_mixture or model.occurrence:
        return None
    columns = [*voters.keys, *voters.labels.values(), *filter(None, [voters.weight])]
    needed = _PAGED_ROW + _PAGED_LABEL * len(columns) + _JOINED_ROW * voters.is_joined
    needed += _PAGED_SQUARED_DIM * (model.dims**2 - 1)
    for _, values in columns:
        if values.dtype == pl.String:
            some = values[:ROWS_AT_ONCE]
            letters = some.unique().str.len_bytes().fill_null(0).to_numpy()
            needed += int((_DISTINCT_TEXT + 2 * letters).sum() / len(some))
    return needed + _DISTINCT_TEXT * (len(voters.keys) > 1)


def check_memory(size: Size, limit: int | None, is_streamed: bool) -> None:
    job = f"{size.votes:,} votes for {size.rows:,} ideal points need about"
    _check(job, size.bytes_needed(is_streamed), size.bytes_needed(True), limit)


def check_encoding(n_votes: int, n_lines: int, limit: int | None) -> None:
    """Stop a read whose votes in memory, or whose subjects or items, are too many already."""
    if n_votes * _VOTE > _PROGRAM:
        size = Size(n_votes, 0, 0, 0, 1, False)
        job = f"The first {n_votes:,} votes already need"
        _check(job, size.bytes_needed(False), size.bytes_needed(True), limit)
    if n_lines * _PAGED_ROW > _PROGRAM:
        size = Size(BLOCK_VOTES, n_lines, 0, 0, 1, False, paged_row=_PAGED_ROW)
        needed = size.bytes_needed(True)
        _check(f"{n_lines:,} subjects or items need at least", needed, needed, limit)


def _check(job: str, needed: int, streamed: int, limit: int | None) -> None:
    job = f"{job} {_shown(needed)}"
    if limit is not None and needed > limit:
        raise SqlirtError(
            f"{job} of memory, and memory_limit is {_shown(limit)}. "
            "Raise the limit, or fit a part with where."
        )
    if needed > _ANY_MACHINE and needed > (room := _room_on_machine()):
        remedy = (
            f"With EM(memory_limit=...) they stream from disk, in {_shown(streamed)} or more."
            if streamed < room
            else "Fit a part with where, or use a larger machine."
        )
        raise SqlirtError(f"{job} of memory, and this machine has {_shown(room)} free. {remedy}")


def _room_on_machine() -> int:
    import psutil

    return available_memory() + psutil.Process().memory_info().rss


def _shown(n_bytes: int) -> str:
    """Rounded up, so that the figure serves as a limit."""
    if n_bytes < 10**9:
        return f"{-(-n_bytes // 10**6)} MB"
    return f"{-(-n_bytes // 10**7) / 100:g} GB"
