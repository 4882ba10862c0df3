"""The three-parameter model on a long simulated test, beside the truth and beside mirt."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import sqlirt
from benchmarks import peers, report
from benchmarks.measure import Run, timed
from sqlirt import Auto, Model

_MODEL = Model(likelihood="guessing", link="logit", signs=1)
_PARAMETERS = {"slopes": "beta", "thresholds": "tau", "asymptotes": "guessing"}
_PRIOR = (-1.4, 0.75)  # of mirt's asymptotes, about the true mean


def measure(run: Run) -> str:
    header = ["RMS difference", "time", "ideal points", *_PARAMETERS]
    return report.table(header, _rows(run))


def _rows(run: Run) -> Iterator[list[str]]:
    rng, subjects, items = np.random.default_rng(run.seed), max(run.size(10_000), 2000), 60
    theta, beta = rng.standard_normal(subjects), rng.lognormal(0.5, 0.3, items)
    true = [theta, beta, beta * rng.uniform(-1.5, 2, items), rng.uniform(0.08, 0.35, items)]
    known = 1 / (1 + np.exp(true[2] - np.outer(theta, beta)))
    answers = rng.random(known.shape) < true[3] + (1 - true[3]) * known
    row, item = np.indices(answers.shape).reshape(2, -1)
    votes = pl.DataFrame({"subject": row, "item": item, "response": answers.ravel().astype(int)})

    seconds, fit = timed(lambda: sqlirt.estimate(votes, _MODEL, Auto(threads=1)))
    ours = [fit.scores()["theta"], *fit.items()[list(_PARAMETERS.values())]]
    yield ["sqlirt from the truth", report.seconds(seconds), *_differences(ours, true)]
    if not (title := peers.MIRT_GUESSING.title()):
        yield [peers.MIRT_GUESSING.absent, *[""] * 5]
        return
    answer = peers.MIRT_GUESSING.run(votes, *_PRIOR)
    theirs = [answer.theta[0], *answer.other.reshape(3, -1)]
    yield [f"{title} from the truth", report.seconds(answer.seconds), *_differences(theirs, true)]
    yield ["one from the other", "", *_differences(ours, theirs)]


def _differences(one: list, other: list) -> list[str]:
    pairs = zip(one, other, strict=True)
    return [f"{np.sqrt(np.mean((np.asarray(a) - b) ** 2)):.3f}" for a, b in pairs]
