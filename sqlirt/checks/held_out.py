"""Fit again without some votes, and see how well those are predicted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from sqlirt import engine
from sqlirt.checks.prediction import Indices, node_posteriors, predicted
from sqlirt.checks.split import split
from sqlirt.data import Dataset, Posterior, Progress, SparseVotes
from sqlirt.data.posterior import Floats
from sqlirt.data.summary import PosteriorSummary
from sqlirt.errors import SqlirtError
from sqlirt.limits import MAX_DIMS
from sqlirt.spec import Method, Model
from sqlirt.spec.methods import method_from_dict
from sqlirt.spec.values import is_number, whole_number

_CHANCES_AT_ONCE = 1 << 18
_LEAST_CHANCE = 1e-300


@dataclass(frozen=True)
class Trial:
    """How votes are held out, and what fits the rest."""

    method: Method
    share: float
    seed: int

    @classmethod
    def of(
        cls,
        own: Method,
        share: float | None = None,
        seed: int | None = None,
        method: Method | str | None = None,
    ) -> "Trial":
        share = 0.1 if share is None else share
        if not is_number(share) or not 0 < share <= 0.5:
            raise SqlirtError(f"share is {share!r}. Give a number above 0 and up to 0.5.")
        if not isinstance(method, Method):
            is_own = method is None or str(method).lower() == own.to_dict()["method"]
            method = own if is_own else method_from_dict({"method": method})
        return cls(method, float(share), whole_number("seed", seed or 0, 0, 2**62))

    def to_dict(self) -> dict[str, Any]:
        return {"share": self.share, "seed": self.seed, "method": self.method.to_dict()}


@dataclass(frozen=True)
class HeldOut:
    dims: int
    trial: Trial
    converged: bool
    votes: pl.DataFrame  # `point`, `item_index`, `level`, `log_p`, `is_likeliest`
    weights: Floats  # by vote

    # Under follows and counts, whose votes have no `is_likeliest`: the same with no ideal points.
    baseline: "HeldOut | None" = None

    def mean(self, values: Floats) -> tuple[float, float]:
        """Over the votes, with its standard error."""
        shares, count = self.weights / self.weights.sum(), np.count_nonzero(self.weights)
        mean = float(shares @ values)
        variance = np.square(shares * (values - mean)).sum() * count / (count - 1)
        return mean, float(np.sqrt(variance))

    def line(self) -> dict[str, Any]:
        count = len(self.votes)
        mean, error = self.mean(self.votes["log_p"].to_numpy())
        return {
            "dims": self.dims,
            "n_votes": count,
            "log_likelihood": mean * count,
            "se": error * count,
            "gmp": float(np.exp(mean)),
            "accuracy": self.mean(self.votes["is_likeliest"].to_numpy())[0]
            if "is_likeliest" in self.votes
            else None,
            "converged": self.converged,
            **self.trial.to_dict(),
            "method": self.trial.method.to_dict()["method"],
        }

    def table(self) -> pl.DataFrame:
        return pl.DataFrame([self.line()], schema_overrides={"accuracy": pl.Float64})

    def keyed(self, dataset: Dataset) -> pl.DataFrame:
        """The votes by their keys, by which another model's are paired with them."""
        rows = dataset.rows.select("subject", "term", "weight")[self.votes["point"]]
        items = dataset.items.select("item", "n_levels")[self.votes["item_index"]]
        about = {"share": self.trial.share, "seed": self.trial.seed, "converged": self.converged}
        if self.baseline:  # as `irt._held_votes` has them
            rows, items = rows.with_columns(weight=self.weights), items.with_columns(n_levels=0)
        return rows.with_columns(*items, *self.votes["level", "log_p"], **about)


def hold_out(
    dataset: Dataset, model: Model, trial: Trial, progress: Progress | None = None
) -> HeldOut:
    if model.occurrence:
        return _hold_out_occurrences(dataset, model, trial, progress)
    parts = split(dataset, trial.share, trial.seed)
    rows, items, levels = (column.to_numpy() for column in parts.held)
    weights = dataset.rows["weight"].fill_null(1).to_numpy()[rows]
    if np.count_nonzero(weights) < 2:
        raise SqlirtError("Fewer than two held-out votes have a weight above zero. Raise share.")
    posterior = engine.fit(
        parts.training, _unoriented(model, model.dims), trial.method, progress=progress
    )
    predict = _predictor(parts.training, model, posterior)
    chance, is_likeliest = np.empty(len(rows)), np.empty(len(rows), bool)
    dims = len(posterior.dimensions) or model.dims
    size = _CHANCES_AT_ONCE // (dims + dataset.items["n_levels"].to_numpy().max())
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        table = predict(rows[part], items[part])
        chance[part] = table[np.arange(len(table)), levels[part]]
        is_likeliest[part] = table.argmax(1) == levels[part]
    votes = parts.held.with_columns(
        log_p=np.log(np.maximum(chance, _LEAST_CHANCE)), is_likeliest=is_likeliest
    )
    return HeldOut(dims, trial, bool(posterior.converged), votes, weights / weights.max())


def _hold_out_occurrences(
    dataset: Dataset, model: Model, trial: Trial, progress: Progress | None
) -> HeldOut:
    from sqlirt.checks.held_occurrences import log_chances, thinned  # SciPy is slow to import

    parts, is_count = thinned(dataset, trial.share, trial.seed), model.link == "log"
    posterior = engine.fit(parts.training, _unoriented(model, 1), trial.method, progress=progress)
    plain, fitted = (
        parts.held.with_columns(log_p=p) for p in log_chances(parts, posterior, is_count)
    )
    weights = parts.held["level"].to_numpy().astype(float)
    baseline = HeldOut(0, trial, True, plain, weights)
    return HeldOut(1, trial, bool(posterior.converged), fitted, weights, baseline)


def _predictor(
    training: Dataset, model: Model, posterior: Posterior
) -> Callable[[Indices, Indices], Floats]:
    if not posterior.mixture:
        return partial(predicted, PosteriorSummary.of(posterior, model.response_function))
    table, votes = posterior.mixture.table, training.votes
    assert isinstance(votes, SparseVotes)

    def predict(rows: Indices, items: Indices) -> Floats:
        used, places = np.unique(rows, return_inverse=True)
        shares = node_posteriors(table, votes.take(used.astype(np.int64)))
        return table.predicted(shares, places, items)

    return predict


def by_dimension(model: Model, dims: int | None) -> list[Model]:
    """The model in one dimension and up to `dims`: by default, one more than it has."""
    model.refuse_mixture("dimension_gain")
    if model.occurrence:  # its gain is over no dimension at all
        return [_unoriented(model, 1 if dims is None else dims)]
    if model.loadings:
        raise SqlirtError(
            "dimension_gain is not built for loadings. Fit a model with dims, and compare the two "
            "with compare_held_out."
        )
    most = (
        min(model.dims + 1, MAX_DIMS) if dims is None else whole_number("dims", dims, 2, MAX_DIMS)
    )
    return [_unoriented(model, count) for count in range(1, most + 1)]


def gain_table(fits: Sequence[HeldOut]) -> pl.DataFrame:
    """Each fit, and its gain over the one before on the same votes."""
    fits = [fits[0].baseline, *fits] if fits[0].baseline else fits
    lines = [fits[0].line() | {"gain": None, "gain_se": None}]
    for before, fit in pairwise(fits):
        gain, error = fit.mean((fit.votes["log_p"] - before.votes["log_p"]).to_numpy())
        count = len(fit.votes)
        lines.append(fit.line() | {"gain": gain * count, "gain_se": error * count})
    first = ("dims", "n_votes", "log_likelihood", "se", "gain", "gain_se")
    return pl.DataFrame(lines, schema_overrides={"accuracy": pl.Float64}).select(
        *first, pl.exclude(first)
    )


def _unoriented(model: Model, dims: int) -> Model:
    """Sign, rotation and scale change no prediction, and fixing them could fail on fewer votes."""
    return replace(model, dims=dims, positive=None, anchors=None, scale="standard")
