"""Brings the lines of the same subjects together from several frames, some subjects at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from sqlirt.data.pages import release, row_slices, stacked_frame

_SPANS_AT_ONCE = 2


def by_subject(
    folder: Path | None, columns: Sequence[str], *frames: pl.DataFrame
) -> Iterator[list[pl.DataFrame]]:
    """Each frame's lines for one bucket of subjects, in their order and numbered as `line`.

    They have those of the `columns` that the frame has. Without a folder there is one bucket.
    """
    # `select` would copy a paged frame.
    frames = tuple(pl.DataFrame([frame[n] for n in columns if n in frame]) for frame in frames)
    count = sum(1 for _ in row_slices(max(map(len, frames)))) if folder else 1
    if count == 1:
        yield [frame.with_row_index("line") for frame in frames]
        return
    sides = [_sorted_in_slices(folder, frame, count) for frame in frames]
    for bucket in range(count):
        yield [_gathered(lines, edges[:, bucket : bucket + 2].tolist()) for lines, edges in sides]


def _gathered(lines: pl.DataFrame, spans: list[list[int]]) -> pl.DataFrame:
    """The system maps far more than a short span asks for, so they are copied a few at a time."""
    parts = []
    for start in range(0, len(spans), _SPANS_AT_ONCE):
        some = [lines[first:end] for first, end in spans[start : start + _SPANS_AT_ONCE]]
        parts.append(pl.concat(some, rechunk=True))
        release()
    return pl.concat(parts, rechunk=True)


def _sorted_in_slices(
    folder: Path | None, frame: pl.DataFrame, count: int
) -> tuple[pl.DataFrame, np.ndarray]:
    """The frame with each slice in order of bucket, and [slices, count + 1]: where those begin."""
    edges = []

    def slices() -> Iterator[pl.DataFrame]:
        for rows in row_slices(len(frame)):
            lines = frame[rows].with_row_index("line", rows.start)
            buckets = (lines["subject"].hash().to_numpy() % count).astype(np.uint16)
            edges.append(rows.start + np.cumsum([0, *np.bincount(buckets, minlength=count)]))
            yield lines[np.argsort(buckets, kind="stable")]

    return stacked_frame(folder, slices()), np.array(edges)
