"""Simulated votes with known parameters, for demonstrations and for tests of recovery."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.api.simulated_classes import mixed
from sqlirt.api.simulated_occurrences import checked_length, occurrences
from sqlirt.errors import SqlirtError
from sqlirt.likelihoods import Occurrence
from sqlirt.limits import MAX_IDEAL_POINTS, MAX_ITEMS, MAX_LEVELS, MAX_SIMULATED_VOTES
from sqlirt.spec.model import Model
from sqlirt.spec.values import is_number, one_of, positive_number, whole_number

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_VOTES_A_BLOCK = 1 << 20
_IDEOLOGIES = ("1 far left", "2 left", "3 middle", "4 right", "5 far right")


@dataclass(frozen=True)
class _Body:
    """The usual size and habits of one kind of voting body."""

    title: str
    subjects: int
    items: int
    observed: float
    turnover: float
    party_lean: float  # a party's distance from the centre, in SDs of its members
    independents: float
    slope: float  # the median slope of an item, in probit units
    slope_spread: float  # the SD of its log
    threshold_sd: float  # in probit units, so that some votes are lopsided


_BODIES = {
    "legislature": _Body("Member", 100, 200, 0.95, 0.15, 1.7, 0.03, 1.8, 0.6, 2.0),
    "survey": _Body("Respondent", 1000, 30, 0.9, 1.0, 1.0, 0.3, 0.9, 0.35, 0.7),
    "court": _Body("Justice", 9, 60, 0.98, 0.05, 1.0, 0.0, 1.6, 0.6, 2.0),
    "prior": _Body("Subject", 200, 50, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
}


@dataclass(frozen=True)
class Simulation:
    """Votes, and the true parameters behind them. Keys are whole numbers from 1.

    `votes` has `subject`, `item` and `response`, where 0 is no or the lowest level. `subjects` has
    `subject`, `name`, `party`, `ideology` and `theta`, and `weight` in a survey. `items` has
    `item`, `n_levels`, `beta`, `tau`, and any other parameters of the likelihood. Further
    dimensions and thresholds are `theta_2`, `beta_2`, `tau_2` and so on. With several terms,
    `votes` and `subjects` have `term` too, and so has `items` unless they recur.

    With latent classes or types, `subjects` has `class`, and a `theta` only for the spatial ones.
    `classes` and `class_items` then have the true shares and rates.
    """

    votes: pl.DataFrame
    subjects: pl.DataFrame
    items: pl.DataFrame
    classes: pl.DataFrame | None = None
    class_items: pl.DataFrame | None = None

    @property
    def levels(self) -> dict[int, list[int]]:
        """The codes of each item, as `Votes(levels=...)` takes them."""
        return {item: list(range(n)) for item, n in self.items["item", "n_levels"].iter_rows()}


def simulate(
    kind: str = "legislature",
    *,
    subjects: int | None = None,
    items: int | None = None,
    terms: int = 1,
    turnover: float | None = None,
    observed: float | None = None,
    levels: int | Sequence[int] = 2,
    likelihood: str = "cumulative",
    link: str | None = None,
    parameters: int = 2,
    dims: int | None = None,
    correlation: float | None = None,
    classes: int | None = None,
    inattentive: bool = False,
    shares: Sequence[float] | None = None,
    walk_variance: float | None = None,
    item_sd: float | None = None,
    length: float | None = None,
    dispersion: float = 1,
    seed: int = 0,
) -> Simulation:
    """Simulate a "legislature", a "survey" or a "court", or draw from the model's "prior".

    `subjects` and `items` count those of one term; a survey asks the same items in each.
    `turnover` is the chance that a seat changes hands between terms, and `observed` the chance
    that a subject answers an item. A list of `levels` is dealt to the items in turn.

    Only "prior" takes `item_sd`. It leaves theta as drawn; the other kinds standardise the
    subjects' first ideal points to mean 0 and SD 1.

    `dims`, `classes` and `inattentive` are as in `Model`, and `shares` has one for each class.
    With a `correlation`, every two dimensions have it, and the items measure one each in turn.
    `items` then has `dimension`, for `Model(loadings="dimension")`.

    Under "follows" and "counts", `length` is a subject's mean number of follows or words, and
    `dispersion` is a count's variance over its mean. `subjects` then has `intercept`.
    """
    one_of("kind", kind, tuple(_BODIES))
    body = _BODIES[kind]
    if item_sd is not None and kind != "prior":
        raise SqlirtError(f'A simulated {kind} has its own items. Use item_sd with kind="prior".')
    model = Model(
        likelihood=likelihood,
        link=link,  # type: ignore[arg-type]
        parameters=parameters,
        dims=dims,  # type: ignore[arg-type]  # None is its default
        classes=classes,
        inattentive=inattentive,
        walk_variance=walk_variance,
    )
    dims = max(model.dims, 1)
    if correlation is not None and not (
        dims > 1 and is_number(correlation) and 0 <= correlation < 1
    ):
        raise SqlirtError(
            f"correlation is {correlation!r}. Give one from 0 to under 1, and dims above 1."
        )
    if shares is not None and not model.is_mixture:
        raise SqlirtError("shares are those of classes. Give classes, or leave it out.")
    if model.occurrence:
        unused = {"kind": kind == "prior", "terms": terms != 1, "levels": levels != 2}
        unused |= {"turnover": turnover is not None, "observed": observed is not None}
        if given := [name for name, is_given in unused.items() if is_given]:
            raise SqlirtError(
                f"Simulated {likelihood} are not built for that {given[0]}. Leave it out."
            )
        return _of_occurrences(model.occurrence, body, subjects, items, length, dispersion, seed)
    if length is not None or dispersion != 1:
        raise SqlirtError("length and dispersion concern follows and counts. Leave them out.")
    function = model.response_function
    item_sd = positive_number("item_sd", _or(item_sd, function.link.published_item_sd))
    step = 0.0 if walk_variance is None else positive_number("walk_variance", walk_variance) ** 0.5
    seats = whole_number("subjects", _or(subjects, body.subjects), 2, MAX_IDEAL_POINTS)
    asked = whole_number("items", _or(items, body.items), 1, MAX_ITEMS)
    terms = whole_number("terms", terms, 1, MAX_IDEAL_POINTS // seats)
    observed = _chance("observed", _or(observed, body.observed), may_be_zero=False)
    # A survey whose respondents move is a panel.
    usual_turnover = 0.1 if kind == "survey" and step else body.turnover
    turnover = _chance("turnover", _or(turnover, usual_turnover), may_be_zero=True)
    if (expected := seats * asked * terms * observed) > MAX_SIMULATED_VOTES:
        raise SqlirtError(
            f"That is about {expected:,.0f} votes, and simulate makes at most "
            f"{MAX_SIMULATED_VOTES:,}. Lower subjects, items, terms or observed."
        )
    rng = np.random.default_rng(whole_number("seed", seed, 0))

    holder = _seat_holders(rng, seats, terms, turnover)
    side, start = _subjects(rng, body, holder, dims, standardise=kind != "prior")
    if correlation:
        start = start @ np.linalg.cholesky(correlation + (1 - correlation) * np.eye(dims)).T
    theta = _walk(rng, start, holder, step)

    recur = kind == "survey"
    n_levels = _levels(levels, asked if recur else asked * terms)
    function.check_shape(dims, int(n_levels.max()))
    beta, tau = _items(
        rng, body, replace(model, dims=dims), n_levels, item_sd if kind == "prior" else None
    )
    own = np.arange(len(beta)) % dims
    if correlation is not None:
        beta = np.eye(dims)[own] * np.copysign(np.linalg.norm(beta, axis=1), beta[:, 0])[:, None]
    usual, spread = function.usual_extras
    extras = function.reported(rng.normal(usual, spread, (len(beta), len(usual))))

    blocks = []
    for term in range(terms):
        for seat, column in _observed_cells(rng, seats, asked, observed):
            item = column if recur else column + term * asked
            predictor = function.predictor(theta[term, seat], beta[item], extras[item])
            utility = predictor + function.link.draw(rng, len(item))
            level = (utility[:, None] > tau[item]).sum(axis=1, dtype=np.int8)
            response = function.simulate(level, extras[item], rng)
            block = {"subject": _keys(holder[term, seat]), "item": _keys(item)}
            if terms > 1:
                block["term"] = np.full(len(item), term + 1, np.int32)
            blocks.append(pl.DataFrame(block | {"response": response}))

    item_table: dict[str, Any] = {"item": _keys(np.arange(len(beta)))}
    if terms > 1 and not recur:
        item_table["term"] = _keys(np.arange(len(beta)) // asked)
    item_table |= {"n_levels": n_levels} | _numbered("beta", beta) | _numbered("tau", tau)
    if correlation is not None:
        item_table["dimension"] = _keys(own)
    item_table |= {block.name: extras[:, k] for k, block in enumerate(function.extras)}
    frames = (
        pl.concat(blocks),
        _subject_table(rng, body, holder, side, theta, is_weighted=kind == "survey"),
        pl.DataFrame(item_table, nan_to_null=True),
    )
    if model.is_mixture:
        return Simulation(*mixed(*frames, model, shares, rng, from_prior=kind == "prior"))
    return Simulation(*frames)


def _of_occurrences(
    likelihood: Occurrence,
    body: _Body,
    subjects: int | None,
    items: int | None,
    length: float | None,
    dispersion: float,
    seed: int,
) -> Simulation:
    seats = whole_number("subjects", _or(subjects, body.subjects), 2, MAX_IDEAL_POINTS)
    asked = whole_number("items", _or(items, body.items), 2, MAX_ITEMS)
    length = checked_length(likelihood, seats, asked, length, dispersion)
    rng, holder = np.random.default_rng(whole_number("seed", seed, 0)), np.arange(seats)[None]
    side, theta = _subjects(rng, body, holder, 1, standardise=True)
    votes, intercept, item_table = occurrences(
        likelihood, theta[:, 0], asked, length, dispersion, rng
    )
    subject_table = _subject_table(rng, body, holder, side, theta[None], is_weighted=False)
    return Simulation(votes, subject_table.with_columns(intercept=intercept), item_table)


def _or(given: Any, usual: Any) -> Any:
    return usual if given is None else given


def _chance(name: str, value: Any, *, may_be_zero: bool) -> float:
    if not is_number(value) or not 0 <= value <= 1 or not (value or may_be_zero):
        lowest = "from 0" if may_be_zero else "above 0 and up"
        raise SqlirtError(f"{name} is {value!r}. Give a share {lowest} to 1.")
    return float(value)


def _levels(levels: int | Sequence[int], n_items: int) -> Integers:
    counts = levels if isinstance(levels, list | tuple) and levels else [levels]
    checked = [whole_number("levels", count, 2, MAX_LEVELS) for count in counts]
    return np.resize(np.array(checked, np.int64), n_items)


def _keys(index: NDArray[np.integer]) -> NDArray[np.int32]:
    return (index + 1).astype(np.int32)


def _numbered(name: str, values: Floats) -> dict[str, Floats]:
    return {f"{name}_{k + 1}" if k else name: column for k, column in enumerate(values.T.copy())}


def _seat_holders(rng: np.random.Generator, seats: int, terms: int, turnover: float) -> Integers:
    """The subject in each seat, [terms, seats], numbered in order of arrival."""
    arrives = rng.random((terms, seats)) < turnover
    arrives[0] = True
    number = np.cumsum(arrives).reshape(terms, seats) - 1
    return np.maximum.accumulate(np.where(arrives, number, 0))


def _subjects(
    rng: np.random.Generator, body: _Body, holder: Integers, dims: int, *, standardise: bool
) -> tuple[Integers, Floats]:
    """Each subject's party (-1, 0 or 1) and first ideal point."""
    _, arrival = np.unique(holder, return_index=True)
    count = len(arrival)
    # Dealt evenly, so that even a bench of nine has both parties.
    side = rng.permutation(np.resize([-1, 1], count))
    side[rng.permutation(count)[: round(body.independents * count)]] = 0
    start = rng.standard_normal((count, dims))
    # Later intakes lean further, so the parties draw apart.
    start[:, 0] += side * body.party_lean * (1 + arrival // holder.shape[1] / len(holder))
    if standardise:
        start = (start - start.mean(axis=0)) / start.std(axis=0)
    return side, start


def _walk(rng: np.random.Generator, start: Floats, holder: Integers, step: float) -> Floats:
    """The ideal point in each term and seat, [terms, seats, dims]."""
    theta = start[holder]
    for term in range(1, len(holder) if step else 0):
        stays = holder[term] == holder[term - 1]
        theta[term, stays] = rng.normal(theta[term - 1, stays], step)
    return theta


def _items(
    rng: np.random.Generator, body: _Body, model: Model, n_levels: Integers, prior_sd: float | None
) -> tuple[Floats, Floats]:
    """Slopes, and ascending thresholds that are NaN past each item's own."""
    count, rank = len(n_levels), np.arange(n_levels.max() - 1)
    if prior_sd:
        beta = rng.normal(0, prior_sd, (count, model.dims))
        if model.parameters == 1:
            beta[:] = abs(beta[0])
        tau = rng.normal(0, prior_sd, (count, len(rank)))
    else:
        unit = model.response_function.link.simulated_scale
        slope = np.full((count, 1), body.slope * unit)
        direction = np.ones((count, 1))
        if model.parameters == 2:
            slope *= rng.lognormal(0, body.slope_spread, (count, 1))
            # Each further dimension matters less, so that the axes have an order.
            direction = rng.standard_normal((count, model.dims)) * 0.6 ** np.arange(model.dims)
            direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        beta = slope * direction
        spacing = 3 * ((rank + 1) / n_levels[:, None] - 0.5)
        centre = rng.normal(0, body.threshold_sd * unit, (count, 1)) / np.sqrt(
            n_levels[:, None] - 1
        )
        tau = centre + slope * spacing * rng.uniform(0.7, 1.3, (count, 1))
    tau[rank >= n_levels[:, None] - 1] = np.nan
    return beta, np.sort(tau, axis=1)


def _observed_cells(
    rng: np.random.Generator, seats: int, items: int, observed: float
) -> Iterator[tuple[Integers, Integers]]:
    """Blocks of seats and items. Drawing the gaps between votes skips the empty cells."""
    cells, last = seats * items, -1
    while last < cells - 1:
        wanted = min(_VOTES_A_BLOCK, int((cells - last) * observed) + 16)
        places = last + np.cumsum(np.minimum(rng.geometric(observed, wanted), cells + 1))
        last = int(places[-1])
        yield np.divmod(places[places < cells], items)


def _subject_table(
    rng: np.random.Generator,
    body: _Body,
    holder: Integers,
    side: Integers,
    theta: Floats,
    *,
    is_weighted: bool,
) -> pl.DataFrame:
    terms, seats, dims = theta.shape
    subject, theta = holder.ravel(), theta.reshape(-1, dims)
    # People describe themselves with some error, which stays the same from term to term.
    self_image = theta[:, 0] + rng.normal(0, 0.4, len(side))[subject]
    ideology = np.searchsorted([-1.2, -0.4, 0.4, 1.2], self_image)
    columns: dict[str, Any] = {"subject": _keys(subject)}
    if terms > 1:
        columns["term"] = _keys(np.arange(terms).repeat(seats))
    columns |= {
        "name": f"{body.title} " + pl.Series(_keys(subject)).cast(pl.String),
        "party": pl.Series(["Left", "Independent", "Right"]).gather(side[subject] + 1),
        "ideology": pl.Series(_IDEOLOGIES).gather(ideology),
    }
    if is_weighted:
        columns["weight"] = rng.gamma(4, 0.25, len(side))[subject]
    return pl.DataFrame(columns | _numbered("theta", theta)).sort("subject", maintain_order=True)
