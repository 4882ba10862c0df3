"""A model with `loadings`, as one problem of one dimension for each trait."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from sqlirt.data import Dataset, Previous, SparseVotes
from sqlirt.engine.arrays import Array
from sqlirt.engine.identify.conventions import Conventions
from sqlirt.engine.naming import label_of_items, placed
from sqlirt.engine.priors import SubjectPrior
from sqlirt.engine.problem import Problem, pose
from sqlirt.errors import SqlirtError, listed
from sqlirt.limits import MAX_DIMS
from sqlirt.spec import Model

_FEWEST_ITEMS = 3  # with fewer, a trait's spread cannot be told from its items' noise


class _GivenOthers(SubjectPrior):
    @property
    def is_exchangeable(self) -> bool:
        return False


@dataclass(frozen=True)
class Trait:
    name: str
    items: Array  # their places in the dataset
    problem: Problem
    conventions: Conventions
    previous: Previous | None

    def given(self, mean: Array, precision: Array) -> Problem:
        """With this prior of each row."""
        careers = self.problem.subjects.careers
        careers = replace(
            careers, prior_mean=mean[:, None].copy(), prior_precision=precision.copy()
        )
        return replace(self.problem, subjects=_GivenOthers(careers, False, None))


def traits_of(dataset: Dataset, model: Model, previous: Previous | None) -> list[Trait]:
    if not isinstance(votes := dataset.votes, SparseVotes):
        raise SqlirtError(
            "loadings is not built for streamed votes. Leave out memory_limit and cluster."
        )
    members = _members(dataset, model)
    if previous and previous.dimensions != tuple(members):
        raise SqlirtError(
            f"The items now have the dimensions {listed(members)}, and the published version has "
            f"{listed(previous.dimensions)}. Run fit, which sets a new scale."
        )
    signs = np.zeros(len(dataset.items), int)
    if isinstance(model.signs, dict):
        places, values = placed(dataset, "item", model.signs, "signs")
        signs[places] = values
    traits = []
    for dim, (name, items) in enumerate(members.items()):
        own = replace(
            dataset, votes=_on_items(votes, items, len(signs)), items=dataset.items[items]
        )
        keys = own.items["item"].to_list()
        given = {key: sign for key, sign in zip(keys, signs[items].tolist(), strict=True) if sign}
        alone = replace(
            model, loadings=None, dims=1, positive=_side(dataset, model, list(members), dim, keys),
            signs=given if isinstance(model.signs, dict) else model.signs,
            subject_priors=_priors(model, name, list(members)),
        )  # fmt: skip
        before = previous and _earlier(previous, dim, items, own.items["n_levels"].to_numpy().max())
        problem = replace(pose(own, alone), is_body=False, may_have_blocs=False)
        traits.append(Trait(name, items, problem, Conventions.of(own, alone, before), before))
    return traits


def _members(dataset: Dataset, model: Model) -> dict[str, Array]:
    """The items of each trait."""
    keys, loadings = dataset.items["item"], model.loadings
    if isinstance(loadings, str):
        label = label_of_items(dataset, loadings, "loadings")
        values = label.drop_nulls().unique().to_frame("name")
        names: list[str] = values.sort(pl.col("name").cast(float, strict=False), "name")[
            "name"
        ].to_list()
        has = {name: (label == name).fill_null(False).to_numpy() for name in names[: MAX_DIMS + 1]}
        if not 2 <= len(names) <= MAX_DIMS:
            raise SqlirtError(
                f"The items have {len(names):,} value(s) of {loadings!r}, and a model takes 2 to "
                f"{MAX_DIMS} dimensions. Merge some, or keep some with where."
            )
    else:
        assert loadings
        has = {name: _matching(keys, patterns) for name, patterns in loadings.items()}
    counts = np.sum(list(has.values()), axis=0)
    if (counts > 1).any():
        raise SqlirtError(
            f"loadings gives {listed(keys.filter(counts > 1))} more than one dimension. An item "
            "measures one: narrow the patterns."
        )
    if not counts.all():
        raise SqlirtError(
            f"loadings gives {listed(keys.filter(counts == 0))} no dimension. Give each item one, "
            "or leave those out of the votes."
        )
    if short := [name for name, own in has.items() if own.sum() < _FEWEST_ITEMS]:
        raise SqlirtError(
            f"The dimension {listed(short)} of loadings has fewer than {_FEWEST_ITEMS} items with "
            "divided votes. Give it more, or merge it with another."
        )
    return {name: np.flatnonzero(own) for name, own in has.items()}


def _matching(keys: pl.Series, patterns: list[str]) -> Array:
    """Letter case is ignored, as in the patterns of a wide table's columns."""
    plain = {pattern.lower() for pattern in patterns}
    wild = [pattern for pattern in plain if any(sign in pattern for sign in "*?[")]
    lower = keys.str.to_lowercase()
    return np.array([key in plain or any(fnmatchcase(key, p) for p in wild) for key in lower])


def _on_items(votes: SparseVotes, items: Array, n_items: int) -> SparseVotes:
    place = np.full(n_items, -1, np.int32)
    place[items] = np.arange(len(items))
    kept = np.flatnonzero((own := place[votes.items]) >= 0)
    return SparseVotes(np.searchsorted(kept, votes.offsets), own[kept], votes.values[kept])


def _side(
    dataset: Dataset, model: Model, names: list[str], dim: int, keys: list[str]
) -> dict[str, str] | None:
    """A single entry of `positive` signs every trait, or that of its item."""
    sides = model.selectors
    if len(sides) > len(names):
        raise SqlirtError(f"positive has {len(sides)} entries, for {len(names)} dimensions.")
    if len(sides) != 1:
        return sides[dim] if dim < len(sides) else None
    item = sides[0].get("item")
    return None if item and item not in keys and item in dataset.items["item"] else sides[0]


def _priors(model: Model, name: str, names: list[str]) -> dict[str, list[float]]:
    priors = {}
    for subject, prior in (model.subject_priors or {}).items():
        by_name = prior if isinstance(prior, dict) else {name: prior}
        if unknown := by_name.keys() - set(names):
            raise SqlirtError(
                f"The prior of subject {subject!r} names {listed(sorted(unknown))}, and the "
                f"dimensions are {listed(names)}."
            )
        if name in by_name:
            priors[subject] = by_name[name]
    return priors


def _earlier(previous: Previous, dim: int, items: Array, levels: int) -> Previous:
    """An item that measured another trait then is a new one."""
    sd = previous.beta_sd[items, dim, None]
    return Previous(
        theta=previous.theta[:, dim, None],
        theta_sd=previous.theta_sd[:, dim, None],
        beta=np.where(sd > 0, previous.beta[items, dim, None], np.nan),
        beta_sd=sd,
        tau=previous.tau[items, : levels - 1],
        settles=previous.settles,
    )
