import numpy as np
from numpy.typing import NDArray

from sqlirt.data.posterior import Floats

NOISES: int
LANES: int

def draw_levels(
    latent: Floats, thresholds: Floats, noise: Floats, seed: int, levels: NDArray[np.uint8]
) -> None: ...
def overlaps(
    a: NDArray[np.uint64], b: NDArray[np.uint64], shared: Floats, widest: int = ...
) -> None: ...
def correlate(mass: Floats, a: Floats, b: Floats, aa: Floats, bb: Floats, ab: Floats) -> None: ...
def tally(
    drawn: Floats, observed: Floats, sums: Floats, lowest: Floats, highest: Floats
) -> None: ...
