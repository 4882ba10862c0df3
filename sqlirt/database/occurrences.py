"""What a version of follows or counts keeps besides, as frames."""

import polars as pl

from sqlirt.data.occurrences import Occurrences


def occurrence_frames(fit: Occurrences | None) -> dict[str, pl.DataFrame]:
    """By table. The intercepts go with the ideal points."""
    if fit is None:
        return {}
    rates = dict(zip(("level", "slope", "bend"), fit.log_rates, strict=True))
    return {
        "_occurrence_fits": pl.DataFrame([fit.row_dispersion._asdict()]),
        "_item_rates": pl.DataFrame(rates | {"weight": fit.item_weights}).with_row_index(
            "item_index"
        ),
    }
