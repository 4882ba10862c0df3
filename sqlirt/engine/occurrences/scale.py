"""The reported scale.

Besides the ideal points' origin, unit and sign, two moves change no predictor: a slope and a level
can pass from all items to the intercepts. At first the items' means are zero. After a refresh, the
items that stay keep theirs.
"""

from dataclasses import replace

import numpy as np

from sqlirt.data import Previous
from sqlirt.engine.identify.conventions import Conventions, Frame, StraightNormals, identify
from sqlirt.engine.occurrences.moments import Moments

TO_THRESHOLDS = np.array([1, -1])  # from an item's slope and level to beta and tau


def on_scale(
    moments: Moments, conventions: Conventions, previous: Previous | None
) -> tuple[Moments, Frame]:
    rows, shares, centre = moments.rows, None, np.zeros(2)
    if previous and not np.isnan(previous.beta).all():
        shares = np.nan_to_num(previous.beta_sd[:, 0] ** -2.0)
        shares /= shares.sum()
        centre = shares @ np.nan_to_num(np.c_[previous.beta, previous.tau])
        previous = replace(previous, beta=previous.beta - centre[0], tau=previous.tau - centre[1])
    items = moments.items.mean.T * TO_THRESHOLDS
    items -= 0 if shares is None else shares @ items
    theta, variance = rows.mean[0][:, None], rows.covariance[0][:, None, None]
    normals = StraightNormals(theta, variance, items, moments.items.matrices)
    frame = identify(conventions, normals, previous)
    moments = moments.rescaled(frame.scale.matrix.item(), frame.scale.shift.item())
    if shares is not None and previous and not previous.settles:
        moments = moments.moved(*(moments.items.mean @ shares - centre * TO_THRESHOLDS))
    return moments, frame
