"""What a job will need, so that one that cannot fit is refused before it starts."""

from dataclasses import dataclass

from sqlirt.errors import SqlirtError
from sqlirt.ingest.encode.blocks import BLOCK_VOTES
from sqlirt.limits import MAX_EM_DRAWN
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

    def bytes_needed(self, is_streamed: bool) -> int:
        latest = _LATEST * self.has_latest
        drawn = self.rows * self.dims * self.may_draw
        return (
            _PROGRAM
            + (drawn * _DRAWN_ROW_AND_DIM if drawn <= MAX_EM_DRAWN else 0)
            + self.rows * (_ROW + _ROW_AND_DIM * self.dims + _LABEL * self.labels)
            + self.has_zeros * self.rows * _ROW_WITH_ZEROS
            + self.has_zeros * min(self.votes, BLOCK_VOTES) * _BLOCK_VOTE_WITH_ZEROS
            + self.items * _ITEM_AND_DIM * self.dims
            + min(self.votes, BLOCK_VOTES) * (_VOTE_IN_A_BLOCK + 2 * latest)
            + min(self.votes, _DATABASE_VOTES) * _DATABASE
            + (0 if is_streamed else self.votes * (_VOTE + latest))
        )

    def threads_within(self, limit: int, is_streamed: bool) -> int:
        """How many blocks can be sorted at once, in a part of what is to spare."""
        spare = limit - self.bytes_needed(is_streamed)
        return 1 + spare // (3 * BLOCK_VOTES * _VOTE_IN_A_BLOCK)


def check_memory(size: Size, limit: int | None, is_streamed: bool) -> None:
    job = f"{size.votes:,} votes for {size.rows:,} ideal points need about"
    _check(job, size.bytes_needed(is_streamed), size.bytes_needed(True), limit)


def check_encoding(n_votes: int, n_lines: int, limit: int | None) -> None:
    """Stop a read whose votes in memory, or whose subjects or items, are too many already."""
    if n_votes * _VOTE > _PROGRAM:
        size = Size(n_votes, 0, 0, 0, 1, False)
        job = f"The first {n_votes:,} votes already need"
        _check(job, size.bytes_needed(False), size.bytes_needed(True), limit)
    if n_lines * _ROW > _PROGRAM:
        needed = Size(BLOCK_VOTES, n_lines, 0, 0, 1, False).bytes_needed(True)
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
