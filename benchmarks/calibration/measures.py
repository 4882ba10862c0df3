"""One run: draw a design's votes, fit them by default, and hold the macros against the truth."""

import time
import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from benchmarks.calibration.designs import DESIGNS, LEFT, RIGHT
from benchmarks.calibration.truth import Floats
from benchmarks.fitting import DEFAULT, fit
from sqlirt import Model, Version
from sqlirt.spec import Method

KINDS = ("scores", "means", "gaps", "changes of means", "changes of gaps")

_Z = 1.959964
_EVERYBODY, _GAP = "everybody", "gap"
_FEWEST_FOR_SD = 15  # below this, the choice of n or n - 1 would show
_TERM = pl.col("term").cast(pl.Int64)


@dataclass(frozen=True)
class Result:
    design: str
    seed: int
    published: bool
    sampled: bool
    seconds: float  # of CPU, for the whole run
    covered: dict[str, tuple[int, int]]  # by kind: the intervals that hold the truth, and all
    gap_error: float  # as a share of the true gap, averaged over the terms
    sd_errors: dict[str, float]  # by party, averaged over the terms
    correlation: float
    oracle_correlation: float


def run(name: str, seed: int, method: Method = DEFAULT) -> Result:
    design, started = DESIGNS[name], time.process_time()
    truth = design.draw(np.random.default_rng([seed, zlib.crc32(name.encode())]))
    version = fit(truth.votes, Model(walk_variance="learned" if truth.dynamic else None), method)
    rows = truth.beside(version.scores())
    over_terms = "term" in rows.columns
    rows = rows.with_columns(
        pl.lit(1, pl.Int64).alias(column) for column in {"term", "weight"} - set(rows.columns)
    )
    groups = true_groups(rows).join(
        _reported_groups(version, over_terms), on=["term", "group"], how="left"
    )
    is_gap = pl.col("group") == _GAP
    intervals = {"scores": rows, "means": groups.filter(~is_gap), "gaps": groups.filter(is_gap)}
    if over_terms:
        joint = design.long_records and version.record.draws_stored
        over_time = changes(groups, _group_draws(version, rows) if joint else None)
        intervals["changes of means"] = over_time.filter(~is_gap)
        intervals["changes of gaps"] = over_time.filter(is_gap)
    sd_errors = (
        groups.filter(pl.col("n") >= _FEWEST_FOR_SD, pl.col("group") != _EVERYBODY)
        .group_by("group")
        .agg((pl.col("sd") - pl.col("true_sd")).fill_null(np.nan).mean())
    )
    gaps = intervals["gaps"]
    oracle = design.oracle(truth)[rows["index"].to_numpy()]
    return Result(
        name,
        seed,
        version.published,
        version.record.method != "em",
        time.process_time() - started,
        {kind: count_covered(table) for kind, table in intervals.items()},
        float(np.mean((gaps["estimate"] / gaps["true"]).to_numpy()) - 1),
        dict(sd_errors.rows()),
        _correlation(rows["theta"].to_numpy(), rows),
        _correlation(oracle, rows),
    )


def count_covered(intervals: pl.DataFrame) -> tuple[int, int]:
    """An interval that is NULL or NaN covers nothing."""
    true, lower, upper = (intervals[name].to_numpy() for name in ("true", "lower", "upper"))
    return int(np.sum((lower <= true) & (true <= upper))), len(intervals)


def _correlation(scores: Floats, rows: pl.DataFrame) -> float:
    return abs(float(np.corrcoef(scores, rows["true"])[0, 1]))


def true_groups(rows: pl.DataFrame) -> pl.DataFrame:
    """The weighted mean and SD of these very subjects, and the gap, in each term."""
    share = pl.col("weight") / pl.col("weight").sum()
    mean = (share * pl.col("true")).sum()
    members = rows.with_columns(group="party")
    if rows["term"].n_unique() > 1:  # a single term's mean is zero by construction
        members = pl.concat([members, rows.with_columns(group=pl.lit(_EVERYBODY))])
    groups = members.group_by("term", "group").agg(
        true=mean, true_sd=(share * (pl.col("true") - mean) ** 2).sum().sqrt(), n=pl.len()
    )
    return _with_gaps(groups, "true", ["term"])


def _with_gaps(means: pl.DataFrame, value: str, keys: list[str]) -> pl.DataFrame:
    sign = pl.col("group").replace_strict({LEFT: -1, RIGHT: 1}, default=0)
    gaps = means.group_by(keys).agg((sign * pl.col(value)).sum().alias(value), group=pl.lit(_GAP))
    return pl.concat([means, gaps], how="diagonal")


def _reported_groups(version: Version, over_terms: bool) -> pl.DataFrame:
    term = _TERM if over_terms else pl.lit(1, pl.Int64).alias("term")
    if over_terms:
        parties = version.scores()["party"].unique()
        filters = {_EVERYBODY: {}} | {party: {"party": party} for party in parties}
        means = pl.concat(
            version.scores_by_term(**keywords).with_columns(group=pl.lit(group))
            for group, keywords in filters.items()
        )
    else:
        means = version.scores_by_party().rename({"party": "group"})
    means = means.select(
        term, "group", "sd", estimate="mean", lower="mean_lower", upper="mean_upper"
    )
    gaps = version.polarization(left=LEFT, right=RIGHT).select(
        term, "lower", "upper", group=pl.lit(_GAP), estimate="gap"
    )
    return pl.concat([means, gaps], how="diagonal")


def _group_draws(version: Version, rows: pl.DataFrame) -> pl.DataFrame:
    draws = version.call("draws").select(pl.col("subject").cast(pl.Int64), _TERM, "draw", "theta")
    means = (
        draws.join(rows.select("subject", "term", group="party"), on=["subject", "term"])
        .group_by("term", "group", "draw")
        .agg(pl.col("theta").mean())
    )
    return _with_gaps(means, "theta", ["term", "draw"])


def changes(groups: pl.DataFrame, draws: pl.DataFrame | None) -> pl.DataFrame:
    """Intervals for each party's mean and for the gap: from term to term, and from first to last.

    They come from joint `draws`, or else from the root sum of the two terms' squared errors. The
    mean of everybody is left out: the scale makes those of the terms sum to zero, so that their
    errors are far from independent.
    """
    terms = sorted(groups["term"].unique())
    pairs = pl.DataFrame({"term": [*terms[:-1], terms[0]], "later": [*terms[1:], terms[-1]]})

    def paired(table: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
        later = table.rename({"term": "later"})
        return table.join(pairs, on="term").join(later, on=["later", *keys], suffix="_later")

    def change(column: str) -> pl.Expr:
        return pl.col(f"{column}_later") - pl.col(column)

    keys = ["group", "term", "later"]
    error = (pl.col("upper") - pl.col("lower")) / (2 * _Z)
    both = paired(groups.filter(pl.col("group") != _EVERYBODY).with_columns(error=error), ["group"])
    if draws is None:
        margin = _Z * (pl.col("error") ** 2 + pl.col("error_later") ** 2).sqrt()
        bounds = {"lower": change("estimate") - margin, "upper": change("estimate") + margin}
        return both.select(*keys, true=change("true"), **bounds)
    quantiles = (
        paired(draws, ["group", "draw"])
        .group_by(keys)
        .agg(
            lower=change("theta").quantile(0.025, "linear"),
            upper=change("theta").quantile(0.975, "linear"),
        )
    )
    return both.select(*keys, true=change("true")).join(quantiles, on=keys, how="left")
