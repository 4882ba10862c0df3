"""An earlier version, read under the lock and lined up with a new dataset outside it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.data import Dataset, Previous
from sqlirt.data.buckets import by_subject
from sqlirt.data.mixture import EarlierClasses, is_answer
from sqlirt.data.pages import by_rows, paged, paged_frame, row_slices, stacked, stacked_frame
from sqlirt.database import history
from sqlirt.database.mixtures import StoredClasses, stored_classes
from sqlirt.database.schema import Schema
from sqlirt.database.stored_points import read_points


@dataclass(frozen=True)
class Earlier:
    """Each array has a line for each line of `rows` or of `items`."""

    rows: pl.DataFrame  # subject, term
    items: pl.DataFrame  # item, n_levels
    estimates: Previous
    classes: StoredClasses | None

    def line_up(self, dataset: Dataset, warm: bool = True) -> Previous:
        """Without `warm`, the new fit takes the earlier one's scale but starts afresh."""
        folder, rows = dataset.folder, np.full(len(dataset.rows), -1, np.int32)
        for new, known in by_subject(folder, self.rows.columns, dataset.rows, self.rows):
            _find(new, known, rows)
        rows, items = paged(folder, rows), np.full(len(dataset.items), -1, np.int32)
        # An item whose levels changed is a new one.
        keys = dataset.items.select(self.items.columns)
        _find(keys.with_row_index("line"), self.items.with_row_index("line"), items)

        def of_rows(values: np.ndarray) -> np.ndarray:
            return by_rows(folder, partial(_taken, values), rows)

        old = self.estimates
        tau = np.full((len(items), dataset.items["n_levels"].to_numpy().max() - 1), np.nan)
        shared = min(tau.shape[1], old.tau.shape[1])
        tau[:, :shared] = _taken(old.tau, items)[:, :shared]
        return Previous(
            theta=of_rows(old.theta),
            theta_sd=of_rows(old.theta_sd),
            beta=_taken(old.beta, items),
            beta_sd=_taken(old.beta_sd, items),
            tau=tau,
            row_state=of_rows(old.row_state) if warm and old.row_state is not None else None,
            item_state=(
                _taken(old.item_state, items) if warm and old.item_state is not None else None
            ),
            dimensions=old.dimensions,
            classes=self._classes(dataset, rows, items),
        )

    def _classes(
        self, dataset: Dataset, rows: NDArray[np.int32], items: NDArray[np.int32]
    ) -> EarlierClasses | None:
        if not (old := self.classes):
            return None
        item, level = np.nonzero(is_answer(dataset.items["n_levels"].to_numpy()))
        most = old.rates.shape[1]
        answers = np.where(items[item] < 0, -1, items[item] * most + level)
        rates = _taken(old.rates.reshape(-1, len(old.shares)), answers)
        return EarlierClasses(old.shares, rates.T, _taken(old.memberships, rows))


def read_earlier(db: Schema, model: str, number: int, folder: Path | None = None) -> Earlier:
    """With a folder, what it has for each ideal point is paged."""
    record = history.record(db, model, number)
    dims = max(record.dims, 1)  # latent classes have one line of NULLs

    def read(columns: str, table: str, order: str) -> pl.DataFrame:
        query = f"SELECT {columns}, {order} FROM {{irt}}.{table} WHERE serial = {record.serial}"
        return db.frame(query).sort(order.split(", "))

    def by_dim(column: pl.Series) -> NDArray[np.float64]:
        return column.to_numpy().reshape(-1, dims)

    points = stacked_frame(
        folder, read_points(db, record, "subject, term, theta, sd", "ideal_points", "point, dim")
    )
    slices = (points[at.start * dims : at.stop * dims] for at in row_slices(record.n_rows))
    theta, sd = stacked(folder, ((by_dim(part["theta"]), by_dim(part["sd"])) for part in slices))
    states = (
        _matrix(part["state"])
        for part in read_points(db, record, "state", "_point_states", "point")
    )
    row_states = stacked(folder, ([part] for part in states if part is not None))
    keys = pl.DataFrame([points["subject"], points["term"]])
    items = read("item, n_levels, beta, beta_sd", "item_estimates", "item_index, dim")
    steps = read("tau", "thresholds", "item_index, threshold")
    tau = np.full((record.n_items, items["n_levels"].to_numpy().max() - 1), np.nan)
    tau[steps["item_index"].to_numpy(), steps["threshold"].to_numpy() - 1] = steps["tau"].to_numpy()
    return Earlier(
        keys if dims == 1 else paged_frame(folder, keys.gather_every(dims)),
        items.select("item", "n_levels").gather_every(dims),
        Previous(
            theta=theta,
            theta_sd=sd,
            beta=by_dim(items["beta"]),
            beta_sd=by_dim(items["beta_sd"]),
            tau=tau,
            row_state=row_states[0] if row_states else None,
            item_state=_matrix(read("state", "_item_states", "item_index")["state"]),
            dimensions=history.dimensions(db, record),
        ),
        stored_classes(db, record) if record.is_mixture else None,
    )


def _matrix(states: pl.Series) -> NDArray[np.float32] | None:
    return states.explode().to_numpy().reshape(len(states), -1) if len(states) else None


def _find(new: pl.DataFrame, old: pl.DataFrame, places: NDArray[np.int32]) -> None:
    """Write where each new line stood, if anywhere."""
    both = new.cast(old.schema).join(old, old.drop("line").columns, nulls_equal=True)
    places[both["line"].to_numpy()] = both["line_right"].to_numpy()


def _taken(values: np.ndarray, places: NDArray[np.int32]) -> np.ndarray:
    taken = values[places]
    taken[places < 0] = np.nan
    return taken
