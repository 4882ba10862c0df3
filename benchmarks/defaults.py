"""The default method against long runs of `Gibbs()`, and its cost where EM holds.

`python -m benchmarks.defaults` runs any part of this, and writes no docs.
"""

import argparse
import os
import statistics
import sys
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from benchmarks import datasets, long_runs, report
from benchmarks.bodies import FAMILIES
from benchmarks.calibration.designs import chamber
from benchmarks.datasets import Case
from benchmarks.fitting import DEFAULT, in_workers
from benchmarks.long_runs import Comparison
from benchmarks.measure import Run
from sqlirt import EM, Model
from sqlirt.spec.methods import METHODS, Method

_TITLES = {
    "court": "Supreme Court, each term",
    "senates": "Senates 109 and 114-119",
    "states": "state chambers",
    "older": "Senates 80-110",
}
_MOST_COST = 1.2


def compare_bodies(
    public: Path, patterns: Sequence[str], method: Method = DEFAULT, workers: int | None = None
) -> Iterator[tuple[str, Comparison]]:
    """A pattern is a family, or matches the names of bodies."""
    chosen = [
        (family, name, case)
        for family, read in FAMILIES.items()
        for name, case in read(public).items()
        if family in patterns or any(fnmatch(name, pattern) for pattern in patterns)
    ]
    if not chosen:
        raise ValueError(f"No body matches {', '.join(patterns)}.")
    found = in_workers(long_runs.measure, [(*job, method) for _, *job in chosen], workers)
    return zip((family for family, *_ in chosen), found, strict=True)


def accuracy_table(found: Sequence[tuple[str, Comparison]]) -> str:
    header = ["votes", "fits", "sampled", "worst RMS error", "largest error", "median SD ratio"]
    families = dict.fromkeys(family for family, _ in found)
    rows = [_row(_TITLES[name], [c for f, c in found if f == name]) for name in families]
    table = report.table(
        [*header, "5th to 95th percentile", "meet the bars", "median time", "longest"], rows
    )
    missed = [f"`{c.name}`{_cause(c)}" for _, c in found if not c.met]
    return f"{table}\n\nMissed: {', '.join(missed)}." if missed else table


def cost_table(run: Run) -> str:
    series = chamber(np.random.default_rng(run.seed), 435, run.size(500), terms=10)
    cases = {
        "House 112": datasets.house_112(run.data),
        "CCES 2016": datasets.cces_2016(run.data),
        "435 seats, 10 terms": Case(series.votes, Model(walk_variance="learned")),
    }
    rows = [[name, *_cost(case, run.repeats(5))] for name, case in cases.items()]
    return report.table(["one thread", "votes", "`EM()`", "`Auto()`", "ratio", "target"], rows)


def _cost(case: Case, repeats: int) -> list[str]:
    """The methods take turns, so that a busy spell of the machine slows both."""
    pairs = [
        [case.estimate(method).engine_seconds for method in (EM(threads=1), DEFAULT)]
        for _ in range(repeats)
    ]
    ratio = statistics.median(auto / em for em, auto in pairs)
    times = map(report.seconds, np.median(pairs, axis=0))
    return [f"{len(case.votes):,}", *times, report.times(ratio), report.at_most(ratio, _MOST_COST)]


def _row(title: str, fits: Sequence[Comparison]) -> list[str]:
    figures, seconds = [fit.accuracy for fit in fits], [fit.seconds for fit in fits]
    medians, met = [found.median_ratio for found in figures], sum(fit.met for fit in fits)
    return [
        title,
        str(len(fits)),
        str(sum(fit.sampled for fit in fits)),
        f"{max(found.rms_error for found in figures):.2f}",
        f"{max(found.largest_error for found in figures):.2f}",
        f"{min(medians):.2f} to {max(medians):.2f}",
        f"{min(f.low_ratio for f in figures):.2f} to {max(f.high_ratio for f in figures):.2f}",
        str(met) if met == len(fits) else f"**{met}**",
        report.seconds(statistics.median(seconds)),
        report.seconds(max(seconds)),
    ]


def _cause(fit: Comparison) -> str:
    if not fit.reference_converged:
        return " (the long run did not converge)"
    return "" if fit.published else " (held)"


def main() -> None:
    parser = argparse.ArgumentParser(description=long_runs.__doc__)
    parser.add_argument(
        "bodies",
        nargs="*",
        default=[*FAMILIES],
        help=f"any of {', '.join(FAMILIES)}, or patterns such as 'court_195?' and 'MI_*'",
    )
    parser.add_argument("--cost", action="store_true", help="only the cost over EM")
    parser.add_argument("--method", choices=METHODS, default="auto")
    parser.add_argument("--workers", type=int, help="default: one for each core")
    options = parser.parse_args()
    if not (folder := os.environ.get("SQLIRT_TEST_DATA")):
        parser.error("SQLIRT_TEST_DATA does not name the folder of public vote data.")
    if options.cost:
        print(cost_table(Run(Path(folder), Path(), quick=False)))
        return
    method, found = METHODS[options.method](threads=1), []
    for family, fit in compare_bodies(Path(folder), options.bodies, method, options.workers):
        found.append((family, fit))
        print(
            f"{fit.name}: {'sampled' if fit.sampled else 'EM'}, {report.seconds(fit.seconds)}, "
            f"{report.errors(fit.accuracy)} ({fit.accuracy.low_ratio:.2f} to "
            f"{fit.accuracy.high_ratio:.2f}), {report.verdict(fit.met)}{_cause(fit)}",
            file=sys.stderr,
        )
    print(accuracy_table(found))


if __name__ == "__main__":
    main()
