"""A quick cut of the calibration suite. Each bar is widened by the cut's own Monte Carlo error."""

import pytest
from scipy import stats

from benchmarks.calibration import summary
from benchmarks.calibration.measures import KINDS, run

FIRST_SEED = 2_000_000
FALSE_ALARM = 0.005  # of one figure that truly lies on its bar

# A few runs say little, so the designs of a family are judged together.
FAMILIES = {
    "surveys": {"survey_3": 2, "survey_5": 4, "survey_10": 4, "survey_24": 4, "survey_50": 2},
    "weighted": {"weighted": 5},
    "waves": {"waves": 2, "growing": 2, "panel": 2},
    "chambers": {"senate": 2, "state_senate": 3},
    "courts": {"court": 5},
    "ratings": {"ratings": 3},
    "series": {"chamber_series": 2, "court_series": 2},
}


def within(found, bar):
    return found.within(bar, stats.t.isf(FALSE_ALARM, found.runs - 1))


def covers(found):
    """Wild runs inflate their own error. At worst, all the intervals of a run miss together."""
    fewest = stats.binom.ppf(FALSE_ALARM, found.runs, summary.COVERAGE_BAR[0])
    return within(found, summary.COVERAGE_BAR) and found.value >= fewest / found.runs


@pytest.mark.parametrize("family", FAMILIES)
def test_default_fits_meet_the_bars(family):
    by_design = {
        name: [run(name, FIRST_SEED + offset) for offset in range(runs)]
        for name, runs in FAMILIES[family].items()
    }
    results = [result for runs in by_design.values() for result in runs]
    missed = {f"{r.design}, seed {r.seed}": "held" for r in results if not r.published}
    for kind in KINDS:
        if (found := summary.coverage(results, kind)) and not covers(found):
            missed[f"coverage of {kind}"] = found
    for name, runs in by_design.items():
        if not (found := summary.shortfall(runs)).within(summary.SHORTFALL_BAR):
            missed[f"{name}: correlation below the oracle's"] = found
    for name in by_design.keys() & {"survey_5", "survey_10", "survey_24"}:
        if not within(found := summary.gap_error(by_design[name]), summary.GAP_BAR):
            missed[f"{name}: error of the gap"] = found
        for party, found in summary.sd_errors(by_design[name]).items():
            if not within(found, summary.SD_BAR):
                missed[f"{name}: error of the SD of {party}"] = found
    assert not missed, "\n".join(f"{what}: {found}" for what, found in missed.items())
