"""Kernels for the directions in which the likelihood is flat: location, scale and rotation.

An *era* is a run of terms that shares no item with any other, and so has a gauge of its own.
A static model has one.
"""

import numpy as np

include "layout.pxi"
include "matrices.pxi"
include "gauge/moments.pxi"
include "gauge/moves.pxi"
include "gauge/mapping.pxi"
include "gauge/learning.pxi"
