"""What a version keeps for the summaries of groups, as frames."""

import polars as pl

from sqlirt.data import Dataset, Posterior


def evidence_frames(dataset: Dataset, posterior: Posterior) -> dict[str, pl.DataFrame]:
    """By table. Terms are numbered as in `term_order`."""
    errors = posterior.evidence.term_errors
    if errors is None:
        return {}
    draws, terms, dims = errors.shape[:3]
    lines = pl.int_range(terms * dims * draws, dtype=pl.Int32)
    frame = pl.select(
        term_order=lines // (dims * draws), dim=lines // draws % dims + 1, draw=lines % draws + 1
    )
    maps = errors.transpose(1, 2, 0, 3).reshape(len(frame), -1)
    return {"_term_errors": frame.with_columns(map=maps)}
