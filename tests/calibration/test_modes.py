"""Votes on which a fit can converge to a wrong answer come out right by default."""

import pytest

from benchmarks.calibration.modes import PUBLIC, SIMULATED

FIRST_SEED = 2_000_000
RUNS = {"three_items": 4, "rolling_waves": 6}  # their wrong modes catch only some seeds


@pytest.mark.parametrize("name", SIMULATED)
def test_simulated_votes(name):
    seeds = range(FIRST_SEED, FIRST_SEED + RUNS.get(name, 1))
    verdicts = {seed: SIMULATED[name](seed).verdict() for seed in seeds}
    assert {seed: figures for seed, (right, figures) in verdicts.items() if not right} == {}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_votes(name, public):
    right, figures = PUBLIC[name](public).verdict()
    assert right, figures
