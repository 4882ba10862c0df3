"""Trends under the default model: none invented, none missed, and none that rests on a setting."""

from collections.abc import Sequence

import numpy as np

from benchmarks import report
from benchmarks.calibration import trends
from benchmarks.calibration.designs import DESIGNS
from benchmarks.calibration.summary import Figure
from benchmarks.calibration.trends import AGENDAS, HALVES, WALKERS, WALKS
from benchmarks.fitting import in_workers, over_seeds
from benchmarks.measure import Run


def measure(run: Run) -> str:
    return "\n\n".join(table(run) for table in (growth, shifts, walk_variance, halves))


def growth(run: Run) -> str:
    rows, bar = [], trends.MOST_INVENTED_GROWTH
    for agenda, (first, last) in AGENDAS.items():
        jobs = [(agenda, walk) for walk in WALKS]
        found = over_seeds(run, trends.invented_growth, jobs, 3)
        worst = [max(growths, key=abs) for growths in found]
        rows.append(
            [
                f"nobody moves, mean slope {first} to {last}; worst of {len(found[0])} runs",
                *(f"{value:+.1%}" for value in worst),
                f"within {bar:.0%} of none: {report.verdict(np.abs(worst).max() <= bar)}",
            ]
        )
    real = list(in_workers(trends.senate_growth, [(run.data, walk) for walk in WALKS]))
    agree = report.verdict(np.ptp(real) <= trends.MOST_DISAGREEMENT)
    target = f"within {100 * trends.MOST_DISAGREEMENT:.0f} points of each other: {agree}"
    rows.append(["Senates 114-119", *(f"{value:+.1%}" for value in real), target])
    return report.table(["the gap's growth, by walk variance", *map(str, WALKS), "target"], rows)


def shifts(run: Run) -> str:
    names = ["panel", "waves"]
    found = over_seeds(run, trends.recovered_shift, [(name,) for name in names], 8)
    rows = [
        [DESIGNS[name].title, *_ratio(shares, trends.SHIFT_BAR)]
        for name, shares in zip(names, found, strict=True)
    ]
    return report.table(["a shift of everybody", "runs", "found over true", "target"], rows)


def walk_variance(run: Run) -> str:
    found = over_seeds(run, trends.learned_walk, [(name,) for name in WALKERS], 8)
    rows = [
        [
            name,
            *_ratio([walk.ratio for walk in walks], trends.WALK_BAR),
            str(sum(walk.covered for walk in walks)),
            f"{max(walk.typed_back.rms_error for walk in walks):.2f}",
            report.verdict(all(walk.same_scores for walk in walks)),
        ]
        for name, walks in zip(WALKERS, found, strict=True)
    ]
    header = ["learned walk variance", "runs", "found over true", "target", "intervals that cover"]
    return report.table([*header, "typed back: worst RMS change, in SDs", "same scores"], rows)


def halves(run: Run) -> str:
    whole, *parts = in_workers(trends.ces_gap, [(run.data, half) for half in (None, *HALVES)])
    rows, bar = [["all", f"{whole:.3f}", "", ""]], trends.MOST_HALF_ERROR
    for half, gap in zip(HALVES, parts, strict=True):
        target = f"within {bar:.0%}: {report.verdict(abs(gap / whole - 1) <= bar)}"
        rows.append([f"the {half} half", f"{gap:.3f}", f"{gap / whole - 1:+.1%}", target])
    return report.table(["items of the CES 2023", "party gap", "against all", "target"], rows)


def _ratio(ratios: Sequence[float], bar: tuple[float, float]) -> list[str]:
    found = Figure.of(ratios)
    target = f"{bar[0]} to {bar[1]}, within two errors: {report.verdict(found.within(bar, 2))}"
    return [str(found.runs), f"{found.value:.2f} ± {found.error:.2f}", target]
