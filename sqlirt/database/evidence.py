"""What a version keeps for the summaries of groups, as frames."""

import numpy as np
import polars as pl

from sqlirt.data import Dataset, Posterior
from sqlirt.data.equating import equated
from sqlirt.data.evidence import Floats


def evidence_frames(dataset: Dataset, posterior: Posterior) -> dict[str, pl.DataFrame]:
    """By table."""
    if posterior.evidence is None:
        return {}
    evidence = equated(dataset, posterior, posterior.evidence)
    if evidence.is_in_scores:
        return {}
    frames = {
        "_evidence": _long(
            ["point", "dim"],
            location=evidence.location,
            noise=evidence.noise,
            own_sd=evidence.own_sd,
        )
    }
    kinds = {False: evidence.term_errors, True: evidence.equating_errors}
    if errors := [
        _long(["term_order", "dim", "part", "draw"], value=np.moveaxis(draws, 0, -1)).with_columns(
            of_evidence=of_evidence
        )
        for of_evidence, draws in kinds.items()
        if draws is not None
    ]:
        frames["_term_errors"] = pl.concat(errors)
    return frames


def _long(axes: list[str], **arrays: Floats) -> pl.DataFrame:
    """One value a line. The first axis counts from 0, and the others from 1."""
    places = np.indices(next(iter(arrays.values())).shape, np.int32).reshape(len(axes), -1)
    places[1:] += 1
    values = {name: array.astype(np.float32).ravel() for name, array in arrays.items()}
    return pl.DataFrame(dict(zip(axes, places, strict=True)) | values)
