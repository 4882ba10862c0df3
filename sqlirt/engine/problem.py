"""A dataset and a model as arrays: all that a method needs, and no name or label."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sqlirt.data import Dataset, SparseVotes, VoteSlice
from sqlirt.data.dataset import folder_of
from sqlirt.data.pages import paged
from sqlirt.engine.arrays import Array
from sqlirt.engine.naming import placed
from sqlirt.engine.priors import ItemPrior, SubjectPrior, item_prior, subject_prior
from sqlirt.errors import SqlirtError
from sqlirt.likelihoods import Likelihood, Link
from sqlirt.limits import MAX_ITEM_CELLS
from sqlirt.spec import Model

_LARGEST_BODY = 1999  # well above any chamber


@dataclass(frozen=True)
class Problem:
    votes: SparseVotes | tuple[VoteSlice, ...]
    likelihood: Likelihood
    dims: int
    n_levels: Array  # by item
    levels: int  # the most of any item, to which arrays by item are padded
    signs: Array  # by item: the slope's sign, or 0 where it is free
    shared_slope: bool
    subjects: SubjectPrior
    items: ItemPrior  # with all items in one term, until the votes have been counted
    terms: Array  # by row: the term's place in time, from 0
    is_standard: bool  # whether the reported scale is
    is_body: bool  # static, unweighted, in one dimension, and no larger than a chamber
    may_have_blocs: bool

    @property
    def folder(self) -> Path | None:
        return folder_of(self.votes)

    @property
    def link(self) -> Link:
        return self.likelihood.link

    @property
    def n_items(self) -> int:
        return len(self.n_levels)

    @property
    def item_size(self) -> int:
        return self.dims + self.levels - 1

    @cached_property
    def item_mask(self) -> Array:
        """[items, item_size]: true for the parameters that the item has."""
        return np.arange(self.item_size) < (self.dims + self.n_levels - 1)[:, None]

    @cached_property
    def parameter_mask(self) -> Array:
        """The same with the extras, which every item has."""
        return np.pad(
            self.item_mask, [(0, 0), (0, len(self.likelihood.extras))], constant_values=True
        )


def pose(dataset: Dataset, model: Model) -> Problem:
    n_levels = dataset.items["n_levels"].to_numpy().astype(np.int32)
    cells = len(n_levels) * (model.dims + int(n_levels.max()) - 1) ** 2
    if cells > MAX_ITEM_CELLS:
        raise SqlirtError(
            f"{len(n_levels):,} items with up to {n_levels.max()} levels in {model.dims} "
            f"dimension(s) need {cells:,} covariances, and the limit is {MAX_ITEM_CELLS:,}. "
            "Merge levels, or fit fewer items or dimensions."
        )
    if model.dims >= len(dataset.rows) or model.dims > len(n_levels):
        raise SqlirtError(
            f"{len(dataset.rows):,} ideal point(s) and {len(n_levels):,} item(s) cannot fix "
            f"{model.dims} dimension(s). That takes as many items as dimensions, and one subject "
            "more. Add votes, or lower dims."
        )
    terms = np.zeros(len(dataset.rows), np.int32)
    if model.is_dynamic:
        terms = np.unique(dataset.rows["time"].to_numpy(), return_inverse=True)[1].astype(np.int32)
        terms = paged(dataset.folder, terms)
    likelihood, subjects = model.response_function, subject_prior(dataset, model)
    likelihood.check_shape(model.dims, int(n_levels.max()))
    is_unweighted = len(terms) <= _LARGEST_BODY and bool((subjects.careers.weights == 1).all())
    is_body = is_unweighted and model.dims == 1 and not model.subject_priors and not terms.any()
    return Problem(
        votes=dataset.votes,
        likelihood=likelihood,
        dims=model.dims,
        n_levels=n_levels,
        levels=int(n_levels.max()),
        signs=_signs(dataset, model),
        shared_slope=model.parameters == 1,
        subjects=subjects,
        items=item_prior(
            model, likelihood.link.variance**0.5, np.zeros(len(n_levels), np.int32), 1
        ),
        terms=terms,
        is_standard=model.scale == "standard",
        is_body=is_body,
        may_have_blocs=is_body and _has_default_priors(model),
    )


def _has_default_priors(model: Model) -> bool:
    return model.item_sd is None and not model.covariates and model.scale == "standard"


def _signs(dataset: Dataset, model: Model) -> Array:
    given = model.signs
    signs = np.full(len(dataset.items), given if isinstance(given, int) else 0, np.int8)
    if isinstance(given, dict):
        items, values = placed(dataset, "item", given, "signs")
        signs[items] = values
    return signs
