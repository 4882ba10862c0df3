"""An earlier version, read under the lock and lined up with a new dataset outside it."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.data import Dataset, Previous
from sqlirt.data.mixture import EarlierClasses, is_answer
from sqlirt.database import history
from sqlirt.database.mixtures import StoredClasses, stored_classes
from sqlirt.database.schema import Schema


@dataclass(frozen=True)
class Earlier:
    """Each array has a line for each line of `rows` or of `items`."""

    rows: pl.DataFrame  # subject, term
    items: pl.DataFrame  # item, n_levels
    estimates: Previous
    classes: StoredClasses | None

    def line_up(self, dataset: Dataset, warm: bool = True) -> Previous:
        """Without `warm`, the new fit takes the earlier one's scale but starts afresh."""
        rows = _places(dataset.rows, self.rows)
        # An item whose levels changed is a new one.
        items = _places(dataset.items, self.items)
        old = self.estimates
        tau = np.full((len(items), dataset.items["n_levels"].to_numpy().max() - 1), np.nan)
        shared = min(tau.shape[1], old.tau.shape[1])
        tau[:, :shared] = _taken(old.tau, items)[:, :shared]
        return Previous(
            theta=_taken(old.theta, rows),
            theta_sd=_taken(old.theta_sd, rows),
            beta=_taken(old.beta, items),
            beta_sd=_taken(old.beta_sd, items),
            tau=tau,
            row_state=_taken(old.row_state, rows) if warm and old.row_state is not None else None,
            item_state=(
                _taken(old.item_state, items) if warm and old.item_state is not None else None
            ),
            dimensions=old.dimensions,
            classes=self._classes(dataset, rows, items),
        )

    def _classes(
        self, dataset: Dataset, rows: NDArray[np.int64], items: NDArray[np.int64]
    ) -> EarlierClasses | None:
        if not (old := self.classes):
            return None
        item, level = np.nonzero(is_answer(dataset.items["n_levels"].to_numpy()))
        most = old.rates.shape[1]
        answers = np.where(items[item] < 0, -1, items[item] * most + level)
        rates = _taken(old.rates.reshape(-1, len(old.shares)), answers)
        return EarlierClasses(old.shares, rates.T, _taken(old.memberships, rows))


def read_earlier(db: Schema, model: str, number: int) -> Earlier:
    record = history.record(db, model, number)
    dims = max(record.dims, 1)  # latent classes have one line of NULLs

    def read(columns: str, table: str, order: str) -> pl.DataFrame:
        query = f"SELECT {columns}, {order} FROM {{irt}}.{table} WHERE serial = {record.serial}"
        return db.frame(query).sort(order.split(", "))

    def by_dim(column: pl.Series) -> NDArray[np.float64]:
        return column.to_numpy().reshape(-1, dims)

    points = read("subject, term, theta, sd", "ideal_points", "point, dim")
    items = read("item, n_levels, beta, beta_sd", "item_estimates", "item_index, dim")
    steps = read("tau", "thresholds", "item_index, threshold")
    tau = np.full((record.n_items, items["n_levels"].to_numpy().max() - 1), np.nan)
    tau[steps["item_index"].to_numpy(), steps["threshold"].to_numpy() - 1] = steps["tau"].to_numpy()
    return Earlier(
        points.select("subject", "term").gather_every(dims),
        items.select("item", "n_levels").gather_every(dims),
        Previous(
            theta=by_dim(points["theta"]),
            theta_sd=by_dim(points["sd"]),
            beta=by_dim(items["beta"]),
            beta_sd=by_dim(items["beta_sd"]),
            tau=tau,
            row_state=_matrix(read("state", "_point_states", "point")["state"]),
            item_state=_matrix(read("state", "_item_states", "item_index")["state"]),
            dimensions=history.dimensions(db, record),
        ),
        stored_classes(db, record) if record.is_mixture else None,
    )


def _matrix(states: pl.Series) -> NDArray[np.float32] | None:
    return states.explode().to_numpy().reshape(len(states), -1) if len(states) else None


def _places(new: pl.DataFrame, old: pl.DataFrame) -> NDArray[np.int64]:
    """Where each new line stood, or -1."""
    keys = new.select(old.columns).cast(old.schema)
    numbered = old.with_row_index("place")
    joined = keys.join(numbered, old.columns, "left", nulls_equal=True, maintain_order="left")
    return joined["place"].cast(pl.Int64).fill_null(-1).to_numpy()


def _taken(values: np.ndarray, places: NDArray[np.int64]) -> np.ndarray:
    taken = values[places]
    taken[places < 0] = np.nan
    return taken
