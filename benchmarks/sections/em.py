"""EM beside the other fast estimators."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

import sqlirt
from benchmarks import datasets, peers, report
from benchmarks.accuracy import compare, correlation
from benchmarks.datasets import Case
from benchmarks.fitting import DEFAULT
from benchmarks.measure import Run, timed
from sqlirt import EM, Auto, Model


class Race(NamedTuple):
    work: str
    case: Case
    peer: peers.Peer
    target: float
    peer_repeats: int
    method: Auto | EM = DEFAULT


def measure(run: Run) -> str:
    header = ["work", "peer", "peer's time", "sqlirt's time", "gain", "target"]
    rows = [_row(run, race) for race in _races(run)]
    return report.table([*header, "peer's accuracy", "sqlirt's accuracy"], rows)


def _races(run: Run) -> Iterator[Race]:
    house, cces = datasets.house_112(run.data), datasets.cces_2016(run.data)
    if run.quick:
        house = replace(house, votes=house.votes.filter(pl.col("item") <= 50))
        cces = replace(cces, votes=cces.votes.filter(pl.col("subject") % 50 == 0))
    yield Race("House 112", house, peers.BIN_IRT, 50, 3)
    yield Race("CCES 2016", cces, peers.BIN_IRT, 150, 3)
    for subjects, items, repeats in ((run.size(24_453), 24, 5), (run.size(50_000), 100, 2)):
        test = _simulated_test(subjects, items)
        yield Race(f"simulated {subjects:,} x {items}, logit", test, peers.THETA_IRT, 10, repeats)
    court = datasets.court_1937_2013(run.data)  # whose strain is right at the limit
    yield Race("Court 1937-2013", court, peers.DYN_IRT, 2, 7, EM(threads=1))
    if not run.quick:  # the peer's starts fit only the whole survey
        yield Race("Asahi-Todai", datasets.asahi_todai(run.data), peers.ORD_IRT, 30, 1)


def _simulated_test(subjects: int, items: int) -> Case:
    """All slopes are keyed positive: with mixed signs theta-irt is slower and less accurate."""
    made = sqlirt.simulate("survey", subjects=subjects, items=items, observed=1, link="logit")
    keyed = pl.when(pl.col("beta") > 0).then("response").otherwise(1 - pl.col("response"))
    votes = made.votes.join(made.items, on="item", maintain_order="left")
    return Case(
        votes.select("subject", "item", response=keyed),
        Model(link="logit"),
        known=made.subjects.select("subject", known="theta"),
    )


def _row(run: Run, race: Race) -> list[str]:
    case, peer = race.case, race.peer
    ours, fit = timed(lambda: case.estimate(race.method), run.repeats(7))
    if not fit.converged:
        raise RuntimeError(f"{race.work}: {fit.posterior.convergence}")
    scores = fit.scores()
    if not (title := peer.title()):
        return [
            race.work,
            peer.absent,
            "",
            report.seconds(ours),
            "",
            "",
            "",
            _quality(case, scores),
        ]
    answer = peer.run(case.votes, run.repeats(race.peer_repeats))
    theirs, gain = _scores(case, answer), answer.seconds / ours
    between = correlation(theirs, scores.select("subject", known="theta"))
    return [
        race.work,
        title,
        report.seconds(answer.seconds),
        report.seconds(ours),
        report.times(gain),
        report.at_least(gain, race.target),
        _quality(case, theirs) or f"r {between:.4f} with sqlirt",
        _quality(case, scores) or "no reference",
    ]


def _scores(case: Case, answer: peers.Answer) -> pl.DataFrame:
    terms, subjects = np.indices(answer.theta.shape).reshape(2, -1)
    scores = pl.DataFrame(
        {
            "subject": answer.subjects[subjects],
            "theta": answer.theta.ravel(),
            "sd": answer.sd.ravel(),
        }
    )
    if case.model.is_dynamic:
        return scores.with_columns(term=case.votes["term"].unique().sort()[terms])
    return scores


def _quality(case: Case, scores: pl.DataFrame) -> str:
    parts = []
    if case.known is not None:
        parts.append(f"r {correlation(scores, case.known):.4f}")
    if case.reference is not None:
        parts.append(report.errors(compare(scores, case.reference)))
    return "; ".join(parts)
