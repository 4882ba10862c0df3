"""Turns the subjects of a simulation into members of latent classes, and coin flippers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from sqlirt.data.mixture import is_answer
from sqlirt.errors import SqlirtError
from sqlirt.spec import Model
from sqlirt.spec.values import is_number

_NEXT_SHARE = 0.75  # each latent class's, of the one before
_SPATIAL, _INATTENTIVE = 0.7, 0.08


class Mixed(NamedTuple):
    votes: pl.DataFrame
    subjects: pl.DataFrame
    items: pl.DataFrame
    classes: pl.DataFrame
    class_items: pl.DataFrame


def mixed(
    votes: pl.DataFrame,
    subjects: pl.DataFrame,
    items: pl.DataFrame,
    model: Model,
    shares: Sequence[float] | None,
    rng: np.random.Generator,
    *,
    from_prior: bool,
) -> Mixed:
    """The frames are those of a simulation in which everybody is spatial."""
    latent = model.classes or 0
    kinds = np.repeat(["class", "spatial", "inattentive"], [latent, model.dims, model.inattentive])
    usual = rng.dirichlet(np.ones(len(kinds))) if from_prior else _usual_shares(model)
    chances = usual if shares is None else _checked(shares, len(kinds), model)
    first = subjects.unique("subject", keep="first", maintain_order=True)
    member_of = rng.choice(len(kinds), len(first), p=chances)
    if not (model.dims or from_prior):  # so that the parties differ in their classes
        member_of[np.argsort(first["theta"].to_numpy() + rng.normal(size=len(first)))] = np.sort(
            member_of
        )

    own = is_answer(items["n_levels"].to_numpy())
    rates = rng.standard_gamma(0.5 if from_prior else 0.8, (len(kinds), *own.shape))
    rates[latent:] = 1
    rates = rates * own / (rates * own).sum(-1, keepdims=True)
    of_vote = member_of[np.searchsorted(first["subject"].to_numpy(), votes["subject"].to_numpy())]
    item, draw, level = votes["item"].to_numpy() - 1, rng.random(len(votes)), 0
    for below in np.moveaxis(rates.cumsum(-1)[..., :-1], -1, 0):
        level = level + (draw > below[of_vote, item])
    response = np.where((kinds == "spatial")[of_vote], votes["response"], level).astype(np.int8)

    numbers = np.arange(1, len(kinds) + 1, dtype=np.int32)
    subjects = subjects.join(
        first.select("subject", pl.Series("class", numbers[member_of])),
        "subject",
        maintain_order="left",
    )
    which, item, answer = np.nonzero(own & (kinds != "spatial")[:, None, None])
    lines = {"class": numbers[which], "item": item + 1, "response": answer}
    if model.dims:
        subjects = subjects.with_columns(pl.when(pl.col("class") == latent + 1).then("theta"))
    else:
        subjects, items = subjects.drop("theta"), items.drop("^(beta|tau).*$")
    return Mixed(
        votes.with_columns(response=response),
        subjects,
        items,
        pl.DataFrame({"class": numbers, "kind": kinds, "share": chances}),
        pl.DataFrame(lines | {"probability": rates[which, item, answer]}),
    )


def _usual_shares(model: Model) -> np.ndarray:
    others = [_SPATIAL] * model.dims + [_INATTENTIVE] * model.inattentive
    latent = _NEXT_SHARE ** np.arange(model.classes or 0)
    shares = np.r_[latent * (1 - sum(others)) / max(latent.sum(), 1), others]
    return np.asarray(shares / shares.sum())


def _checked(shares: Sequence[float], count: int, model: Model) -> np.ndarray:
    is_listed = isinstance(shares, list | tuple) and len(shares) == count
    if not (
        is_listed and all(is_number(x) and x > 0 for x in shares) and np.isclose(sum(shares), 1)
    ):
        raise SqlirtError(
            f"shares is {shares!r}. Give {count} shares that sum to 1, for {model.components}."
        )
    return np.divide(shares, sum(shares))
