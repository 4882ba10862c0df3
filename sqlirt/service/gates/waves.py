"""The gate on new subjects and terms, which have no published score to be compared with.

Their answers are scored against the published items. Each vote is predicted from the subject's
other votes, under the published spread of ideal points around a mean of the wave's own, so a wave
may move along the scale as it likes.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from sqlirt.checks.prediction import Indices, predicted
from sqlirt.data import Dataset, Posterior, Previous
from sqlirt.data.mixture import NodeTable
from sqlirt.data.pages import row_slices
from sqlirt.data.posterior import Floats
from sqlirt.data.summary import PosteriorSummary
from sqlirt.database.stored_fit import in_slices, response_function
from sqlirt.errors import listed
from sqlirt.limits import MAX_WEIGHT_UNITS
from sqlirt.service.gates.baseline import Baseline
from sqlirt.spec.policy import Policy

# A finding must stand this many standard errors from nothing: one false alarm in 30,000.
_BEYOND_CHANCE = 4.0
_FEWEST_SUBJECTS = 20  # for a standard error that can be trusted
_MOST_VOTES = 20_000  # of a wave, which tell a loss of 0.1 a vote to within 0.01
_MOST_WAVES = 20  # the largest; a backfill can bring hundreds
_MEAN_STEPS = 10

# Reversing all codes mostly mirrors the scale, and shows only in the thresholds. So a tenth of the
# loss that marks any other misfit is enough.
_MIRROR_SHARE = 0.1
# The share of the published scores' variance that a label must explain for its order to matter.
_LEAST_EXPLAINED = 0.05

# The weights of the nodes, given a wave's mean posterior over them or, at first, None.
_Prior = Callable[[Floats | None], Floats]


def misfit(
    policy: Policy, dataset: Dataset, posterior: Posterior, baseline: Baseline, previous: Previous
) -> list[str]:
    if policy.max_misfit == 1:
        return []
    tolerated = -np.log1p(-policy.max_misfit)
    found = []
    for term, rows in _waves(dataset, previous):
        faults = [
            # Follows and counts have no codes that could be reversed.
            *(() if posterior.occurrences else _against_items(dataset, baseline, rows, tolerated)),
            *_reversed_groups(dataset, posterior, rows, baseline),
            *_other_units(dataset.rows["weight"], rows, baseline),
        ]
        if faults:
            who = "The new subjects" + ("" if term is None else f" of term {term}")
            found.append(
                f"{who} do not fit version {baseline.record.number}: {'; '.join(faults)} "
                f"(max_misfit is {policy.max_misfit:g})."
            )
    return found[:3]


def _waves(dataset: Dataset, previous: Previous) -> list[tuple[str | None, Indices]]:
    """The rows that the published version lacks, by their last term."""
    is_new = previous.is_new & (dataset.rows["n_votes"].to_numpy() > 0)
    rows = np.flatnonzero(is_new).astype(np.int32)
    waves: list[tuple[str | None, Indices]] = [(None, rows)]
    if dataset.term_labels is not None:
        terms = dataset.term_labels.select(pl.col("row").cast(pl.Int32), "term")
        last = terms.filter(is_new[terms["row"].to_numpy()]).unique("row", keep="last")
        new = pl.DataFrame({"row": rows}).join(last, "row", "left", maintain_order="left")
        parts = new.partition_by("term", as_dict=True)
        waves = [(term, part["row"].to_numpy()) for (term,), part in parts.items()]
    waves.sort(key=lambda wave: -len(wave[1]))
    return [wave for wave in waves[:_MOST_WAVES] if len(wave[1]) >= _FEWEST_SUBJECTS]


@dataclass(frozen=True)
class _Answers:
    """By vote, in the order of the subjects, who count from 0."""

    who: Indices
    items: Indices
    levels: Indices

    def by_subject(self, values: Floats) -> Floats:
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.who, prepend=-1)))


def _against_items(
    dataset: Dataset, baseline: Baseline, rows: Indices, tolerated: float
) -> Iterator[str]:
    published = baseline.items.select("item", "n_levels").with_row_index("place")
    ours = dataset.items.select("item", pl.col("n_levels").cast(published["n_levels"].dtype))
    places = ours.join(published, ours.columns, "left", maintain_order="left")["place"]
    who, items, levels = _sample(dataset, rows, places.cast(pl.Int64).fill_null(-1).to_numpy())
    subjects, who = np.unique(who, return_inverse=True)
    if len(subjects) < _FEWEST_SUBJECTS:
        return
    used, items = np.unique(items, return_inverse=True)
    given = _Answers(who, items, levels)
    mirrored = baseline.items["n_levels"].to_numpy()[used][items] - 1 - levels
    table, prior = (
        _of_classes(baseline.nodes, used) if baseline.nodes else _of_scale(baseline, used)
    )

    evidence, posterior = _integrate(table, prior, given)
    mirror_evidence, _ = _integrate(table, prior, _Answers(who, items, mirrored))
    if _exceeds(mirror_evidence - evidence, _MIRROR_SHARE * tolerated * len(who) / len(subjects)):
        yield "their answers fit the items better with the codes reversed"
        return
    loss, swapped = np.empty(len(who)), []
    for item, own in enumerate(np.split(np.argsort(items), np.bincount(items).cumsum()[:-1])):
        # The posterior without this vote: p(theta | others) is p(theta | all) / p(vote | theta).
        cavity = posterior[who[own]] / table[item, levels[own]]
        predicted = (cavity / cavity.sum(1, keepdims=True)) @ table[item].T
        log_p, votes = np.log(predicted), np.arange(len(own))
        # What the items expect of a vote's log probability, less what this vote has.
        loss[own] = (predicted * log_p).sum(1) - log_p[votes, levels[own]]
        if _exceeds(log_p[votes, mirrored[own]] - log_p[votes, levels[own]], tolerated):
            swapped.append(baseline.items["item"][int(used[item])])
    if swapped:
        yield f"their answers to {listed(swapped, 3)} fit better with the codes reversed"
    elif _exceeds(given.by_subject(loss), tolerated * len(who) / len(subjects)):
        yield f"their answers are {-np.expm1(-loss.mean()):.0%} less probable than the items expect"


def _sample(dataset: Dataset, rows: Indices, places: Indices) -> tuple[Indices, Indices, Indices]:
    """The row, the published item and the level of the votes of some of the rows."""
    typical = float(dataset.rows["n_votes"].to_numpy()[rows].mean())
    count = min(len(rows), max(int(_MOST_VOTES / typical), 5 * _FEWEST_SUBJECTS))
    rows = np.sort(np.random.default_rng(0).choice(rows, count, replace=False)).astype(np.int64)
    parts = []
    for first, votes in in_slices(dataset.votes):
        own = rows[(rows >= first) & (rows < first + votes.n_rows)]
        taken = votes.take(own - first)
        parts.append(np.c_[own.repeat(np.diff(taken.offsets)), places[taken.items], taken.values])
    lines = np.concatenate(parts)
    lines = lines[lines[:, 1] >= 0]
    who, items, levels = lines[:: max(len(lines) // _MOST_VOTES, 1)].T
    return who, items, levels


def _nodes(dims: int) -> tuple[Floats, Floats]:
    """Points in SDs of the published scores, and the log of the volume that each stands for."""
    if dims == 1:
        return np.linspace(-4, 4, 61)[:, None], np.zeros(61)
    draws = np.random.default_rng(0).standard_normal((400, dims))
    return 1.3 * draws, np.square(draws).sum(1) / 2


def _of_classes(nodes: NodeTable, items: Indices) -> tuple[Floats, _Prior]:
    """A wave may have any shares of the latent classes, but not of those who answer at random."""
    weights = np.exp(nodes.log_weights)
    shares = nodes.by_class(weights)
    # Garbled answers are those of coin flippers, whose rates are even.
    is_even = (nodes.log_p[:, 0] == nodes.log_p[:, 1]).all(0) & (nodes.classes == len(shares) - 1)
    is_fixed = (nodes.by_class(is_even.astype(float)) > 0) & (len(shares) > 1)

    def prior(found: Floats | None) -> Floats:
        own = shares if found is None else np.where(is_fixed, shares, nodes.by_class(found) + 1e-9)
        return np.asarray(weights * (own / shares)[nodes.classes])

    return np.maximum(np.exp(nodes.log_p[items]), 1e-12), prior


def _of_scale(baseline: Baseline, items: Indices) -> tuple[Floats, _Prior]:
    """[items, levels, nodes]: each response's probability, averaged over the item's posterior."""
    nodes, log_volume = _nodes(len(baseline.centre))

    def prior(found: Floats | None) -> Floats:
        mean = 0 if found is None else found @ nodes
        return np.asarray(np.exp(log_volume - np.square(nodes - mean).sum(1) / 2))

    theta = baseline.centre + nodes * baseline.spread
    likelihood = response_function(baseline.record)
    summary = PosteriorSummary(
        likelihood, theta, 0 * theta, baseline.item_means, baseline.item_covariance
    )
    found = predicted(summary, np.tile(np.arange(len(nodes)), len(items)), items.repeat(len(nodes)))
    return np.maximum(found, 1e-12).reshape(len(items), len(nodes), -1).swapaxes(1, 2), prior


def _integrate(table: Floats, prior: _Prior, answers: _Answers) -> tuple[Floats, Floats]:
    """Each subject's log marginal likelihood and posterior, with the wave's prior found by EM."""
    log_likelihood = answers.by_subject(np.log(table)[answers.items, answers.levels])
    peak = log_likelihood.max(1)
    likelihood, weights = np.exp(log_likelihood - peak[:, None]), prior(None)
    for _ in range(_MEAN_STEPS):
        joint = likelihood * (weights / weights.sum())
        posterior = joint / joint.sum(1, keepdims=True)
        weights = prior(posterior.mean(0))
    return peak + np.log(joint.sum(1)), posterior


def _exceeds(values: Floats, tolerated: float) -> bool:
    """Whether the mean of independent values is above that, and above zero beyond chance."""
    chance = _BEYOND_CHANCE * values.std() / np.sqrt(len(values))
    return len(values) >= _FEWEST_SUBJECTS and bool(values.mean() > max(tolerated, chance))


def _reversed_groups(
    dataset: Dataset, posterior: Posterior, rows: Indices, baseline: Baseline
) -> Iterator[str]:
    """The items cannot tell a mirror image where their thresholds are alike, but labels can."""
    for label in ("party", "ideology"):
        old = _by_label(
            baseline.rows[at].select(label, "theta") for at in row_slices(len(baseline.rows))
        )
        old = old.filter(pl.col("n") >= _FEWEST_SUBJECTS / 2)
        if len(old) < 2:
            continue
        expected = old.select(label, expected=pl.col("total") / pl.col("n"))
        new = _by_label(
            pl.DataFrame(
                {
                    label: dataset.rows[label].gather(rows[at]),
                    "theta": posterior.theta.mean[rows[at], 0],
                }
            )
            for at in row_slices(len(rows))
        ).join(expected, label)
        if new["expected"].n_unique() < 2:
            continue
        was, is_now = _correlation(old.join(expected, label)), _correlation(new)
        if (
            was**2 >= _LEAST_EXPLAINED
            and is_now * np.sqrt(new["n"].to_numpy().sum()) < -_BEYOND_CHANCE
        ):
            yield f"they reverse the order of the groups by {label}"
            return


def _by_label(slices: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """From a label and `theta`: each value's count, sum and sum of squares."""
    label, theta = pl.first().cast(pl.String), pl.col("theta")
    sums = {"n": pl.len().cast(pl.Float64), "total": theta.sum(), "squares": theta.pow(2).sum()}
    parts = [lines.drop_nulls().group_by(label).agg(**sums) for lines in slices]
    return pl.concat(parts).group_by(parts[0].columns[0]).sum()


def _correlation(groups: pl.DataFrame) -> float:
    """Over subjects, of their score with the one that is `expected` of their group."""
    n, total, squares, expected = groups["n", "total", "squares", "expected"].to_numpy().T
    expected = expected - n @ expected / n.sum()
    spreads = n @ expected**2 * (squares.sum() - total.sum() ** 2 / n.sum())
    return float(expected @ total / np.sqrt(spreads)) if spreads > 0 else 0.0


def _other_units(weights: pl.Series, rows: Indices, baseline: Baseline) -> Iterator[str]:
    """Each term's weights have been brought to one unit, so this concerns a wave with no term."""
    if baseline.record.weighted and baseline.record.n_terms == 0 and weights.null_count() == 0:
        ratio = weights.to_numpy()[rows].mean() / baseline.rows["weight"].to_numpy().mean()
        if ratio > MAX_WEIGHT_UNITS or 0 < ratio < 1 / MAX_WEIGHT_UNITS:
            yield f"their weights are {ratio:.4g} times as large; name the waves with term"
