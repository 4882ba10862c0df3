"""The default model invents no trend and misses none."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.calibration import trends
from benchmarks.calibration.summary import Figure

FIRST_SEED = 2_000_000
SEEDS = range(FIRST_SEED, FIRST_SEED + 4)
ERRORS = stats.t.isf(0.005, len(SEEDS) - 1)


@pytest.mark.parametrize("walk", trends.WALKS)
@pytest.mark.parametrize("agenda", trends.AGENDAS)
def test_the_gap_holds_where_nobody_moves(agenda, walk):
    assert abs(trends.invented_growth(agenda, walk, FIRST_SEED)) <= trends.MOST_INVENTED_GROWTH


def test_the_senates_trend_does_not_rest_on_the_walk_variance(public):
    growths = [trends.senate_growth(public, walk) for walk in trends.WALKS]
    assert np.ptp(growths) <= trends.MOST_DISAGREEMENT, growths


def test_a_shift_of_everybody_is_recovered_where_items_recur():
    found = Figure.of([trends.recovered_shift("panel", seed) for seed in SEEDS])
    assert found.within(trends.SHIFT_BAR, ERRORS), found


def test_a_learned_walk_variance_is_unbiased_and_can_be_typed_back_in():
    walks = [trends.learned_walk("chamber, large steps", seed) for seed in SEEDS]
    found = Figure.of([walk.ratio for walk in walks])
    assert found.within(trends.WALK_BAR, ERRORS), found
    assert [walk.typed_back for walk in walks if not walk.same_scores] == []


def test_half_of_the_items_give_the_gap_of_all(public):
    whole = trends.ces_gap(public)
    gaps = {half: trends.ces_gap(public, half) for half in trends.HALVES}
    assert gaps == pytest.approx(dict.fromkeys(gaps, whole), rel=trends.MOST_HALF_ERROR)
