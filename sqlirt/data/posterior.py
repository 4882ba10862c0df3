"""What comes out of the engine. All of it is on the reported scale, in the dataset's order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.data.evidence import Evidence
from sqlirt.data.occurrences import Occurrences

if TYPE_CHECKING:
    from sqlirt.data.mixture import EarlierClasses, Mixture

Floats = NDArray[np.floating]

# Told the stage, the steps done, and their total where it is known.
Progress = Callable[[str, int, int | None], None]


@dataclass(frozen=True)
class Estimates:
    """Posterior summaries of one array of parameters. The last three come from Gibbs only."""

    mean: Floats
    sd: Floats
    lower: Floats
    upper: Floats
    rhat: Floats | None = None
    ess_bulk: Floats | None = None
    ess_tail: Floats | None = None


@dataclass(frozen=True)
class FitCounts:
    """How well the posterior means describe the votes of each row, or of each item."""

    log_likelihood: Floats

    # Votes that are not the most probable response, and those that are not the item's commonest.
    # Follows and counts have neither.
    errors: NDArray[np.int64] | None = None
    minority: NDArray[np.int64] | None = None


@dataclass(frozen=True)
class Draws:
    """Aligned joint draws as float32, each array [chains, draws, ...]."""

    theta: Floats  # [..., rows, dims]
    items: Floats | None = None  # [..., items, parameters], block after block; Gibbs only
    hyperparameters: Floats | None = None  # [..., lines of Posterior.hyperparameters]; Gibbs only


@dataclass(frozen=True)
class ScaleMap:
    """The map `theta @ matrix + shift` from a fit's own scale to that of an earlier version."""

    matrix: Floats  # [dims, dims]
    shift: Floats  # [dims]
    shared_rows: int
    shared_items: int


@dataclass(frozen=True)
class Posterior:
    theta: Estimates  # [rows, dims]

    # The likelihood's blocks, each [items, its width]: `beta` by dimension, `tau` by threshold, NaN
    # past an item's own, and then any others.
    items: Mapping[str, Estimates]
    item_covariance: Floats  # [items, p, p], block after block; 0 past an item's own thresholds

    # Learned means, spreads, walk variance and coefficients: `name` (String), `covariate` and
    # `level` (String, coefficients only), `dim` (Int32 from 1, or null), and `mean`, `sd`,
    # `lower`, `upper`, `rhat`, `ess_bulk`, `ess_tail` (Float64). Often empty.
    hyperparameters: pl.DataFrame

    # The prior of a subject about whom nothing is known.
    population_mean: Floats  # [dims]
    population_covariance: Floats  # [dims, dims]

    row_fit: FitCounts
    item_fit: FitCounts

    converged: bool
    convergence: str  # one sentence on how the fit ended, with the remedy where it fell short
    sweeps: int
    engine_seconds: float

    # Always there after Gibbs. EM draws on request, where they matter: elsewhere its ideal
    # points are independent normals of `theta.mean` and `theta.sd`.
    draws: Draws | None

    # What a later fit starts from. Only the engine reads these.
    row_state: NDArray[np.float32]  # [rows, any]
    item_state: NDArray[np.float32]  # [items, any]

    scale_map: ScaleMap | None = None
    method: str = "em"  # the one that gave the result: "em" or "gibbs"
    evidence: Evidence | None = None
    dimensions: tuple[str, ...] = ()  # their names, where they have any
    occurrences: Occurrences | None = None  # under follows and counts

    # Latent classes or types. Where none is spatial, `theta` and `items` are one column of NaN.
    mixture: "Mixture | None" = None

    @property
    def beta(self) -> Estimates:
        return self.items["beta"]

    @property
    def tau(self) -> Estimates:
        return self.items["tau"]

    @property
    def extras(self) -> dict[str, Estimates]:
        return {name: block for name, block in self.items.items() if name not in ("beta", "tau")}


@dataclass(frozen=True)
class Previous:
    """An earlier version of the same model, lined up with a new dataset: NaN marks what is new.

    The new fit is mapped to its scale, and starts from its states where they are given.
    """

    theta: Floats  # [rows, dims]
    theta_sd: Floats
    beta: Floats  # [items, dims]
    beta_sd: Floats
    tau: Floats  # [items, most levels - 1]
    row_state: NDArray[np.float32] | None = None
    item_state: NDArray[np.float32] | None = None
    settles: bool = False  # its scale rests on too few votes to keep, and only its signs are kept
    dimensions: tuple[str, ...] = ()
    classes: "EarlierClasses | None" = None

    @property
    def is_new(self) -> NDArray[np.bool_]:
        """By row."""
        return np.isnan((self.classes.memberships if self.classes else self.theta)[:, 0])

    @property
    def overlaps(self) -> bool:
        """Whether it shares a row or an item with the new dataset."""
        if self.classes:
            return not np.isnan(self.classes.rates).all()
        return not (np.isnan(self.theta).all() and np.isnan(self.beta).all())
