"""What a version keeps for the summaries of groups, as frames."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from sqlirt.data.evidence import Evidence, Floats
from sqlirt.data.pages import row_slices


def evidence_slices(evidence: Evidence | None) -> Iterator[dict[str, pl.DataFrame]]:
    """By table."""
    if evidence is None or evidence.is_in_scores:
        return
    for rows in row_slices(len(evidence.location)):
        parts = {name: getattr(evidence, name)[rows] for name in ("location", "noise", "own_sd")}
        lines = _long(["point", "dim"], **parts)
        yield {"_evidence": lines.with_columns(lines["point"] + rows.start)}
    kinds = {False: evidence.term_errors, True: evidence.equating_errors}
    if errors := [
        _long(["term_order", "dim", "part", "draw"], value=np.moveaxis(draws, 0, -1)).with_columns(
            of_evidence=of_evidence
        )
        for of_evidence, draws in kinds.items()
        if draws is not None
    ]:
        yield {"_term_errors": pl.concat(errors)}


def _long(axes: list[str], **arrays: Floats) -> pl.DataFrame:
    """One value a line. The first axis counts from 0, and the others from 1."""
    places = np.indices(next(iter(arrays.values())).shape, np.int32).reshape(len(axes), -1)
    places[1:] += 1
    values = {name: array.astype(np.float32).ravel() for name, array in arrays.items()}
    return pl.DataFrame(dict(zip(axes, places, strict=True)) | values)
