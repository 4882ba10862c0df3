"""A quick cut of the pollster's questions, with the suite's allowance for so few runs."""

import numpy as np
from scipy import stats

from benchmarks.calibration import questions, summary

SEEDS = range(2_000_000, 2_000_003)


def test_crosstabs_differences_and_regressions_cover_the_truth():
    runs = [questions.ask("15 items", seed) for seed in SEEDS]
    allowed = stats.t.isf(0.005, len(runs) - 1)
    for kind in questions.KINDS:
        found = summary.coverage(runs, kind)
        assert found.within(summary.COVERAGE_BAR, allowed) and found.value > 0.8, kind
    assert np.abs(np.mean([run.slope_errors for run in runs], axis=0)).max() < 0.1


def test_shifted_items_are_flagged_and_sound_ones_are_not():
    shifted, sound = np.mean([questions.flags(1, "party", seed) for seed in SEEDS], axis=0)
    assert shifted == 1 and sound <= questions.MOST_FALSE_FLAGS
