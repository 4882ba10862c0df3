"""Both methods, with their default settings, against every exact posterior."""

from functools import partial

from benchmarks import report
from benchmarks.accuracy import EM_BARS, GIBBS_BARS, compare
from benchmarks.datasets import REFERENCES
from benchmarks.measure import Run, timed
from sqlirt import EM, Gibbs


def measure(run: Run) -> str:
    rows = []
    for name in ["court2022_probit"] if run.quick else REFERENCES:
        case = REFERENCES[name](run.data)
        assert case.reference is not None
        for method, bars, repeats in ((EM(), EM_BARS, 3), (Gibbs(), GIBBS_BARS, 1)):
            seconds, fit = timed(partial(case.estimate, method), repeats)
            found = compare(fit.scores(), case.reference)
            rows.append(
                [
                    f"`{name}`",
                    type(method).__name__,
                    report.seconds(seconds),
                    f"{found.rms_error:.3f}",
                    f"{found.largest_error:.2f}",
                    f"{found.median_ratio:.2f}",
                    f"{found.low_ratio:.2f} to {found.high_ratio:.2f}",
                    report.verdict(found.meets(bars)) if fit.converged else "**not converged**",
                ]
            )
    header = ["reference", "method", "time", "RMS error", "largest error", "median SD ratio"]
    return report.table([*header, "5th to 95th percentile", "bars"], rows)
