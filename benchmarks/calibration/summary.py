"""The figures of many runs, with their Monte Carlo errors, and the bars that they must meet."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from benchmarks import report
from benchmarks.calibration.designs import DESIGNS
from benchmarks.calibration.measures import KINDS, Result
from benchmarks.calibration.oracle import score_with_true_items

Bar = tuple[float, float]

COVERAGE_BAR = (0.92, 0.97)
GAP_BAR = (-0.03, 0.03)
SD_BAR = (-0.06, 0.06)
SHORTFALL_BAR = (-np.inf, 0.05)


class Counted(Protocol):
    @property
    def covered(self) -> dict[str, tuple[int, int]]: ...


class Figure(NamedTuple):
    """A mean over runs. Only runs are independent: the intervals of one run miss together."""

    value: float
    error: float
    runs: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Figure":
        error = np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
        return cls(float(np.mean(values)), float(error), len(values))

    def within(self, bar: Bar, errors: float = 0) -> bool:
        slack = errors * np.nan_to_num(self.error)
        return bool(bar[0] - slack <= self.value <= bar[1] + slack)


def coverage(results: Sequence[Counted], kind: str) -> Figure | None:
    counts = [result.covered[kind] for result in results if kind in result.covered]
    if not counts:
        return None
    found = Figure.of([hits / count for hits, count in counts])
    # A few runs may agree by chance. The error is at least that of independent 95% intervals.
    least = np.sqrt(sum(0.95 * 0.05 / count for _, count in counts)) / len(counts)
    return found._replace(error=float(np.fmax(found.error, least)))


def gap_error(results: Sequence[Result]) -> Figure:
    return Figure.of([result.gap_error for result in results])


def sd_errors(results: Sequence[Result]) -> dict[str, Figure]:
    parties = sorted({party for result in results for party in result.sd_errors})
    return {p: Figure.of([r.sd_errors[p] for r in results if p in r.sd_errors]) for p in parties}


def shortfall(results: Sequence[Result]) -> Figure:
    """How far the correlation with the truth lies below the oracle's."""
    return Figure.of([result.oracle_correlation - result.correlation for result in results])


def tables(results: Sequence[Result]) -> str:
    names = dict.fromkeys(result.design for result in results)
    by_design = {name: [r for r in results if r.design == name] for name in names}
    covers = [_coverage_row(DESIGNS[name].title, runs) for name, runs in by_design.items()]
    if len(names) > 1:
        covers.append(_coverage_row("all", results))
    errors = [_error_row(name, runs) for name, runs in by_design.items()]
    header = ["design", "sampled", "held", "gap's error, %", "worst party's SD error"]
    seeds = [result.seed for result in results]
    return "\n\n".join(
        [
            report.table(["coverage, %", "runs", *KINDS], covers),
            report.table([*header, "correlation", "oracle's", "oracle is given"], errors),
            f"Seeds {min(seeds)} to {max(seeds)}. ± is one Monte Carlo error, over runs. A figure "
            "in bold is outside its bar by more than two of them.",
        ]
    )


def _coverage_row(title: str, results: Sequence[Result]) -> list[str]:
    cells = (cell(coverage(results, kind), COVERAGE_BAR, 100, ".1f") for kind in KINDS)
    return [title, str(len(results)), *cells]


def _error_row(name: str, results: Sequence[Result]) -> list[str]:
    worst = max(sd_errors(results).values(), key=lambda found: abs(found.value), default=None)
    ours = f"{np.mean([result.correlation for result in results]):.3f}"
    return [
        DESIGNS[name].title,
        str(sum(result.sampled for result in results)),
        str(sum(not result.published for result in results)),
        cell(gap_error(results), GAP_BAR, 100, "+.1f"),
        cell(worst, SD_BAR, 1, "+.3f"),
        ours if shortfall(results).within(SHORTFALL_BAR, 2) else f"**{ours}**",
        f"{np.mean([result.oracle_correlation for result in results]):.3f}",
        "the items" if DESIGNS[name].oracle is score_with_true_items else "the prior",
    ]


def cell(found: Figure | None, bar: Bar, unit: int, form: str) -> str:
    if found is None:
        return ""
    text = f"{unit * found.value:{form}} ± {unit * found.error:{form.lstrip('+')}}"
    return text if found.within(bar, 2) else f"**{text}**"
