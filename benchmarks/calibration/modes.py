"""Votes on which a fit can converge to a wrong answer, each with a judge of the fit.

`python -m benchmarks.calibration.modes` fits them by default and prints the verdicts.
"""

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks import bodies, datasets, report
from benchmarks.calibration.measures import count_covered
from benchmarks.calibration.oracle import sample_with_true_prior
from benchmarks.calibration.summary import SHORTFALL_BAR
from benchmarks.calibration.truth import Truth, choose_items
from benchmarks.datasets import Case
from benchmarks.fitting import DEFAULT, fit
from benchmarks.long_runs import LONG, against_long_run
from sqlirt import Gibbs, Model, Version
from sqlirt.spec.methods import METHODS, Method

_SPARSE_COVERAGE = 0.91  # what a fixed prior near the true one reaches
_USA, _USSR = 2, 365


class Verdict(NamedTuple):
    right: bool
    figures: str


@dataclass(frozen=True)
class Trap:
    case: Case
    judge: Callable[[Version], Verdict]
    truth: Truth | None = None
    may_be_held: bool = False

    def fit(self, method: Method = DEFAULT) -> Version:
        return fit(self.case.votes, self.case.model, method, **self.case.columns)

    def verdict(self, version: Version | None = None) -> Verdict:
        """Of the default fit, unless a version is given."""
        version = version or self.fit()
        right, figures = self.judge(version)
        if version.published:
            return Verdict(right, figures)
        return Verdict(self.may_be_held, f"{figures}; held: {version.held_reason}")


def three_items(seed: int) -> Trap:
    """One slope may run away. Each has a sampling error of about 0.035."""
    rng = np.random.default_rng(seed)
    beta, tau = np.full(3, 0.5), np.array([0, 0.5, -0.5])
    truth = Truth.cast(rng, _normal_subjects(rng, 20_000), beta, tau, np.ones((20_000, 3), bool))
    judge = partial(_slopes_near, dict.fromkeys("012", 0.5), 0.15)
    return Trap(Case(truth.votes, Model()), judge, truth)


def three_cces_items(public: Path) -> Trap:
    """The slopes are those of the highest marginal likelihood."""
    slopes = {"CC16_330b": 0.29, "CC16_332b": 0.58, "CC16_335": -0.98}
    votes = datasets.cces_2016(public).votes.filter(pl.col("item").is_in(list(slopes)))
    complete = votes.filter(pl.len().over("subject") == len(slopes))
    return Trap(Case(complete, Model()), partial(_slopes_near, slopes, 0.1))


def rolling_waves(seed: int) -> Trap:
    """60 waves of 50 new respondents. Each has 8 items, and shares 2 with the next."""
    rng, wave, count = np.random.default_rng(seed), np.repeat(np.arange(60), 50), 6 * 60 + 2
    rows = _normal_subjects(rng, len(wave)).with_columns(term=wave + 1)
    beta = rng.choice([-1, 1], count) * rng.lognormal(0, 0.2, count)
    place = np.arange(count) - 6 * wave[:, None]
    truth = Truth.cast(rng, rows, beta, rng.normal(0, 0.5, count), (place >= 0) & (place < 8))

    def judge(version: Version) -> Verdict:
        scored = truth.beside(version.scores())
        mirrored, r = _mirrored_terms(scored, "true"), _correlation(scored)
        return Verdict(
            not mirrored and r >= 0.86 - SHORTFALL_BAR[1],
            f"{len(mirrored)} waves mirrored, r {r:.2f}",
        )

    return Trap(Case(truth.votes, Model()), judge, truth)


def united_nations(public: Path) -> Trap:
    """Without session 19, little ties the sessions before it to those after it."""
    case = datasets.united_nations(public)
    assert case.known is not None
    published = case.known

    def judge(version: Version) -> Verdict:
        scores = version.scores().select(pl.col("subject", "term").cast(pl.Int64), "theta")
        mirrored = _mirrored_terms(scores.join(published, on=["subject", "term"]), "known")
        ussr = scores.filter(subject=_USSR, term=5)["theta"].item()
        return Verdict(
            not mirrored and abs(ussr + 2.9) <= 1,
            f"{len(mirrored)} sessions mirrored, the USSR at {ussr:+.2f} in session 5",
        )

    model = Model(walk_variance="learned", positive={"subject": _USA})
    return Trap(Case(case.votes.filter(pl.col("term") != 19), model, case.columns), judge)


def sparse_ratings(seed: int, items: int = 500, item_sd: str | None = None) -> Trap:
    """2,000 subjects with 2 to 5 votes each. On 1,000 items, they hold almost no signal."""
    rng, hopeless = np.random.default_rng(seed), items >= 1000
    beta, tau = rng.normal(0, 1.3, items), rng.normal(0, 0.7, items)
    asked = choose_items(rng, 2000, np.ones(items))
    truth = Truth.cast(rng, _normal_subjects(rng, 2000), beta, tau, asked)

    def judge(version: Version) -> Verdict:
        scored = truth.beside(version.scores())
        coverage, r = np.divide(*count_covered(scored)), _correlation(scored)
        honest, figures = bool(coverage >= _SPARSE_COVERAGE), f"coverage {coverage:.3f}, r {r:.2f}"
        if hopeless:
            return Verdict(honest, figures)
        oracle = sample_with_true_prior(truth)[scored["index"].to_numpy()]
        best = _correlation(scored.with_columns(theta=oracle))
        return Verdict(
            honest and best - r <= SHORTFALL_BAR[1], f"{figures}; {best:.2f} given the prior"
        )

    return Trap(Case(truth.votes, Model(item_sd=item_sd)), judge, truth, may_be_held=hopeless)


def rasch_of_mixed_direction(public: Path) -> Trap:
    """Each item must point as it does under two parameters."""
    votes = datasets.cces_2016(public).votes

    def judge(version: Version) -> Verdict:
        free = fit(votes)
        scores = version.scores().join(free.scores(), on="subject")
        r = scores.select(pl.corr("theta", "theta_right")).item()
        items = version.items().join(free.items(), on="item")
        wrong = int((np.sign(r) * items["beta"] * items["beta_right"] <= 0).sum())
        return Verdict(
            wrong == 0 and abs(r) >= 0.9,
            f"{wrong} items reversed, r {abs(r):.2f} with the two-parameter scores",
        )

    return Trap(Case(votes, Model(parameters=1)), judge)


def small_body(public: Path, family: str, name: str) -> Trap:
    """EM's normal approximation is poor here. The other run's own error counts against it."""
    case = bodies.FAMILIES[family](public)[name]

    def judge(version: Version) -> Verdict:
        found = against_long_run(name, case, version, Gibbs(seed=LONG.seed, threads=1))
        ratios = f"{found.accuracy.low_ratio:.2f} to {found.accuracy.high_ratio:.2f}"
        unsure = "" if found.reference_converged else "; the long run did not converge"
        return Verdict(found.met, f"{report.errors(found.accuracy)} ({ratios}){unsure}")

    return Trap(case, judge)


def _normal_subjects(rng: np.random.Generator, count: int) -> pl.DataFrame:
    return pl.DataFrame({"subject": np.arange(count), "theta": rng.normal(size=count)})


def _slopes_near(slopes: dict[str, float], tolerance: float, version: Version) -> Verdict:
    reported = dict(version.items().select("item", "beta").rows())
    found, right = np.array([reported[item] for item in slopes]), np.array([*slopes.values()])
    found *= np.sign(found @ right)
    return Verdict(bool(np.abs(found - right).max() <= tolerance), f"slopes {found.round(2)}")


def _correlation(scored: pl.DataFrame) -> float:
    return abs(scored.select(pl.corr("theta", "true")).item())


def _mirrored_terms(scored: pl.DataFrame, known: str) -> list[int]:
    by_term = scored.group_by("term").agg(r=pl.corr("theta", known))
    return by_term.filter(pl.col("r").fill_nan(0) <= 0)["term"].sort().to_list()


# These take a seed.
SIMULATED: dict[str, Callable[[int], Trap]] = {
    "three_items": three_items,
    "rolling_waves": rolling_waves,
    "sparse_500": sparse_ratings,
    "sparse_500_pooled": partial(sparse_ratings, item_sd="pooled"),
    "sparse_1000": partial(sparse_ratings, items=1000),
}
# These take the folder of public data.
PUBLIC: dict[str, Callable[[Path], Trap]] = {
    "three_cces_items": three_cces_items,
    "united_nations": united_nations,
    "rasch": rasch_of_mixed_direction,
    "MI_2023_Senate": partial(small_body, family="states", name="MI_2023_Senate"),
    "senate_119": partial(small_body, family="senates", name="senate_119"),
    **{
        f"court_{term}": partial(small_body, family="court", name=f"court_{term}")
        for term in (1953, 1965, 1975)
    },
}


def main() -> None:
    known = [*SIMULATED, *PUBLIC]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=known, help=f"any of {', '.join(known)}")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--runs", type=int, default=10, help="of each simulated design")
    parser.add_argument("--method", choices=METHODS, default="auto")
    options, folder = parser.parse_args(), os.environ.get("SQLIRT_TEST_DATA", "")
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there are no votes {', '.join(unknown)}. Choose from {', '.join(known)}.")
    if not folder and PUBLIC.keys() & options.names:
        parser.error("SQLIRT_TEST_DATA does not name the folder of public vote data.")

    def show(title: str, trap: Trap) -> None:
        right, figures = trap.verdict(trap.fit(METHODS[options.method](threads=1)))
        print(f"{title}: {'right' if right else 'WRONG'}: {figures}", flush=True)

    for name in options.names:
        if name in PUBLIC:
            show(name, PUBLIC[name](Path(folder)))
        else:
            for seed in range(options.seed, options.seed + options.runs):
                show(f"{name}, seed {seed}", SIMULATED[name](seed))


if __name__ == "__main__":
    main()
