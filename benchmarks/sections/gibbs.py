"""`Gibbs()` beside other samplers: the effective draws a second of the worst ideal point."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmarks import peers, report
from benchmarks.accuracy import compare
from benchmarks.datasets import REFERENCES, Case
from benchmarks.measure import Run, timed
from sqlirt import Gibbs

# Warm-up and draws. MCMCpack's are its defaults, and NumPyro has none.
_LENGTHS = {peers.MCMCPACK: (1000, 20_000), peers.NUTS: (500, 2000)}
_RACES: dict[str, tuple[str, dict[peers.Peer, float | None]]] = {
    "Senate 109": ("senate109_probit", {peers.MCMCPACK: 250, peers.NUTS: 10}),
    "CCES 2018 sample": ("cces18_probit", {peers.MCMCPACK: None, peers.NUTS: 5}),
}


class Mixing(NamedTuple):
    rate: float
    cells: list[str]
    accuracy: str


def measure(run: Run) -> str:
    header = ["work", "sampler", "draws", "time", "worst ESS", "a second", "sqlirt's gain"]
    rows = [row for work in _RACES for row in _rows(run, work)]
    return report.table([*header, "target", "accuracy"], rows)


def _rows(run: Run, work: str) -> Iterator[list[str]]:
    name, targets = _RACES[work]
    case = REFERENCES[name](run.data)
    # The worst of many ESS is noisy, so the run that counts is the median of three seeds.
    runs = sorted(_sample(run, case, seed) for seed in range(run.repeats(3)))
    ours = runs[len(runs) // 2]
    yield [work, "sqlirt", *ours.cells, "", "", ours.accuracy]
    for peer, target in targets.items():
        if not (title := peer.title()):
            yield [work, peer.absent, *[""] * 7]
            continue
        assert isinstance(case.model.item_sd, float)
        answer = peer.run(case.votes, *map(run.size, _LENGTHS[peer]), case.model.item_sd)
        theirs = _mixing(case, answer.subjects, answer.theta[None], answer.seconds)
        gain = ours.rate / theirs.rate
        verdict = report.at_least(gain, target)
        yield [work, title, *theirs.cells, report.times(gain), verdict, theirs.accuracy]


def _sample(run: Run, case: Case, seed: int) -> Mixing:
    method = Gibbs(seed=seed, threads=1)
    if run.quick:
        method = Gibbs(draws=50, warmup=50, threads=1, min_ess=1, max_rhat=2)
    seconds, fit = timed(lambda: case.estimate(method))
    assert fit.posterior.draws is not None
    return _mixing(case, fit.scores()["subject"], fit.posterior.draws.theta[..., 0], seconds)


def _mixing(case: Case, subjects: pl.Series, draws: NDArray[np.floating], seconds: float) -> Mixing:
    """Every sampler's draws, [chains, draws, subjects], are judged here in the same way."""
    import arviz

    assert case.reference is not None
    exact = subjects.cast(pl.String).replace_strict(
        case.reference["subject"], case.reference["mean"]
    )
    draws = (draws - draws.mean(2, keepdims=True)) / draws.std(2, keepdims=True)
    draws = draws * np.sign(draws @ exact.to_numpy())[..., None]
    worst = min(float(arviz.ess(theta, method="bulk")) for theta in np.moveaxis(draws, 2, 0))
    scores = pl.DataFrame(
        {"subject": subjects, "theta": draws.mean((0, 1)), "sd": draws.std((0, 1))}
    )
    cells = [
        f"{draws.shape[0]} x {draws.shape[1]:,}",
        report.seconds(seconds),
        report.figure(worst),
        report.figure(worst / seconds),
    ]
    return Mixing(worst / seconds, cells, report.errors(compare(scores, case.reference)))
